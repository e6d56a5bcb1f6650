"""MMD², HSIC and kernel products by grids. Each gives None where pairs cost less, or are needed for accuracy.

A coarse grid serves float32. Where its error bound is too large for the result, the fine one is tried next.
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import product

import numpy as np

from .._inputs.checks import Array
from .centring import Centring
from .grids import Cover, even_cover, may_pay, pair_cost, within_gradient_budget
from .inputs import Kernel

_PROBED_ROWS = 256
# The normalised form needs this share of a kernel's mean square as its variance, by the grid's itemsize.
_LEAST_VARIANCE = {4: 1e-2, 8: 1e-4}


def mmd_on_grid(
    kernel: Kernel,
    weights: Sequence[Array | None],
    counts: Sequence[tuple[float, float]],
    gradients: tuple[int, ...],
    known_y_term: float | None,
    n_threads: int,
) -> tuple[float, list[Array]] | None:
    """MMD² and its gradients by the scaled rows. `counts` is `count_pairs` of either sample."""
    (n, d), m = kernel.samples[0].shape, len(kernel.samples[1])
    pairs = n * n / 2 + n * m * max(1, len(gradients)) + (m * m / 2 if known_y_term is None else 0)
    by_pairs = pairs * pair_cost(d, kernel.itemsize, len(kernel.gammas))
    if not may_pay(d, by_pairs) or not all(map(_spread_out, (n, m), counts)):
        return None
    pooled, runs = np.vstack(kernel.samples), (slice(0, n), slice(n, n + m))
    passes = 1 + sum((n, m)[side] for side in gradients) / (n + m)
    for itemsize in sorted({kernel.itemsize, 8}):
        cover = even_cover(pooled, kernel.gammas, itemsize, n_threads)
        if passes * cover.cost > by_pairs:
            return None
        fields, found = [cover.spread(weights[side], runs[side]) for side in (0, 1)], []
        for side in gradients:
            terms = fields[side] / counts[side][0], fields[1 - side] / (n * m)
            scale = 2.0 if weights[side] is None else 2 * np.c_[weights[side]]
            gradient = scale * cover.read(terms[0] - terms[1], runs[side], True)[:, 1:]
            error = np.max(scale) * sum(map(cover.slope_error, terms))
            if not _is_accurate(cover, error, gradient, terms[0], runs[side], scale, kernel.itemsize):
                break
            found.append(gradient)
        else:
            own = [
                _own_term(cover, fields[side], weights[side], (n, m)[side], counts[side], kernel)
                for side in (0, 1)
            ]
            return own[0] + own[1] - 2 * cover.dot(*fields) / (n * m), found
    return None


def own_term_on_grid(
    kernel: Kernel, weights: Array | None, count: tuple[float, float], n_threads: int
) -> float | None:
    """The mean kernel value within a kernel's one sample."""
    n, d = kernel.samples[0].shape
    by_pairs = n * n / 2 * pair_cost(d, kernel.itemsize, len(kernel.gammas))
    if not may_pay(d, by_pairs) or not _spread_out(n, count):
        return None
    cover = even_cover(kernel.samples[0], kernel.gammas, kernel.itemsize, n_threads)
    return (
        _own_term(cover, cover.spread(weights), weights, n, count, kernel) if cover.cost < by_pairs else None
    )


def _spread_out(n_rows: int, count: tuple[float, float]) -> bool:
    """Whether most of the weight is on distinct pairs, so that taking off the others loses no digits."""
    return count[0] > 0.9 * n_rows * n_rows


def _own_term(
    cover: Cover, field: Array, weights: Array | None, n_rows: int, count: tuple[float, float], kernel: Kernel
) -> float:
    pairs, selves = count
    diagonal = n_rows if weights is None else float((weights * weights).sum())
    return (cover.dot(field, field) + (selves - diagonal) * len(kernel.gammas)) / pairs


def _is_accurate(
    cover: Cover, error: float, gradient: Array, term: Array, run: slice, scale: Array | float, itemsize: int
) -> bool:
    """The budget is relative to the larger term. Where the two cancel, a few rows of one show its size."""
    if within_gradient_budget(error, np.abs(gradient).max() / 2, itemsize):
        return True
    probed = cover.read(term, slice(run.start, min(run.stop, run.start + _PROBED_ROWS)), True)[:, 1:]
    size = np.abs(probed * (scale[:_PROBED_ROWS] if isinstance(scale, np.ndarray) else scale)).max()
    return within_gradient_budget(error, size, itemsize)


def matmul_on_grid(
    x: Array, y: Array, values: Array, gammas: Sequence[float], by_pairs: float, n_threads: int
) -> Array | None:
    """K(x, y) @ values, if that costs less than `by_pairs`."""
    n, itemsize = len(x), np.result_type(x, y, values).itemsize
    cover = even_cover(np.vstack([x, y]), gammas, itemsize, n_threads)
    if values.shape[1] * cover.cost > by_pairs:
        return None
    return np.hstack([cover.read(cover.spread(column, slice(n, None)), slice(0, n)) for column in values.T])


def hsic_on_grid(
    kernels: tuple[Kernel, Kernel],
    centring: Centring,
    normalize: bool,
    gradients: tuple[int, ...],
    n_threads: int,
) -> tuple[float, list[Array]] | None:
    """HSIC and its gradients by the scaled rows. K ∘ L is a Gaussian on the joined columns."""
    n, budget = centring.n_rows, max(kernel.itemsize for kernel in kernels)
    costs = [pair_cost(kernel.spread.n_features, budget, len(kernel.gammas)) for kernel in kernels]
    by_pairs = n * n * sum(costs) * (1 + len(gradients))
    if not may_pay(sum(kernel.spread.n_features for kernel in kernels), by_pairs / 4):
        return None
    for itemsize in sorted({budget, 8}):
        grids = _HsicGrids(kernels, centring, normalize, itemsize, n_threads)
        if grids.cost * (1 + len(gradients)) > by_pairs:
            return None
        found = grids.terms(gradients, budget)
        if found is not None:
            return found
    return None


class _HsicGrids:
    """Covers for K, L and K ∘ L, and for the normalised form K ∘ K and L ∘ L."""

    def __init__(
        self,
        kernels: tuple[Kernel, Kernel],
        centring: Centring,
        normalize: bool,
        itemsize: int,
        n_threads: int,
    ) -> None:
        self.centring, self.itemsize, self.weights = centring, itemsize, centring.weights_or_ones()
        (x,), (y,) = (kernel.samples for kernel in kernels)
        self.columns = slice(1, 1 + x.shape[1]), slice(1 + x.shape[1], None)
        self.diagonals = [len(kernel.gammas) for kernel in kernels]
        joined = [
            (a,) * x.shape[1] + (b,) * y.shape[1] for a, b in product(*(each.gammas for each in kernels))
        ]
        self.joint = Cover(np.hstack([x, y]), joined, itemsize, n_threads)
        self.own = [even_cover(each.samples[0], each.gammas, itemsize, n_threads) for each in kernels]
        self.squared = [
            even_cover(
                each.samples[0], [a + b for a, b in product(each.gammas, repeat=2)], itemsize, n_threads
            )
            for each in kernels
            if normalize
        ]
        self.cost = sum(cover.cost for cover in (self.joint, *self.own, *self.own, *self.squared))

    def terms(self, gradients: tuple[int, ...], budget: int) -> tuple[float, list[Array]] | None:
        centring, w = self.centring, self.weights
        self.fields = {
            cover: cover.spread(centring.weights) for cover in (self.joint, *self.own, *self.squared)
        }
        self.sums = [
            cover.read(self.fields[cover], slopes=side in gradients) for side, cover in enumerate(self.own)
        ]
        sides = [
            (w * (sums[:, 0] - w * each), each) for sums, each in zip(self.sums, self.diagonals, strict=True)
        ]

        def moment(cover: Cover, first: int, second: int) -> tuple[float, float]:
            dot = cover.dot(self.fields[cover], self.fields[cover])
            diagonal = (w * w).sum() * self.diagonals[first] * self.diagonals[second]
            return centring.product(dot - diagonal, sides[first], sides[second]), dot / centring.pairs

        value, norm, variances = moment(self.joint, 0, 1)[0], 1.0, [np.inf, np.inf]
        for side, cover in enumerate(self.squared):
            variances[side], mean_square = moment(cover, side, side)
            if variances[side] < _LEAST_VARIANCE[self.itemsize] * mean_square:
                return None
            norm *= np.sqrt(variances[side])
        value, found, offsets = float(value / norm), [], [centring.offsets(*side) for side in sides]
        for side in gradients:
            own, other = -value / variances[side], 1 / norm
            gradient = self._pull(side, own * offsets[side] + other * offsets[1 - side], own, other, budget)
            if gradient is None:
                return None
            found.append(gradient)
        return value, found

    def _pull(
        self, side: int, offsets: Array, own_share: float, other_share: float, budget: int
    ) -> Array | None:
        """The gradient of <K, M> for a fixed M = own_share K + other_share L - offsets_i - offsets_j."""
        own, fields, scale = self.own[side], self.fields, 2 / self.centring.pairs * self.weights[:, None]
        raw = other_share * self.joint.read(fields[self.joint], slopes=True)[:, self.columns[side]]
        shifts = own.read(own.spread(self.weights * offsets), slopes=True)[:, 1:]
        gradient = raw - shifts - offsets[:, None] * self.sums[side][:, 1:]
        error = other_share * self.joint.slope_error(fields[self.joint], -side)
        error += 2 * np.abs(offsets).max() * own.slope_error(fields[own])
        if self.squared:
            squared = self.squared[side]
            gradient += own_share / 2 * squared.read(fields[squared], slopes=True)[:, 1:]
            error += abs(own_share) / 2 * squared.slope_error(fields[squared])
        gradient *= scale
        size = np.abs(gradient).max() / 2 if self.squared else np.abs(scale * raw).max()
        return gradient if within_gradient_budget(scale.max() * error, size, budget) else None
