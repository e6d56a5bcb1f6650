"""Gaussian process regression, which also predicts each label as if its group were unknown."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from ..._inputs.checks import Array
from ..._native import invert
from ..._steps import Step, step
from ...kernels.matrices import kernel_matrix
from .batch import Batch, product, weighted_sum
from .folds import Folds

MAX_EXACT = 1000  # with more labels, this many are Nyström landmarks
MAX_TUNING = 400
_BLOCK_ROWS = 2048


@dataclass(frozen=True)
class KernelTerm:
    """`amplitude` × a Gaussian kernel on `points`, or without `gamma` their dot product."""

    points: Step
    gamma: float | None = None
    amplitude: float = 1.0

    def __call__(self, rows: Array, landmarks: Array | None = None) -> Array:
        """The matrix at an amplitude of 1."""
        if self.gamma is None:
            return rows @ (rows if landmarks is None else landmarks).T
        return kernel_matrix(rows, landmarks, self.gamma, 1)

    def expansion(self, landmarks: Array, coefficients: Array) -> Step:
        coefficients = self.amplitude * coefficients
        if self.gamma is None:
            return product(self.points, landmarks.T @ coefficients)
        return step("rbf", self.points, landmarks=landmarks, coefficients=coefficients, gamma=self.gamma)


@dataclass(frozen=True)
class Prior:
    """outcome = mean + scale × (a draw from the sum of the kernels + unit noise), up to a factor."""

    mean: Step
    kernels: Sequence[KernelTerm]


@dataclass(frozen=True)
class Prediction:
    """A fitted model, and its predictions for the validation rows of the `Folds`."""

    model: Step
    out_of_fold: Array


@dataclass(frozen=True)
class Regression:
    """Labelled rows with their `outcome`, a column for each output, and the scale of each row's error."""

    rows: Batch
    outcome: Array
    scale: Step
    weights: Array
    folds: Folds
    _grams: dict[tuple[Step, float | None], Array] = field(default_factory=dict, init=False)

    def whiten(self, values: Array, rows: Array | slice = slice(None)) -> Array:
        """Values on the outcome's scale, on that of unit noise."""
        return values[rows] * (np.sqrt(self.weights[rows, None]) / self.rows[self.scale][rows])

    def gram(self, kernel: KernelTerm, rows: Array | None = None) -> Array:
        """The kernel among some rows or all, at an amplitude of 1 and for unit noise."""
        key, root = (kernel.points, kernel.gamma), np.sqrt(self.weights)
        if len(root) > MAX_EXACT:
            return kernel(self.rows[kernel.points][rows]) * np.outer(root[rows], root[rows])
        if key not in self._grams:
            gram = kernel(self.rows[kernel.points]).astype(np.float64, copy=False)
            self._grams[key] = gram if (root == 1).all() else gram * np.outer(root, root)
        return self._grams[key] if rows is None else self._grams[key].take(rows, 0).take(rows, 1)

    def cross_fit(self, tune: Callable[[Array], Array], prior: Callable[[Array], Prior]) -> Prediction:
        """`tune` finds the settings of the `prior` on given rows. The final model takes the folds' mean.

        So a validation row meets settings that it had no say in, and chance patterns partly cancel.
        """
        settings = [
            tune(training[self.folds.is_distinct[training]][:MAX_TUNING]) for training, _ in self.folds.splits
        ]
        out_of_fold = np.empty_like(self.outcome)
        for each, (training, validation) in zip(settings, self.folds.splits, strict=True):
            out_of_fold[validation] = self._validate(prior(each), training, validation)
        return Prediction(self._fit(prior(np.mean(settings, axis=0))), out_of_fold[self.folds.validated])

    def _validate(self, prior: Prior, training: Array, validation: Array) -> Array:
        if len(self.outcome) > MAX_EXACT:
            return self.rows.take(validation)[self._fit(prior, training)]
        precision = inverse(self._covariance(prior))[0]
        pull = precision @ self.whiten(self.outcome - self.rows[prior.mean])
        errors = pull / precision.diagonal()[:, None]
        for members in self.folds.groups_among(validation):
            errors[members] = np.linalg.solve(precision[np.ix_(members, members)], pull[members])
        return (self.outcome - errors / self.whiten(np.ones((len(errors), 1))))[validation]

    def _covariance(self, prior: Prior) -> Array:
        covariance = np.diag(1 / self.folds.shares)
        for kernel in prior.kernels:
            covariance += kernel.amplitude * self.gram(kernel)
        return covariance

    def _fit(self, prior: Prior, rows: Array | None = None) -> Step:
        residual, root = self.whiten(self.outcome - self.rows[prior.mean]), np.sqrt(self.weights)[:, None]
        if len(residual) <= MAX_EXACT:
            landmarks = np.arange(len(residual))
            coefficients = root * _solve(self._covariance(prior), residual)
        else:
            rows = np.arange(len(residual)) if rows is None else rows
            landmarks = np.sort(rows[np.argsort(~self.folds.is_distinct[rows], kind="stable")[:MAX_EXACT]])

            def against_landmarks(part: Array) -> Array:
                points = (self.rows[kernel.points] for kernel in prior.kernels)
                total = np.zeros((len(part), len(landmarks)))
                for kernel, each in zip(prior.kernels, points, strict=True):
                    total += kernel.amplitude * kernel(each[part], each[landmarks])
                return total

            normal, right = against_landmarks(landmarks), np.zeros((len(landmarks), residual.shape[1]))
            for part in np.split(rows, range(_BLOCK_ROWS, len(rows), _BLOCK_ROWS)):
                share = np.sqrt(self.folds.shares[part, None])
                design = share * root[part] * against_landmarks(part)
                normal += design.T @ design
                right += design.T @ (share * residual[part])
            coefficients = _solve(normal + 1e-10 * normal.trace() / len(normal) * np.eye(len(normal)), right)
        terms = [
            (1.0, kernel.expansion(self.rows[kernel.points][landmarks], coefficients))
            for kernel in prior.kernels
        ]
        return step("add", prior.mean, step("multiply", weighted_sum(terms), self.scale))

    def with_outcome(self, outcome: Array, scale: Step) -> Regression:
        """The same rows for another outcome. They share the kernel matrices."""
        other = replace(self, outcome=outcome, scale=scale)
        object.__setattr__(other, "_grams", self._grams)
        return other


def inverse(covariance: Array) -> tuple[Array, float]:
    """The inverse of a positive definite matrix, which is overwritten, and its log determinant."""
    return covariance, invert(covariance)


def _solve(matrix: Array, right: Array) -> Array:
    return cho_solve(cho_factor(matrix.T, overwrite_a=True, check_finite=False), right, check_finite=False)
