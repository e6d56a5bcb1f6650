"""The lengths, zooms and projections that both forms of chart are made of."""

from __future__ import annotations

import numpy as np

from ..._inputs.checks import Array
from ..._native import matmul

MAX_LOG_ZOOM = 3.0
RADIUS_FLOOR = 0.1


def radii(scaled: Array, floor: float = RADIUS_FLOOR) -> Array:
    """A column of the rows' lengths in units where gamma = 1, kept clear of 0."""
    radius = np.sqrt(floor + np.einsum("ij,ij->i", scaled, scaled))
    if (far := ~np.isfinite(radius)).any():  # a sentinel such as 1e20, whose square overflows in float32
        radius[far] = np.hypot.reduce(scaled[far], axis=1)
    return radius[:, None]


def zoom(outputs: Array, max_log: float = MAX_LOG_ZOOM) -> tuple[Array, Array]:
    """A bounded positive factor that is exp(outputs) near 0, and its derivative."""
    bounded = np.tanh(outputs / max_log)
    factor = np.exp(max_log * bounded)
    return factor, factor * (1 - bounded * bounded)


def project(rows: Array, axes: Array, n_threads: int) -> tuple[Array, Array]:
    """Coordinates on orthonormal axes, and what they leave of the rows."""
    coordinates = matmul(rows, axes, n_threads)
    return coordinates, rows - matmul(coordinates, np.ascontiguousarray(axes.T), n_threads)
