"""Pairing a classifier's output columns with the labels that the user has."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.utils.validation import column_or_1d

from .._inputs.arrays import as_cells
from .._inputs.checks import Array
from ..references.outputs import Outputs

_PLACEHOLDERS = {-1, "", "nan", "None", "<NA>"}  # usual marks of a missing label, not new classes
_ROUNDING = 0.02  # how far probabilities may be from their bounds, as after half precision or two decimals


def read_labels(y: Any) -> Array:
    """One class a row as Python values, with None where there is no label."""
    cells = as_cells(y)
    return cells if cells.ndim == 1 else column_or_1d(cells, warn=True)


@dataclass(frozen=True)
class ClassColumns:
    """The sorted `classes`, and the predictor's column for each, or -1 for one that it does not know."""

    classes: Array
    columns: Array
    has_probabilities: bool

    @classmethod
    def fit(
        cls, outputs: Outputs, labels: Array, given: Any, own: Sequence[Hashable] | None
    ) -> tuple[ClassColumns, Array]:
        """The pairing, and each label's position among the classes, or NaN.

        `given` are the user's names for the columns, and `own` the predictor's.
        """
        values, seen = outputs.values, set(labels) - {None}
        if not seen:
            raise ValueError("y has no label, but at least one is needed.")
        if outputs.are_labels and values.shape[1] == 1:
            raise ValueError(f"predictor gives every row the label {_listed(outputs.names)}. Pass more rows.")
        width = max(values.shape[1], 2)
        if own is None and outputs.names and (outputs.are_labels or _as_spelt_in(seen, outputs.names)):
            own = outputs.names
        if given is not None:
            names = list(read_labels(given))
            if len(names) != width or len(set(names) - {None}) != width:
                raise ValueError(
                    f"classes must list {width} different labels, one for each of the predictor's."
                )
            if not seen & set(names):
                raise ValueError(f"y holds {_listed(seen)}, but classes are {_listed(names)}.")
        else:
            names = _column_names(width, seen, own if own is not None and len(own) == width else None)
        if placeholders := (seen - set(names)) & _PLACEHOLDERS:
            raise ValueError(
                f"y holds {_listed(placeholders)}, which is not a class of predictor. "
                "Put None or NaN where a row has no label."
            )
        if strange := [label for label in seen - set(names) if isinstance(label, float) and label % 1 != 0]:
            raise ValueError(f"Unknown label type: y holds continuous values, such as {strange[0]}.")
        try:
            classes = sorted([*names, *(seen - set(names))])
        except TypeError:
            raise ValueError(f"y mixes labels of several types: {_listed(seen)}.") from None
        column_of, position_of = (
            {name: place for place, name in enumerate(each)} for each in (names, classes)
        )
        columns = np.array([column_of.get(name, -1) for name in classes])
        is_bounded = values.min() >= -_ROUNDING and values.max() <= 1 + _ROUNDING
        positions = np.array([position_of.get(label, np.nan) for label in labels], dtype=np.float64)
        return cls(_as_array(classes), columns, bool(is_bounded)), positions

    def __call__(self, outputs: Array) -> Array:
        """A column for each class. One that the predictor does not know ranks below all the others."""
        if outputs.shape[1] == 1:
            outputs = np.hstack(
                [1 - outputs, outputs] if self.has_probabilities else [-outputs / 2, outputs / 2]
            )
        if len(self.columns) > outputs.shape[1]:
            lowest = outputs.min(axis=1) - np.ptp(outputs, axis=1) - 1
            outputs = np.column_stack([outputs, np.zeros(len(outputs)) if self.has_probabilities else lowest])
        return outputs[:, self.columns]


def _column_names(width: int, seen: set[Any], own: Sequence[Hashable] | None) -> list[Any]:
    """The label that each of `width` columns stands for."""
    if own is not None and (names := _as_spelt_in(seen, own)):
        return names
    if seen <= set(range(width)):
        return [False, True] if width == 2 and {type(label) for label in seen} == {bool} else [*range(width)]
    if any(isinstance(label, float) and label % 1 != 0 for label in seen) and len(seen) != width:
        raise ValueError("Unknown label type: y holds continuous values. Use CombinedRegressor for those.")
    if own in (None, [*range(width)]) and len(seen) == width:  # as a LabelEncoder numbers them
        is_text = {isinstance(label, str) for label in seen}
        return sorted(seen, key=str if len(is_text) > 1 else None)
    known = (
        f"gives scores for {width} classes (it must give scores, not labels)"
        if own is None
        else f"has the classes {_listed(own)}"
    )
    raise ValueError(
        f"predictor {known}, but y holds {_listed(seen)}. "
        "Pass classes=, with the label for each of its columns."
    )


def _as_spelt_in(seen: set[Any], own: Sequence[Hashable]) -> list[Any] | None:
    """The predictor's classes if they have a label in common with y, be it in another case."""
    if seen & set(own):
        return list(own)
    spelling = {label.casefold(): label for label in seen if isinstance(label, str)}
    names = [spelling.get(name.casefold(), name) if isinstance(name, str) else name for name in own]
    return names if seen & set(names) and len(set(names)) == len(names) else None


def _as_array(classes: list[Any]) -> Array:
    array = np.array(classes)
    is_plain = array.ndim == 1 and array.dtype.kind in "fiub"
    return array if is_plain else np.fromiter(classes, dtype=object)


def _listed(labels: Any) -> str:
    shown = sorted(map(repr, labels))
    return ", ".join(shown[:6]) + (f" and {len(shown) - 6} more" if len(shown) > 6 else "")
