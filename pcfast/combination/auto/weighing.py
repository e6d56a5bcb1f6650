"""How far to move: weights for the models' out-of-fold predictions, by the strength of their evidence."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from scipy.special import softmax

from ..._inputs.checks import Array
from .calibration import MIN_LABELS
from .folds import share_within
from .process import Regression

N_DRAWS = 1024
LEAST_WEIGHT = 0.02  # a model with less is not worth its prediction time
# With this many independent labels, changing nothing is as probable beforehand as any change. An order is
# harder to improve than a squared error, which a mere rescaling can lower.
EVEN_ODDS, EVEN_ODDS_FOR_ORDER = 7.0, 25.0
INDEPENDENCE = 0.6  # out-of-fold errors share their training labels, so each says less than a new one
_MAX_PAIRS = 3000


def weigh(
    data: Regression, predictions: Array, prior: Sequence[float], pairs: Array | None, seed: int
) -> Array:
    """The posterior mean weights of a mixture: from all validated rows, then without each of the folds.

    `predictions` is models × rows × outputs, and the first model is the initial scores. `prior` has the
    concentrations of a Dirichlet distribution over the weights. With `pairs`, their order counts beside the
    error.
    """
    rng, validated = np.random.default_rng(seed), data.folds.validated
    # Half of the draws lie near the corners, so that one excellent model can take all the weight.
    mixtures = [rng.dirichlet(np.multiply(prior, factor), N_DRAWS // 2) for factor in (1.0, 0.25)]
    draws = np.vstack([np.eye(len(prior))[0], *mixtures])
    weights, groups = data.weights[validated], data.folds.groups[validated]
    errors = predictions - data.outcome[validated]
    if errors.shape[2] == 1:  # or the largest values would decide for all
        errors = errors / data.rows[data.scale][validated]
    products = np.einsum("aic,bic->iab", errors, errors) * weights[:, None, None]
    if pairs is not None:
        pairs = pairs[rng.permutation(len(pairs))[:_MAX_PAIRS]]
        leads = np.diff(predictions[:, pairs, 0])[..., 0]
        is_discordant = (draws.astype(np.float32) @ leads.astype(np.float32) >= 0).astype(np.float32)

    # A group's labels count as one as far as they share their error (Kish's design effect).
    shared = 1 - share_within(np.unique(groups, return_inverse=True)[1], errors[0])
    worth = weights / (1 + (np.bincount(groups)[groups] - 1) * shared)

    found: list[Array] = []
    even_odds = EVEN_ODDS if pairs is None else EVEN_ODDS_FOR_ORDER
    for kept in [np.ones(len(groups), dtype=bool), *(~each for each in data.folds.held_out)]:
        total = products[kept].sum(axis=0)
        losses = np.log(((draws @ total) * draws).sum(axis=1) + 1e-12 * total.trace() + 1e-300)
        n_independent, n_effective = _sample_sizes(
            products[kept], groups[kept], worth[kept].sum(), draws, losses
        )
        if pairs is not None:  # the square of the discordant share grows as the squared error does
            counts = (kept[pairs].all(axis=1) * weights[pairs].prod(axis=1)).astype(np.float32)
            losses = losses / 2 + np.log(is_discordant @ counts / (counts.sum() + 1e-30) + 1 / len(groups))
            ties = np.unique(data.outcome[validated][kept], return_counts=True)[1]
            n_paired = max(2 * (ties.sum() - ties.max()), 1)  # an order rests on labels that differ
            n_independent, n_effective = min(n_independent, n_paired), min(n_effective, n_paired)
        evidence = -INDEPENDENCE * n_effective / 2 * losses
        if not found:  # the folds stand for this fit, so they get its prior
            log_odds = np.log(N_DRAWS * (even_odds / n_independent) ** 4)
        evidence[0] += log_odds
        mean = softmax(evidence) @ draws
        mean[mean < LEAST_WEIGHT] = 0
        found.append(mean / mean.sum())
    return np.array(found)


def _sample_sizes(
    products: Array, groups: Array, n_labels: float, draws: Array, losses: Array
) -> tuple[float, float]:
    """How many independent labels there are, and how many with Gaussian errors the evidence is worth.

    Both are lower where a few rows or groups hold most of the error, or most of the gain.
    """
    squares = products[:, 0, 0]
    evenness = squares.mean() ** 2 / (np.mean(squares**2) + 1e-300)  # a third for Gaussian errors
    n_independent = min(n_labels, 3 * evenness * n_labels + 1)
    weights, total = softmax(-n_labels / 2 * losses) @ draws, products.sum(axis=0)
    change = weights - draws[0]
    slopes = np.bincount(groups, products @ weights @ change)
    sandwich = (weights @ total @ weights) * (change @ total @ change) / (slopes @ slopes + 1e-300)
    return n_independent, min(max(sandwich or n_labels, min(n_labels, MIN_LABELS)), 3 * n_independent)
