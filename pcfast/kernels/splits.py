"""MMD² under other splits of the pooled rows.

Given the kernel's row sums, a split changes only the sum within its smaller side. A split is given by the
positions of that side's rows.
"""

from __future__ import annotations

from functools import cached_property

import numpy as np

from .. import _native
from .._validation import Array
from .inputs import Kernel, count_pairs

_SWEPT_FLAGS = 1 << 24  # rows × splits in one pass over the pairs
_LISTED_MEMBERS = 1 << 22
_ENTRY_ERROR, _STATISTIC_ERROR = 1e-5, 1e-6  # float32's budgets
_EXP_COST = 10


class Splits:
    """The statistics of `mmd_test`. `known_sums` are the second sample's own `row_sums`, if it has them."""

    tie = 1e-13  # splits that merely reorder a sum must count as ties

    def __init__(
        self, kernel: Kernel, unbiased: bool, count: int, n_threads: int, known_sums: Array | None = None
    ) -> None:
        x, y = kernel.samples
        self.kernel, self.n_threads, self.known_sums = kernel, n_threads, known_sums
        self.pooled, self.rough_will_do = np.vstack([x, y]), kernel.itemsize == 4
        self.few, self.many = sorted([len(x), len(y)])
        self.given = np.arange(self.few, dtype=np.int32) + np.int32(0 if len(x) <= len(y) else len(x))
        self.counts = sorted(
            [count_pairs("X", len(x), None, unbiased), count_pairs("Y", len(y), None, unbiased)]
        )
        n, bandwidths = len(self.pooled), len(kernel.gammas)
        self.gathers = self._gathering_pays(count)
        self.batch = max(32, _LISTED_MEMBERS // self.few if self.gathers else _SWEPT_FLAGS // n)
        # A sweep's splits all see one rounded matrix, and a random split's weights average its errors out.
        # Gathered sums meet row sums from another pass, so only the statistic's own budget holds for them.
        swept = _ENTRY_ERROR * (1 / self.few + 1 / self.many)
        self.doubt = bandwidths * (2 * _STATISTIC_ERROR * (n / self.many) ** 2 if self.gathers else swept)

    def _gathering_pays(self, count: int) -> bool:
        """Whether a pass over each split's own pairs costs less than one over all pairs, for all splits."""
        n, d = self.pooled.shape
        pair = d + _EXP_COST * len(self.kernel.gammas)
        unknown = n if self.known_sums is None else 2 * len(self.kernel.samples[0])
        gathered = count * (self.few + 72) * (self.few * pair / 2 + 40 * d) + unknown * n * pair
        return gathered < n * n / 2 * (pair + count * (self.few / n + 0.08))

    def draw(self, seeds: Array, out: Array) -> None:
        _native.draw_subsets(seeds, len(self.pooled), out, self.n_threads)

    def rough(self, splits: Array) -> tuple[Array, float]:
        frame = self.kernel.single_frame()
        return self._statistics(splits, frame or self.kernel.frame(8)), self.doubt if frame else 0.0

    def exact(self, splits: Array) -> Array:
        return self._statistics(splits, self.kernel.frame(8))

    def _statistics(self, splits: Array, frame: _native.Frame) -> Array:
        if self.gathers:
            within, sums = _native.gathered_sums(frame, self.pooled, splits, self.n_threads), self._row_sums
        else:
            sample = frame.pack(self.pooled, None, self.n_threads)
            within, sums = _native.subset_sums(sample, splits, self.n_threads)
        mean = sums.mean()
        across = _native.member_sums(sums - mean, splits, self.n_threads) + self.few * mean - within
        rest = len(sums) * mean - 2 * across - within
        own = sum(
            (total + selves * len(self.kernel.gammas)) / pairs
            for total, (pairs, selves) in zip((within, rest), self.counts, strict=True)
        )
        return own - 2 * across / (self.few * self.many)

    @cached_property
    def _row_sums(self) -> Array:
        if self.known_sums is None:
            return row_sums(self.kernel, self.pooled, self.n_threads)
        x = self.kernel.samples[0]
        across = row_sums(self.kernel, self.pooled, self.n_threads, len(x))
        return across + np.concatenate([row_sums(self.kernel, x, self.n_threads), self.known_sums])


def row_sums(kernel: Kernel, rows: Array, n_threads: int, split: int = 0) -> Array:
    """Each row's kernel sum with the others in float64, or with those on the other side of `split`."""
    sample = kernel.frame(8).pack(rows, None, n_threads)
    return _native.hsic_moments(sample, None, None, n_threads, False, split)[1][0]
