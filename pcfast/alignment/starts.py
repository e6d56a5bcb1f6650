"""Affine charts: where the optimiser starts, and candidates in their own right."""

from __future__ import annotations

import numpy as np

from .._arrays.scaling import Scaling
from .._inputs.checks import Array
from .inputs import Sides
from .maps.affine import Chart
from .quality import GOOD_COST, cost, judge
from .samples.scaled import ChartData, Principal, ScaledSample

# An axis is stretched as little as will do: more would magnify noise and lose structure. But the common
# factor that makes up for a low limit also inflates the reference's faint axes, so it has a limit too.
_STRETCH_LIMITS = (1.15, 1.5, 2.0, 3.0, 4.0)
_MOST_INFLATION = 1.75
_JUDGED_ROWS = 256


def choose_start(data: ChartData, judged: Sides) -> str:
    """Matched moments if the columns agree and that is good enough or better, else matched axes."""
    few = judged.take(slice(_JUDGED_ROWS), slice(2 * _JUDGED_ROWS))

    def cost_of(name: str) -> float:
        return cost(judge(start_chart(name, data), data, few))

    if data.settings.columns is None:
        return "axes"
    moments = cost_of("moments")
    return "moments" if moments <= GOOD_COST or moments <= cost_of("axes") else "axes"


def start_chart(name: str, data: ChartData) -> Chart:
    """The named start."""
    target, reference, columns = data.target, data.reference, data.settings.columns
    if name == "axes":
        return _matched_axes(target, reference)
    if name == "random":  # the paper's chart has no affine part
        return Chart(target.center, np.zeros_like(reference.center))
    assert columns is not None
    if name == "identity":
        return Chart(target.center, target.center[columns], columns, np.ones_like(reference.center))
    ours, theirs = (Scaling.standardising(sample.rows).scale for sample in (target, reference))
    gain = np.divide(ours[columns], theirs, out=np.zeros_like(theirs), where=theirs > 0)
    return Chart(target.center, reference.center, columns, gain.astype(reference.center.dtype))


def _matched_axes(target: ScaledSample, reference: ScaledSample) -> Chart:
    """Send each principal axis to the reference's of the same rank, with that axis's spread.

    What the axes leave out is copied column by column into what the reference's axes leave out.
    """
    axes = target.principal.axes
    rank = min(axes.shape[1], reference.principal.axes.shape[1])
    ours, theirs = target.principal.truncated(rank), reference.principal.truncated(rank)
    left, wanted = ours.row_residuals.mean(), theirs.row_residuals.mean()
    residual_stretch = min(np.sqrt(wanted / left), _STRETCH_LIMITS[0]) if min(left, wanted) > 1e-8 else 0.0
    stretch, factor = _stretches(ours, theirs, residual_stretch)
    images = np.zeros((axes.shape[1], len(reference.center)))
    images[:rank] = stretch[:, None] * theirs.axes.T

    source, gain = None, None
    if residual_stretch:
        source = pair_columns(ours.column_residuals, theirs.column_residuals)
        spread = np.maximum(ours.column_residuals[source], ours.column_residuals.mean())
        gain = np.sqrt(theirs.column_residuals / spread)
        gain *= residual_stretch * np.sqrt(left / (gain**2 @ ours.column_residuals[source]))
        images[:rank] -= ours.axes[source].T * gain  # copy the residual, not the whole column

    factor *= target.scale / reference.scale
    dtype = reference.center.dtype
    return Chart(
        target.center,
        reference.center,
        source,
        None if gain is None else (gain * factor).astype(dtype),
        axes=axes.astype(dtype),
        images=(images * factor).astype(dtype),
    )


def _stretches(ours: Principal, theirs: Principal, residual_stretch: float) -> tuple[Array, float]:
    """A stretch for each axis, and the common factor that then matches the mean distance to the mean."""
    spread, wanted = (side.coordinates.std(axis=0) for side in (ours, theirs))
    wanted_radius = np.sqrt(np.square(theirs.coordinates).sum(axis=1) + theirs.row_residuals).mean()
    squares = np.square(ours.coordinates)
    for limit in _STRETCH_LIMITS:
        stretch = np.divide(
            np.minimum(wanted, limit * spread), spread, out=np.zeros(len(spread)), where=spread > 0
        )
        radius = np.sqrt(squares @ stretch**2 + residual_stretch**2 * ours.row_residuals).mean()
        factor = float(wanted_radius / radius) if radius > 0 else 0.0
        if factor <= _MOST_INFLATION:
            break
    return stretch, factor


def pair_columns(ours: Array, theirs: Array) -> Array:
    """For each of their columns, one of ours of the same rank by variance, reusing ours if they run out."""
    source = np.empty(len(theirs), np.int64)
    source[np.argsort(-theirs)] = np.resize(np.argsort(-ours)[: np.count_nonzero(ours)], len(theirs))
    return source
