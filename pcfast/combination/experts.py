"""What the two kinds of target share: regressions as experts, and the outcome of weighing them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from .._validation import Array
from .evidence import Judge, standard_error
from .heads import ClassHead, ScoreHead
from .smoothing import Regression


@dataclass(frozen=True)
class Expert:
    """A regression on the design numbered `source`."""

    source: int
    uses_references: bool
    uses_scores: bool
    fit: Regression


@dataclass(frozen=True)
class Outcome:
    """A fitted target: its head, the coefficients on each design that feed it, and its held-out gain."""

    head: ScoreHead | ClassHead
    coefficients: dict[int, Array]
    intercept: Array
    gain: float = 0.0
    gain_stderr: float = 0.0
    gain_from_references: float = 0.0

    def judged(self, judge: Judge, initial: Array, with_all: Array, without: Array) -> Outcome:
        """With the gains of held-out predictions, made with all experts and without the references'."""
        merit = judge(with_all)
        gains = merit - judge(initial)
        # A label counts twice: it judges its own row's prediction, and it teaches the others'. That makes
        # the rows' gains covary. As kernels are symmetric, the covariances add up to the variances at most,
        # and come close to them when few labels teach much.
        spread = np.sqrt(2) * standard_error(gains, judge.rows_per_term)
        # One more pair or row could have gone either way, which matters when hardly any changed.
        stderr = np.hypot(spread, judge.resolution)
        return replace(
            self,
            gain=float(gains.mean()),
            gain_stderr=float(stderr),
            gain_from_references=float((merit - judge(without)).mean()),
        )


def without_references(experts: Sequence[Expert]) -> list[Expert]:
    return [expert for expert in experts if not expert.uses_references]


def weighted_sum(experts: Sequence[Expert], weights: Array) -> tuple[dict[int, Array], Array]:
    """The coefficients on each design, and the intercept, of a weighted sum of experts."""
    coefficients: dict[int, Array] = {}
    intercept = np.zeros(1)
    for expert, weight in zip(experts, weights, strict=True):
        if weight > 0:
            so_far = coefficients.get(expert.source, 0)
            coefficients[expert.source] = so_far + weight * expert.fit.coefficients
            intercept = intercept + weight * expert.fit.intercept
    return coefficients, intercept
