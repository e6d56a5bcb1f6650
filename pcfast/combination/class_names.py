"""Classes given by name, as positions among the columns of their scores."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from .._inputs.arrays import as_cells
from .._inputs.checks import Array


def class_positions(y: Any, classes: Sequence[Hashable], scores: Array, owner: str) -> Any:
    """One class a row as its position among `classes`, or NaN. Or y, if it holds positions already."""
    if np.ma.is_masked(y):
        return y  # to be refused as any masked array is
    names, positions = as_cells(y), {name: place for place, name in enumerate(classes)}
    if not names.ndim or names.size != len(names) or len(positions) < len(classes):
        return y
    names = names.ravel()
    rows, found = np.flatnonzero([name is not None for name in names]), np.full(len(names), np.nan)
    found[rows] = [
        positions.get(name, np.nan) if isinstance(name, Hashable) else np.nan for name in names[rows]
    ]
    unknown = rows[np.isnan(found[rows])]
    if not len(unknown):
        return found
    text = [row for row in unknown if isinstance(names[row], str)]
    # Numbers may be positions, or names with one that the model never saw. The scores tell which.
    chosen = scores.argmax(axis=1)
    is_by_name = (
        len(scores) == len(names)
        and scores.shape[1] > 1
        and (found == chosen).sum() > (names[rows] == chosen[rows]).sum()
    )
    if text or is_by_name:
        row = (text or unknown)[0]
        raise ValueError(f"y holds {names[row]!r} in row {row}, which is not {owner}.")
    return y
