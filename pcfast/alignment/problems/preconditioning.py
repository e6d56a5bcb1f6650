"""The parameters that an optimiser moves: weights on whitened features, within limits."""

from __future__ import annotations

import numpy as np
import scipy.linalg

from ..._arrays.blocks import row_blocks
from ..._inputs.checks import Array
from ..._native import crossprod, matmul

MAX_SHIFT = 1.5  # in standard deviations of the reference along the axis
_MAX_RMS_LOG_ZOOM = 1.5


def centring(features: Array, factor: Array) -> Array:
    """C such that features @ C is features[:, :-1] @ factor less its mean. The last feature is 1."""
    return np.vstack([factor, -features.mean(axis=0, dtype=np.float64)[:-1] @ factor])


def whitening(
    features: Array, to_centred: Array, damping: float, n_threads: int, ddof: int = 0
) -> tuple[Array, Array]:
    """W such that features @ W is features @ to_centred whitened, and then 1; and the factor that undoes it.

    Directions of less variance than `damping` are not whitened fully: they are the rough ones, and overfit.
    """
    size, rounded = to_centred.shape[1], to_centred.astype(features.dtype)
    covariance = damping * np.eye(size)
    for block in row_blocks(len(features), size):
        centred = matmul(features[block], rounded, n_threads)
        covariance += crossprod(centred, centred, n_threads) / (len(features) - ddof)
    upper = scipy.linalg.cholesky(covariance, check_finite=False)
    matrix = np.eye(size + 1)
    matrix[:, :-1] = scipy.linalg.solve_triangular(upper, to_centred.T, trans="T").T
    return matrix, upper


class ShiftLimits:
    """Weights w = x / sqrt(1 + |x|² / limit²), column by column: one column an axis, and the zooms' last.

    The kernel hardly sees a reference's faint axes, so an optimiser would park structure there, at any size.
    The features are whitened, so a column's length bounds the root mean square of its output.
    """

    def __init__(self, spreads: Array, n_zooms: int = 1) -> None:
        self._limits = np.append(np.maximum(MAX_SHIFT * spreads, 1e-30), [_MAX_RMS_LOG_ZOOM] * n_zooms)

    def apply(self, parameters: Array) -> Array:
        """The weights for these parameters."""
        return parameters * (self._limits / np.sqrt(self._denominators(parameters)))

    def pull_back(self, parameters: Array, by_weights: Array) -> Array:
        """The gradient by the parameters, given that by the weights."""
        denominators = self._denominators(parameters)
        along = np.einsum("ij,ij->j", by_weights, parameters) / denominators
        return (by_weights - along * parameters) * (self._limits / np.sqrt(denominators))

    def _denominators(self, parameters: Array) -> Array:
        return self._limits**2 + np.einsum("ij,ij->j", parameters, parameters)
