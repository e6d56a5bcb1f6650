"""`objective="sampled"`: every pair of a bounded sample, with shifts along the reference's leading axes."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ..._inputs.checks import Array
from ..._native import crossprod, matmul
from ..inputs import Sides
from ..maps.affine import Chart
from ..samples.scaled import ChartData
from .correction import CorrectionProblem
from .features import KernelFeatures
from .preconditioning import ShiftLimits

_ROWS, _RANK = 800, 32


class SampledProblem(CorrectionProblem):
    """The energy of `SampledStatistics`, in float32. The features see the target's principal coordinates."""

    has_zoom = True

    def __init__(self, data: ChartData, start: Chart) -> None:
        super().__init__(data, start)
        self.dtype = np.dtype(np.float32)
        rows = data.target.draw(_ROWS)
        basis = self._basis(0, rows, lambda chosen: data.target.project(self._target_rows(chosen)))
        self.features = KernelFeatures(data, rows, basis, on_axes=True)
        leading = data.reference.principal.truncated(_RANK)
        self.span = np.ascontiguousarray(leading.axes, self.dtype)
        self._limits = ShiftLimits(leading.coordinates.std(axis=0, dtype=np.float64))
        self._sample = self._statistics(Sides(rows, data.reference.draw(_ROWS)))

    @property
    def landmarks(self) -> Array:
        """In principal coordinates."""
        return self.features.basis.landmarks / self.data.target.scale

    def __call__(self, x: Array) -> tuple[float, Array]:
        energy, by_weights = super().__call__(x)
        return energy, self._limits.pull_back(x.reshape(self.shape), by_weights.reshape(self.shape)).ravel()

    def _weights(self, x: Array) -> Array:
        return super()._weights(self._limits.apply(x.reshape(self.shape)))

    def _energy(self, weights: Array) -> tuple[float, Array]:
        features, n_threads = self.features.values, self.n_threads
        outputs = matmul(features, weights, n_threads)
        energy, by_outputs = self._sample.energy(outputs, self.hsic_weight, self.normalize)
        return energy, crossprod(features, by_outputs, n_threads)

    def _start_to_correct(self) -> Chart:
        """The start, with the principal axes that the correction reads."""
        start, dtype = self.start, self.start.offset.dtype
        if start.axes is not None:
            return start
        axes = self.data.target.principal.axes.astype(dtype)
        return replace(start, axes=axes, images=np.zeros((axes.shape[1], len(start.offset)), dtype))
