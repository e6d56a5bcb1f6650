"""The functions of x that a chart's correction combines, and the preconditioner that whitens them."""

from __future__ import annotations

import numpy as np
import scipy.linalg

from .._inputs.checks import Array
from .._native import crossprod, matmul
from ..kernels.features import NystroemBasis
from ..kernels.matrices import rbf_kernel
from .frame import Frame
from .mapping import Correction, row_blocks, trends

# Directions of less variance than this are not whitened fully: they are the rough ones, and overfit.
_DAMPING = 0.04


class Features:
    """[(k(landmarks, x) @ U - mean) @ whitening, 1], or the paper's plain [k(landmarks, x), 1].

    U Uᵀ is the inverse of the landmarks' kernel matrix. With `on_axes`, the kernel sees principal
    coordinates, and the trends are features too. `values` holds the features of `rows`.
    """

    def __init__(
        self, frame: Frame, rows: Array, basis: NystroemBasis, *, on_axes: bool, whiten: bool, n_threads: int
    ) -> None:
        self._frame, self._n_threads, self.basis = frame, n_threads, basis
        landmarks = basis.landmarks
        self._n_trends = trends(landmarks, landmarks, 1.0).shape[1] if on_axes else 0
        factor = scipy.linalg.block_diag(self.basis.factor, np.eye(self._n_trends))
        size, dtype = len(factor), landmarks.dtype
        self.values = self._plain(rows)
        plain_mean = self.values.mean(axis=0, dtype=np.float64)[:-1]
        # values @ to_nystroem is the target's centred Nyström map, which HSIC needs.
        self.to_nystroem = np.vstack([factor, -plain_mean @ factor])
        self._whitening: Array | None = None
        if whiten:
            covariance, to_nystroem = _DAMPING * np.eye(size), self.to_nystroem.astype(dtype)
            for block in row_blocks(len(rows), size):
                mapped = matmul(self.values[block], to_nystroem, n_threads)
                covariance += crossprod(mapped, mapped, n_threads) / len(rows)
            upper = scipy.linalg.cholesky(covariance, check_finite=False)
            whitening = np.eye(size + 1)
            whitening[:, :-1] = scipy.linalg.solve_triangular(upper, self.to_nystroem.T, trans="T").T
            self._whitening, self.to_nystroem = whitening.astype(dtype), np.vstack([upper, np.zeros(size)])
            self._whiten(self.values)

    def __call__(self, rows: Array) -> Array:
        """The features of other rows."""
        return self._whiten(self._plain(rows))

    def correction(self, weights: Array) -> Correction:
        """features(x) @ weights, as a function of x in the user's units."""
        frame, dtype = self._frame, self._frame.center.dtype
        if self._whitening is not None:
            weights = self._whitening @ weights
        weights, n_landmarks = weights.astype(dtype), len(self.basis.landmarks)
        landmarks = self.basis.landmarks.astype(dtype) / frame.scale
        trend_weights = weights[n_landmarks:-1] if self._n_trends else None
        return Correction(landmarks, frame.gamma, weights[:n_landmarks], weights[-1], trend_weights)

    def _plain(self, rows: Array) -> Array:
        landmarks = self.basis.landmarks
        values = np.ones((len(rows), len(landmarks) + self._n_trends + 1), landmarks.dtype)
        for block in row_blocks(*rows.shape):
            inputs = self._frame.normalize(rows[block]).astype(values.dtype, copy=False)
            if self._n_trends:
                centered, inputs = inputs, self._frame.project(inputs)
                values[block, len(landmarks) : -1] = trends(centered, inputs, 1.0)
            values[block, : len(landmarks)] = rbf_kernel(inputs, landmarks, 1.0, n_threads=self._n_threads)
        return values

    def _whiten(self, values: Array) -> Array:
        if self._whitening is not None:
            for block in row_blocks(*values.shape):
                values[block] = matmul(values[block], self._whitening, self._n_threads)
        return values
