"""Class scores with class labels: experts add to the logits."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from .._validation import Array
from .evidence import ClassJudge, blend, weigh_candidates
from .experts import Expert, Outcome, weighted_sum, without_references
from .heads import ClassHead
from .stacking import stack_logits

# Shares of the initial and the corrected probabilities. The first changes nothing.
_MIXES = np.array([(4 - share, share) for share in range(5)]) / 4


class ClassTarget:
    """Collects experts on the classes, then weighs them.

    The labelled rows come in this order: checked, other fresh ones, and those that trained the target.
    `head` is calibrated, and the gain is over the decisions of `given`.
    """

    def __init__(
        self,
        given: ClassHead,
        head: ClassHead,
        classes: Array,
        fresh_scores: Array,
        pool_scores: Array,
        n_checked: int,
    ) -> None:
        self.outcome = np.eye(head.n_sums)[classes]
        self.decisions = given.initial(fresh_scores[:n_checked])
        initial = head.initial(fresh_scores)
        self.head, self.n_checked, self.judge = head, n_checked, ClassJudge(classes[:n_checked])
        self.initial, self.logits = initial[:n_checked], head.logits(fresh_scores[:n_checked])
        self.pool_levels = head.initial(pool_scores)
        self.level_residual = self.outcome[: len(initial)] - initial
        self.level_experts: list[Expert] = []

    def fit(self, seed: int) -> Outcome:
        outcome, with_all = self._fit(self.level_experts, seed)
        own = without_references(self.level_experts)
        without = with_all if len(own) == len(self.level_experts) else self._fit(own, seed)[1]
        return outcome.judged(self.judge, self.decisions, with_all, without)

    def _fit(self, experts: list[Expert], seed: int) -> tuple[Outcome, Array]:
        truth = self.outcome[: self.n_checked]
        extra = [expert.fit.held_out for expert in experts]
        corrected_weight, weights, chance = stack_logits(self.logits, extra, 0.0, truth)
        heads = np.array([self.initial, chance])
        # The Brier score decides, as accuracy is too coarse to compare mixes on few rows.
        merit = np.array([-((np.tensordot(mix, heads, 1) - truth) ** 2).sum(axis=1) for mix in _MIXES])
        mix = weigh_candidates(merit - merit[0], 1, np.random.default_rng(seed)) @ _MIXES
        head = replace(self.head, corrected_weight=corrected_weight, mix=tuple(mix[0].tolist()))
        coefficients, intercept = weighted_sum(experts, weights)
        return Outcome(head, coefficients, intercept + np.zeros(head.n_sums)), blend(heads, mix)
