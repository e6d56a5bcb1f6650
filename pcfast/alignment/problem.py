"""One chart's optimisation problem on clean arrays: parameters in, energy and gradient or a chart out."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
import scipy.linalg

from .._native import ChartStep, matmul
from .._validation import Array
from ..kernels.features import NystroemBasis
from ..kernels.landmarks import select_landmarks
from .energies import CorrespondenceEnergy, ExactEnergy, NystroemEnergy
from .features import Features
from .frame import Frame
from .mapping import Chart, row_blocks
from .sampled import SampledStatistics
from .settings import Settings

SAMPLED_ROWS = 800
_SAMPLED_RANK = 32
# The kernel hardly sees a reference's faint axes, so an optimiser would park structure there, far outside
# the range that the reference's predictors know. Shifts along an axis stay under so many of its spreads.
_MAX_SHIFT = 1.5
_MAX_LOG_ZOOM_SPREAD = 1.5

Energy = Callable[[Array], tuple[float, Array]]


class ChartProblem:
    """The energy of z = start(x) + features(x) @ W @ spanᵀ, as a function of W."""

    def __init__(
        self,
        target: Frame,
        reference: Frame,
        start: Chart,
        partners: tuple[Array, Array],
        settings: Settings,
        rng: np.random.Generator,
        n_threads: int,
    ) -> None:
        self.target, self.reference, self.start, self.settings = target, reference, start, settings
        self._rng, self._n_threads = rng, n_threads
        self._sampled = settings.objective == "sampled"
        self.dtype = np.dtype(np.float32) if self._sampled else target.center.dtype
        if (settings.objective, settings.hsic) == ("nystroem", "normalized"):
            self.dtype = np.dtype(np.float64)  # the Gram matrix of kernel columns squares their condition
        rows = self._draw(target.rows) if self._sampled else target.rows
        self.features = Features(
            target,
            rows,
            self._landmarks(0, rows, self._target_inputs),
            on_axes=self._sampled,
            whiten=settings.precondition,
            n_threads=n_threads,
        )
        self._hsic_weight = settings.hsic_weight * (len(target.rows) ** 2 if settings.hsic == "trace" else 1)
        self._normalize = settings.hsic == "normalized"
        self.reference_landmarks: Array | None = None
        build = {
            "sampled": self._sampled_energy,
            "nystroem": self._nystroem_energy,
            "exact": self._exact_energy,
        }
        self.span, self._energy = build[settings.objective](rows)
        # The paper's parameters are the kernel's coefficients alone, with no constant.
        n_features = self.features.values.shape[1]
        self.shape = (n_features - (not settings.precondition), self.span.shape[1] + self._sampled)
        if self._sampled:
            spread = reference.principal.coordinates[:, :_SAMPLED_RANK].std(axis=0, dtype=np.float64)
            self._limits = np.append(np.maximum(_MAX_SHIFT * spread, 1e-30), _MAX_LOG_ZOOM_SPREAD)
        self._paired: Energy | None = None
        if len(partners[0]):
            ours, theirs = self._start_rows(partners[0]), self._reference_rows(partners[1])
            weight = settings.correspondence_weight
            self._paired = CorrespondenceEnergy(ours, self.features(partners[0]), theirs, self.span, weight)

    def first_guess(self) -> Array:
        """The start itself, or small random weights if it has no affine part."""
        size = self.shape[0] * self.shape[1]
        if self.start.source is None and self.start.axes is None:
            return self._rng.standard_normal(size) * (0.1 / size**0.5)
        return np.zeros(size)

    def __call__(self, x: Array) -> tuple[float, Array]:
        weights = self.weights(x)
        energy, gradient = self._energy(weights)
        if self._paired is not None:
            extra, by_weights = self._paired(weights)
            energy, gradient = energy + extra, gradient + by_weights
        gradient = gradient[: self.shape[0]].astype(np.float64)
        if self._sampled:
            parameters = x.reshape(self.shape)
            factors, curvature = self._shrinkage(parameters)
            gradient = factors * (
                gradient - parameters * curvature * np.einsum("ij,ij->j", gradient, parameters)
            )
        return energy, gradient.ravel()

    def correspondence_energy(self, x: Array) -> float:
        """The part of the energy that known correspondences make."""
        return 0.0 if self._paired is None else self._paired(self.weights(x))[0]

    def weights(self, x: Array) -> Array:
        """W for a flat parameter vector."""
        weights = np.zeros((self.features.values.shape[1], self.shape[1]), self.dtype)
        parameters = x.reshape(self.shape)
        weights[: self.shape[0]] = (
            parameters * self._shrinkage(parameters)[0] if self._sampled else parameters
        )
        return weights

    def chart(self, x: Array) -> Chart:
        """The chart for a flat parameter vector."""
        start, dtype = self.start, self.start.offset.dtype
        if not x.any():
            return start
        axes, images = start.axes, start.images
        if self._sampled and axes is None:
            axes = self.target.principal.axes.astype(dtype)
            images = np.zeros((axes.shape[1], len(start.offset)), dtype)
        lift = self.span.T.astype(dtype) / self.reference.scale
        images = np.ascontiguousarray(lift if images is None else np.vstack([images, lift]))
        return replace(start, axes=axes, images=images, correction=self.features.correction(self.weights(x)))

    def statistics(self, rows: Array, reference_rows: Array, features: Array) -> SampledStatistics:
        """Exact statistics of these rows under any weights."""
        parts = self._start_rows(rows), features, self.target.normalize(rows)
        arrays = (*parts, self._reference_rows(reference_rows), self.span)
        start, features, target, reference, span = (a.astype(np.float32, copy=False) for a in arrays)
        return SampledStatistics(start, features, target, reference, span, self._n_threads)

    def _sampled_energy(self, rows: Array) -> tuple[Array, Energy]:
        self.span = np.ascontiguousarray(self.reference.principal.axes[:, :_SAMPLED_RANK], self.dtype)
        statistics = self.statistics(rows, self._draw(self.reference.rows), self.features.values)
        return self.span, partial(statistics.energy, hsic_weight=self._hsic_weight, normalize=self._normalize)

    def _shrinkage(self, parameters: Array) -> tuple[Array, Array]:
        """Factors that softly keep each column's length under its limit, and 1 / (limit² + length²)."""
        curvature = 1 / (self._limits**2 + np.einsum("ij,ij->j", parameters, parameters))
        return self._limits * np.sqrt(curvature), curvature

    def _nystroem_energy(self, rows: Array) -> tuple[Array, Energy]:
        n_threads, reference = self._n_threads, self._reference_rows(self.reference.rows)
        landmarks = self._landmarks(1, self.reference.rows, self._reference_rows)
        basis = NystroemBasis.from_landmarks(landmarks, 1.0, n_threads=n_threads)
        self.reference_landmarks = basis.landmarks / self.reference.scale + self.start.offset
        span, upper = scipy.linalg.qr(basis.landmarks.T, mode="economic", check_finite=False)
        span = np.ascontiguousarray(span)
        inside, outside = np.empty((len(rows), span.shape[1]), self.dtype), np.empty(len(rows), self.dtype)
        for block in row_blocks(len(rows), len(span)):
            start = self._start_rows(rows[block])
            inside[block] = coordinates = matmul(start, span, n_threads)
            outside[block] = np.square(start).sum(axis=1) - np.square(coordinates).sum(axis=1)
        residual = np.maximum(outside, 0) if span.shape[1] < len(span) else None
        values = self.features.values
        return span, NystroemEnergy(
            ChartStep(values, np.ascontiguousarray(upper.T), 1.0, start=inside, residual=residual),
            values,
            self.features.to_nystroem,
            basis,
            reference,
            weight=self._hsic_weight,
            normalize=self._normalize,
            n_threads=n_threads,
        )

    def _exact_energy(self, rows: Array) -> tuple[Array, Energy]:
        return np.eye(len(self.start.offset), dtype=self.dtype), ExactEnergy(
            self._start_rows(rows),
            self.features.values,
            self.target.normalize(rows),
            self._reference_rows(self.reference.rows),
            weight=self._hsic_weight,
            normalize=self._normalize,
            n_threads=self._n_threads,
        )

    def _landmarks(self, side: int, rows: Array, to_inputs: Callable[[Array], Array]) -> Array:
        choice = self.settings.landmarks
        if not isinstance(choice, str):
            return to_inputs(choice[side])
        count = min(self.settings.n_landmarks, len(rows))
        return select_landmarks(
            to_inputs(rows), count, method=choice, random_state=self._rng, n_threads=self._n_threads
        )

    def _draw(self, rows: Array) -> Array:
        return rows[self._rng.permutation(len(rows))[:SAMPLED_ROWS]]

    def _target_inputs(self, rows: Array) -> Array:
        inputs = self.target.normalize(rows).astype(self.dtype, copy=False)
        return self.target.project(inputs) if self._sampled else inputs

    def _start_rows(self, rows: Array) -> Array:
        moved = self.start.displacements(rows, self._n_threads)
        moved *= self.reference.scale
        return moved.astype(self.dtype, copy=False)

    def _reference_rows(self, rows: Array) -> Array:
        moved = rows - self.start.offset
        moved *= self.reference.scale
        return moved.astype(self.dtype, copy=False)
