"""`combine`: improve scores with references, labels and features, on arrays alone."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._inputs.encoder import RowEncoder
from .._steps import StepModel
from .._threads import resolve_threads
from .._validation import (
    Array,
    Seed,
    as_generator,
    as_rows,
    check_choice,
    check_count,
    column_labels,
    labels_of,
    require_one_row_order,
)
from .auto import fit_auto
from .columnwise import FITS, ColumnwiseModel, check_settings, fit_columnwise
from .inputs import TASKS, check_groups, check_labels, check_rows, check_tags, is_one_column, row_matched
from .labels import Labels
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
    method: str = "auto",
    settings: Mapping[str, Any] | None = None,
    reference_names: Sequence[Hashable] | None = None,
    reference_groups: Sequence[tuple[Hashable, Hashable]] | None = None,
    random_state: Seed = 0,
    n_threads: int | None = None,
    n_jobs: int | None = None,
) -> CombinationResult:
    """Improve a model's scores with other models' outputs on the same rows and a few labels.

    The default method fits many small regressions on the references and on X, weighs them by how well they
    predict labels held out, and moves away from the initial scores only as far as that evidence goes.
    Include the rows without labels: they shape the distances that the regressions use.

    Parameters
    ----------
    scores : the initial scores, one a row or rows × columns. Columns are class scores, or else separate
        targets that serve as each other's references.
    references : rows × references, or None.
    y : labels in the shape of `scores`, with NaN where there is none. For class scores, one class a row:
        the position of its column, or that column's name in a DataFrame.
    X : the rows' features, in any units: an array, a table with categories, dates, text and blanks, a list
        of texts, or a sparse matrix. Only "auto" uses it.
    pairs : instead of `y`, row positions (higher, lower), shape (pairs, 2). For several targets, a list of
        such arrays.
    task : "ranking", "regression" or "classification". None means "classification" for several score
        columns with a single column of labels, and otherwise "ranking". Under "regression", squared error
        counts beside the order even where y takes few values.
    trained_on : a mask of the rows that trained the model behind `scores`. Their labels are learnt from,
        but never used to judge the scores.
    method : "auto", the paper's "joint", or the pairwise "diffusion".
    settings : keywords for `fit_joint` or `fit_diffusion`, such as {"strength": 1, "noise": 1, "n_steps": 4}.
    reference_names : a name for each reference. By default a DataFrame's columns, else positions.
    reference_groups : a (domain, chart) for each reference. The labels decide among a domain's charts.
    random_state : seeds the folds and subsamples. The default repeats.
    n_threads : None uses all cores.
    n_jobs : joblib workers to spread the targets over.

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
        method=method,
        settings=settings,
        n_jobs=n_jobs,
    )
    rng, n_threads = as_generator(random_state), resolve_threads(n_threads)
    if labels_of(scores, "index") is None:
        require_one_row_order("scores", X=X, references=references, y=y, trained_on=trained_on)
    X = X if method == "auto" else None
    encoder, features = (None, None) if X is None else RowEncoder.fit_transform(row_matched("X", X, scores))
    rows = check_rows(scores, references, features)
    n_scores, n_references, _ = rows.widths
    if reference_names is None:
        reference_names = column_labels(references) or range(n_references)
    names = check_tags("reference_names", reference_names, n_references)
    tags = check_groups(reference_groups, n_references)
    groups = _columns_by_group(tags)

    rule: StepModel | ColumnwiseModel
    by_class = method == "auto" and task == "classification"
    if method == "auto":
        rule, relevance, gains = fit_auto(rows, labels, list(groups.values()), task, rng, n_threads, n_jobs)
    else:
        if task == "classification" and labels and n_scores > 1:  # each class against the rest
            labels = [replace(labels[0], values=1.0 * (labels[0].values == k)) for k in range(n_scores)]
        rule, relevance, gains = fit_columnwise(
            method, rows, labels, groups, settings or {}, n_threads, n_jobs
        )

    columns = tuple(column_labels(value) for value in (scores, references, X))
    model = CombinationModel(rule, rows.widths, columns, n_scores == 1 and np.ndim(scores) == 1, encoder)
    is_single = by_class or model.returns_vector
    gain, stderr, added = gains[0].tolist() if is_single else gains.T
    return CombinationResult(
        scores=model.predict_rows(rows, n_threads),
        relevance=relevance[0] if is_single else relevance,
        gain=gain,
        gain_stderr=stderr,
        gain_from_references=added,
        metric="accuracy" if by_class else "kendall",
        method=method,
        reference_names=names,
        reference_groups=tags,
        model=model,
    )


def check_request(
    scores: Any, *, y: Any, pairs: Any, task: Any, trained_on: Any, method: Any, settings: Any, n_jobs: Any
) -> tuple[list[Labels], str]:
    """The checks of `combine` that need neither references nor X. Returns the labels and the task."""
    method = check_choice("method", method, METHODS)
    if n_jobs is not None and n_jobs != -1:
        check_count("n_jobs", n_jobs)
    if not isinstance(settings, Mapping | None):
        raise ValueError(f"settings must be a dict of options, got {settings!r}.")
    if y is None and pairs is None and (method == "auto" or not settings):
        raise ValueError(
            "There is nothing to judge a combination by. Either pass labels as y= or pairs=, or choose "
            "explicit settings, such as method='joint', settings={'strength': 1, 'noise': 1, 'n_steps': 4}."
        )
    if settings and method == "auto":
        raise ValueError("settings apply to method='joint' or 'diffusion'; method='auto' has none.")
    if settings:
        check_settings(method, settings)
    initial = as_rows("scores", scores, dtype=np.float64)
    if task is None:
        has_classes = initial.shape[1] > 1 and y is not None and is_one_column(y)
        task = "classification" if has_classes else "ranking"
    task = check_choice("task", task, TASKS)
    return check_labels(scores, initial, y, pairs, trained_on, task), task


def _columns_by_group(tags: Sequence[tuple[Hashable, Hashable]]) -> dict[tuple[Hashable, Hashable], Array]:
    """The columns of each (domain, chart). Domains with several charts are likeliest to help: they lead."""
    columns: dict[tuple[Hashable, Hashable], list[int]] = {}
    for column, tag in enumerate(tags):
        columns.setdefault(tag, []).append(column)
    n_charts = Counter(domain for domain, _ in columns)
    return {tag: np.array(columns[tag]) for tag in sorted(columns, key=lambda tag: -n_charts[tag[0]])}
