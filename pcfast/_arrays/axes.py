"""Principal axes."""

from __future__ import annotations

import numpy as np

from .._inputs.checks import Array


def exact_axes(centred: Array) -> tuple[Array, Array]:
    """All principal axes as columns, longest first, and the summed squares along each, in float64."""
    centred = centred.astype(np.float64, copy=False)
    squares, axes = np.linalg.eigh(centred.T @ centred)
    return axes[:, ::-1], squares[::-1]
