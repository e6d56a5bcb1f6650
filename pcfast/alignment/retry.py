"""A second try, with a radial chart, when the first chart misses the bar on its held-out rows."""

from __future__ import annotations

import itertools

import numpy as np

from .._inputs.checks import Array
from ..kernels.hsic import hsic
from .descent import GOOD_COST, SAMPLING_MMD2, Outcome, cost, descend
from .frame import Frame
from .radial_problem import RadialProblem
from .sampled import JUDGED_ROWS, JudgedRows, Quality
from .settings import HSIC_WEIGHT

_FEWEST_ROWS, _FEWEST_HELD_OUT = 24, 4
_MOST_VALUES = 1 << 23  # in both samples; a second try would more than double the longest fits


def retry_if_poor(
    first: Outcome,
    frames: tuple[Frame, Frame],
    held_out: JudgedRows,
    max_iter: int,
    rng: np.random.Generator,
    n_threads: int,
) -> Outcome:
    """`first`, unless it misses the bar and a radial chart does better on the same held-out rows."""
    target, reference = frames
    if len(target.rows) < _FEWEST_ROWS or target.rows.size + reference.rows.size > _MOST_VALUES:
        return first
    rows = held_out.target
    is_few = len(rows) < JUDGED_ROWS
    if len(rows) < _FEWEST_HELD_OUT:  # the others were outliers
        return first

    def expected(outcome: Outcome) -> Quality:
        if not is_few:
            return outcome.quality
        mapped, gammas = outcome.chart(rows, n_threads), (target.gamma, reference.gamma)
        return outcome.quality._replace(hsic=hsic_on_more_rows(rows, mapped, gammas, JUDGED_ROWS, n_threads))

    quality = expected(first)
    mmd2 = quality.mmd2 + (0.0 if is_few else SAMPLING_MMD2)
    lost = HSIC_WEIGHT * (1 - min(quality.hsic, first.quality.hsic))
    if max(mmd2, lost) <= GOOD_COST:
        return first
    problem = RadialProblem(target, reference, HSIC_WEIGHT, rng, n_threads)
    # It has few parameters, so stopping by a few noisy rows would do more harm than overfitting.
    second = descend(problem, held_out, max_iter=max_iter, hsic_weight=HSIC_WEIGHT, early_stopping=not is_few)
    return second if cost(expected(second), HSIC_WEIGHT) < cost(quality, HSIC_WEIGHT) else first


def hsic_on_more_rows(
    rows: Array, mapped: Array, gammas: tuple[float, float], n_rows: int, n_threads: int | None
) -> float:
    """The normalised HSIC to expect of `n_rows` rows like these (at least 4).

    Each of its three terms has a bias of order 1 / n. On few rows that flatters a chart of diffuse data
    and wrongs one of concentrated data, by 0.1 or more.
    """
    sides = (rows, gammas[0]), (mapped, gammas[1])
    terms = []
    for (first, gamma_x), (second, gamma_y) in itertools.combinations_with_replacement(sides, 2):
        biased, unbiased = (
            hsic(first, second, gamma_x=gamma_x, gamma_y=gamma_y, unbiased=flag, n_threads=n_threads)
            for flag in (False, True)
        )
        terms.append(max(unbiased + (biased - unbiased) * len(rows) / n_rows, 0.0))
    norms = (terms[0] * terms[2]) ** 0.5
    return min(terms[1] / norms, 1.0) if norms else 0.0
