"""One chart's optimisation problem on clean arrays: parameters in, energy and gradient or a chart out."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
import scipy.linalg

from .._inputs.checks import Array
from .._native import ChartStep, crossprod, matmul
from ..kernels.features import NystroemBasis
from ..kernels.landmarks import select_landmarks
from .energies import CorrespondenceEnergy, ExactEnergy, NystroemEnergy
from .features import Features
from .frame import Frame
from .limits import ShiftLimits
from .mapping import Chart, row_blocks
from .sampled import JudgedRows, Quality, SampledStatistics
from .settings import Settings

_SAMPLED_ROWS = 800
_SAMPLED_RANK = 32
_MAX_FLOAT32_FACTOR = 100.0  # a Nyström factor magnifies the rounding of kernel values this much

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
        self.target, self.reference, self.start, self._settings = target, reference, start, settings
        self._rng, self._n_threads = rng, n_threads
        self.is_preconditioned = settings.precondition
        self._sampled = settings.objective == "sampled"
        self.dtype = np.dtype(np.float32) if self._sampled else target.center.dtype
        rows = target.draw(_SAMPLED_ROWS) if self._sampled else target.rows
        bases = [self._basis(0, rows, self._target_inputs)]
        if settings.objective == "nystroem":
            bases.append(self._basis(1, reference.rows, self._reference_rows))
            is_delicate = max(abs(basis.factor).max() for basis in bases) > _MAX_FLOAT32_FACTOR
            if is_delicate or settings.hsic == "normalized":  # the latter squares the factor
                self.dtype = np.dtype(np.float64)
                bases = [replace(basis, landmarks=basis.landmarks.astype(self.dtype)) for basis in bases]
        self.features = Features(
            target, rows, bases[0], on_axes=self._sampled, whiten=settings.precondition, n_threads=n_threads
        )
        self._hsic_weight = settings.hsic_weight * (len(target.rows) ** 2 if settings.hsic == "trace" else 1)
        self._normalize = settings.hsic == "normalized"
        self.reference_landmarks: Array | None = None
        self._limits: ShiftLimits | None = None
        self._energy: Energy
        if settings.objective == "nystroem":
            self.reference_landmarks = bases[1].landmarks / reference.scale + start.offset
            self.span, self._energy = self._nystroem_energy(rows, bases[1])
        elif self._sampled:
            leading = reference.principal.truncated(_SAMPLED_RANK)
            self.span = np.ascontiguousarray(leading.axes, self.dtype)
            self._limits = ShiftLimits(leading.coordinates.std(axis=0, dtype=np.float64))
            self._energy = partial(
                self._sampled_energy, self._statistics(rows, reference.draw(_SAMPLED_ROWS))
            )
        else:
            self.span, self._energy = np.eye(len(start.offset), dtype=self.dtype), self._exact_energy(rows)
        # The paper's parameters are the kernel's coefficients alone, with no constant.
        n_features = self.features.values.shape[1]
        self.shape = (n_features - (not settings.precondition), self.span.shape[1] + self._sampled)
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
        if self._limits is not None:
            gradient = self._limits.pull_back(x.reshape(self.shape), gradient)
        return energy, gradient.ravel()

    def correspondence_energy(self, x: Array) -> float:
        """The part of the energy that known correspondences make."""
        return 0.0 if self._paired is None else self._paired(self.weights(x))[0]

    def weights(self, x: Array) -> Array:
        """W for a flat parameter vector."""
        weights = np.zeros((self.features.values.shape[1], self.shape[1]), self.dtype)
        parameters = x.reshape(self.shape)
        weights[: self.shape[0]] = parameters if self._limits is None else self._limits.apply(parameters)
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

    def judge_on(self, rows: JudgedRows) -> Callable[[Array], Quality]:
        """The exact statistics of these rows, as a function of the parameters."""
        statistics = self._statistics(*rows)
        features = self.features(rows.target).astype(np.float32, copy=False)
        return lambda x: statistics.quality(
            matmul(features, self.weights(x).astype(np.float32, copy=False), self._n_threads)
        )

    def _statistics(self, rows: Array, reference_rows: Array) -> SampledStatistics:
        samples = self.target.normalize(rows), self._reference_rows(reference_rows)
        return SampledStatistics(self._start_rows(rows), *samples, self.span, self._n_threads)

    def _sampled_energy(self, statistics: SampledStatistics, weights: Array) -> tuple[float, Array]:
        features, n_threads = self.features.values, self._n_threads
        outputs = matmul(features, weights, n_threads)
        value, by_outputs = statistics.energy(outputs, self._hsic_weight, self._normalize)
        return value, crossprod(features, by_outputs, n_threads)

    def _nystroem_energy(self, rows: Array, basis: NystroemBasis) -> tuple[Array, Energy]:
        """The landmarks' span, in which they are triangular, and the energy in its coordinates."""
        n_threads, reference = self._n_threads, self._reference_rows(self.reference.rows)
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

    def _exact_energy(self, rows: Array) -> Energy:
        return ExactEnergy(
            self._start_rows(rows),
            self.features.values,
            self.target.normalize(rows),
            self._reference_rows(self.reference.rows),
            weight=self._hsic_weight,
            normalize=self._normalize,
            n_threads=self._n_threads,
        )

    def _basis(self, side: int, rows: Array, to_inputs: Callable[[Array], Array]) -> NystroemBasis:
        choice, n_threads = self._settings.landmarks, self._n_threads
        if isinstance(choice, str):
            count = self._settings.n_landmarks
            landmarks = select_landmarks(
                to_inputs(rows), count, choice, random_state=self._rng, n_threads=n_threads
            )
        else:
            landmarks = to_inputs(choice[side])
        return NystroemBasis.from_landmarks(landmarks, 1.0, n_threads=n_threads)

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
