"""Permutation tests of equal distributions (MMD) and of independence (HSIC)."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from .._inputs.options import Seed, as_generator, check_count, check_flag
from .._runtime.threads import resolve_threads
from .bandwidth import Gamma
from .centring import Centring
from .inputs import Kernel, as_length_scale, same_columns, same_rows
from .pairings import Pairings, pairings_for
from .splits import Splits

MAX_PERMUTATIONS = 10_000_000


class PermutationResult(NamedTuple):
    """A statistic, and the share of arrangements, the given one included, that reach it."""

    statistic: float
    pvalue: float


def mmd_test(
    X: Any,
    Y: Any,
    *,
    n_permutations: int = 1000,
    gamma: Gamma = "mean",
    unbiased: bool = False,
    length_scale: Any = None,
    random_state: Seed = 0,
    n_threads: int | None = None,
) -> PermutationResult:
    """Test whether X and Y come from one distribution, by MMD² under shuffles of the pooled rows.

    The options are those of `mmd2`.
    """
    threads, unbiased = resolve_threads(n_threads), check_flag("unbiased", unbiased)
    x, y = same_columns(X, Y)
    scales = as_length_scale("length_scale", length_scale, X, x.shape[1])
    kernel = Kernel("gamma", gamma, {"X": x, "Y": y}, threads, scales)
    count, generator = checked_options(n_permutations, random_state)
    return judge(Splits(kernel, unbiased, count, threads), count, generator, unbiased)


def hsic_test(
    X: Any,
    Y: Any,
    *,
    n_permutations: int = 1000,
    gamma_x: Gamma = "mean",
    gamma_y: Gamma = "mean",
    unbiased: bool = False,
    length_scale_x: Any = None,
    length_scale_y: Any = None,
    random_state: Seed = 0,
    n_threads: int | None = None,
) -> PermutationResult:
    """Test whether the paired rows of X and Y are independent, by HSIC under shuffles of Y's rows.

    The options are those of `hsic`. A shuffle takes time linear in the rows if both kernels have a low rank,
    as those of single columns and of class labels do, and otherwise quadratic.
    """
    threads = resolve_threads(n_threads)
    x, y = same_rows(X, Y)
    centring = Centring(len(x), check_flag("unbiased", unbiased))
    x_scales = as_length_scale("length_scale_x", length_scale_x, X, x.shape[1])
    y_scales = as_length_scale("length_scale_y", length_scale_y, Y, y.shape[1])
    fixed = Kernel("gamma_x", gamma_x, {"X": x}, threads, x_scales)
    moved = Kernel("gamma_y", gamma_y, {"Y": y}, threads, y_scales)
    count, generator = checked_options(n_permutations, random_state)
    return judge(pairings_for((fixed, moved), centring, threads), count, generator, unbiased)


def checked_options(n_permutations: int, random_state: Seed) -> tuple[int, np.random.Generator]:
    return check_count("n_permutations", n_permutations, maximum=MAX_PERMUTATIONS), as_generator(random_state)


def judge(
    statistics: Splits | Pairings, count: int, generator: np.random.Generator, unbiased: bool
) -> PermutationResult:
    """Rough statistics settle most arrangements. Those too near the given one's are computed in full."""
    reached, observed = 1, None
    for first in range(0, count, statistics.batch):
        seeds = generator.integers(2**64, size=min(statistics.batch, count - first), dtype=np.uint64)
        arrangements = np.empty((1 + len(seeds), len(statistics.given)), np.int32)
        arrangements[0] = statistics.given
        statistics.draw(seeds, arrangements[1:])
        values, doubt = statistics.rough(arrangements)
        if first == 0 and (statistics.rough_will_do or not doubt):
            observed = float(values[0])
        near = np.abs(values - values[0]) <= doubt + statistics.tie
        reached += int(np.sum(values[~near] > values[0]))
        values = values[near]
        if doubt and (len(values) > 1 or observed is None):
            values = statistics.exact(arrangements[near])
        observed = float(values[0]) if observed is None else observed
        reached += int(np.sum(values[1:] >= values[0] - statistics.tie))
    assert observed is not None
    return PermutationResult(observed if unbiased else max(observed, 0.0), reached / (count + 1))
