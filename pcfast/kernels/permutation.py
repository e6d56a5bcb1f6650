"""Permutation tests of equal distributions (MMD) and of independence (HSIC)."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from .. import _native
from .._threads import resolve_threads
from .._validation import Array, Seed, as_generator, check_count, check_flag
from .bandwidth import Gamma
from .centring import Centring
from .hsic import hsic
from .inputs import Kernel, as_length_scale, same_columns, same_rows
from .matrices import kernel_matmul, rbf_kernel
from .mmd import count_pairs

MAX_PERMUTATIONS = 10_000_000
_BATCH_NUMBERS = 1 << 21
_STORED_ROWS = 2048  # two float64 matrices of this size take 64 MB
_TIE = 1e-13  # shuffles that merely reorder a sum must count as ties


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

    The options are those of `mmd2`. A batch of shuffles shares one pass over the kernel, in float64.
    """
    threads, unbiased = resolve_threads(n_threads), check_flag("unbiased", unbiased)
    x, y = same_columns(X, Y, dtype=np.float64)
    scales = as_length_scale("length_scale", length_scale, X, x.shape[1])
    kernel = Kernel("gamma", gamma, {"X": x, "Y": y}, threads, scales)
    pairs = sorted([count_pairs("X", len(x), None, unbiased)[0], count_pairs("Y", len(y), None, unbiased)[0]])
    # The smaller sample comes first, and its sums lose the fewest digits.
    pooled = np.vstack(kernel.samples if len(x) <= len(y) else kernel.samples[::-1])
    few, many = sorted([len(x), len(y)])
    left_out = len(kernel.gammas) * unbiased

    def statistics(orders: Array) -> Array:
        members = np.ones((len(pooled), len(orders) + 1))
        members[:, :-1] = (orders < few).T
        sums = kernel_matmul(pooled, pooled, members, gamma=kernel.gammas, n_threads=threads)
        within, touching = np.einsum("ij,ij->j", members, sums)[:-1], sums.sum(0)
        across = touching[:-1] - within
        rest = touching[-1] - 2 * across - within
        own = (within - left_out * few) / pairs[0] + (rest - left_out * many) / pairs[1]
        return own - 2 * across / (few * many)

    return _test(statistics, len(pooled), n_permutations, random_state, unbiased)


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

    The options are those of `hsic`. Up to 2,048 rows, both kernel matrices are stored and a shuffle only
    reads them. Beyond that, each shuffle is a pass of its own. Both are in float64.
    """
    threads = resolve_threads(n_threads)
    x, y = same_rows(X, Y, dtype=np.float64)
    centring = Centring(len(x), check_flag("unbiased", unbiased))
    x_scales = as_length_scale("length_scale_x", length_scale_x, X, x.shape[1])
    y_scales = as_length_scale("length_scale_y", length_scale_y, Y, y.shape[1])
    fixed = Kernel("gamma_x", gamma_x, {"X": x}, threads, x_scales)
    moved = Kernel("gamma_y", gamma_y, {"Y": y}, threads, y_scales)
    stored = [
        _centred_matrix(kernel, centring, threads) for kernel in (fixed, moved) if len(x) <= _STORED_ROWS
    ]
    options: dict[str, Any] = {"gamma_x": fixed.gammas, "gamma_y": moved.gammas, "unbiased": unbiased}

    def statistics(orders: Array) -> Array:
        if stored:
            return _native.permuted_dots(stored[0], stored[1], orders, threads) / centring.pairs
        return np.array(
            [
                hsic(fixed.samples[0], moved.samples[0][order], n_threads=threads, **options)
                for order in orders
            ]
        )

    # Each stored matrix's rounding is multiplied by the other's entries, which a wide kernel makes tiny.
    size = sum(max(matrix.max(), -matrix.min()) for matrix in stored) if stored else 1.0
    return _test(statistics, len(x), n_permutations, random_state, unbiased, _TIE * min(size, 1.0))


def _centred_matrix(kernel: Kernel, centring: Centring, n_threads: int) -> Array:
    matrix = rbf_kernel(kernel.samples[0], gamma=kernel.gammas[0], n_threads=n_threads)
    for gamma in kernel.gammas[1:]:
        matrix += rbf_kernel(kernel.samples[0], gamma=gamma, n_threads=n_threads)
    diagonal = len(kernel.gammas)
    offsets = centring.offsets(matrix.sum(1) - diagonal, diagonal)
    matrix -= offsets
    matrix -= offsets[:, None]
    if centring.unbiased:
        np.fill_diagonal(matrix, 0)
    return matrix


def _test(
    statistics: Callable[[Array], Array],
    n_rows: int,
    n_permutations: int,
    random_state: Seed,
    unbiased: bool,
    tie: float = _TIE,
) -> PermutationResult:
    count = check_count("n_permutations", n_permutations, maximum=MAX_PERMUTATIONS)
    values = np.concatenate(
        [statistics(orders) for orders in _orders(n_rows, count, as_generator(random_state))]
    )
    observed = float(values[0])
    return PermutationResult(
        observed if unbiased else max(observed, 0.0), float(np.mean(values >= observed - tie))
    )


def _orders(n_rows: int, count: int, generator: np.random.Generator) -> Iterator[Array]:
    """Batches of row orders: the given one, then `count` random ones."""
    step = max(32, _BATCH_NUMBERS // n_rows)
    for first in range(0, count + 1, step):
        orders = np.tile(np.arange(n_rows), (min(step, count + 1 - first), 1))
        shuffled = orders[first == 0 :]
        generator.permuted(shuffled, axis=1, out=shuffled)
        yield orders.astype(np.int32)
