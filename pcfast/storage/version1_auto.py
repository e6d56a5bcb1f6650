"""The default combination of format version 1: the records that held it, and the same function as steps.

Columns were standardised into a table. Terms on that table added up to sums, and each target's head turned
its sums into scores. The constants are those that pcfast 0.1.0 did not save, so they never change.
"""

from __future__ import annotations

from collections.abc import Mapping
from types import SimpleNamespace
from typing import Any

import numpy as np

from .._steps import Step, StepModel, source, step
from .records import Field, Kind
from .rules import (
    COUNT,
    FLAG,
    NUMBER,
    POSITIVE,
    Rule,
    array,
    floats,
    instance,
    optional,
    positions,
    require,
    tuple_of,
)

_LIFT = 0.25
_SHORTEST = 1e-12
_NEIGHBORS, _NEIGHBOR_SHARE, _TIE = 14, 4, 1e-4
_BOUND_MARGIN = 1e-4
_LOWEST_LOGIT, _LOWEST_PROBABILITY, _SMOOTHING = -40.0, 1e-300, 0.01

_PART = instance(SimpleNamespace)
_TERM = {"coefficients": array("inputs outputs"), "outputs": positions("outputs")}
_FIELDS: dict[str, Mapping[str, Rule | Field]] = {
    "Scaler": {"low": floats("n"), "high": floats("n"), "mean": floats("n"), "factor": array("n")},
    "TailScaler": {"first": _PART, "median": floats("n"), "bend": floats("n"), "second": _PART},
    "Encoder": {
        **dict.fromkeys(["scores", "references", "features", "outputs"], _PART),
        "axes": optional(floats("features axes")),
    },
    "Projection": {
        "columns": positions("columns"),
        "matrix": array("columns axes"),
        "by_angle": FLAG,
        "weight": Field(NUMBER, default=1.0),
    },
    "Graph": {"anchors": array("anchors inputs", "f4"), "coordinates": array("anchors axes")},
    "View": {
        "parts": tuple_of(_PART),
        "gamma": POSITIVE,
        "graph": optional(_PART),
        **dict.fromkeys(["uses_references", "uses_scores", "diffuses"], Field(FLAG, default=False)),
    },
    "Dictionary": {"columns": positions("n"), "low": array("n"), "high": array("n"), "uses_references": FLAG},
    "KernelTerm": {"view": _PART, "landmarks": array("inputs axes"), **_TERM},
    "SparseTerm": {"dictionary": _PART, **_TERM},
    "LinearTerm": {"columns": positions("inputs"), **_TERM},
    "Levels": {
        **dict.fromkeys(["values", "log_prior", "centres"], array("levels")),
        "variance": POSITIVE,
        "low": NUMBER,
        "high": NUMBER,
    },
    "ScoreHead": {
        "column": COUNT,
        **dict.fromkeys(["intercept", "slope", "offset", "scale"], NUMBER),
        **dict.fromkeys(["outer_slope", "own_weight", "likelihood_weight", "correction_weight"], NUMBER),
        "levels": optional(_PART),
        "mix": tuple_of(NUMBER, "3"),
        "bounds": Field(tuple_of(NUMBER, "2"), default=(-np.inf, np.inf)),
    },
    "ClassHead": {
        "n_sums": COUNT,
        "factor": optional(POSITIVE),
        "corrected_weight": NUMBER,
        "mix": tuple_of(NUMBER, "2"),
        "threshold": Field(NUMBER, default=0.0),
    },
    "AutoModel": {
        "encoder": _PART,
        "terms": tuple_of(_PART),
        "intercept": array("sums"),
        "heads": tuple_of(_PART),
    },
}
AUTO_PARTS = {name: Kind(name, SimpleNamespace, fields) for name, fields in _FIELDS.items()}


def auto_model_as_steps(model: Any) -> StepModel:
    """The steps that predict as this "AutoModel" record did."""
    encoder = model.encoder
    scores = source("scores", len(encoder.scores.mean))
    sums: Any = step("constant", scores, values=model.intercept) if len(model.intercept) else None
    if model.terms:
        table, softened = _tables(encoder, scores)
        for term in model.terms:
            sums = step("scatter_add", sums, _term(term, table, softened), columns=term.outputs)
    if hasattr(model.heads[0], "threshold"):
        (head,) = model.heads
        return StepModel(_class_head(head, scores, sums))
    return StepModel(_score_heads(model.heads, encoder.scores, scores, sums))


def _concat(*parts: Step) -> Step:
    return parts[0] if len(parts) == 1 else step("concat", *parts)


def _scaled(scaler: Any, values: Step) -> Step:
    require(len(scaler.mean) == values.width, "a scaler has another width than its columns")
    fits = scaler.factor.max() < np.finfo(scaler.mean.dtype).max  # not for tiny float32 columns
    factor = scaler.factor.astype(scaler.mean.dtype) if fits else scaler.factor
    clipped = step("clip", values, low=scaler.low, high=scaler.high)
    return step("affine", clipped, center=scaler.mean, scale=factor)


def _tails_scaled(scaler: Any, values: Step) -> Step:
    bent = step("affine", _scaled(scaler.first, values), center=scaler.median, scale=scaler.bend)
    return _scaled(scaler.second, step("arcsinh", bent))


def _tables(encoder: Any, scores: Step) -> tuple[Step, Step]:
    """[scores, references, features], and the same with the tails of the first two pulled in."""
    outputs, features = _scaled(encoder.scores, scores), []
    if width := len(encoder.references.mean):
        outputs = _concat(outputs, _scaled(encoder.references, source("references", width)))
    if width := len(encoder.features.median):
        features = [_tails_scaled(encoder.features, source("features", width))]
        if encoder.axes is not None:
            require(encoder.axes.dtype == encoder.features.median.dtype, "its axes have another precision")
            features = [step("matmul", *features, weights=encoder.axes)]
    return _concat(outputs, *features), _concat(_tails_scaled(encoder.outputs, outputs), *features)


def _term(term: Any, table: Step, softened: Step) -> Step:
    if hasattr(term, "view"):
        points, gamma = _view(term.view, softened), term.view.gamma
        return step("rbf", points, landmarks=term.landmarks, coefficients=term.coefficients, gamma=gamma)
    if not hasattr(term, "dictionary"):
        return step("matmul", step("take", softened, columns=term.columns), weights=term.coefficients)
    chosen = step("take", table, columns=term.dictionary.columns)
    chosen = step("clip", chosen, low=term.dictionary.low, high=term.dictionary.high)
    design = _concat(chosen, step("affine", step("square", chosen), scale=0.5))
    return step("matmul", design, weights=term.coefficients)


def _on_sphere(points: Step) -> Step:
    return step("normalize", points, order=2, epsilon=_SHORTEST)


def _view(view: Any, table: Step) -> Step:
    parts = []
    for part in view.parts:
        points = step("matmul", step("take", table, columns=part.columns), weights=part.matrix)
        if part.by_angle:
            points = _on_sphere(_concat(points, step("constant", points, values=[_LIFT])))
        factor = part.weight / len(view.parts) ** 0.5
        parts.append(points if factor == 1 else step("affine", points, scale=factor))
    points = _concat(*parts)
    if view.graph is None:
        return points
    anchors, values = view.graph.anchors, view.graph.coordinates
    count = min(_NEIGHBORS, len(anchors) // _NEIGHBOR_SHARE)
    return _on_sphere(step("neighbors", points, anchors=anchors, values=values, count=count, tolerance=_TIE))


def _score_heads(heads: Any, scaler: Any, scores: Step, sums: Any) -> Step:
    standard = step("affine", scores, center=scaler.mean, scale=scaler.factor)
    columns, start = [], 0
    for head in heads:
        own = step("take", standard, columns=[head.column])
        if head.levels is None:
            columns.append(step("affine", own, scale=head.slope, shift=head.intercept))
        else:
            stop = start + 1 + len(head.levels.values)
            columns.append(_corrected_score(head, own, sums, np.arange(start, stop)))
            start = stop
    require(start == (sums.width if sums else 0), "its heads read other sums than it has")
    scale, offset, low, high = np.array([(head.scale, head.offset, *head.bounds) for head in heads]).T
    improved = step("affine", _concat(*columns), scale=scale, shift=offset)
    if np.isinf([low, high]).all():
        return improved
    return step("soft_clip", improved, low=low, high=high, margin=_BOUND_MARGIN)


def _corrected_score(head: Any, own: Step, sums: Step, columns: Any) -> Step:
    """A mix of the calibrated score, that plus a correction, and the mean of the label's levels."""
    levels, (kept, corrected, averaged) = head.levels, head.mix
    inner = step("clip", own, low=levels.low, high=levels.high)
    inputs = _concat(inner, step("take", sums, columns=columns[:1]))
    # Each level had a Gaussian likelihood of one variance, whose square term cancels in the softmax.
    precision = head.likelihood_weight / levels.variance
    by_correction = head.correction_weight * levels.values
    weights = [precision * levels.centres + head.own_weight * by_correction, by_correction]
    prior = step("matmul", inputs, weights=weights, bias=levels.log_prior - precision * levels.centres**2 / 2)
    chances = step("softmax", step("add", step("take", sums, columns=columns[1:]), prior))
    slope = (kept + corrected) * head.slope + corrected * head.own_weight - head.outer_slope
    mix = np.r_[head.outer_slope, slope, corrected, averaged * levels.values][:, None]
    bias = [(kept + corrected) * head.intercept]
    return step("matmul", _concat(own, inputs, chances), weights=mix, bias=bias)


def _class_head(head: Any, scores: Step, sums: Any) -> Step:
    """A mix of the initial probabilities and corrected ones. One column is the second of two classes."""
    is_single = scores.width == 1
    require(head.n_sums == sums.width == max(scores.width, 2), "its head has other classes than its scores")
    if head.factor is None:
        chances = step("affine", scores, scale=[-1.0, 1.0], shift=[1.0, 0.0]) if is_single else scores
        initial = step(
            "normalize", step("clip", chances, low=_LOWEST_PROBABILITY, high=1.0), order=1, epsilon=0.0
        )
        logits = step("log", step("affine", initial, shift=_SMOOTHING / head.n_sums))
    else:
        last = np.eye(1, head.n_sums, head.n_sums - 1)[0]
        margins = step("affine", scores, scale=last if is_single else None, shift=-head.threshold * last)
        gaps = step("add", margins, step("affine", step("row_max", margins), scale=-1.0))
        logits = step("affine", step("clip", gaps, low=_LOWEST_LOGIT / head.factor), scale=head.factor)
        initial = step("softmax", logits)
    corrected = step("softmax", step("add", step("affine", logits, scale=head.corrected_weight), sums))
    shares = [
        step("affine", each, scale=share) for each, share in zip((initial, corrected), head.mix, strict=True)
    ]
    mixed = step("add", *shares)
    return step("take", mixed, columns=[1]) if is_single else mixed
