"""The radial chart as plain arrays: a row's leading part and its remainder, each with its own zoom."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..._arrays.blocks import row_blocks
from ..._inputs.checks import Array
from ..._native import matmul
from ...kernels.matrices import kernel_matrix
from .geometry import MAX_LOG_ZOOM, RADIUS_FLOOR, project, radii, zoom


@dataclass(frozen=True)
class RadialForm:
    """The constants of a radial chart's features and zooms. A fitted chart keeps its own."""

    n_linear_axes: int = 16
    n_kernel_axes: int = 32
    n_shifted_axes: int = 32
    gamma: float = 4.0  # directions are shorter than rows, and the linear features cover the smooth part
    radius_floor: float = RADIUS_FLOOR
    spray_floor: float = 1e-6
    max_log_zoom: float = MAX_LOG_ZOOM


RADIAL_FORM = RadialForm()


class Parts(NamedTuple):
    """Rows split for a radial chart, in units where gamma = 1."""

    lead: Array  # stretched principal coordinates
    spray: Array  # the remainder, dealt out to the reference's columns
    features: Array  # what the zooms and the shifts are linear in


def directions(coordinates: Array, radius: Array, form: RadialForm = RADIAL_FORM) -> Array:
    """Leading coordinates over the rows' lengths. They are bounded, however far out a row lies."""
    return coordinates[:, : form.n_kernel_axes] / radius


def split_rows(
    rows: Array,
    coordinates: Array,
    spray: Array,
    stretch: Array,
    landmarks: Array,
    n_threads: int,
    form: RadialForm = RADIAL_FORM,
) -> Parts:
    """The parts of normalised `rows`, given their principal coordinates and their dealt-out remainders."""
    lead, radius = coordinates * stretch, radii(rows, form.radius_floor)
    logs = np.log(np.hstack([radius, radii(lead, form.radius_floor), radii(spray, form.spray_floor)]))
    bounded = directions(coordinates, radius, form)
    bumps = kernel_matrix(bounded, landmarks, form.gamma, n_threads)
    features = np.hstack([logs, 1 / radius, bounded[:, : form.n_linear_axes], bumps, np.ones_like(radius)])
    return Parts(lead, spray, features)


def zoomed_lead(lead: Array, outputs: Array, form: RadialForm = RADIAL_FORM) -> Array:
    """Coordinates on the reference's axes. The outputs are shifts, the spray's zoom, and the lead's."""
    head = lead * zoom(outputs[:, -1:], form.max_log_zoom)[0]
    head[:, : outputs.shape[1] - 2] += outputs[:, :-2]
    return head


@dataclass(frozen=True)
class RadialChart:
    """z = offset + ((zoom₁ * stretch * u + shifts) @ images + zoom₂ * gain * r[source]) / reference_scale.

    c = (x - center) * scale has coordinates u = c @ axes and the remainder r. The shifts and both zooms
    come from `Parts.features` @ weights.
    """

    center: Array
    scale: float
    axes: Array
    stretch: Array
    source: Array
    gain: Array
    landmarks: Array
    weights: Array
    images: Array
    offset: Array
    reference_scale: float
    form: RadialForm = RADIAL_FORM

    def __call__(self, rows: Array, n_threads: int) -> Array:
        """The mapped rows."""
        mapped = np.empty((len(rows), len(self.offset)), self.offset.dtype)
        for block in row_blocks(len(rows), max(rows.shape[1], len(self.offset))):
            lead, moved, features = self.split(rows[block], n_threads)
            outputs = matmul(features, self.weights, n_threads)
            moved *= zoom(outputs[:, -2:-1], self.form.max_log_zoom)[0]
            moved += matmul(zoomed_lead(lead, outputs, self.form), self.images, n_threads)
            moved /= self.reference_scale
            np.add(moved, self.offset, out=mapped[block])
        return mapped

    def split(self, rows: Array, n_threads: int) -> Parts:
        """The parts of rows in the user's units."""
        normalized = ((rows - self.center) * self.scale).astype(self.offset.dtype, copy=False)
        coordinates, remainders = project(normalized, self.axes, n_threads)
        spray = np.take(remainders, self.source, axis=1) * self.gain
        return split_rows(normalized, coordinates, spray, self.stretch, self.landmarks, n_threads, self.form)
