"""The two samples in units where their kernels have gamma = 1, and their principal axes."""

from __future__ import annotations

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import scipy.linalg

from ..._arrays.axes import exact_axes
from ..._inputs.checks import Array
from ..._inputs.options import check_number
from ..._native import crossprod, matmul
from ...kernels.bandwidth import gammas_for, measure
from ..inputs import ChartSettings, Sides

_RANK, _SURE_RANK = 64, 32
_MOST_OVERSTATEMENT = 0.2
_SAMPLE_ROWS = 1536
_DIRECT_FEATURES = 256


class Principal(NamedTuple):
    """Leading axes (d × rank), a sample's coordinates on them, and what they leave of it."""

    axes: Array
    coordinates: Array
    column_residuals: Array  # the variance left in each column
    row_residuals: Array  # the squared length left in each row

    def truncated(self, rank: int) -> Principal:
        """With the axes beyond `rank` counted as residual."""
        squares = np.square(self.coordinates[:, rank:])
        return Principal(
            self.axes[:, :rank],
            self.coordinates[:, :rank],
            self.column_residuals + np.square(self.axes[:, rank:]) @ squares.mean(axis=0),
            self.row_residuals + squares.sum(axis=1),
        )


class ScaledSample:
    """Unit-free coordinates for a sample: centred, and scaled so that its kernel has gamma = 1."""

    def __init__(self, rows: Array, gamma: float, rng: np.random.Generator, n_threads: int) -> None:
        self.rows, self.gamma, self.scale = rows, gamma, gamma**0.5
        self.center = rows.mean(axis=0, dtype=np.float64).astype(rows.dtype)
        self._rng, self._n_threads = rng, n_threads

    def draw(self, count: int) -> Array:
        """At most `count` of the rows, in random order."""
        return self.rows[self._rng.permutation(len(self.rows))[:count]]

    def normalize(self, rows: Array) -> Array:
        """`rows` in these units."""
        normalized = rows - self.center
        normalized *= self.scale
        return normalized

    def project(self, normalized: Array) -> Array:
        """The principal coordinates of rows in these units."""
        axes = self.principal.axes.astype(normalized.dtype)
        return matmul(normalized, axes, self._n_threads)

    @cached_property
    def principal(self) -> Principal:
        """The principal axes, found on a subsample."""
        sample = self.normalize(self.draw(2 * _SAMPLE_ROWS))
        n_rows, n_features = sample.shape
        rank = min(_RANK, n_features, max(n_rows // 6, min(n_rows, 16)))
        if n_features <= _DIRECT_FEATURES:
            axes = leading_axes(sample, rank, self._rng, self._n_threads)
        else:
            sample = sample.astype(np.float32, copy=False)
            axes = leading_axes(sample[:_SAMPLE_ROWS], rank, self._rng, self._n_threads)
            sample = sample[-_SAMPLE_ROWS:]  # other rows where there are enough, for unbiased spreads
        axes = np.ascontiguousarray(axes, dtype=sample.dtype)
        coordinates = matmul(sample, axes, self._n_threads)
        rank = _trusted_rank(sample, coordinates)
        axes, coordinates = axes[:, :rank], coordinates[:, :rank]
        signs = skew_signs(coordinates)
        sample -= matmul(coordinates, np.ascontiguousarray(axes.T), self._n_threads)
        sample *= sample
        return Principal(axes * signs, coordinates * signs, sample.mean(axis=0), sample.sum(axis=1))


class ChartData(NamedTuple):
    """What every start and every problem is built from. `partners` are the rows that are known to match."""

    target: ScaledSample
    reference: ScaledSample
    partners: Sides
    settings: ChartSettings

    @classmethod
    def of(cls, rows: Sides, partners: Sides, settings: ChartSettings) -> ChartData:
        """With both samples in their common precision."""
        rng, n_threads = settings.rng, settings.n_threads
        ours = _gamma("gamma", settings.gamma, {"X": rows.target}, n_threads)
        theirs = _gamma(
            "reference_gamma", settings.reference_gamma, {"X_reference": rows.reference}, n_threads
        )
        # A chart holds the ratio of the two scales, which may be beyond float32 though neither is.
        dtype = np.result_type(*rows) if 1e-50 < ours / theirs < 1e50 else np.dtype(np.float64)
        target = ScaledSample(rows.target.astype(dtype, copy=False), ours, rng, n_threads)
        reference = ScaledSample(rows.reference.astype(dtype, copy=False), theirs, rng, n_threads)
        return cls(target, reference, partners, settings)


def leading_axes(sample: Array, rank: int, rng: np.random.Generator, n_threads: int) -> Array:
    """Principal axes; if wide, by randomised subspace iteration (Halko, Martinsson and Tropp, 2011)."""
    if sample.shape[1] <= _DIRECT_FEATURES:
        return exact_axes(sample)[0][:, :rank]
    coordinates = rng.standard_normal((len(sample), rank), dtype=np.float32)
    for _ in range(2):
        columns = crossprod(sample, coordinates, n_threads)
        span = np.ascontiguousarray(scipy.linalg.qr(columns, mode="economic", check_finite=False)[0])
        coordinates = matmul(sample, span, n_threads)
    return span @ exact_axes(coordinates)[0].astype(np.float32)


def skew_signs(coordinates: Array) -> Array:
    """An axis has no sign of its own. Pointing it along the longer tail also matches skews."""
    cubes = coordinates * coordinates * coordinates
    return np.where(cubes.sum(axis=0) < 0, -1, 1).astype(coordinates.dtype)


def _gamma(name: str, gamma: Any, sample: dict[str, Array], n_threads: int) -> float:
    spread = measure(sample, n_threads)  # refuses overflow by the sample's name, whatever gamma is
    if isinstance(gamma, str):
        return gammas_for(name, gamma, sample, spread, n_threads)[0]
    return check_number(name, gamma)


def _trusted_rank(sample: Array, coordinates: Array) -> int:
    """How many axes to keep. Along the late axes of a small sample, unseen rows spread far less.

    A sample overstates an axis's variance by about the variance beyond that axis, over the number of rows.
    """
    variances = np.square(coordinates).mean(axis=0)
    beyond = np.einsum("ij,ij->i", sample, sample).mean() - np.cumsum(variances)
    return max(_SURE_RANK, int(np.count_nonzero(beyond / len(sample) < _MOST_OVERSTATEMENT * variances)))
