"""Finding gross outliers and sentinel values, which would set a sample's centre, bandwidth and axes.

Sorted distances from the median rise steadily in a heavy tail, but jump where the data ends and a
sentinel begins. So the rule looks for a jump, not for a size.
"""

from __future__ import annotations

import numpy as np

from ..._arrays.blocks import row_blocks
from ..._inputs.checks import Array

_ROW_JUMP, _COLUMN_JUMP = 8.0, 40.0  # among many columns, some jump by chance
_FEW_ROWS, _FEW_SHARE = 3, 0.01
_PROBE_ROWS = 128


def outliers_among(rows: Array, positions: Array) -> Array:
    """Those of the shuffled `positions` whose rows lie beyond a jump, as a whole or in one column."""
    probe = rows[positions[:_PROBE_ROWS]]
    center = np.sort(probe, axis=0)[len(probe) // 2]
    with np.errstate(over="ignore", invalid="ignore"):  # an infinite distance is still the farthest
        distances = abs(probe - center)
        usual = _upper_quartile(distances)
        unit = _upper_quartile(distances.max(axis=1, keepdims=True))[0] or 1  # keeps squares in range
        squares, farthest = np.empty(len(positions), rows.dtype), np.zeros_like(center)
        for block in row_blocks(len(positions), 8 * len(center)):
            distances = rows[positions[block]]
            np.abs(np.subtract(distances, center, out=distances), out=distances)
            np.maximum(farthest, distances.max(axis=0), out=farthest)
            distances /= unit
            squares[block] = np.einsum("ij,ij->i", distances, distances)
        is_far = _beyond_a_jump(np.sqrt(squares)[None], _ROW_JUMP)
        # Only columns that reach far enough for a jump are worth sorting.
        suspects = np.flatnonzero((farthest > _COLUMN_JUMP * usual) & (usual > 0))
        for block in row_blocks(len(suspects), len(positions)):
            values = rows[np.ix_(positions, suspects[block])] - center[suspects[block]]
            is_far |= _beyond_a_jump(np.abs(values.T, order="C"), _COLUMN_JUMP)
    return positions[is_far] if is_far.mean() <= 0.5 else positions[:0]


def _upper_quartile(distances: Array) -> Array:
    """Of each column's positive entries; 0 if it has none."""
    ranks = len(distances) - 1 - np.count_nonzero(distances, axis=0) // 4
    return np.sort(distances, axis=0)[ranks, np.arange(distances.shape[1])]


def _beyond_a_jump(distances: Array, jump: float) -> Array:
    """Which entries lie beyond a jump in the farthest tenth of any line. Mostly zero lines have none."""
    n_rows = distances.shape[1]
    tail = np.sort(distances, axis=1)[:, -1 - n_rows // 10 :]
    # Many rows beyond a jump may be a cluster, so they need a wider one.
    crowding = np.arange(n_rows // 10, 0, -1) / max(_FEW_ROWS, _FEW_SHARE * n_rows)
    jumps = (tail[:, 1:] > jump * np.maximum(crowding, 1) ** 1.5 * tail[:, :-1]) & (tail[:, :1] > 0)
    limits = np.where(jumps, tail[:, :-1], np.inf).min(axis=1, initial=np.inf, keepdims=True)
    return np.asarray((distances > limits).any(axis=0))
