"""`objective="exact"`: every pair of rows."""

from __future__ import annotations

import numpy as np

from ..._inputs.checks import Array
from ..._native import crossprod, matmul
from ...kernels.hsic import hsic_and_grad
from ...kernels.reference import ReferenceSample
from ..maps.affine import Chart
from ..samples.scaled import ChartData
from .correction import CorrectionProblem
from .features import KernelFeatures


class ExactProblem(CorrectionProblem):
    """MMD²(Z, Y) - weight · HSIC(X, Z), where the correction may point anywhere."""

    def __init__(self, data: ChartData, start: Chart) -> None:
        super().__init__(data, start)
        rows = data.target.rows
        self.features = KernelFeatures(data, rows, self._basis(0, rows, self._target_rows))
        self.span = np.eye(len(start.offset), dtype=self.dtype)
        self._unmoved, self._target = self._start_rows(rows), self._target_rows(rows)
        reference = self._reference_rows(data.reference.rows)
        self._reference = ReferenceSample(reference, gamma=1.0, n_threads=self.n_threads)

    def _energy(self, weights: Array) -> tuple[float, Array]:
        features, n_threads = self.features.values, self.n_threads
        mapped = self._unmoved + matmul(features, weights, n_threads)
        energy, gradient = self._reference.mmd2_and_grad(mapped)
        if self.hsic_weight:
            hsic, by_mapped = hsic_and_grad(
                mapped, self._target, gamma_x=1.0, gamma_y=1.0, normalize=self.normalize, n_threads=n_threads
            )
            energy, gradient = energy - self.hsic_weight * hsic, gradient - self.hsic_weight * by_mapped
        return energy, crossprod(features, gradient, n_threads)
