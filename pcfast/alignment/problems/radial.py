"""Fitting a radial chart: few parameters, on rows that the principal axes have not seen."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import scipy.linalg

from ..._inputs.checks import Array
from ..._native import crossprod, matmul
from ..inputs import Sides
from ..maps.geometry import project, radii, zoom
from ..maps.radial import RADIAL_FORM, RadialChart, directions, split_rows, zoomed_lead
from ..quality import Quality
from ..samples.scaled import ChartData, ScaledSample, leading_axes, skew_signs
from ..starts import pair_columns
from .base import ChartProblem
from .preconditioning import MAX_SHIFT, ShiftLimits, centring, whitening
from .statistics import SampledStatistics

_RANK, _LANDMARKS = 96, 100
_AXES_ROWS, _FITTED_ROWS, _REFERENCE_ROWS, _FOLDS = 1536, 512, 1000, 6
_SPRAY_VARIANCE = 0.5  # before its zoom; a sample's whole variance is about 1
_DAMPING = 0.1
_POWER = 6  # of the shortfall: near the bar, only the worse figure matters


class RadialProblem(ChartProblem):
    """The energy of a RadialChart as a function of its weights."""

    def __init__(self, data: ChartData) -> None:
        super().__init__(data)
        target, reference, rng, n_threads = data.target, data.reference, data.settings.rng, self.n_threads
        ours, theirs = _draw(target, _AXES_ROWS), _draw(reference, _REFERENCE_ROWS)
        rank = min(_RANK, ours.shape[1], theirs.shape[1], len(ours) // 3, len(theirs))
        axes, self._span = (_axes(rows, rank, rng, n_threads) for rows in (ours, theirs))
        coordinates, remainders = _as_if_unseen(ours, axes, rng, n_threads)
        ours = ours[: len(coordinates)]

        spread, wanted = coordinates.std(axis=0), matmul(theirs, self._span, n_threads).std(axis=0)
        # Axes are only shrunk, which magnifies no noise. The zoom then restores their common scale.
        stretch = wanted / np.maximum(spread, wanted + 1e-30)
        source, gain = _deal_out(np.square(remainders).mean(axis=0), MAX_SHIFT**2 * theirs.var(axis=0))
        landmarks = directions(coordinates, radii(ours))[:_LANDMARKS]
        spray = np.take(remainders, source, axis=1) * gain
        self._parts = split_rows(ours, coordinates, spray, stretch, landmarks, n_threads)
        features = self._parts.features.astype(np.float64)
        to_centred = centring(features, np.eye(features.shape[1] - 1))
        self._whitening = whitening(features, to_centred, _DAMPING, n_threads, ddof=1)[0]
        self._limits = ShiftLimits(wanted[: RADIAL_FORM.n_shifted_axes].astype(np.float64), n_zooms=2)
        self._shape = len(self._whitening), min(rank, RADIAL_FORM.n_shifted_axes) + 2
        self._statistics = SampledStatistics(spray, ours, theirs, self._span, n_threads)
        # The fit matches part of both samples' noise, so new rows have more MMD² than these.
        self._margin = (1 / len(ours) + 1 / len(theirs)) / 2

        dtype = reference.center.dtype
        self._start = RadialChart(
            center=target.center,
            scale=target.scale,
            axes=axes.astype(dtype),
            stretch=stretch.astype(dtype),
            source=source,
            gain=gain.astype(dtype),
            landmarks=landmarks.astype(dtype),
            weights=np.zeros(self._shape, dtype),
            images=np.ascontiguousarray(self._span.T, dtype),
            offset=reference.center,
            reference_scale=reference.scale,
        )

    def first_guess(self) -> Array:
        """No zoom and no shift."""
        return np.zeros(self._shape).ravel()

    def __call__(self, x: Array) -> tuple[float, Array]:
        lead, _, features = self._parts
        outputs = matmul(features, self._weights(x).astype(np.float32), self.n_threads)
        energy, by_moves = self._statistics.energy(
            _moves(lead, outputs), self.data.settings.hsic_weight, True, power=_POWER, margin=self._margin
        )
        by_zoom = np.einsum("ij,ij->i", by_moves[:, :-1], lead)[:, None] * zoom(outputs[:, -1:])[1]
        by_outputs = np.hstack([by_moves[:, : self._shape[1] - 2], by_moves[:, -1:], by_zoom])
        by_weights = self._whitening.T @ crossprod(features, by_outputs, self.n_threads)
        return energy, self._limits.pull_back(x.reshape(self._shape), by_weights).ravel()

    def judge_on(self, rows: Sides) -> Callable[[Array], Quality]:
        parts = self._start.split(rows.target, self.n_threads)
        samples = self.data.target.normalize(rows.target), self.data.reference.normalize(rows.reference)
        lead, spray, features = (part.astype(np.float32, copy=False) for part in parts)
        statistics = SampledStatistics(spray, *samples, self._span, self.n_threads)
        return lambda x: statistics.quality(_moves(lead, features @ self._weights(x).astype(np.float32)))

    def chart(self, x: Array) -> RadialChart:
        return replace(self._start, weights=self._weights(x).astype(self._start.offset.dtype))

    def _weights(self, x: Array) -> Array:
        return self._whitening @ self._limits.apply(x.reshape(self._shape))


def _moves(lead: Array, outputs: Array) -> Array:
    """What SampledStatistics adds to the spray, and the spray's zoom."""
    return np.hstack([zoomed_lead(lead, outputs), outputs[:, -2:-1]])


def _draw(sample: ScaledSample, count: int) -> Array:
    return sample.normalize(sample.draw(count)).astype(np.float32, copy=False)


def _axes(rows: Array, rank: int, rng: np.random.Generator, n_threads: int) -> Array:
    axes = np.ascontiguousarray(leading_axes(rows, rank, rng, n_threads), np.float32)
    return axes * skew_signs(matmul(rows, axes, n_threads))


def _as_if_unseen(rows: Array, axes: Array, rng: np.random.Generator, n_threads: int) -> tuple[Array, Array]:
    """The first rows' coordinates and remainders, each on axes found without it and turned to face `axes`.

    The rows that axes were found on lie far closer to them than new rows will.
    """
    coordinates, remainders, size = [], [], -(-len(rows) // _FOLDS)
    for first in range(0, min(len(rows), _FITTED_ROWS), size):
        fold = slice(first, first + size)
        others = _axes(np.delete(rows, fold, axis=0), axes.shape[1], rng, n_threads)
        inside, outside = project(rows[fold], others, n_threads)
        coordinates.append(inside @ scipy.linalg.orthogonal_procrustes(others, axes)[0])
        remainders.append(outside)
    return np.vstack(coordinates), np.vstack(remainders)


def _deal_out(ours: Array, room: Array) -> tuple[Array, Array]:
    """A source and a gain for each column of the reference, given our columns' variances.

    The variance is spread as evenly as it can be while no column gets more than its `room`.
    """
    if ours.sum() < 1e-8:
        return np.zeros(len(room), np.int64), np.zeros_like(room)
    ascending = np.sort(room)
    levels = (_SPRAY_VARIANCE - np.cumsum(ascending) + ascending) / np.arange(len(room), 0, -1)
    source = pair_columns(ours, room)
    gain = np.sqrt(np.minimum(room, levels.max()) / np.maximum(ours[source], ours.mean()))
    return source, gain.astype(np.float32)
