"""What the out-of-fold predictions of one target gain, and how surely."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from ..._inputs.checks import Array
from ...metrics import rated_pairs
from ..labels import Labels
from ..out_of_fold import Validation

LEAST_HELP = 0.01  # of the error; any two fits differ by about this much


@dataclass(frozen=True)
class Report:
    """The fields of a `CombinationResult` for one target. `references_help` is False if they may not."""

    metrics: dict[str, tuple[float, float]] = field(default_factory=dict)
    validation: Validation | None = None
    gain: float = 0.0
    gain_stderr: float = 0.0
    gain_from_references: float = 0.0
    references_help: bool = False


def report(labels: Labels, groups: Array, before: Array, after: Array, without_references: Array) -> Report:
    """From three predictions for the labelled rows: values, or a probability for each class."""
    weights, predictions = (
        labels.marks.weights / labels.marks.weights.sum(),
        (before, after, without_references),
    )
    metrics: dict[str, tuple[float, float]] = {}
    validation = None
    if before.shape[1] > 1:
        outcome = np.eye(before.shape[1])[labels.values.astype(np.intp)]
        shares = [weights * (each.argmax(axis=1) == labels.values) for each in predictions]
        rows_per_term, resolution = 1, 1 / len(labels)
    else:
        outcome, pairs = labels.values[:, None], pairs_among(labels)
        shares = [kendall_shares(pairs, each[:, 0], weights) for each in predictions]
        rows_per_term, resolution = 2, 1 / max(len(pairs), 1)
    added, remaining = shares[1] - shares[2], 1 - shares[1].sum()
    if labels.pairs is None:
        old, new = (_errors(outcome, each, weights) for each in (before, after))
        metrics = {name: (old[name], new[name]) for name in old}
        order = np.argsort(labels.rows)
        validation = Validation(
            labels.rows[order],
            labels.values[order],
            *(each[order, 0] if each.shape[1] == 1 else each[order] for each in (before, after)),
        )
        # Accuracy is too coarse to say whether the references helped, and τ is blind to scale.
        unit = np.abs(outcome - after).max() or 1
        alone, helped = (
            weights * (((each - outcome) / unit) ** 2).sum(axis=1) for each in (without_references, after)
        )
        added, remaining = alone - helped, helped.sum()
    if before.shape[1] == 1 and len(pairs):
        metrics["kendall"] = (float(shares[0].sum()), float(shares[1].sum()))

    # A label counts twice: it judges its own row's prediction, and it teaches the others'. That makes the
    # rows' gains covary, by as much as their variances at most.
    spread = np.sqrt(2) * rows_per_term * standard_error(shares[1] - shares[0], weights, groups)
    return Report(
        metrics,
        validation,
        gain=float((shares[1] - shares[0]).sum()),
        gain_stderr=float(np.hypot(spread, resolution)),  # one more pair or row could have gone either way
        gain_from_references=float((shares[1] - shares[2]).sum()),
        references_help=bool(added.sum() - standard_error(added, weights, groups) > LEAST_HELP * remaining),
    )


def pairs_among(labels: Labels) -> Array:
    """Positions of (higher, lower) labels: the pairs given, all untied ones, or a sample of those."""
    if labels.pairs is None:
        return rated_pairs(labels.values)
    order = np.argsort(labels.rows)
    return order[np.searchsorted(labels.rows[order], labels.pairs)]


def kendall_shares(pairs: Array, scores: Array, weights: Array) -> Array:
    """Each row's part of Kendall's τ on the pairs: half of each pair that it is in. They add up to τ."""
    higher, lower = pairs.T
    mass = weights[higher] * weights[lower]
    agrees = np.sign(scores[higher] - scores[lower]) * mass / (2 * mass.sum() + 1e-300)
    return np.bincount(higher, agrees, len(scores)) + np.bincount(lower, agrees, len(scores))


def standard_error(parts: Array, weights: Array, groups: Array) -> float:
    """The standard error of the sum of the rows' `parts`, where groups are independent."""
    sums = np.bincount(groups, parts - parts.sum() * weights / weights.sum())
    n_groups = len(np.unique(groups))
    return float(np.sqrt(sums @ sums * n_groups / max(n_groups - 1, 1)))


def _errors(outcome: Array, predictions: Array, weights: Array) -> dict[str, float]:
    """The usual measures for values, or for classes if there are several columns."""
    if outcome.shape[1] == 1:
        sizes = np.abs(predictions - outcome)[:, 0]
        return {"rmse": float(np.hypot.reduce(sizes * np.sqrt(weights))), "mae": float(sizes @ weights)}
    squares = ((predictions - outcome) ** 2).sum(axis=1) @ weights
    chosen = np.maximum((predictions * outcome).sum(axis=1), np.finfo(np.float64).eps)
    return {
        "accuracy": float(np.average(predictions.argmax(axis=1) == outcome.argmax(axis=1), weights=weights)),
        "log_loss": float(np.average(-np.log(chosen), weights=weights)),
        "brier": float(squares / (2 if outcome.shape[1] == 2 else 1)),  # as scikit-learn's
    }
