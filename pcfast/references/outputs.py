"""Whatever a black box returns, as a matrix whose rows and columns are in the right order."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from typing import Any, NamedTuple

import numpy as np

from .._inputs.arrays import as_cells
from .._inputs.checks import Array, as_floats, as_rows
from .._inputs.matching import column_labels, labels_of

Names = tuple[Hashable, ...]

_MOST_LABELS = 256


class Outputs(NamedTuple):
    """A black box's outputs, rows × columns, and the names that it gave the columns.

    If it answered with labels, such as "spam", `names` are those and `values` are one-hot.
    """

    values: Array
    names: Names | None = None
    are_labels: bool = False

    def in_order(self, names: Names | None) -> Outputs:
        """With the columns `names`, if it has those. A row whose label is not among them has no answer."""
        if names is None or self.names is None or self.names == names:
            return self
        if self.are_labels:
            values = np.nan_to_num(self.values) @ np.array([[a == b for b in names] for a in self.names])
            return Outputs(np.where(values.any(axis=1, keepdims=True), values, np.nan), names, True)
        if set(self.names) != set(names) or len(set(names)) < len(self.names):
            return self
        return Outputs(self.values[:, [self.names.index(name) for name in names]], names)


def read_outputs(returned: Any, n_rows: int, *, takes_labels: bool, flatten: bool) -> Outputs:
    """The outputs for `n_rows` rows, with NaN where there is no answer."""
    names = column_labels(returned)
    if isinstance(returned, list) and returned:
        returned, names = _from_list(returned, n_rows)
    try:
        values = as_floats("its output", returned)
    except ValueError:
        if takes_labels and (one_hot := _from_labels(returned)) is not None:
            return one_hot
        raise
    matrix = values.reshape(1, -1) if n_rows == 1 and values.ndim < 2 else values  # it was squeezed
    matrix = as_rows("its output", matrix, finite=False, flatten=flatten)
    return Outputs(matrix.copy(), names)  # the box may reuse its output buffer


def matched_to_rows(returned: Any, rows: Any) -> Any:
    """A pandas output that kept the rows' labels, in their order and with blanks for those it left out."""
    ours, theirs = labels_of(rows, "index"), labels_of(returned, "index")
    if ours is None or theirs is None or theirs.equals(ours):
        return returned
    is_renumbered = len(theirs) > 0 and theirs.tolist() == list(range(len(theirs)))
    are_ours = theirs.names == ours.names and ours.is_unique and theirs.is_unique and theirs.isin(ours).all()
    return returned.reindex(ours) if are_ours and not is_renumbered else returned


def _from_labels(returned: Any) -> Outputs | None:
    cells = as_cells(returned)
    if cells.shape[1:] not in ((), (1,)) or not all(isinstance(cell, str | None) for cell in cells.flat):
        return None
    names = tuple(sorted(set(cells.flat) - {None}))
    if len(names) > _MOST_LABELS:
        raise ValueError(f"it returned over {_MOST_LABELS} different texts, which are too many for labels.")
    hits = cells.reshape(-1, 1) == np.array(names, object)
    return Outputs(np.where(hits.any(axis=1, keepdims=True), hits, np.nan), names, True)


def _from_list(outputs: list[Any], n_rows: int) -> tuple[Any, Names | None]:
    first = next((each for each in outputs if each is not None), None)
    is_by_label = getattr(first, "shape", ())[:-1] == (n_rows,)
    if is_by_label:  # scikit-learn's probabilities for several labels
        return np.hstack(outputs), None
    if isinstance(first, Mapping) and set(first) == {"label", "score"}:
        raise ValueError("it returned the best label alone. Call the pipeline with top_k=None.")
    if isinstance(first, list) and first and isinstance(first[0], Mapping):  # a Hugging Face pipeline's
        return _from_dicts(
            [{entry.get("label"): entry.get("score") for entry in row or ()} for row in outputs]
        )
    if isinstance(first, Mapping):
        return _from_dicts([row or {} for row in outputs])
    if any(each is None for each in outputs) and not isinstance(first, str):  # no answer for that row
        blank = np.full(np.shape(0 if first is None else first), np.nan)
        return [blank if each is None else each for each in outputs], None
    return outputs, None


def _from_dicts(rows: list[Mapping[Any, Any]]) -> tuple[Any, Names]:
    names = tuple(sorted({name for row in rows for name in row}))
    return [[row.get(name) for name in names] for row in rows], names
