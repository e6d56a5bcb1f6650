"""A kernel correction to an affine start: what the Nyström, exact and sampled problems share."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property

import numpy as np

from ..._inputs.checks import Array
from ..._native import matmul
from ...kernels.features import NystroemBasis
from ...kernels.landmarks import select_landmarks
from ..inputs import Sides
from ..maps.affine import Chart
from ..maps.geometry import zoom
from ..quality import Quality
from ..samples.scaled import ChartData
from .base import ChartProblem
from .features import KernelFeatures
from .statistics import SampledStatistics


class CorrectionProblem(ChartProblem):
    """The energy of z = start(x) + features(x) @ W @ spanᵀ, as a function of W.

    A subclass sets `features` and `span`. If it `has_zoom`, one more column of W scales start(x).
    """

    features: KernelFeatures
    span: Array
    has_zoom = False
    reference_landmarks: Array | None = None

    def __init__(self, data: ChartData, start: Chart) -> None:
        super().__init__(data)
        settings, n_rows = data.settings, len(data.target.rows)
        self.start, self.dtype, self.is_preconditioned = (
            start,
            data.target.center.dtype,
            settings.precondition,
        )
        self.hsic_weight = settings.hsic_weight * (n_rows**2 if settings.hsic == "trace" else 1)
        self.normalize = settings.hsic == "normalized"

    @abstractmethod
    def _energy(self, weights: Array) -> tuple[float, Array]:
        """The energy of the two statistics, and its gradient by W."""

    @property
    def shape(self) -> tuple[int, int]:
        """Of the parameters. The paper's are the kernel's coefficients alone, with no constant."""
        n_features = self.features.values.shape[1] - (not self.is_preconditioned)
        return n_features, self.span.shape[1] + self.has_zoom

    @property
    def landmarks(self) -> Array:
        """The target's, in the user's units."""
        return self.features.basis.landmarks / self.data.target.scale + self.data.target.center

    def first_guess(self) -> Array:
        """The start itself, or small random weights if it has no affine part."""
        size = self.shape[0] * self.shape[1]
        if self.start.source is None and self.start.axes is None:
            return self.data.settings.rng.standard_normal(size) * (0.1 / size**0.5)
        return np.zeros(size)

    def __call__(self, x: Array) -> tuple[float, Array]:
        weights = self._weights(x)
        energy, gradient = self._energy(weights)
        if len(self.data.partners.target):
            extra, by_weights = self._partners_energy(weights)
            energy, gradient = energy + extra, gradient + by_weights
        return energy, gradient[: self.shape[0]].astype(np.float64).ravel()

    def correspondence_energy(self, x: Array) -> float:
        return self._partners_energy(self._weights(x))[0] if len(self.data.partners.target) else 0.0

    def chart(self, x: Array) -> Chart:
        if not x.any():
            return self.start
        start = self._start_to_correct()
        lift = self.span.T.astype(start.offset.dtype) / self.data.reference.scale
        images = np.ascontiguousarray(lift if start.images is None else np.vstack([start.images, lift]))
        return replace(start, images=images, correction=self.features.correction(self._weights(x)))

    def judge_on(self, rows: Sides) -> Callable[[Array], Quality]:
        statistics = self._statistics(rows)
        features = self.features(rows.target).astype(np.float32, copy=False)
        return lambda x: statistics.quality(
            matmul(features, self._weights(x).astype(np.float32, copy=False), self.n_threads)
        )

    def _weights(self, x: Array) -> Array:
        weights = np.zeros((self.features.values.shape[1], self.shape[1]), self.dtype)
        weights[: self.shape[0]] = x.reshape(self.shape)
        return weights

    def _start_to_correct(self) -> Chart:
        return self.start

    @cached_property
    def _partners(self) -> tuple[Array, Array, Array]:
        ours, theirs = self.data.partners
        return self._start_rows(ours), self.features(ours), self._reference_rows(theirs)

    def _partners_energy(self, weights: Array) -> tuple[float, Array]:
        """The weighted mean squared distance from mapped rows to their known partners, and its gradient."""
        start, features, partners = self._partners
        outputs, rank = features @ weights, self.span.shape[1]
        factor, slope = zoom(outputs[:, rank:]) if self.has_zoom else (1.0, 0.0)
        gaps = factor * start + outputs[:, :rank] @ self.span.T - partners
        by_outputs = gaps @ self.span
        if self.has_zoom:
            by_outputs = np.hstack([by_outputs, slope * (gaps * start).sum(axis=1, keepdims=True)])
        weight = self.data.settings.correspondence_weight / len(start)
        return weight * float(np.square(gaps).sum(dtype=np.float64)), 2 * weight * (features.T @ by_outputs)

    def _statistics(self, rows: Sides) -> SampledStatistics:
        samples = self.data.target.normalize(rows.target), self._reference_rows(rows.reference)
        return SampledStatistics(self._start_rows(rows.target), *samples, self.span, self.n_threads)

    def _basis(self, side: int, rows: Array, to_inputs: Callable[[Array], Array]) -> NystroemBasis:
        settings, n_threads = self.data.settings, self.n_threads
        if isinstance(choice := settings.landmarks, str):
            landmarks = select_landmarks(
                to_inputs(rows), settings.n_landmarks, choice, random_state=settings.rng, n_threads=n_threads
            )
        else:
            landmarks = to_inputs(choice[side])
        return NystroemBasis.from_landmarks(landmarks, 1.0, n_threads=n_threads)

    def _target_rows(self, rows: Array) -> Array:
        return self.data.target.normalize(rows).astype(self.dtype, copy=False)

    def _start_rows(self, rows: Array) -> Array:
        moved = self.start.displacements(rows, self.n_threads)
        moved *= self.data.reference.scale
        return moved.astype(self.dtype, copy=False)

    def _reference_rows(self, rows: Array) -> Array:
        moved = rows - self.start.offset
        moved *= self.data.reference.scale
        return moved.astype(self.dtype, copy=False)
