"""Chart energies on all rows, as functions of the weights W in Z = start + features @ W.

Everything is in the frames' units, where both kernels have gamma = 1.
"""

from __future__ import annotations

import threading
from typing import Any

import numpy as np

from .._inputs.checks import Array
from .._native import ChartStep, crossprod, matmul
from ..kernels.features import NystroemBasis
from ..kernels.hsic import hsic_and_grad
from ..kernels.matrices import kernel_matmul
from ..kernels.mmd import ReferenceSample
from .mapping import zoom


class NystroemEnergy:
    """|mean Ψ(Z) - mean Ψ(Y)|² - weight · |Φᵀ Ψ(Z)|² / N², with Nyström maps Φ (centred) and Ψ.

    `step` works in the span of Ψ's landmarks, and Φ = features @ to_nystroem. With `normalize`, the
    second term is divided by |ΦᵀΦ| |ΨᵀΨ| / N², with Ψ centred too.
    """

    def __init__(
        self,
        step: ChartStep,
        features: Array,
        to_nystroem: Array,
        basis: NystroemBasis,
        reference: Array,
        *,
        weight: float,
        normalize: bool,
        n_threads: int,
    ) -> None:
        dtype = features.dtype
        self._step, self._n_rows, self._n_threads = step, len(features), n_threads
        self._weight, self._normalize, self._lock = weight, normalize, threading.Lock()
        self._ours = to_nystroem.astype(dtype)
        self._theirs = np.ascontiguousarray(basis.factor, dtype)
        self._theirs_transposed = np.ascontiguousarray(self._theirs.T)
        self._ours_transposed = np.ascontiguousarray(self._ours.T)
        uniform = np.full((len(reference), 1), 1 / len(reference), dtype)
        means = kernel_matmul(basis.landmarks, reference, uniform, gamma=1.0, n_threads=n_threads)
        self._reference_means = means[:, 0].astype(np.float64)
        self._factor = np.asarray(basis.factor, np.float64)
        if normalize:
            covariance = to_nystroem.T @ crossprod(features, features, n_threads) @ to_nystroem
            self._target_norm = float(np.linalg.norm(covariance)) / len(features)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_lock": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _lock=threading.Lock())

    def __call__(self, weights: Array) -> tuple[float, Array]:
        with self._lock:  # the step keeps its forward pass for the backward one
            return self._evaluate(weights)

    def _evaluate(self, weights: Array) -> tuple[float, Array]:
        n_rows, n_threads = self._n_rows, self._n_threads
        if self._normalize:
            products, gram = self._step.forward(weights, n_threads, gram=True)
        else:
            products = self._step.forward(weights, n_threads)
        means = products[-1].astype(np.float64) / n_rows  # the last feature is the constant
        gap = (means - self._reference_means) @ self._factor
        products = products.astype(weights.dtype, copy=False)
        cross = matmul(matmul(self._ours_transposed, products, n_threads), self._theirs, n_threads)
        hsic = float(np.einsum("ij,ij->i", cross, cross).sum(dtype=np.float64)) / n_rows**2

        weight, by_means, by_gram = self._weight, 2 * self._factor @ gap, None
        if self._normalize:
            covariance = self._factor.T @ (gram / n_rows - np.outer(means, means)) @ self._factor
            norm = float(np.linalg.norm(covariance))
            if min(norm, self._target_norm) > 1e-12:
                weight /= norm * self._target_norm
                by_covariance = weight * hsic / norm**2 * (self._factor @ covariance @ self._factor.T)
                by_means -= 2 * by_covariance @ means
                by_gram = by_covariance / n_rows
            else:
                weight = 0.0
        cross *= -2 * weight / n_rows**2
        by_products = matmul(self._ours, matmul(cross, self._theirs_transposed, n_threads), n_threads)
        by_products[-1] += by_means / n_rows
        return float(gap @ gap) - weight * hsic, self._step.backward(by_products, n_threads, Q_gram=by_gram)


class ExactEnergy:
    """MMD²(Z, Y) - weight · HSIC(X, Z), from every pair of rows."""

    def __init__(
        self,
        start: Array,
        features: Array,
        target: Array,
        reference: Array,
        *,
        weight: float,
        normalize: bool,
        n_threads: int,
    ) -> None:
        self._start, self._features, self._target = start, features, target
        self._reference = ReferenceSample(reference, gamma=1.0, n_threads=n_threads)
        self._weight, self._normalize, self._n_threads = weight, normalize, n_threads

    def __call__(self, weights: Array) -> tuple[float, Array]:
        n_threads = self._n_threads
        mapped = self._start + matmul(self._features, weights, n_threads)
        energy, gradient = self._reference.mmd2_and_grad(mapped)
        if self._weight:
            hsic, by_mapped = hsic_and_grad(
                mapped, self._target, gamma_x=1.0, gamma_y=1.0, normalize=self._normalize, n_threads=n_threads
            )
            energy, gradient = energy - self._weight * hsic, gradient - self._weight * by_mapped
        return energy, crossprod(self._features, gradient, n_threads)


class CorrespondenceEnergy:
    """weight · the mean squared distance from mapped rows to their known partners."""

    def __init__(self, start: Array, features: Array, partners: Array, span: Array, weight: float) -> None:
        self._start, self._features, self._partners = start, features, partners
        self._span, self._weight = span, weight / len(start)

    def __call__(self, weights: Array) -> tuple[float, Array]:
        outputs, rank = self._features @ weights, self._span.shape[1]
        zooms = outputs.shape[1] > rank
        factor, slope = zoom(outputs[:, rank:]) if zooms else (1.0, 0.0)
        gaps = factor * self._start + outputs[:, :rank] @ self._span.T - self._partners
        by_outputs = gaps @ self._span
        if zooms:
            by_outputs = np.hstack([by_outputs, slope * (gaps * self._start).sum(axis=1, keepdims=True)])
        energy = float(np.square(gaps).sum(dtype=np.float64))
        return self._weight * energy, 2 * self._weight * (self._features.T @ by_outputs)
