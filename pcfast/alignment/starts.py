"""Affine charts: where the optimiser starts, and candidates in their own right."""

from __future__ import annotations

import numpy as np

from .._validation import Array
from .frame import Frame
from .mapping import Chart, row_blocks

# How much more than the whole sample a direction may be stretched. More would magnify noise and lose
# structure; stretching further is left to the optimiser.
_MAX_STRETCH = 1.15

STARTS = ("axes", "identity", "moments", "random")
SAME_SPACE_STARTS = ("identity", "moments")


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
    ours, theirs = target.principal, reference.principal
    rank = min(ours.axes.shape[1], theirs.axes.shape[1])
    stretch = _ratio(theirs.coordinates.std(axis=0)[:rank], ours.coordinates.std(axis=0)[:rank], _MAX_STRETCH)
    images = np.zeros((ours.axes.shape[1], len(reference.center)))
    images[:rank] = stretch[:, None] * theirs.axes.T[:rank]
    lengths = np.square(ours.coordinates[:, :rank] * stretch).sum(axis=1)

    source, gain = None, None
    left, wanted = ours.row_residuals.mean(), theirs.row_residuals.mean()
    if min(left, wanted) > 1e-8:
        source = _pair_columns(ours.column_residuals, theirs.column_residuals)
        spread = np.maximum(ours.column_residuals[source], ours.column_residuals.mean())
        gain = np.sqrt(theirs.column_residuals / spread)
        residual_stretch = min(np.sqrt(wanted / left), _MAX_STRETCH)
        gain *= residual_stretch * np.sqrt(left / (gain**2 @ ours.column_residuals[source]))
        images -= ours.axes[source].T * gain  # copy the residual, not the whole column
        lengths += residual_stretch**2 * ours.row_residuals

    # Make up for what the limits and unmatched axes lost, by matching the mean distance to the mean.
    radius = np.sqrt(lengths).mean()
    wanted_radius = np.sqrt(np.square(theirs.coordinates).sum(axis=1) + theirs.row_residuals).mean()
    factor = (wanted_radius / radius if radius > 0 else 0.0) * target.scale / reference.scale
    dtype = reference.center.dtype
    return Chart(
        target.center,
        reference.center,
        source,
        None if gain is None else (gain * factor).astype(dtype),
        axes=ours.axes.astype(dtype),
        images=(images * factor).astype(dtype),
    )


def _column_spread(frame: Frame) -> Array:
    squares = np.zeros(len(frame.center))
    for block in row_blocks(*frame.rows.shape):
        rows = frame.normalize(frame.rows[block])
        squares += np.einsum("ij,ij->j", rows, rows)
    varies = (frame.rows != frame.rows[0]).any(axis=0)  # a constant's mean is rounded, so its spread is not 0
    return (np.sqrt(squares / len(frame.rows)) * varies).astype(frame.center.dtype)


def _ratio(wanted: Array, spread: Array, limit: float) -> Array:
    return np.divide(np.minimum(wanted, limit * spread), spread, out=np.zeros(len(spread)), where=spread > 0)


def _pair_columns(ours: Array, theirs: Array) -> Array:
    """For each of their columns, one of ours of the same rank by variance, reusing ours if they run out."""
    source = np.empty(len(theirs), np.int64)
    source[np.argsort(-theirs)] = np.resize(np.argsort(-ours)[: np.count_nonzero(ours)], len(theirs))
    return source
