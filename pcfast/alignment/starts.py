"""Affine charts: where the optimiser starts, and candidates in their own right."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._inputs.checks import Array
from .frame import Frame, Principal
from .mapping import Chart, row_blocks
from .settings import shared_columns

# An axis is stretched as little as will do: more would magnify noise and lose structure. But the common
# factor that makes up for a low limit also inflates the reference's faint axes, so it has a limit too.
_STRETCH_LIMITS = (1.15, 1.5, 2.0, 3.0, 4.0)
_MOST_INFLATION = 1.75

STARTS = ("axes", "identity", "moments", "random")


def columns_for(start: str, X: Any, X_reference: Any, widths: tuple[int, int]) -> Array | None:
    """`shared_columns`, refusing a start that needs the same features where they differ."""
    needed_by = f"start={start!r}" if start in ("identity", "moments") else ""
    return shared_columns(X, X_reference, widths, needed_by=needed_by)


def start_chart(name: str, target: Frame, reference: Frame, columns: Array | None) -> Chart:
    """The named start. `columns` pairs the features, for the starts that need the same ones."""
    if name == "axes":
        return _matched_axes(target, reference)
    if name == "random":  # the paper's chart has no affine part
        return Chart(target.center, np.zeros_like(reference.center))
    assert columns is not None
    if name == "identity":
        return Chart(target.center, target.center[columns], columns, np.ones_like(reference.center))
    spread, wanted = _column_spread(target)[columns], _column_spread(reference)
    gain = np.divide(wanted, spread, out=np.zeros_like(wanted), where=spread > 0)
    return Chart(target.center, reference.center, columns, gain * (target.scale / reference.scale))


def _matched_axes(target: Frame, reference: Frame) -> Chart:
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


def _column_spread(frame: Frame) -> Array:
    squares = np.zeros(len(frame.center))
    for block in row_blocks(*frame.rows.shape):
        rows = frame.normalize(frame.rows[block])
        squares += np.einsum("ij,ij->j", rows, rows)
    varies = (frame.rows != frame.rows[0]).any(axis=0)  # a constant's mean is rounded, so its spread is not 0
    return (np.sqrt(squares / len(frame.rows)) * varies).astype(frame.center.dtype)


def pair_columns(ours: Array, theirs: Array) -> Array:
    """For each of their columns, one of ours of the same rank by variance, reusing ours if they run out."""
    source = np.empty(len(theirs), np.int64)
    source[np.argsort(-theirs)] = np.resize(np.argsort(-ours)[: np.count_nonzero(ours)], len(theirs))
    return source
