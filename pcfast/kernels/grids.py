"""Kernel sums over rows of few features, in time linear in the rows.

A `Cover` puts a grid on the bulk of the rows. The rows beyond it, with those within their reach, are covered
in the same way or by their pairs. The pairs within reach then count twice, so a third part takes them off.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from .. import _native
from .._inputs.checks import Array

MOST_FEATURES = 3
_MOST_NODES = 1 << 22
_MOST_LEVELS = 6
_PROBED_ROWS = 4096
_EVERY_ROW = slice(None)
_PART_COST = 1e7  # of the Python around a part. Costs count multiply-adds in float32
_OUTER_PAIR_COST = 100
# By itemsize: the distance in bandwidths past which entries count as 0, a gradient's error in units of
# sqrt(gamma) × the largest sum on the grid, and its budget.
_REACH = {4: 4.5, 8: 6.0}
_SLOPE_ERROR = {4: 1.5e-6, 8: 1e-14}
_GRADIENT_BUDGET = {4: 1e-4, 8: 1e-10}


def pair_cost(n_features: int, itemsize: int, n_bandwidths: int) -> float:
    """What a pair costs without a grid."""
    return (2 * n_features + 8 * n_bandwidths) * (1 if itemsize == 4 else 2.5)


def may_pay(n_features: int, cost_by_pairs: float) -> bool:
    return n_features <= MOST_FEATURES and cost_by_pairs > 6 * _PART_COST


@dataclass
class _Part:
    """Rows whose pairs all count `sign` times. Its share of a field is its grid, or else one weight a row."""

    rows: Array
    positions: Array | None  # among all rows, rising
    gammas: Sequence[float]
    sign: int
    grid: _native.Grid | None

    def size(self) -> int:
        return len(self.rows) if self.grid is None else int(self.grid.size)

    def cost(self, share: float = 1.0) -> float:
        n = len(self.rows)
        return _PART_COST + (
            _OUTER_PAIR_COST * n * n if self.grid is None else self.grid.cost(int(share * n))
        )

    def among(self, start: int, stop: int) -> tuple[slice, slice | Array]:
        """Its rows that lie in a run of all rows, and their places in that run."""
        if self.positions is None:
            return slice(start, stop), _EVERY_ROW
        own = slice(*np.searchsorted(self.positions, [start, stop]))
        return own, self.positions[own] - start

    def read(self, own: slice, share: Array, slopes: bool, n_threads: int) -> Array:
        if self.grid is not None:
            return self.grid.read(self.rows[own], share, slopes, n_threads)
        rows, gamma = self.rows.astype(np.float64), self.gammas[0]
        stretch = np.sqrt(np.divide(self.gammas, gamma))
        if (stretch != 1).any():
            rows = (rows - np.median(rows, axis=0)) * stretch
        frame = _native.Frame(_native.Spread((rows,), n_threads), (gamma,), 8, goal="distances")
        targets, sums = rows[own], np.empty((len(rows[own]), 1))
        a, b = frame.pack(targets, None, n_threads), frame.pack(rows, None, n_threads)
        _native.kernel_apply(a, b, frame.pack_values(share[:, None], n_threads), sums, n_threads)
        if not slopes:
            return sums
        a, b = frame.pack(targets, np.ones(len(targets)), n_threads), frame.pack(rows, share, n_threads)
        pulls = _native.Pulls(a, b)
        _native.kernel_sum(a, b, pulls, 1, n_threads)
        return np.hstack([sums, pulls.gradient(1, n_threads) * stretch])


def _bounds(rows: Array) -> tuple[Array, Array]:
    bounds = np.array([(column.min(), column.max()) for column in rows.T], np.float64)
    return bounds[:, 0], bounds[:, 1]


def _grid(low: Array, high: Array, gammas: Sequence[float], itemsize: int) -> _native.Grid | None:
    grid = _native.Grid(low, high, gammas, itemsize)
    return grid if grid.size <= _MOST_NODES else None


def _parts(
    rows: Array, positions: Array | None, gammas: Sequence[float], sign: int, itemsize: int, levels: int
) -> list[_Part]:
    """The cheapest of pairs, one grid, and a grid on the bulk with further parts around it."""
    low, high = _bounds(rows)
    grids = None, _grid(low, high, gammas, itemsize)
    whole = min((_Part(rows, positions, gammas, sign, grid) for grid in grids), key=_Part.cost)
    least = 3 * _PART_COST + 1.5 * len(rows) * _native.Grid(low, low, gammas, itemsize).row_cost
    if not levels or whole.cost() < least:
        return [whole]

    probed = rows[:: 1 + len(rows) // _PROBED_ROWS].astype(np.float64)
    centre, unit, reach = np.sort(probed, axis=0)[len(probed) // 2], np.sqrt(gammas), _REACH[itemsize]
    centre = probed[np.abs((probed - centre) * unit).max(1).argmin()]  # a median can lie between clusters
    distances = np.zeros(len(rows))
    for column, middle, scale in zip(rows.T, centre, unit, strict=True):
        np.maximum(distances, np.abs(column.astype(np.float64) - middle) * scale, out=distances)
    costs, ranked = {}, np.sort(distances)
    for radius in reach * 1.3 ** np.arange(1, 48):
        box = np.maximum(low, centre - radius / unit), np.minimum(high, centre + radius / unit)
        grid = _grid(*box, gammas, itemsize)
        if grid is None or radius >= ranked[-1]:
            break
        n_outer = len(rows) - int(np.searchsorted(ranked, radius - reach))
        costs[radius] = grid.cost(len(rows)) + _OUTER_PAIR_COST * n_outer**2
    if not costs:
        return [whole]
    radius = min(costs, key=costs.__getitem__)
    inner, outer, parts = distances <= radius, distances > radius - reach, []
    for chosen, count, depth in (inner, sign, 0), (outer, sign, levels - 1), (inner & outer, -sign, 0):
        found = np.flatnonzero(chosen)
        if len(found):
            places = found if positions is None else positions[found]
            parts += _parts(rows[found], places, gammas, count, itemsize, depth)
    return parts if sum(map(_Part.cost, parts)) < whole.cost() else [whole]


class Cover:
    """A sum of Gaussians on finite rows. Each of `gammas` has one number an axis.

    A field is a flat array that holds weighted rows, ready to be summed. Fields add and scale as their
    weights do. All sums include each row's pair with itself.
    """

    def __init__(self, rows: Array, gammas: Sequence[Sequence[float]], itemsize: int, n_threads: int) -> None:
        self.shape, self.itemsize, self.n_threads = rows.shape, itemsize, n_threads
        self.parts = [part for each in gammas for part in _parts(rows, None, each, 1, itemsize, _MOST_LEVELS)]
        self.cost = self.cost_of(1.0)
        self.edges = np.cumsum([0] + [part.size() for part in self.parts])

    def cost_of(self, share: float) -> float:
        """Of spreading or reading this share of the rows."""
        return sum(part.cost(share) for part in self.parts)

    def _shares(self, field: Array) -> list[tuple[_Part, Array]]:
        return [
            (part, field[a:b]) for part, a, b in zip(self.parts, self.edges, self.edges[1:], strict=False)
        ]

    def spread(self, weights: Array | None, rows: slice = _EVERY_ROW) -> Array:
        """The field of a run of rows, with these weights or with ones."""
        field = np.zeros(self.edges[-1])
        for part, share in self._shares(field):
            own, places = part.among(*rows.indices(self.shape[0])[:2])
            chosen = None if weights is None else np.ascontiguousarray(weights[places], np.float64)
            if part.grid is None:
                share[own] = 1 if chosen is None else chosen
            else:
                part.grid.spread(part.rows[own], chosen, share, self.n_threads)
        return field

    def read(self, field: Array, rows: slice = _EVERY_ROW, slopes: bool = False) -> Array:
        """A column of the kernel sums of a run of rows with a field, and with `slopes` their gradients."""
        start, stop, _ = rows.indices(self.shape[0])
        if len(self.parts) == 1:
            return self.parts[0].read(slice(start, stop), field, slopes, self.n_threads)
        total = np.zeros((stop - start, 1 + self.shape[1] * slopes))
        for part, share in self._shares(field):
            own, places = part.among(start, stop)
            if own.stop > own.start:
                total[places] += part.sign * part.read(own, share, slopes, self.n_threads)
        return total

    def dot(self, first: Array, second: Array) -> float:
        """The kernel's weighted sum over the pairs of two fields."""
        total = 0.0
        for (part, left), (_, right) in zip(self._shares(first), self._shares(second), strict=True):
            if part.grid is None:
                total += part.sign * (left * part.read(_EVERY_ROW, right, False, self.n_threads)[:, 0]).sum()
            else:
                total += part.sign * part.grid.factor * (left * right).sum()
        return float(total)

    def slope_error(self, field: Array, axis: int = 0) -> float:
        """A bound on the error of the slopes read from a field of weights that are not negative."""
        return _SLOPE_ERROR[self.itemsize] * sum(
            math.sqrt(part.gammas[axis]) * share.max() for part, share in self._shares(field) if part.grid
        )


def even_cover(rows: Array, gammas: Sequence[float], itemsize: int, n_threads: int) -> Cover:
    """The cover of Gaussians that are as wide along every axis."""
    return Cover(rows, [(gamma,) * rows.shape[1] for gamma in gammas], itemsize, n_threads)


def within_gradient_budget(error: float, size: float, itemsize: int) -> bool:
    return error <= _GRADIENT_BUDGET[itemsize] * size
