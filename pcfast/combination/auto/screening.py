"""What must be set aside before a fit: wild values, and models that were trained on the labels."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import ndtr

from ..._inputs.checks import Array
from ..._steps import Step, step
from .batch import Batch
from .process import KernelTerm, inverse
from .views import Features

WILD_GAP = 4.0
# The chance of taking an honest model for one that saw the labels: without the first sign, and with it.
# Both grow, up to tenfold, as a model fits the labels more closely.
FALSE_ALARMS = 1e-4, 0.1


def wild(values: Array, explaining: Array) -> Array:
    """A mask of up to two distinct values, such as -999, that lie several times as far out as any other.

    More of them are a population, and so are rows that stand out in a column of `explaining` too.
    """
    distinct = np.unique(values)
    centre = np.median(distinct)
    distance = np.sort(np.abs(distinct - centre))
    for count in (2, 1):
        if len(distinct) > 2 * count and distance[-count] > WILD_GAP * distance[-count - 1]:
            found = np.abs(values - centre) >= distance[-count]
            if found.mean() < 0.25:
                others = np.abs(explaining - np.median(explaining, axis=0))
                return found & (others <= 1.5 * others[~found].max(axis=0)).all(axis=1)
    return np.zeros(len(values), dtype=bool)


@dataclass(frozen=True)
class TrainingTest:
    """Whether a model was trained on the `labelled` rows.

    Such a model follows those labels' noise. That leaves two signs in its roughness, the part of its output
    that X and the other labelled rows do not predict. The labels lie further on in the same direction, which
    an honest model can show too. And the roughness has another size on the `unlabelled` rows, which for an
    honest model is chance. The clearer the first sign, the less is asked of the second.
    """

    labelled: Batch
    unlabelled: Batch
    features: Features | None

    def of_scores(self, initial: Step, outcome: Array, scale_counts: bool) -> bool:
        """With neither X nor references, only the scores' scale can show the first sign."""
        errors, z = self._roughness(initial, initial.width, self._intercept(initial), self._regressions)
        values = self.labelled[initial][:, None]
        return bool(_are_guilty(z, errors, values, outcome[:, None], scale_counts)[0])

    def of_references(self, references: Step, blocks: Array, outcome: Array, initial: Step) -> Array:
        """For each column. Each of the `blocks` lists one for each class, and they are judged together."""
        guilty, goal = np.zeros(references.width, dtype=bool), outcome - outcome.mean(axis=0)
        if len(blocks):
            guilty[blocks] = self._of_blocks(references, blocks, goal[:, None], initial)[:, None]
        if len(rest := np.setdiff1d(np.arange(references.width), blocks)):
            followed = np.abs(goal.T @ self.labelled[references][:, rest]).argmax(axis=0)
            guilty[rest] = self._of_blocks(references, rest[:, None], goal[:, followed, None], initial)
        return guilty

    def _of_blocks(self, references: Step, blocks: Array, outcome: Array, initial: Step) -> Array:
        chosen, ones = step("take", references, columns=blocks.ravel()), self._intercept(initial)
        scores = self._matrix(KernelTerm(self.unlabelled.unit(initial)))
        errors, z = self._roughness(chosen, blocks.shape[1], ones + scores, self._regressions)
        # A classifier is surer of its training rows, which the scores would explain away.
        spread = self._roughness(chosen, blocks.shape[1], ones, self._regressions[:1])[1]
        values = self.labelled[chosen].reshape(errors.shape)
        # A linear model can also be rougher on the other rows, where it extrapolates.
        return _are_guilty(np.vstack([z, -z, spread]), errors, values, outcome, False)

    def _roughness(
        self, outputs: Step, width: int, known: Array, regressions: list[tuple[Array, float]]
    ) -> tuple[Array, Array]:
        """Labelled rows × blocks × `width`, and for each of a few regressions the z of the second sign."""
        n_labelled, found = len(self.labelled[outputs]), []
        for matrix, noise in regressions:
            weights = _error_weights(matrix + known, noise)
            errors = weights @ self.labelled[outputs]
            errors[n_labelled:] += self.unlabelled[outputs]
            errors = errors.reshape(len(errors), -1, width)
            found.append(_savage((errors**2).sum(axis=2), n_labelled, _variance(weights)))
        return errors[:n_labelled], np.array(found)

    @cached_property
    def _regressions(self) -> list[tuple[Array, float]]:
        """Kernel matrices with their noise: for an intercept, and then a linear and a smooth fit to X."""
        if self.features is None:
            return [(np.zeros(1), 1.0)]
        linear = self._matrix(KernelTerm(self.features.linear)) / self.features.linear.width
        smooth = self._matrix(KernelTerm(self.features.columns, 0.5))
        return [(np.zeros(1), 1.0), (linear, 0.003), (linear + smooth, 0.3)]

    def _intercept(self, like: Step) -> Array:
        return self._matrix(KernelTerm(step("constant", like, values=[3.0])))

    def _matrix(self, kernel: KernelTerm) -> Array:
        """Of the labelled rows and then the others, with the labelled rows."""
        ours = self.labelled[kernel.points].astype(np.float64)
        return np.vstack([kernel(ours), kernel(self.unlabelled[kernel.points], ours)])


def _error_weights(matrix: Array, noise: float) -> Array:
    """Of the labelled rows in kernel ridge regression's errors: on each left out, then on the others."""
    gram, cross = np.split(matrix, [matrix.shape[1]])
    precision = inverse(gram + noise * np.eye(len(gram)))[0]
    return np.vstack([precision / precision.diagonal()[:, None], -cross @ precision])


def _are_guilty(z: Array, roughness: Array, values: Array, outcome: Array, scale_counts: bool) -> Array:
    """For each block of `values`, which like `outcome` is labelled rows × blocks × outputs."""
    values, goal = values - values.mean(axis=0), outcome - outcome.mean(axis=0)
    lengths = (values**2).sum(axis=(0, 2), keepdims=True) + 1e-300
    across, missed = (
        each - values * (each * values).sum(axis=(0, 2), keepdims=True) / lengths
        for each in (roughness, goal)
    )
    products = (roughness * (goal - values) if scale_counts else across * missed).sum(axis=2)
    outwards = np.maximum(products.sum(axis=0) / (np.linalg.norm(products, axis=0) + 1e-6), 0)
    most = 0.25 if scale_counts else FALSE_ALARMS[1]  # a false alarm then costs no more than a rescaling
    allowed = np.minimum(FALSE_ALARMS[0] / z.shape[1] * np.exp(np.minimum(outwards, 10) ** 2), most)
    allowed *= min(most / allowed.sum(), 1)  # many good references share it
    unexplained = np.maximum((missed**2).sum(axis=(0, 2)) / ((goal**2).sum(axis=(0, 2)) + 1e-300), 0.1)
    # Training makes both signs grow together, where timid scores show the first alone.
    return (z.max(axis=0) > outwards / 6) & (len(z) * ndtr(-z.max(axis=0)) < allowed / unexplained)


def _variance(weights: Array) -> float:
    """Of the labelled rows' mean squared error relative to all rows', if the outputs are noise.

    The errors share the labelled rows' noise, most of all where there are as many of these as features.
    """
    (n_rows, n_labelled), shared = weights.shape, (weights**2).sum(axis=1)
    is_labelled = np.arange(n_rows) < n_labelled
    contrast, total = is_labelled / n_labelled - 1 / n_rows, shared + ~is_labelled
    products = weights.T @ (weights * (contrast / total)[:, None])
    return float(np.sum(products**2) + contrast**2 @ (1 - (shared / total) ** 2))


def _savage(sizes: Array, n_first: int, variance: float) -> Array:
    """For each column, the z of Savage's rank test that the first rows hold the larger `sizes`."""
    # Leaving a row out moves its own error a little, which must not decide among equal outputs.
    jitter = np.random.default_rng(0).lognormal(0, 0.3, len(sizes))
    is_first = np.argsort(np.multiply(sizes.T + 1e-300, jitter, order="C"), axis=1) < n_first
    scores = -np.log(1 - np.arange(1, len(sizes) + 1) / (len(sizes) + 1))
    excess = is_first @ scores / n_first / scores.mean()
    return 3 * (np.cbrt(excess) - 1) / np.sqrt(variance)  # its cube root is nearly Gaussian
