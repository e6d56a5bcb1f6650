"""Exact MMD² and HSIC of a chart on a bounded sample, at a cost that does not grow with the dimension.

A mapped row is zoom · start + shift, and every shift lies in one small span. Outside that span the rows
change only by their zoom, so their inner products there are computed once and kept.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ..._inputs.checks import Array
from ..._native import crossprod, matmul
from ...kernels.matrices import kernel_matrix
from ..maps.geometry import project, zoom
from ..quality import POWER, Quality, shortfall

_LOWEST_EXPONENT = -40.0  # keeps products of kernel values clear of subnormals
_FLAT = 1e-6  # a centred kernel matrix with smaller entries is rounding noise


class _Kernels(NamedTuple):
    head: Array  # the mapped rows' coordinates in the span
    factor: Array
    slope: Array
    own: Array
    cross: Array


class SampledStatistics:
    """The statistics of zoom · start + outputs[:, :rank] @ spanᵀ. The extra output, if any, zooms.

    `start`, `reference` and `target` are rows in units where gamma = 1. The arithmetic is float32.
    """

    def __init__(self, start: Array, target: Array, reference: Array, span: Array, n_threads: int) -> None:
        self._n_threads = n_threads
        start, target, reference, span = (
            array.astype(np.float32, copy=False) for array in (start, target, reference, span)
        )
        self._head, tail = project(start, span, n_threads)
        reference_head = matmul(reference, span, n_threads)
        # Twice the inner products outside the span, as they enter exp(-|a|² + 2ab - |b|²).
        doubled = np.multiply(tail.T, 2, order="C")
        self._own_tail = matmul(tail, doubled, n_threads)
        self._cross_tail = matmul(reference, doubled, n_threads)
        self._tail_squares = np.diag(self._own_tail)[:, None] / 2
        reference_squares = np.einsum("ij,ij->i", reference, reference)[:, None]
        self._reference = np.hstack([reference_head, np.ones_like(reference_squares), reference_squares])
        self._reference_mean = _mean(kernel_matrix(reference, None, 1.0, n_threads))
        self._target = kernel_matrix(target, None, 1.0, n_threads)
        self._target_norm = _center(self._target)

    def quality(self, outputs: Array) -> Quality:
        """The two figures that a chart is judged by."""
        kernels = self._kernels(outputs)
        n_reference, n_rows = kernels.cross.shape
        own = _without_diagonal(_mean(kernels.own), n_rows)
        mmd2 = own - 2 * _mean(kernels.cross) + _without_diagonal(self._reference_mean, n_reference)
        norms = _center(kernels.own) * self._target_norm
        return Quality(mmd2, _dot(kernels.own, self._target) / norms if norms else 0.0)

    def energy(
        self, outputs: Array, hsic_weight: float, normalize: bool, *, power: int = POWER, margin: float = 0.0
    ) -> tuple[float, Array]:
        """shortfall(MMD², weight (1 - HSIC)) if `normalize`, else MMD² - weight HSIC; and its gradient.

        `margin` is added to the MMD².
        """
        kernels = self._kernels(outputs)
        own, cross = kernels.own, kernels.cross
        mmd2 = _mean(own) - 2 * _mean(cross) + self._reference_mean + margin
        trace = _dot(own, self._target)
        if normalize:
            by_own = own.copy()
            norm = _center(by_own)
            per_norms = 1 / (norm * self._target_norm) if norm and self._target_norm else 0.0
            lost = hsic_weight * max(1 - trace * per_norms, 0.0)
            energy = max(shortfall(mmd2, lost, power), 1e-12)
            by_mmd2 = (mmd2 / energy) ** (power - 1)
            by_trace = -hsic_weight * (lost / energy) ** (power - 1) * per_norms
            by_own *= -trace / norm**2 if norm else 0.0
            by_own += self._target
            by_own *= by_trace
        else:
            by_mmd2, by_trace = 1.0, -hsic_weight / own.size
            energy, by_own = mmd2 + by_trace * trace, by_trace * self._target
        by_own += by_mmd2 / own.size
        by_own *= own
        return energy, self._pull_back(kernels, by_own, by_mmd2 / cross.size)

    def _kernels(self, outputs: Array) -> _Kernels:
        rank = self._head.shape[1]
        ones = np.ones_like(self._tail_squares)
        factor, slope = zoom(outputs[:, rank:]) if outputs.shape[1] > rank else (ones, ones)
        head = factor * self._head + outputs[:, :rank]
        squares = np.einsum("ij,ij->i", head, head)[:, None] + factor**2 * self._tail_squares
        columns = np.vstack([2 * head.T, -squares.T, -ones.T]).copy()
        own = self._own_tail * factor.T
        own *= factor
        own += matmul(np.hstack([head, ones, squares]), columns, self._n_threads)
        np.fill_diagonal(own, 0)
        cross = self._cross_tail * factor.T
        cross += matmul(self._reference, columns, self._n_threads)
        for exponents in (own, cross):
            np.exp(np.clip(exponents, _LOWEST_EXPONENT, 0, out=exponents), out=exponents)
        return _Kernels(head, factor, slope, own, cross)

    def _pull_back(self, kernels: _Kernels, by_exponents: Array, cross_weight: float) -> Array:
        """dEnergy/d(outputs) from dEnergy/d(own exponents). A cross kernel value counts -2 · cross_weight."""
        head, factor, slope, _, cross = kernels
        np.fill_diagonal(by_exponents, 0)
        pulls = matmul(by_exponents, np.hstack([head, np.ones_like(factor)]), self._n_threads)
        pulls -= cross_weight * crossprod(cross, self._reference, self._n_threads)[:, :-1]
        totals = pulls[:, -1:]
        by_head = 4 * (pulls[:, :-1] - totals * head)
        by_exponents *= self._own_tail
        by_factor = 2 * (by_exponents @ factor) - 4 * totals * factor * self._tail_squares
        by_factor -= 2 * cross_weight * np.einsum("ji,ji->i", cross, self._cross_tail)[:, None]
        by_factor += np.einsum("ij,ij->i", by_head, self._head)[:, None]
        return np.hstack([by_head, by_factor * slope])


def _mean(matrix: Array) -> float:
    return float((matrix @ np.ones(matrix.shape[1], matrix.dtype)).sum(dtype=np.float64)) / matrix.size


def _dot(first: Array, second: Array) -> float:
    return float(np.einsum("ij,ij->i", first, second).sum(dtype=np.float64))


def _center(kernel: Array) -> float:
    """Centre a symmetric matrix in place. Returns its norm, or 0 if nothing but rounding is left."""
    means = kernel @ np.full(len(kernel), 1 / len(kernel), kernel.dtype)
    means -= means.mean() / 2
    kernel -= means
    kernel -= means[:, None]
    norm = _dot(kernel, kernel) ** 0.5
    return norm if norm > _FLAT * len(kernel) else 0.0


def _without_diagonal(mean: float, n_rows: int) -> float:
    return (n_rows * mean - 1) / (n_rows - 1) if n_rows > 1 else mean
