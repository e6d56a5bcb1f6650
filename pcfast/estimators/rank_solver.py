"""Newton's method for the squared hinge on pairs (Chapelle & Keerthi, 2010).

The loss sees the pairs only through the graph of those that violate the margin. With that graph's
Laplacian L, and b = out-degree − in-degree, the summed loss at scores s is edges − 2 bᵀs + sᵀL s.
"""

from __future__ import annotations

import warnings
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.sparse.linalg import LinearOperator, cg
from sklearn.exceptions import ConvergenceWarning

from .._arrays.axes import exact_axes
from .._inputs.checks import Array
from ..metrics import untied_pairs

_MAX_NEWTON_STEPS = 200
_MAX_CG_STEPS = 200
_RELATIVE_DECREASE = 1e-11
_MAX_AXES = 1024


@dataclass(frozen=True)
class Violations:
    """The pairs whose higher row does not lead by 1, as a graph on the rows."""

    as_higher: Array
    as_lower: Array
    sum_neighbours: Callable[[Array], Array]

    def laplacian(self, values: Array) -> Array:
        return (self.as_higher + self.as_lower) * values - self.sum_neighbours(values)

    def loss_and_slope(self, scores: Array) -> tuple[float, Array]:
        """The summed squared hinge, and its gradient with respect to the scores."""
        balance, spread = self.as_higher - self.as_lower, self.laplacian(scores)
        return float(self.as_higher.sum() + scores @ (spread - 2 * balance)), 2 * (spread - balance)


class ListedPairs:
    """Pairs that are given one by one."""

    def __init__(self, pairs: Array) -> None:
        self.higher, self.lower = np.ascontiguousarray(pairs.T)
        self.count = len(pairs)

    def violations(self, scores: Array) -> Violations:
        n = len(scores)
        violated = scores[self.higher] - scores[self.lower] < 1
        higher, lower = self.higher[violated], self.lower[violated]
        return Violations(
            np.bincount(higher, minlength=n),
            np.bincount(lower, minlength=n),
            lambda values: np.bincount(higher, values[lower], n) + np.bincount(lower, values[higher], n),
        )


class RatedPairs:
    """All pairs of rows with different ratings, in O(n log(levels)) memory.

    The rating levels are the leaves of a binary tree, and a pair belongs to the node where its rows part.
    With a node's lower rows sorted by score, those too close to one higher row form a single run, so
    sums over them are differences of one running sum.
    """

    def __init__(self, ratings: Array) -> None:
        level = np.unique(ratings, return_inverse=True)[1].astype(np.int64)
        depth = int(level.max()).bit_length()
        path = (level + (1 << depth)) >> np.arange(depth)[:, None]  # nodes are numbered as in a heap
        is_higher = (path & 1).astype(bool)
        self.row_bits = len(ratings).bit_length()
        self.higher_rows, self.lower_rows = np.nonzero(is_higher)[1], np.nonzero(~is_higher)[1]
        self.higher_nodes = np.asarray(path[is_higher] >> 1 << self.row_bits)
        self.lower_nodes = np.asarray(path[~is_higher] >> 1 << self.row_bits)
        self.stop = np.searchsorted(np.sort(self.lower_nodes), np.sort(self.higher_nodes), side="right")
        self.count = untied_pairs(ratings)

    def violations(self, scores: Array) -> Violations:
        n, mask, stop = len(scores), (1 << self.row_bits) - 1, self.stop
        order = np.argsort(scores)
        rank = np.empty(n, dtype=np.int64)
        rank[order] = np.arange(n)
        first_too_close = np.searchsorted(scores[order], scores[order] - 1, side="right")
        higher_keys = np.sort(self.higher_nodes | rank[self.higher_rows])
        lower_keys = np.sort(self.lower_nodes | rank[self.lower_rows])
        higher, lower = order[higher_keys & mask], order[lower_keys & mask]
        start = np.searchsorted(lower_keys, (higher_keys & ~mask) | first_too_close[higher_keys & mask])
        running = np.zeros(len(lower) + 1)

        def sum_higher(weights: Array | None) -> Array:
            changes = np.bincount(start, weights, len(running)) - np.bincount(stop, weights, len(running))
            return np.bincount(lower, np.cumsum(changes[:-1]), n)

        def sum_neighbours(values: Array) -> Array:
            np.cumsum(values[lower], out=running[1:])
            return np.bincount(higher, running[stop] - running[start], n) + sum_higher(values[higher])

        return Violations(np.bincount(higher, stop - start, n), sum_higher(None), sum_neighbours)


def minimise_rank_loss(features: Array, pairs: ListedPairs | RatedPairs, cost: float) -> Array:
    """The w that minimises ½‖w‖² + cost · Σ max(0, 1 − (fᵢ − fⱼ)·w)², for centred float64 features."""

    def evaluate(weights: Array) -> tuple[float, Array, Violations]:
        scores = features @ weights
        graph = pairs.violations(scores)
        loss, slope = graph.loss_and_slope(scores)
        return weights @ weights / 2 + cost * loss, weights + cost * (slope @ features), graph

    axes, energies = _principal_axes(features)
    weights = np.zeros(features.shape[1])
    value, gradient, graph = evaluate(weights)
    for _ in range(_MAX_NEWTON_STEPS):
        step = _newton_step(features, graph, cost, gradient, axes, energies)
        while (expected := -gradient @ step) > _RELATIVE_DECREASE * value:
            trial = evaluate(weights + step)
            if trial[0] <= value - 1e-4 * expected:
                break
            step /= 2
        else:
            return weights + step
        weights += step
        value, gradient, graph = trial
    warnings.warn("RankSVM did not converge. Lower C.", ConvergenceWarning, stacklevel=3)
    return weights


def _newton_step(
    features: Array, graph: Violations, cost: float, gradient: Array, axes: Array, energies: Array
) -> Array:
    """A rough Newton step. The preconditioner treats L as its mean degree times the identity."""
    curvature = 1 + 4 * cost * graph.as_higher.mean() * energies
    floor = curvature.min() if len(curvature) else 1.0
    shrinkage = 1 / curvature - 1 / floor
    shape = (len(gradient), len(gradient))
    hessian = LinearOperator(
        shape, lambda v: v + 2 * cost * (graph.laplacian(features @ v) @ features), dtype=float
    )
    inverse = LinearOperator(shape, lambda v: v / floor + axes @ (shrinkage * (v @ axes)), dtype=float)
    return cg(hessian, -gradient, rtol=0.03, maxiter=_MAX_CG_STEPS, M=inverse)[0]


def _principal_axes(features: Array) -> tuple[Array, Array]:
    """Orthonormal axes and the summed squares along them, from a sample of the rows where there are many."""
    n, d = features.shape
    n_sampled = 8 * _MAX_AXES if d <= _MAX_AXES else _MAX_AXES
    sample = features[:: -(-n // n_sampled)]
    is_wide = len(sample) < d
    axes, energies = exact_axes(sample.T if is_wide else sample)
    kept = energies > 1e-8 * energies[0]
    energies, axes = energies[kept], axes[:, kept]
    return sample.T @ (axes / np.sqrt(energies)) if is_wide else axes, energies * n / len(sample)
