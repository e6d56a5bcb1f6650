"""`combine`: improve scores with references, labels and features, on arrays alone."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._inputs.arrays import row_shape
from .._inputs.checks import Array, as_rows
from .._inputs.encoder import RowEncoder
from .._inputs.matching import column_labels, labels_of, require_one_row_order
from .._inputs.options import Seed, as_generator, check_choice
from .._runtime.threads import check_jobs, resolve_threads
from .._steps import StepModel
from .auto import Names, Report, fit_auto
from .columnwise import FITS, ColumnwiseModel, check_settings, fit_columnwise
from .inputs import TASKS, check_groups, check_rows, check_tags, is_one_column, row_matched
from .label_checks import check_labels
from .labels import Labels
from .printing import reference_label
from .result import CombinationModel, CombinationResult

METHODS = ("auto", *FITS)


def combine(
    scores: ArrayLike,
    references: ArrayLike | None = None,
    *,
    y: ArrayLike | None = None,
    X: Any = None,
    pairs: ArrayLike | Sequence[ArrayLike] | None = None,
    task: str | None = None,
    trained_on: ArrayLike | None = None,
    groups: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    method: str = "auto",
    settings: Mapping[str, Any] | None = None,
    reference_names: Sequence[Hashable] | None = None,
    reference_groups: Sequence[tuple[Hashable, Hashable]] | None = None,
    random_state: Seed = 0,
    n_threads: int | None = None,
    n_jobs: int | None = None,
) -> CombinationResult:
    """Improve a model's scores with other models' outputs on the same rows and a few labels.

    The default method fits a few Gaussian processes on the references and on X, and moves away from the
    initial scores as far as their out-of-fold predictions justify. Include the rows without labels: they
    shape the distances, and show whether the labelled rows are a fair sample.

    Parameters
    ----------
    scores : the initial scores, one a row or rows × columns. Columns are class scores, or else separate
        targets that serve as each other's references.
    references : rows × references, or None. "auto" allows NaN where a reference has no output.
    y : labels in the shape of `scores`, with NaN where there is none. For class scores, one class a row:
        the position of its column, or that column's name in a DataFrame.
    X : the rows' features, in any units: an array, a table with categories, dates, text and blanks, a list
        of texts, or a sparse matrix. Only "auto" uses it.
    pairs : instead of `y`, row positions (higher, lower), shape (pairs, 2). For several targets, a list of
        such arrays.
    task : "ranking", "regression" or "classification". None means "classification" for several score
        columns with a single column of labels, and otherwise "ranking". Under "ranking", "auto" weighs
        the order of the scores beside their squared error, and takes `pairs`.
    trained_on : a mask of the rows that trained the model behind `scores`. Their labels are learnt from,
        but never used to judge the scores.
    groups : each row's subject, site or session. Rows of one group are left out together in validation.
    sample_weight : how much each row's label counts, in the fit and in the metrics. Only ratios matter, and 0
        drops the label.
    method : "auto", the paper's "joint", or the pairwise "diffusion".
    settings : keywords for `fit_joint` or `fit_diffusion`, such as {"strength": 1, "noise": 1, "n_steps": 4}.
    reference_names : a name for each reference. By default a DataFrame's columns, else positions.
    reference_groups : a (domain, chart) for each reference. The labels decide among a domain's charts.
    random_state : seeds the folds and subsamples. The default repeats.
    n_threads : None uses all cores.
    n_jobs : joblib workers to spread the targets of the paper's methods over. "auto" uses its threads.

    Returns
    -------
    A `CombinationResult`. With `y`, "auto" gives scores on y's scale, or class probabilities. With `pairs`
    or another method, scores keep their own scale.
    """
    labels, task = check_request(
        scores,
        y=y,
        pairs=pairs,
        task=task,
        trained_on=trained_on,
        groups=groups,
        sample_weight=sample_weight,
        method=method,
        settings=settings,
        n_jobs=n_jobs,
    )
    rng, threads = as_generator(random_state), resolve_threads(n_threads)
    if labels_of(scores, "index") is None:
        require_one_row_order(
            "scores",
            X=X,
            references=references,
            y=y,
            trained_on=trained_on,
            groups=groups,
            sample_weight=sample_weight,
        )
    X = X if method == "auto" else None
    encoder, features = (None, None) if X is None else RowEncoder.fit_transform(row_matched("X", X, scores))
    rows = check_rows(scores, references, features)
    n_scores, n_references, _ = rows.widths
    if reference_names is None:
        reference_names = column_labels(references) or range(n_references)
    names = check_tags("reference_names", reference_names, n_references)
    tags = check_groups(reference_groups, n_references)
    columns = tuple(column_labels(value) for value in (scores, references, X))
    targets = columns[0] or range(n_scores)

    rule: StepModel | ColumnwiseModel
    by_class = method == "auto" and task == "classification"
    intervals, notes = None, []
    if method == "auto":
        outputs = [*map(reference_label, names), *(f"score column {name!r}" for name in targets)]
        fit = fit_auto(rows, labels, task, Names(outputs, _feature_names(encoder)), rng, threads)
        rule, intervals, relevance, reports = fit.model, fit.intervals, fit.relevance, fit.reports
        prefixes = [f"Target {name!r}: " for name in targets] if len(labels) > 1 else [""]
        notes = [prefix + note for prefix, own in zip(prefixes, fit.notes, strict=True) for note in own]
    else:
        if task == "classification" and labels and n_scores > 1:  # each class against the rest
            labels = [replace(labels[0], values=1.0 * (labels[0].values == k)) for k in range(n_scores)]
        rule, relevance, gains = fit_columnwise(
            method, rows, labels, _columns_by_group(tags), settings or {}, n_threads, n_jobs
        )
        reports = [Report({}, None, *each) for each in gains.tolist()]

    model = CombinationModel(
        rule, rows.widths, columns, n_scores == 1 and not row_shape(scores), encoder, intervals
    )
    is_single = by_class or model.returns_vector

    def gathered(values: Sequence[float]) -> Any:
        return values[0] if is_single else np.array(values)

    metrics = {}
    for name in dict.fromkeys(name for each in reports for name in each.metrics):
        before, after = zip(*(each.metrics.get(name, (np.nan, np.nan)) for each in reports), strict=True)
        metrics[name] = gathered(before), gathered(after)
    return CombinationResult(
        scores=model.predict_rows(rows, threads),
        relevance=relevance[0] if is_single else relevance,
        gain=gathered([each.gain for each in reports]),
        gain_stderr=gathered([each.gain_stderr for each in reports]),
        gain_from_references=gathered([each.gain_from_references for each in reports]),
        metric="accuracy" if by_class else "kendall",
        method=method,
        reference_names=names,
        reference_groups=tags,
        model=model,
        metrics=metrics,
        notes=tuple(notes),
        validation=reports[0].validation if len(reports) == 1 else tuple(each.validation for each in reports),
    )


def _feature_names(encoder: RowEncoder | None) -> Sequence[Hashable]:
    """The column of X behind each of the first encoded columns."""
    if encoder is None or encoder.numbers is None:
        return ()
    return [
        column if encoder.names is None else encoder.names[column]
        for column in encoder.numbers.columns.tolist()
    ]


def check_request(
    scores: Any,
    *,
    y: Any,
    pairs: Any,
    task: Any,
    trained_on: Any,
    method: Any,
    settings: Any,
    n_jobs: Any,
    groups: Any = None,
    sample_weight: Any = None,
) -> tuple[list[Labels], str]:
    """The checks of `combine` that need neither references nor X. Returns the labels and the task."""
    method = check_choice("method", method, METHODS)
    check_jobs(n_jobs)
    if not isinstance(settings, Mapping | None):
        raise ValueError(f"settings must be a dict of options, got {settings!r}.")
    if y is None and pairs is None and (method == "auto" or not settings):
        raise ValueError(
            "There is nothing to judge a combination by. Either pass labels as y= or pairs=, or choose "
            "explicit settings, such as method='joint', settings={'strength': 1, 'noise': 1, 'n_steps': 4}."
        )
    if settings and method == "auto":
        raise ValueError("settings apply to method='joint' or 'diffusion'; method='auto' has none.")
    if method != "auto" and (groups is not None or sample_weight is not None):
        raise ValueError(f"groups and sample_weight apply to method='auto', but method is {method!r}.")
    if settings:
        check_settings(method, settings)
    initial = as_rows("scores", scores, dtype=np.float64, flatten=False)
    if task is None:
        has_classes = initial.shape[1] > 1 and y is not None and is_one_column(y)
        task = "classification" if has_classes else "ranking"
    task = check_choice("task", task, TASKS)
    return check_labels(scores, initial, y, pairs, trained_on, task, groups, sample_weight), task


def _columns_by_group(tags: Sequence[tuple[Hashable, Hashable]]) -> dict[tuple[Hashable, Hashable], Array]:
    """The columns of each (domain, chart). Domains with several charts are likeliest to help: they lead."""
    columns: dict[tuple[Hashable, Hashable], list[int]] = {}
    for column, tag in enumerate(tags):
        columns.setdefault(tag, []).append(column)
    n_charts = Counter(domain for domain, _ in columns)
    return {tag: np.array(columns[tag]) for tag in sorted(columns, key=lambda tag: -n_charts[tag[0]])}
