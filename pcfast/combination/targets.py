"""What each target asks of the regressions, and how it weighs their answers into a head."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtr

from .._validation import Array
from .encoding import Scaler, fences
from .evidence import ClassJudge, Judge, PairJudge, blend, standard_error, weigh_candidates
from .heads import ClassHead, Levels, ScoreHead, assign_levels, fit_slope
from .smoothing import Regression
from .stacking import probabilities, stack_linear, stack_logits

# Shares of the initial score, the corrected score and the mean level. The first changes nothing.
_MIXES = np.array([(4 - a - b, a, b) for a in range(5) for b in range(5 - a)]) / 4
_CLASS_MIXES = np.array([(4 - a, a) for a in range(5)]) / 4
# Kept of the initial score in any mix, so that rows that the levels tie stay in their order.
_TIE_BREAK = 0.02
MSE_WEIGHT = 0.25


@dataclass(frozen=True)
class Expert:
    """A regression on the design numbered `source`."""

    source: int
    uses_references: bool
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


def _summed(experts: Sequence[Expert], weights: Array) -> tuple[dict[int, Array], Array]:
    coefficients: dict[int, Array] = {}
    for expert, weight in zip(experts, weights, strict=True):
        if weight > 0:
            coefficients[expert.source] = (
                coefficients.get(expert.source, 0) + weight * expert.fit.coefficients
            )
    intercept = sum(w * np.asarray(e.fit.intercept) for e, w in zip(experts, weights, strict=True))
    return coefficients, np.atleast_1d(intercept)


def _stack_levels(
    initial: Array, extra: Sequence[Array], offset: Array, outcome: Array
) -> tuple[float, Array, Array]:
    """Weights on the initial logits and on each of `extra`, and the cross-validated probabilities."""
    experts = np.stack([initial, *extra], axis=2)
    experts -= experts.mean(axis=1, keepdims=True)
    scale = np.r_[1.0, np.sqrt((experts[:, :, 1:] ** 2).mean(axis=(0, 1))) + 0.01]
    weights, held_out = stack_logits(experts / scale, offset, outcome)
    return float(weights[0]), weights[1:] / scale[1:], held_out


def _gains(judge: Judge, initial: Array, with_all: Array, without: Array) -> tuple[float, float, float]:
    gains = judge(with_all) - judge(initial)
    added = judge(with_all) - judge(without)
    return float(gains.mean()), float(standard_error(gains, judge.rows_per_term)), float(added.mean())


def calibrate(column: int, scaler: Scaler, scores: Array, values: Array, on_scale: bool) -> ScoreHead:
    """The head that only puts the initial `scores` of the labelled rows on the scale of their `values`.

    With `on_scale`, they may be on it already, and are then moved only as far as the labels insist.
    """
    usual = (scores >= scaler.low[column]) & (scores <= scaler.high[column])
    if usual.sum() > 2:
        scores, values = scores[usual], values[usual]
    values = np.clip(values, *fences(values, 3.0))
    labels = Scaler.fit(values[:, None], reach=3.0)
    offset, scale = float(labels.mean[0]), float(1 / (labels.factor[0] or 1))
    standard, values = (scores - scaler.mean[column]) * scaler.factor[column], (values - offset) / scale
    slope = fit_slope(standard, values)
    line = np.array([values.mean() - slope * standard.mean(), slope])
    if on_scale and scaler.factor[column] > 0 and len(values) > 2:
        same = np.array([scaler.mean[column] - offset, 1 / scaler.factor[column]]) / scale
        centred = standard - standard.mean()
        leverage = np.minimum(1 / len(values) + centred**2 / (centred @ centred + 1e-12), 0.99)
        refitted = ((values - line[0] - line[1] * standard) / (1 - leverage)) ** 2
        kept = (values - same[0] - same[1] * standard) ** 2
        if kept.mean() < 3 * refitted.mean():
            certainty = (kept - refitted).mean() / (standard_error(kept - refitted, 1) + 1e-300)
            line = same + ndtr(certainty - 1) * (line - same)
    return ScoreHead(column, float(line[0]), float(line[1]), offset, scale)


class ScoreTarget:
    """One score column with ratings, values or pairs.

    The labelled rows come in this order: checked, other fresh ones, and those that trained the target.
    Each response has a column for the label, then one a level.
    """

    def __init__(
        self,
        head: ScoreHead,
        values: Array,
        fresh_scores: Array,
        pool_scores: Array,
        n_checked: int,
        pairs: Array | None,
    ) -> None:
        values = (values - head.offset) / head.scale
        values = np.clip(values, *fences(values, 1.0))
        level = assign_levels(values)
        self.outcome = np.eye(level.max() + 1)[level]
        self.levels, likelihood = Levels.fit(fresh_scores, values, self.outcome)
        self.head, self.values, self.own = head, values, fresh_scores
        self.n_checked, self.likelihood = n_checked, likelihood[:n_checked]
        self.judge = PairJudge.from_values(values[:n_checked]) if pairs is None else PairJudge(*pairs.T)
        self.is_continuous = pairs is None and len(np.unique(values)) > len(self.levels.values)
        self.initial = head.intercept + head.slope * fresh_scores
        self.residual = (values[: len(fresh_scores)] - self.initial)[:, None]
        self.pool_value = (head.intercept + head.slope * pool_scores)[:, None]
        self.pool_levels = probabilities(self.levels.log_likelihood(pool_scores) + self.levels.log_prior)
        self.level_residual = self.outcome[: len(fresh_scores)] - probabilities(
            likelihood + self.levels.log_prior
        )
        self.value_experts: list[Expert] = []
        self.level_experts: list[Expert] = []

    def add_replacement(self, expert: Expert) -> None:
        """Add a prediction of the label itself, as the step that leads to it from the initial score."""
        fit, head = expert.fit, self.head
        step = fit.held_out - self.initial[: self.n_checked, None]
        fit = Regression(step, fit.coefficients, fit.intercept - head.intercept, -head.slope)
        self.value_experts.append(replace(expert, fit=fit))

    def fit(self, seed: int) -> Outcome:
        outcome, with_all = self._fit(self.value_experts, self.level_experts, seed)
        without = with_all
        if any(expert.uses_references for expert in self.value_experts):
            own = [
                [e for e in kind if not e.uses_references]
                for kind in (self.value_experts, self.level_experts)
            ]
            without = self._fit(own[0], own[1], seed)[1]
        gain, stderr, added = _gains(self.judge, self.own[: self.n_checked], with_all, without)
        return replace(outcome, gain=gain, gain_stderr=stderr, gain_from_references=added)

    def _fit(self, by_value: list[Expert], by_level: list[Expert], seed: int) -> tuple[Outcome, Array]:
        n, levels = self.n_checked, self.levels
        initial = self.initial[:n]
        if not by_value:
            return Outcome(self.head, {}, np.zeros(0)), initial
        steps = np.hstack([expert.fit.held_out for expert in by_value])
        value_weights, correction = stack_linear(steps, self.residual[:n, 0])
        extra = [correction[:, None] * levels.values, *(expert.fit.held_out for expert in by_level)]
        likelihood_weight, weights, chance = _stack_levels(
            self.likelihood, extra, levels.log_prior, self.outcome[:n]
        )

        heads = np.array([initial, initial + correction, chance @ levels.values])
        mixes = (1 - _TIE_BREAK) * _MIXES + _TIE_BREAK * _MIXES[0]
        candidates = mixes @ heads
        merit = np.array([self.judge(candidate) for candidate in candidates])
        if self.is_continuous:  # the order alone would not notice a larger error
            errors = (candidates - self.values[:n]) ** 2
            merit -= MSE_WEIGHT * errors / (errors[0].mean() + 1e-12) * max(1 - merit[0].mean(), 0.02)
        mix = weigh_candidates(merit - merit[0], 2, np.random.default_rng(seed)) @ mixes

        head = replace(
            self.head,
            levels=levels,
            own_weight=float(
                sum(w * np.sum(e.fit.own) for e, w in zip(by_value, value_weights, strict=True))
            ),
            likelihood_weight=likelihood_weight,
            correction_weight=float(weights[0]),
            mix=tuple(map(float, mix[0])),
        )
        coefficients: dict[int, Array] = {}
        intercept = np.zeros(head.n_sums)
        for place, experts, part in (
            (slice(1), by_value, value_weights),
            (slice(1, None), by_level, weights[1:]),
        ):
            summed, intercept[place] = _summed(experts, part)
            for source, block in summed.items():
                coefficients.setdefault(source, np.zeros((len(block), head.n_sums)))[:, place] = block
        return Outcome(head, coefficients, intercept), blend(heads, mix)


class ClassTarget:
    """Class scores with class labels. Rows are ordered as for `ScoreTarget`."""

    def __init__(
        self, head: ClassHead, classes: Array, fresh_scores: Array, pool_scores: Array, n_checked: int
    ) -> None:
        self.outcome = np.eye(head.n_sums)[classes]
        logits = head.logits(fresh_scores)
        self.n_checked, self.logits = n_checked, logits[:n_checked]
        self.judge = ClassJudge(classes[:n_checked])
        self.offset = np.zeros(head.n_sums)
        weight, _, self.initial = _stack_levels(self.logits, [], self.offset, self.outcome[:n_checked])
        self.head = replace(head, initial_weight=max(weight, 1e-3))
        self.initial = probabilities(self.head.initial_weight * self.logits)
        self.pool_levels = probabilities(self.head.initial_weight * head.logits(pool_scores))
        self.level_residual = self.outcome[: len(logits)] - probabilities(self.head.initial_weight * logits)
        self.level_experts: list[Expert] = []

    def fit(self, seed: int) -> Outcome:
        outcome, with_all = self._fit(self.level_experts, seed)
        own = [expert for expert in self.level_experts if not expert.uses_references]
        without = with_all if len(own) == len(self.level_experts) else self._fit(own, seed)[1]
        gain, stderr, added = _gains(self.judge, self.initial, with_all, without)
        return replace(outcome, gain=gain, gain_stderr=stderr, gain_from_references=added)

    def _fit(self, experts: list[Expert], seed: int) -> tuple[Outcome, Array]:
        if not experts:
            return Outcome(self.head, {}, self.offset), self.initial
        truth = self.outcome[: self.n_checked]
        extra = [expert.fit.held_out for expert in experts]
        corrected_weight, weights, chance = _stack_levels(self.logits, extra, self.offset, truth)
        heads = np.array([self.initial, chance])
        # The Brier score decides, as accuracy is too coarse to compare mixes on few rows.
        merit = np.array([-((np.tensordot(mix, heads, 1) - truth) ** 2).sum(axis=1) for mix in _CLASS_MIXES])
        mix = weigh_candidates(merit - merit[0], 1, np.random.default_rng(seed)) @ _CLASS_MIXES
        head = replace(self.head, corrected_weight=corrected_weight, mix=tuple(map(float, mix[0])))
        return Outcome(head, *_summed(experts, weights)), blend(heads, mix)
