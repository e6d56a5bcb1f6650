"""Keeping mapped rows within the range that a reference's predictors know.

The kernel hardly sees a reference's faint axes, so an optimiser would park structure there, at any size.
"""

from __future__ import annotations

import numpy as np

from .._inputs.checks import Array

MAX_SHIFT = 1.5  # in standard deviations of the reference along the axis
_MAX_RMS_LOG_ZOOM = 1.5


class ShiftLimits:
    """Weights w = x / sqrt(1 + |x|² / limit²), column by column: one column an axis, and the zooms' last.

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
