"""How good a chart is: the exact statistics of the judged rows, and one cost for the two."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from typing import NamedTuple

from .._inputs.checks import Array
from ..kernels.hsic import hsic
from ..kernels.mmd import mmd2
from .inputs import HSIC_WEIGHT, Sides
from .samples.scaled import ChartData

POWER = 3
# MMD² of 0.01 and normalised HSIC of 0.9 each cost this much alone.
GOOD_COST = 0.01
# What sampling adds to the biased MMD² of 500 rows. It keeps luck on a few held-out rows from counting.
SAMPLING_MMD2 = 0.002


class Quality(NamedTuple):
    """Unbiased MMD² to the reference sample, and normalised HSIC with the original rows."""

    mmd2: float
    hsic: float


def shortfall(mmd2: float, lost_structure: float, power: int = POWER) -> float:
    """One figure for both aims. The powers put the effort where the chart is worse."""
    return (max(mmd2, 0.0) ** power + max(lost_structure, 0.0) ** power) ** (1 / power)


def cost(quality: Quality, hsic_weight: float = HSIC_WEIGHT) -> float:
    """What decides between two charts. Lower is better."""
    return shortfall(quality.mmd2 + SAMPLING_MMD2, hsic_weight * (1 - quality.hsic))


def judge(chart: Callable[[Array, int], Array], data: ChartData, rows: Sides) -> Quality:
    """The exact statistics of a finished chart."""
    ours, theirs, n_threads = data.target.gamma, data.reference.gamma, data.settings.n_threads
    mapped = chart(rows.target, n_threads)
    unbiased = min(len(mapped), len(rows.reference)) > 1
    return Quality(
        mmd2(mapped, rows.reference, gamma=theirs, unbiased=unbiased, n_threads=n_threads),
        hsic(rows.target, mapped, gamma_x=ours, gamma_y=theirs, normalize=True, n_threads=n_threads),
    )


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
