"""`objective="nystroem"`: the paper's Eq. 16, with low-rank kernels on all rows."""

from __future__ import annotations

import threading
from dataclasses import replace
from typing import Any

import numpy as np
import scipy.linalg

from ..._arrays.blocks import row_blocks
from ..._inputs.checks import Array
from ..._native import ChartStep, crossprod, matmul
from ...kernels.matrices import kernel_product
from ..maps.affine import Chart
from ..samples.scaled import ChartData
from .correction import CorrectionProblem
from .features import KernelFeatures

_MAX_FLOAT32_FACTOR = 100.0  # a Nyström factor magnifies the rounding of kernel values this much


class NystroemProblem(CorrectionProblem):
    """|mean Ψ(Z) - mean Ψ(Y)|² - weight · |Φᵀ Ψ(Z)|² / N², with Nyström maps Φ (centred) and Ψ.

    The correction lies in the span of Ψ's landmarks. With normalised HSIC, the second term is divided by
    |ΦᵀΦ| |ΨᵀΨ| / N², with Ψ centred too.
    """

    def __init__(self, data: ChartData, start: Chart) -> None:
        super().__init__(data, start)
        rows, n_threads = data.target.rows, self.n_threads
        ours = self._basis(0, rows, self._target_rows)
        theirs = self._basis(1, data.reference.rows, self._reference_rows)
        is_delicate = max(abs(ours.factor).max(), abs(theirs.factor).max()) > _MAX_FLOAT32_FACTOR
        if is_delicate or self.normalize:  # the latter squares the factor
            self.dtype = np.dtype(np.float64)
        ours, theirs = (replace(b, landmarks=b.landmarks.astype(self.dtype)) for b in (ours, theirs))
        self.features = KernelFeatures(data, rows, ours)
        self.reference_landmarks = theirs.landmarks / data.reference.scale + start.offset
        span, upper = scipy.linalg.qr(theirs.landmarks.T, mode="economic", check_finite=False)
        self.span = np.ascontiguousarray(span)
        self._step, self._lock = self._step_in_span(np.ascontiguousarray(upper.T)), threading.Lock()

        values, to_nystroem = self.features.values, self.features.to_nystroem
        self._factor = np.asarray(theirs.factor, np.float64)
        self._ours = to_nystroem.astype(self.dtype)
        self._theirs = np.ascontiguousarray(theirs.factor, self.dtype)
        self._ours_transposed = np.ascontiguousarray(self._ours.T)
        self._theirs_transposed = np.ascontiguousarray(self._theirs.T)
        reference = self._reference_rows(data.reference.rows)
        uniform = np.full((len(reference), 1), 1 / len(reference), self.dtype)
        means = kernel_product(theirs.landmarks, reference, uniform, 1.0, n_threads)
        self._reference_means = means[:, 0].astype(np.float64)
        if self.normalize:
            covariance = to_nystroem.T @ crossprod(values, values, n_threads) @ to_nystroem
            self._target_norm = float(np.linalg.norm(covariance)) / len(rows)

    def _step_in_span(self, landmarks: Array) -> ChartStep:
        """The native step, on coordinates in the span. What lies outside adds a constant to each distance."""
        rows, span = self.data.target.rows, self.span
        inside, outside = np.empty((len(rows), span.shape[1]), self.dtype), np.empty(len(rows), self.dtype)
        for block in row_blocks(len(rows), len(span)):
            start = self._start_rows(rows[block])
            inside[block] = coordinates = matmul(start, span, self.n_threads)
            outside[block] = np.square(start).sum(axis=1) - np.square(coordinates).sum(axis=1)
        residual = np.maximum(outside, 0) if span.shape[1] < len(span) else None
        return ChartStep(self.features.values, landmarks, 1.0, start=inside, residual=residual)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_lock": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _lock=threading.Lock())

    def _energy(self, weights: Array) -> tuple[float, Array]:
        with self._lock:  # the step keeps its forward pass for the backward one
            return self._evaluate(weights)

    def _evaluate(self, weights: Array) -> tuple[float, Array]:
        n_rows, n_threads = len(self.features.values), self.n_threads
        if self.normalize:
            products, gram = self._step.forward(weights, n_threads, gram=True)
        else:
            products = self._step.forward(weights, n_threads)
        means = products[-1].astype(np.float64) / n_rows  # the last feature is the constant
        gap = (means - self._reference_means) @ self._factor
        products = products.astype(weights.dtype, copy=False)
        cross = matmul(matmul(self._ours_transposed, products, n_threads), self._theirs, n_threads)
        hsic = float(np.einsum("ij,ij->i", cross, cross).sum(dtype=np.float64)) / n_rows**2

        weight, by_means, by_gram = self.hsic_weight, 2 * self._factor @ gap, None
        if self.normalize:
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
