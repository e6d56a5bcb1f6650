"""The checks of the scores, references and features at the door of `combine` and of its fitted model."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._inputs.arrays import as_cells
from .._inputs.checks import Array, as_floats, as_rows, require_finite
from .._inputs.matching import labels_of, match_labels, require_one_row_order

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
    initial = as_rows("scores", scores, dtype=np.float64, flatten=False)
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
            array = as_rows(name, array, finite=False, flatten=name == "X")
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
    shape = y.shape if hasattr(y, "shape") else as_cells(y).shape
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
