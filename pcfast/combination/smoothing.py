"""Regressions that also say what they would have predicted for a labelled row without its label."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.linalg import cho_factor, cho_solve
from scipy.special import softmax

from .._validation import Array

N_FOLDS = 10
NOISE_LEVELS = np.logspace(-3, 1.5, 10)
N_EFFECTS = 4
N_SWEEPS = 2
_MATCH_SHARPNESS = 3.0  # log odds a unit of z, as for a Bayes factor near z = 3


@dataclass(frozen=True)
class Regression:
    """`design @ coefficients + intercept + own * the response's own regressor`, a column an output."""

    held_out: Array
    coefficients: Array
    intercept: Array | float = 0.0
    own: Array | float = 0.0

    def split(self, widths: Sequence[int]) -> list[Regression]:
        """One regression for each run of output columns."""
        fields = (self.held_out, self.coefficients, self.intercept, self.own)
        parts = (np.split(np.asarray(field), np.cumsum(widths)[:-1], axis=-1) for field in fields)
        return [Regression(*each) for each in zip(*parts, strict=True)]


def folds_of(n_rows: int) -> list[slice]:
    """Interleaved folds. Rows reach this point in random order."""
    return [slice(start, n_rows, N_FOLDS) for start in range(min(N_FOLDS, n_rows))]


def _products(design: Array, responses: Sequence[Array]) -> list[Array]:
    """designᵀ @ each response, in one pass over the design."""
    edges = np.cumsum([response.shape[1] for response in responses])[:-1]
    return np.split(design.T @ np.hstack(responses), edges, axis=1)


class GaussianProcess:
    """Regression on kernel features, decomposed once for any number of responses and noise levels.

    The first `n_checked` rows get exact leave-one-out predictions.
    """

    def __init__(self, features: Array, n_checked: int) -> None:
        is_wide = len(features) < features.shape[1]
        spectrum, vectors = np.linalg.eigh(features @ features.T if is_wide else features.T @ features)
        kept = spectrum > 1e-10 * max(spectrum[-1], 1e-10)
        self.features, self.spectrum = features, spectrum[kept]
        self.axes = features.T @ vectors[:, kept] / np.sqrt(self.spectrum) if is_wide else vectors[:, kept]
        self.checked = features[:n_checked] @ self.axes
        self.checked_squares = self.checked**2

    def fit(self, responses: Sequence[Array], noise: float | None = None) -> list[Regression]:
        """One regression a response. Without `noise`, each averages its own by marginal likelihood."""
        means = [response.mean(axis=0) for response in responses]
        centred = [response - mean for response, mean in zip(responses, means, strict=True)]
        fits = []
        for response, mean, product in zip(centred, means, _products(self.features, centred), strict=True):
            product = self.axes.T @ product
            gains = 1 / (self.spectrum + (noise or self._noise(response, product)))
            weights = product * gains[:, None]
            leverage = (self.checked_squares @ gains)[:, None]
            held_out = (self.checked @ weights - leverage * response[: len(leverage)]) / (1 - leverage)
            fits.append(Regression(held_out + mean, self.axes @ weights, mean))
        return fits

    def _noise(self, response: Array, product: Array) -> float:
        inverse = 1 / (self.spectrum + NOISE_LEVELS[:, None])
        misfit = np.maximum((response**2).sum() - inverse @ (product**2).sum(axis=1), 1e-300)
        volume = np.log1p(self.spectrum / NOISE_LEVELS[:, None]).sum(axis=1)
        posterior = softmax(-0.5 * (len(response) * np.log(misfit) + volume))
        return float(np.exp(posterior @ np.log(NOISE_LEVELS)))


def smooth_over_pool(pool: Array, checked: Array, responses: Sequence[Array]) -> list[Regression]:
    """The part of each response that the kernel features of the `pool` rows can predict."""
    means = [response.mean(axis=0) for response in responses]
    products = _products(pool, [response - mean for response, mean in zip(responses, means, strict=True)])
    factor = cho_factor(pool.T @ pool + np.eye(pool.shape[1]), check_finite=False)
    weights = [cho_solve(factor, product, check_finite=False) for product in products]
    return [Regression(checked @ w + mean, w, mean) for w, mean in zip(weights, means, strict=True)]


def match_columns(design: Array, outcome: Array, n_checked: int) -> Regression:
    """For each level in the one-hot `outcome`, the standardised column that best detects it, of either sign.

    A classifier made elsewhere often has a score for each level, under other names. Choosing among columns
    takes far fewer labels than fitting a coefficient to each.
    """

    def match(rows: Array | slice) -> Array:
        centred = outcome[rows] - outcome[rows].mean(axis=0)
        z = design[rows].T @ centred / (np.linalg.norm(centred, axis=0) + 1e-12)
        positive, negative = np.split(softmax(_MATCH_SHARPNESS * np.vstack([z, -z]), axis=0), 2)
        return positive - negative

    held_out = np.empty((n_checked, outcome.shape[1]))
    for fold in folds_of(n_checked):
        held_out[fold] = design[fold] @ match(np.delete(np.arange(len(design)), fold))
    zeros = np.zeros(outcome.shape[1])
    return Regression(held_out, match(slice(None)), zeros, zeros)


def select_columns(design: Array, response: Array, own: Array, n_checked: int) -> Regression:
    """Sparse regression of each response on a few columns of `design`, beside its column of `own`.

    The model is a sum of single effects, each averaged over the columns by its Bayes factor. Every fold
    selects afresh, so a column that fits by luck earns nothing on the rows held out.
    """
    centre, own_centre = design.mean(axis=0), own.mean(axis=0)
    design, own, response = design - centre, own - own_centre, response - response.mean(axis=0)
    own_length = np.maximum(np.linalg.norm(own, axis=0), 1e-12)
    own = own / own_length
    overlap = design.T @ own

    def sums(rows: slice) -> tuple[Array, ...]:
        part, values, basis = design[rows], response[rows], own[rows]
        squares = [(a * b).sum(axis=0) for a, b in ((values, values), (values, basis), (basis, basis))]
        return np.array(len(part)), part.T @ part, part.T @ values, part.T @ basis, *squares

    totals = sums(slice(None))
    held_out = np.empty((n_checked, response.shape[1]))
    for fold in folds_of(n_checked):
        effects = _single_effects(*(total - part for total, part in zip(totals, sums(fold), strict=True)))
        held_out[fold] = design[fold] @ effects - own[fold] * (overlap * effects).sum(axis=0)
    effects = _single_effects(*totals)
    own_effect = -(overlap * effects).sum(axis=0) / own_length
    return Regression(held_out, effects, -centre @ effects - own_centre * own_effect, own_effect)


def _single_effects(
    n_rows: Array, gram: Array, product: Array, overlap: Array, total: Array, along: Array, length: Array
) -> Array:
    """Posterior mean coefficients from sums of products, with each response's own regressor projected out."""
    length = np.sqrt(np.maximum(length, 1e-12))
    overlap, along = overlap / length, along / length
    product, total = product - overlap * along, total - along**2
    norms = np.maximum(gram.diagonal()[:, None] - overlap**2, 0)
    # The prior on an effect is worth two rows; the floor keeps a copy of the own regressor at zero.
    inverse = 1 / (norms * (1 + 2 / n_rows) + 1e-4 * n_rows)
    effects = np.zeros((N_EFFECTS, *product.shape))
    explained = np.zeros_like(effects)
    left = product.copy()
    for _ in range(N_SWEEPS):
        for effect, part in zip(effects, explained, strict=True):
            left += part
            effect[:] = 0
            misfit = np.maximum(total - (effects.sum(axis=0) * (product + left)).sum(axis=0), 1e-12)
            slope = left * inverse
            evidence = -0.5 * n_rows * np.log(np.maximum(1 - slope * left / misfit, 1e-12))
            no_effect = 0.5 * np.log1p(n_rows / 2) + np.log(len(gram))
            top = np.maximum(evidence.max(axis=0), no_effect)
            odds = np.exp(evidence - top)
            effect[:] = slope * odds / (odds.sum(axis=0) + np.exp(no_effect - top))
            part[:] = gram @ effect - overlap * (overlap * effect).sum(axis=0)
            left -= part
    return effects.sum(axis=0)
