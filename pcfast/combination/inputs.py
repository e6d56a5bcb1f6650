"""The checks at the door of `combine` and of its fitted model."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._inputs.checks import (
    Array,
    as_floats,
    as_pairs,
    as_rows,
    as_vector,
    column_labels,
    labels_of,
    match_labels,
    require_finite,
    require_one_row_order,
)
from .class_names import class_positions, is_missing
from .labels import Labels, RowMarks

TASKS = ("ranking", "regression", "classification")
MAX_REFERENCES = 4096
_LARGEST = 1e300


@dataclass(frozen=True)
class Rows:
    """Checked inputs with one row a case. Absent references or features have no columns."""

    scores: Array
    references: Array
    features: Array

    def __len__(self) -> int:
        return len(self.scores)

    @property
    def widths(self) -> tuple[int, int, int]:
        return self.scores.shape[1], self.references.shape[1], self.features.shape[1]

    def take(self, rows: Array | slice) -> Rows:
        return Rows(self.scores[rows], self.references[rows], self.features[rows])


def row_matched(name: str, value: Any, scores: Any) -> Any:
    """A pandas object with its rows in the order of `scores`."""
    return match_labels(name, value, "index", labels_of(scores, "index"), "scores")


def _require_rows(name: str, array: Array, n_rows: int) -> None:
    if len(array) != n_rows:
        raise ValueError(f"{name} has {len(array)} rows, but scores has {n_rows}.")


def check_rows(scores: Any, references: Any, X: Any) -> Rows:
    """The three inputs as matrices, with pandas rows in the order of `scores`. References may hold NaN."""
    initial = as_rows("scores", scores, dtype=np.float64)
    if labels_of(scores, "index") is None:
        require_one_row_order("scores", X=X, references=references)
    others = []
    for name, value in (("references", references), ("X", X)):
        array = (
            np.empty((len(initial), 0))
            if value is None
            else as_floats(name, row_matched(name, value, scores))
        )
        if array.shape[1:] != (0,):
            array = as_rows(name, array, finite=False)
            require_finite(name, array, allow_nan=name == "references")
        _require_rows(name, array, len(initial))
        others.append(array)
    if others[0].shape[1] + initial.shape[1] > MAX_REFERENCES:
        raise ValueError(
            f"scores and references are limited to {MAX_REFERENCES:,} columns together, "
            f"got {initial.shape[1]:,} and {others[0].shape[1]:,}. Pass wide features as X."
        )
    return Rows(_saturated(initial), _saturated(others[0]), others[1])


def _saturated(outputs: Array) -> Array:
    """`np.nan_to_num` writes the largest float for the logarithm of 0, and differences of that overflow."""
    extremes = (float(each.reduce(outputs, axis=None, initial=0)) for each in (np.fmin, np.fmax))
    is_far = max(map(abs, extremes)) > _LARGEST
    return np.clip(outputs, -_LARGEST, _LARGEST) if is_far else outputs


def is_one_column(y: Any) -> bool:
    shape = y.shape if hasattr(y, "shape") else np.array(y, dtype=object).shape
    return tuple(shape[1:]) in ((), (1,))


def check_tags(name: str, value: Any, n_references: int) -> tuple[Any, ...]:
    """One hashable tag for each column of the references."""
    try:
        tags = () if isinstance(value, str) else tuple(value.tolist() if hasattr(value, "tolist") else value)
        hash(tags)
    except TypeError as error:
        raise ValueError(f"{name} must be a sequence of strings, numbers or tuples: {error}") from error
    if len(tags) != n_references:
        raise ValueError(f"{name} must list one entry for each of the {n_references} columns of references.")
    return tags


def check_groups(value: Any, n_references: int) -> tuple[tuple[Hashable, Hashable], ...]:
    """A (domain, chart) for each column of the references."""
    if value is None:
        return (("references", "none"),) * n_references
    groups = check_tags("reference_groups", value, n_references)
    if not all(isinstance(group, tuple) and len(group) == 2 for group in groups):
        raise ValueError("reference_groups must hold a (domain, chart) tuple for each column of references.")
    return groups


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
        elif any(isinstance(entry, str) for entry in np.asarray(y, dtype=object).flat):
            raise ValueError(
                "y holds text, but scores has no column names to match it with. Pass scores as a DataFrame "
                "with a column for each class, or y as the positions of the columns."
            )
    elif n_targets > 1:
        y = match_labels("y", y, "columns", labels_of(scores, "columns"), "scores")
    values = as_rows("y", y, dtype=np.float64, finite=False)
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
    mask = as_rows("trained_on", trained_on)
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
    names = np.asarray(matched, dtype=object)
    if names.shape not in ((n_rows,), (n_rows, 1)):
        raise ValueError(
            f"groups must name a group for each of the {n_rows} rows, but has shape {names.shape}."
        )
    numbers: dict[Hashable, int] = {}
    try:
        found = np.array([numbers.setdefault(name, row) for row, name in enumerate(names.flat)])
    except TypeError as error:
        raise ValueError(f"groups must hold strings or numbers: {error}") from error
    return np.where(is_missing(names.ravel()), np.arange(n_rows), found)
