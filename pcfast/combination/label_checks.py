"""The checks of `combine`'s labels, and of what marks their rows: training, weights and groups."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any

import numpy as np

from .._inputs.arrays import as_cells
from .._inputs.checks import Array, as_pairs, as_rows, as_vector, require_finite
from .._inputs.matching import column_labels, labels_of, match_labels
from .class_names import class_positions
from .inputs import row_matched
from .labels import Labels, RowMarks


def check_labels(
    scores: Any,
    initial: Array,
    y: Any,
    pairs: Any,
    trained_on: Any,
    task: str,
    groups: Any = None,
    sample_weight: Any = None,
) -> list[Labels]:
    """The labels of each target: one for class scores, else one a score column. Empty without labels."""
    n_targets = 1 if task == "classification" else initial.shape[1]
    trained = _check_trained(scores, trained_on, len(initial), n_targets)
    weights, subjects = (
        _check_weights(scores, sample_weight, len(initial)),
        _check_subjects(scores, groups, len(initial)),
    )
    trained_any = np.asarray(trained.any(axis=1))
    marks = [RowMarks(mask, trained_any, weights, subjects) for mask in trained.T]
    if y is not None and pairs is not None:
        raise ValueError("Pass y or pairs, not both. Ratings can be given as pairs.")
    if pairs is not None:
        if task != "ranking":
            raise ValueError(f"pairs only give an order, but task is {task!r}. Pass y instead.")
        items = pairs if isinstance(pairs, list | tuple) or np.ndim(pairs) == 3 else []
        lists = list(items) if len(items) and np.ndim(items[0]) == 2 else [pairs]
        if len(lists) != n_targets:
            raise ValueError(f"pairs must be a list of {n_targets} arrays, one for each column of scores.")
        return [
            Labels.from_pairs(as_pairs("pairs", each, len(initial)), column, own)
            for each, column, own in zip(lists, initial.T, marks, strict=True)
        ]
    if y is None:
        return []

    y = row_matched("y", y, scores)
    if task == "classification":
        if initial.shape[1] > 1 and (classes := column_labels(scores)):
            y = class_positions(y, classes, initial, "a column of scores")
        elif any(isinstance(entry, str) for entry in as_cells(y).flat):
            raise ValueError(
                "y holds text, but scores has no column names to match it with. Pass scores as a DataFrame "
                "with a column for each class, or y as the positions of the columns."
            )
    elif n_targets > 1:
        y = match_labels("y", y, "columns", labels_of(scores, "columns"), "scores")
    values = as_rows("y", y, dtype=np.float64, finite=False, flatten=False)
    require_finite("y", values, allow_nan=True)
    if len(values) != len(initial):
        raise ValueError(
            f"y has {len(values)} rows, but scores has {len(initial)}. Put NaN where a row has no label."
        )
    if values.shape[1] != n_targets:
        raise ValueError(
            f"y has {values.shape[1]} column(s), but task {task!r} with these scores needs {n_targets}."
        )
    labels = [Labels.from_values(column, own) for column, own in zip(values.T, marks, strict=True)]
    if not any(map(len, labels)) and not np.isnan(values).all():
        raise ValueError("sample_weight is zero on every labelled row.")
    if not any(len(each) if task == "classification" else each.vary for each in labels):
        raise ValueError("y needs at least two different labels.")
    if task == "classification":
        n_classes = max(initial.shape[1], 2)
        wrong = labels[0].rows[~np.isin(labels[0].values, np.arange(n_classes))]
        if len(wrong):
            raise ValueError(
                f"y must hold classes from 0 to {n_classes - 1}, or NaN, to go with the columns of scores, "
                f"but row {wrong[0]} holds {values[wrong[0], 0]:g}. "
                "For several targets, give y a column for each."
            )
    return labels


def _check_trained(scores: Any, trained_on: Any, n_rows: int, n_targets: int) -> Array:
    if trained_on is None:
        return np.zeros((n_rows, n_targets), dtype=bool)
    trained_on = row_matched("trained_on", trained_on, scores)
    if np.ndim(trained_on) == 2 and np.shape(trained_on)[1] > 1:
        trained_on = match_labels("trained_on", trained_on, "columns", labels_of(scores, "columns"), "scores")
    mask = as_rows("trained_on", trained_on, flatten=False)
    if len(mask) != n_rows or mask.shape[1] not in (1, n_targets) or not np.isin(mask, (0, 1)).all():
        raise ValueError(
            f"trained_on must be a mask: True or False for each of the {n_rows} rows, "
            "in one column or in one for each column of y."
        )
    return np.broadcast_to(mask.astype(bool), (n_rows, n_targets))


def _check_weights(scores: Any, sample_weight: Any, n_rows: int) -> Array:
    """A weight for each row. NaN, as for a row without a label, counts as 0."""
    if sample_weight is None:
        return np.broadcast_to(1.0, n_rows)
    matched = row_matched("sample_weight", sample_weight, scores)
    weights = np.nan_to_num(as_vector("sample_weight", matched, length=n_rows, allow_nan=True))
    if weights.min() < 0:
        raise ValueError(
            f"sample_weight must not be negative, but row {weights.argmin()} holds {weights.min():g}."
        )
    return weights / (weights.max() or 1)


def _check_subjects(scores: Any, groups: Any, n_rows: int) -> Array:
    """A number for each row's group. A row whose group is missing is one of its own."""
    if groups is None:
        return np.arange(n_rows)
    matched = row_matched("groups", groups, scores)
    names = as_cells(matched)
    if names.shape not in ((n_rows,), (n_rows, 1)):
        raise ValueError(
            f"groups must name a group for each of the {n_rows} rows, but has shape {names.shape}."
        )
    numbers: dict[Hashable, int] = {}
    try:
        return np.array(
            [row if name is None else numbers.setdefault(name, row) for row, name in enumerate(names.flat)]
        )
    except TypeError as error:
        raise ValueError(f"groups must hold strings or numbers: {error}") from error
