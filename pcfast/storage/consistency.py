"""What the schema's shapes cannot say: sums of sizes, and sizes that a record shares with its parts."""

from __future__ import annotations

from typing import Any

from .._inputs.parts import WORD_PATTERNS
from .._steps import StepModel
from .._steps.model import SOURCES
from ..alignment.chart import ChartMap
from ..estimators.domains import OWN
from .rules import require


def _agree(what: str, found: Any, needed: Any) -> None:
    require(found == needed, f"{what} is {found}, where {needed} is needed")


def nystroem(model: Any) -> None:
    rank, width = model.basis_.landmarks.shape
    _agree("the landmarks' width", width, model.n_features_in_)
    require(0 < rank <= model.n_components_, f"{rank} landmarks cannot give {model.n_components_} components")


def rank_svm(model: Any) -> None:
    require((model.landmarks_ is None) == (model.gamma_ is None), "landmarks and gamma must come together")
    if model.landmarks_ is None:
        _agree("the number of weights", len(model.coef_), model.n_features_in_)


def affine_chart(chart: Any) -> None:
    require((chart.source is None) == (chart.gain is None), "source and gain must come together")
    n_coordinates = rank = 0 if chart.axes is None else chart.axes.shape[1]
    if (term := chart.correction) is not None:
        has_trends = term.trend_weights is not None
        _agree("the landmarks' width", term.landmarks.shape[1], rank if has_trends else len(chart.center))
        if has_trends:
            _agree("the number of trends", len(term.trend_weights), 2 + 2 * min(rank, term.form.n_axes))
        n_coordinates += len(term.bias) - has_trends
    _agree("the number of images", 0 if chart.images is None else len(chart.images), n_coordinates)


def radial_chart(chart: Any) -> None:
    rank, (n_terms, n_moves) = len(chart.stretch), chart.weights.shape
    n_directions = min(rank, chart.form.n_kernel_axes)
    _agree("the landmarks' width", chart.landmarks.shape[1], n_directions)
    n_plain = 5  # three logarithms, the inverse radius and a constant
    n_linear = min(n_directions, chart.form.n_linear_axes)
    _agree("the number of weights", n_terms, n_plain + n_linear + len(chart.landmarks))
    _agree("the number of shifts and zooms", n_moves, min(rank, chart.form.n_shifted_axes) + 2)


def chart_map(model: Any) -> None:
    _agree("the chart's width", len(model.chart_.center), model.n_features_in_)
    if (match := model.column_match_) is not None:
        widths = len(match.factors), len(match.low)
        require(not match.continues[:1].any(), "the first column continues a group")
        if match.maps is not None:
            _agree("the number of quantile maps", len(match.maps.table), len(match.low))
        _agree("the matched columns' widths", widths, (model.n_features_in_, len(model.chart_.offset)))


def text_column(text: Any) -> None:
    require(text.word_pattern in WORD_PATTERNS, "the word pattern is not one of pcfast's")
    require(text.words.used.max(initial=0) < text.n_hashed < 2**31, "the words do not fit the hash's width")


def row_encoder(encoder: Any) -> None:
    read = [part.column for part in encoder.others]
    read += [] if encoder.numbers is None else encoder.numbers.columns.tolist()
    read += [] if encoder.sparse is None else encoder.sparse.used.tolist()
    require(max(read, default=-1) < encoder.n_columns, "a part reads a column that is not there")


def paper_model(model: Any) -> None:
    width = model.landmarks.shape[1] if hasattr(model, "landmarks") else len(model.weights)
    _agree("the scaling's width", len(model.scaling.scale), width)


def step_model(model: StepModel, widths: tuple[int, ...]) -> None:
    """That `model` reads scores, references and features of these widths."""
    for name, width in zip(SOURCES, widths, strict=True):
        _agree(f"the width of the steps' {name}", model.widths.get(name, width), width)


def combination_model(model: Any) -> None:
    rule, (n_scores, n_references, _) = model.rule, model.widths
    n_columns = model.widths[2] if model.row_encoder is None else model.row_encoder.n_columns
    for name, columns, width in zip(SOURCES, model.columns, (n_scores, n_references, n_columns), strict=True):
        _agree(f"the number of labels of {name}", width if columns is None else len(columns), width)
    require(n_scores == 1 or not model.returns_vector, "several scores cannot be a vector")
    if model.intervals is not None:
        step_model(model.intervals.scale, model.widths)
        _agree("the intervals' width", model.intervals.scale.output.width, n_scores)
        _agree("the number of lists of errors", len(model.intervals.errors), n_scores)
    if isinstance(rule, StepModel):
        step_model(rule, model.widths)
        _agree("the width of the output", rule.output.width, n_scores)
        return
    _agree("the number of models", len(rule.models), n_scores)
    for each, chosen in zip(rule.models, rule.chosen, strict=True):
        require((chosen < n_references).all(), "a model reads a reference that is not there")
        _agree("a model's width", len(each.scaling.scale), len(chosen) + n_scores - 1)


def combination_result(result: Any) -> None:
    n_scores, n_references, _ = result.model.widths
    _agree("the scores' width", result.scores.shape[1:], () if result.model.returns_vector else (n_scores,))
    _agree("the number of references", len(result.reference_names), n_references)


def predictor_combiner(model: Any) -> None:
    _agree("the list of the charts' domains", list(model.charts_), list(model.domains_))
    for label, charts in model.charts_.items():
        width = model.domains_[label].width
        for chart in charts.values():
            if isinstance(chart, ChartMap):
                _agree(f"the width of a chart into {label!r}", len(chart.chart_.offset), width)
    _agree("the black boxes' width", sum(model.widths_.values()), model.result_.model.widths[1])


def combined_model(model: Any) -> None:
    predictor_combiner(model)
    own = [name for domain, _, name in model.widths_ if domain == OWN]
    _agree("the list of references", list(model.references_), own)


def combined_classifier(model: Any) -> None:
    combined_model(model)
    columns = model.class_columns_.columns
    _agree("the number of classes", len(columns), model.result_.model.widths[0])
    known = sorted(columns[columns != -1].tolist())
    _agree("the list of the predictor's columns", known, list(range(len(known))))
    _agree("the predictor's width", max(model.predictor_width_, 2), len(known))
