"""The functions of x that a chart's correction combines, and the preconditioner that whitens them."""

from __future__ import annotations

import numpy as np
import scipy.linalg

from .._native import crossprod, matmul
from .._validation import Array
from ..kernels.features import NystroemBasis
from ..kernels.matrices import rbf_kernel
from .frame import Frame
from .mapping import Correction, log_radius, row_blocks

# Directions of less variance than this are not whitened fully: they are the rough ones, and overfit.
_DAMPING = 1e-2


class Features:
    """[(k(landmarks, x) @ U - mean) @ whitening, 1], or the paper's plain [k(landmarks, x), 1].

    U Uᵀ is the inverse of the landmarks' kernel matrix. With `radial`, the kernel sees principal
    coordinates and log_radius(x) is one more feature. `values` holds the features of `rows`.
    """

    def __init__(
        self, frame: Frame, rows: Array, landmarks: Array, *, radial: bool, whiten: bool, n_threads: int
    ) -> None:
        self._frame, self._radial, self._n_threads = frame, radial, n_threads
        self.basis = NystroemBasis.from_landmarks(landmarks, 1.0, n_threads=n_threads)
        factor = np.asarray(self.basis.factor, np.float64)
        if radial:
            factor = scipy.linalg.block_diag(factor, 1.0)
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
        radial = weights[-2] if self._radial else None
        return Correction(landmarks, frame.gamma, weights[:n_landmarks], weights[-1], radial)

    def _plain(self, rows: Array) -> Array:
        landmarks = self.basis.landmarks
        values = np.ones((len(rows), len(landmarks) + self._radial + 1), landmarks.dtype)
        for block in row_blocks(*rows.shape):
            inputs = self._frame.normalize(rows[block]).astype(values.dtype, copy=False)
            if self._radial:
                values[block, -2:-1] = log_radius(inputs, 1.0)
                inputs = self._frame.project(inputs)
            values[block, : len(landmarks)] = rbf_kernel(inputs, landmarks, 1.0, n_threads=self._n_threads)
        return values

    def _whiten(self, values: Array) -> Array:
        if self._whitening is not None:
            for block in row_blocks(*values.shape):
                values[block] = matmul(values[block], self._whitening, self._n_threads)
        return values
