"""One score column with ratings, values or pairs: experts correct its value and vote on its level."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from .._validation import Array
from .calibration import Calibration
from .evidence import PairJudge, blend, reach_of, weigh_candidates, worth_of
from .experts import Expert, Outcome, weighted_sum, without_references
from .heads import Levels, ScoreHead, assign_levels
from .memorised import lean_outwards, levels_are_clusters, memorised_part, opposes
from .smoothing import Regression
from .stacking import probabilities, stack_linear, stack_logits

# Shares of the initial score, the corrected score and the mean level. The first changes nothing.
# Each keeps a little of the initial score, so that rows that the levels tie stay in their order.
_MIXES = 0.98 * np.array([(4 - a - b, a, b) for a in range(5) for b in range(5 - a)]) / 4 + [0.02, 0, 0]
_ERROR_WEIGHT = 0.25


class ScoreTarget:
    """Collects experts on the label's value and on its level, then weighs them.

    The labelled rows come in this order: checked, other fresh ones, and those that trained the target.
    `pairs` are positions among the checked rows. Scores and values are standardised.
    """

    def __init__(
        self,
        calibration: Calibration,
        values: Array,
        fresh_scores: Array,
        pool_scores: Array,
        n_checked: int,
        pairs: Array | None,
        is_regression: bool,
    ) -> None:
        head, n_fresh = calibration.head, len(fresh_scores)
        level = assign_levels(values)
        self.outcome = np.eye(level.max() + 1)[level]
        self.levels, likelihood = Levels.fit(fresh_scores, values, self.outcome)
        self.calibration, self.values, self.own = calibration, values, fresh_scores
        self.n_checked, self.likelihood, self.has_scale = n_checked, likelihood[:n_checked], pairs is None
        self.judge = PairJudge.from_values(values[:n_checked]) if pairs is None else PairJudge(*pairs.T)
        is_continuous = self.has_scale and len(np.unique(values)) > len(self.levels.values)
        self.minds_error = is_regression or is_continuous
        reach = 1.0 if pairs is None else reach_of(pairs, fresh_scores, pool_scores)
        self.mixes = reach * _MIXES + (1 - reach) * _MIXES[0]

        initial = head.intercept + head.slope * fresh_scores
        self.initial = initial[:n_checked]
        self.residual = (values[:n_fresh] - initial)[:, None]
        self.level_residual = self.outcome[:n_fresh] - probabilities(likelihood + self.levels.log_prior)
        self.pool_scores = pool_scores
        pool_scores = np.clip(pool_scores, self.levels.low, self.levels.high)  # the excess is added later
        self.pool_value = (head.intercept + head.slope * pool_scores)[:, None]
        self.pool_levels = probabilities(self.levels.log_likelihood(pool_scores) + self.levels.log_prior)
        self.trusts_siblings = True  # False if the other score columns were trained on these rows
        self.value_experts: list[Expert] = []
        self.level_experts: list[Expert] = []
        self.blind_estimates: list[Array] = []  # held-out estimates of the label that do not see the score
        self.blind_votes: list[Array] = []  # the same for its level

    def add_replacement(self, expert: Expert) -> None:
        """Add a prediction of the label itself, as the step that leads to it from the initial score."""
        fit, head = expert.fit, self.calibration.head
        step = fit.held_out - self.initial[:, None]
        fit = Regression(step, fit.coefficients, fit.intercept - head.intercept, -head.slope)
        self.value_experts.append(replace(expert, fit=fit))

    def fit(self, seed: int) -> Outcome:
        by_value, by_level, need = self.value_experts, self.level_experts, self.calibration.need
        n, mixes, blind = self.n_checked, self.mixes, self.blind_estimates
        if not self.trusts_siblings:
            by_value, by_level = (
                [e for e in kind if not (e.uses_scores or e.uses_references)] for kind in (by_value, by_level)
            )
        roughness = self._memorised_part()
        if roughness is not None:
            by_value = [e for e in by_value if opposes(e.fit.held_out[:, 0], roughness)]
            if self.minds_error:
                by_value, by_level = ([e for e in kind if not e.uses_scores] for kind in (by_value, by_level))
            rows = self.initial, self.values[:n], self.outcome[:n]
            if not levels_are_clusters(self.judge, self.levels, *rows, blind, self.blind_votes):
                by_level, mixes = [], mixes[mixes[:, 2] == 0]
            need = float(self.calibration.is_other_scale)

        head, outcome, with_all = self._fit(by_value, by_level, mixes, seed)
        without = with_all
        if any(expert.uses_references for expert in by_value + by_level):
            without = self._fit(without_references(by_value), without_references(by_level), mixes, seed)[2]
        # Only the part of the output that is still the initial score can be on that score's scale.
        need = 1 - (1 - need) * head.initial_share if self.has_scale else 0.0
        outcome = replace(outcome, head=self.calibration.rescaled(head, need))
        return outcome.judged(self.judge, self.own[: self.n_checked], with_all, without)

    def _memorised_part(self) -> Array | None:
        n = self.n_checked
        is_suspect = self.has_scale and lean_outwards(
            self.calibration, self.own[:n], self.values[:n], self.pool_scores
        )
        return memorised_part(self.initial, self.residual[:n, 0], self.blind_estimates, is_suspect)

    def _fit(
        self, by_value: list[Expert], by_level: list[Expert], mixes: Array, seed: int
    ) -> tuple[ScoreHead, Outcome, Array]:
        n, levels = self.n_checked, self.levels
        steps = [expert.fit.held_out[:, 0] for expert in by_value]
        value_weights, correction = stack_linear(steps, self.residual[:n, 0])
        votes = [correction[:, None] * levels.values, *(expert.fit.held_out for expert in by_level)]
        likelihood_weight, weights, chance = stack_logits(
            self.likelihood, votes, levels.log_prior, self.outcome[:n]
        )

        heads = np.array([self.initial, self.initial + correction, chance @ levels.values])
        candidates = mixes @ heads
        merit = np.array([self.judge(candidate) for candidate in candidates])
        if self.minds_error:  # the order alone would not notice a larger error
            errors = (candidates - self.values[:n]) ** 2
            merit -= _ERROR_WEIGHT * max(1 - merit[0].mean(), 0.02) * errors / (errors[0].mean() + 1e-12)
        worth = worth_of(self.values[:n]) if self.has_scale else n
        mix = weigh_candidates(merit - merit[0], 2, np.random.default_rng(seed), worth) @ mixes

        head = replace(
            self.calibration.head,
            levels=levels,
            own_weight=float(value_weights @ [np.sum(expert.fit.own) for expert in by_value]),
            likelihood_weight=likelihood_weight,
            correction_weight=float(weights[0]),
            mix=tuple(mix[0].tolist()),
        )
        coefficients: dict[int, Array] = {}
        intercept = np.zeros(head.n_sums)
        for place, experts, part in (
            (slice(1), by_value, value_weights),
            (slice(1, None), by_level, weights[1:]),
        ):
            summed, intercept[place] = weighted_sum(experts, part)
            for source, block in summed.items():
                coefficients.setdefault(source, np.zeros((len(block), head.n_sums)))[:, place] = block
        return head, Outcome(head, coefficients, intercept), blend(heads, mix)
