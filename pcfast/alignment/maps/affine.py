"""A fitted chart as plain arrays: an affine map and a smooth correction to it."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from ..._arrays.blocks import row_blocks
from ..._inputs.checks import Array
from ..._native import matmul
from ...kernels.matrices import kernel_product
from .geometry import MAX_LOG_ZOOM, RADIUS_FLOOR, radii, zoom


@dataclass(frozen=True)
class TrendForm:
    """The constants of `trends`, and the limit of the zoom that they feed. A fitted chart keeps its own.

    The factors make the preconditioner move the trends sooner than the rougher kernel features.
    """

    n_axes: int = 32
    radius_floor: float = RADIUS_FLOOR
    log_factor: float = 6.0
    inverse_factor: float = 3.0
    axis_factor: float = 2.0
    max_log_zoom: float = MAX_LOG_ZOOM


TREND_FORM = TrendForm()


@dataclass(frozen=True)
class Correction:
    """bias + exp(-gamma |v - landmarks|²) @ weights, where v is c (see `Chart`).

    With `trend_weights`, v is u, trends(c, u) @ trend_weights is added, and the last output sets the zoom.
    """

    landmarks: Array
    gamma: float
    weights: Array
    bias: Array
    trend_weights: Array | None
    form: TrendForm = TREND_FORM


@dataclass(frozen=True)
class Chart:
    """z = offset + zoom * gain * c[source] + [zoom * u, correction] @ images; c = x - center, u = c @ axes.

    One term copies single columns and the other has low rank, so no d × d matrix is held.
    A part that is None is left out.
    """

    center: Array
    offset: Array
    source: Array | None = None
    gain: Array | None = None
    axes: Array | None = None
    correction: Correction | None = None
    images: Array | None = None

    def __call__(self, rows: Array, n_threads: int) -> Array:
        """The mapped rows."""
        mapped = np.empty((len(rows), len(self.offset)), self.offset.dtype)
        for block in row_blocks(len(rows), max(rows.shape[1], len(self.offset))):
            self._displace(rows[block], mapped[block], n_threads)
            mapped[block] += self.offset
        return mapped

    def displacements(self, rows: Array, n_threads: int) -> Array:
        """The mapped rows less the offset, without the rounding of a large offset."""
        return replace(self, offset=np.zeros_like(self.offset))(rows, n_threads)

    def _displace(self, rows: Array, mapped: Array, n_threads: int) -> None:
        centered = (rows - self.center).astype(mapped.dtype, copy=False)
        parts = [] if self.axes is None else [matmul(centered, self.axes, n_threads)]
        if (term := self.correction) is not None:
            inputs = centered if term.trend_weights is None else parts[0]
            shifts = kernel_product(inputs, term.landmarks, term.weights, term.gamma, n_threads)
            shifts += term.bias
            if term.trend_weights is not None:
                smooth = trends(centered, inputs, term.gamma, term.form)
                shifts += matmul(smooth, term.trend_weights, n_threads)
                factor, shifts = zoom(shifts[:, -1:], term.form.max_log_zoom)[0], shifts[:, :-1]
                centered *= factor
                parts[0] *= factor
            parts.append(shifts)
        if self.source is None or self.gain is None:
            mapped[:] = 0
        else:
            np.take(centered, self.source, axis=1, out=mapped, mode="clip")
            mapped *= self.gain
        if self.images is not None:
            mapped += matmul(np.hstack(parts), self.images, n_threads)


def trends(centered: Array, coordinates: Array, gamma: float, form: TrendForm = TREND_FORM) -> Array:
    """Smooth features that carry on where kernel features die out: of the radius, and of the leading axes."""
    # Scaled first, as squares in the user's units may overflow.
    radius = radii(centered * gamma**0.5, form.radius_floor)
    leading = coordinates[:, : form.n_axes] * (form.axis_factor * gamma**0.5)
    return np.hstack(
        [form.log_factor * np.log(radius), form.inverse_factor / radius, leading, leading / radius]
    )
