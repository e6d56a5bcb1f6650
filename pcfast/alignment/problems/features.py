"""The functions of x that a chart's correction combines."""

from __future__ import annotations

import numpy as np
import scipy.linalg

from ..._arrays.blocks import row_blocks
from ..._inputs.checks import Array
from ..._native import matmul
from ...kernels.features import NystroemBasis
from ...kernels.matrices import kernel_matrix
from ..maps.affine import Correction, trends
from ..samples.scaled import ChartData
from .preconditioning import centring, whitening

_DAMPING = 0.04


class KernelFeatures:
    """[(k(landmarks, x) @ U - mean) @ whitening, 1], or the paper's plain [k(landmarks, x), 1].

    U Uᵀ is the inverse of the landmarks' kernel matrix. With `on_axes`, the kernel sees principal
    coordinates, and the trends are features too. `values` holds the features of `rows`.
    """

    def __init__(self, data: ChartData, rows: Array, basis: NystroemBasis, *, on_axes: bool = False) -> None:
        self._target, self._n_threads, self.basis = data.target, data.settings.n_threads, basis
        self._n_trends = trends(basis.landmarks, basis.landmarks, 1.0).shape[1] if on_axes else 0
        self.values = self._plain(rows)
        # values @ to_nystroem is the target's centred Nyström map, which HSIC needs.
        self.to_nystroem = centring(
            self.values, scipy.linalg.block_diag(basis.factor, np.eye(self._n_trends))
        )
        self._whitening: Array | None = None
        if data.settings.precondition:
            matrix, upper = whitening(self.values, self.to_nystroem, _DAMPING, self._n_threads)
            self._whitening = matrix.astype(self.values.dtype)
            self.to_nystroem = np.vstack([upper, np.zeros(len(upper))])
            self._whiten(self.values)

    def __call__(self, rows: Array) -> Array:
        """The features of other rows."""
        return self._whiten(self._plain(rows))

    def correction(self, weights: Array) -> Correction:
        """features(x) @ weights, as a function of x in the user's units."""
        target, dtype = self._target, self._target.center.dtype
        if self._whitening is not None:
            weights = self._whitening @ weights
        weights, n_landmarks = weights.astype(dtype), len(self.basis.landmarks)
        landmarks = self.basis.landmarks.astype(dtype) / target.scale
        trend_weights = weights[n_landmarks:-1] if self._n_trends else None
        return Correction(landmarks, target.gamma, weights[:n_landmarks], weights[-1], trend_weights)

    def _plain(self, rows: Array) -> Array:
        landmarks = self.basis.landmarks
        values = np.ones((len(rows), len(landmarks) + self._n_trends + 1), landmarks.dtype)
        for block in row_blocks(*rows.shape):
            inputs = self._target.normalize(rows[block]).astype(values.dtype, copy=False)
            if self._n_trends:
                centered, inputs = inputs, self._target.project(inputs)
                values[block, len(landmarks) : -1] = trends(centered, inputs, 1.0)
            values[block, : len(landmarks)] = kernel_matrix(inputs, landmarks, 1.0, self._n_threads)
        return values

    def _whiten(self, values: Array) -> Array:
        if self._whitening is not None:
            for block in row_blocks(*values.shape):
                values[block] = matmul(values[block], self._whitening, self._n_threads)
        return values
