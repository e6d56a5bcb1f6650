"""MMD² under other splits of the pooled rows.

Given the kernel's row sums, a split changes only the sum within its smaller side. A split is given by the
positions of that side's rows.
"""

from __future__ import annotations

import math
from functools import cached_property

import numpy as np

from .. import _native
from .._inputs.checks import Array
from .grids import Cover, even_cover, may_pay, pair_cost
from .inputs import Kernel, count_pairs
from .matrices import kernel_product
from .rounding.errors import integer_frame
from .rounding.mmd import SplitRounding

_SWEPT_FLAGS = 1 << 24  # rows × splits in one pass over the pairs
_LISTED_MEMBERS = 1 << 22
_ENTRY_ERROR, _STATISTIC_ERROR = 1e-5, 1e-6  # float32's budgets
_EXP_COST, _FLAG_COST = 10, 200  # in multiply-adds


class Splits:
    """The statistics of `mmd_test`."""

    tie = 1e-13  # splits that merely reorder a sum must count as ties

    def __init__(self, kernel: Kernel, unbiased: bool, count: int, n_threads: int) -> None:
        x, y = kernel.samples
        self.kernel, self.n_threads = kernel, n_threads
        self.pooled, self.rough_will_do = np.vstack([x, y]), kernel.itemsize == 4
        self.few, self.many = sorted([len(x), len(y)])
        self.given = np.arange(self.few, dtype=np.int32) + np.int32(0 if len(x) <= len(y) else len(x))
        self.counts = sorted(
            [count_pairs("X", len(x), None, unbiased), count_pairs("Y", len(y), None, unbiased)]
        )
        n, bandwidths = len(self.pooled), len(kernel.gammas)
        self.rough_sums: Array | None = None  # of the last sweep
        self.grids: dict[int, tuple[Cover, Array]] = {}
        costs = self._costs(count)
        self.route, self.cost = min(costs.items(), key=lambda item: item[1])
        self.batch = max(32, _SWEPT_FLAGS // n if self.route == "sweep" else _LISTED_MEMBERS // self.few)
        # With a sweep or a grid, all splits see one rounded matrix, and a random split's weights average its
        # errors out. Gathered sums meet row sums from another pass, so only the statistic's budget holds.
        self.doubt = bandwidths * _ENTRY_ERROR * (1 / self.few + 1 / self.many)
        self.doubt_apart = bandwidths * 2 * _STATISTIC_ERROR * (n / self.many) ** 2
        if self.route == "gather":
            self.doubt = self.doubt_apart
        # Rounded rows leave about one split in a thousand open, whose rows must cost little to sum again.
        self.rounds = self.route == "sweep" and 6 * self.few * (1 + min(count, self.batch) / 1000) < n

    def _rows_to_sum(self) -> float:
        return len(self.pooled)

    def _costs(self, count: int) -> dict[str, float]:
        """In multiply-adds: one sweep of all pairs for all splits, or each split's own pairs, or its grid."""
        n, d = self.pooled.shape
        pair = d + _EXP_COST * len(self.kernel.gammas)
        costs = {
            "sweep": n * n / 2 * (pair + count * (self.few / n + 0.08)),
            "gather": count * (self.few + 72) * (self.few * pair / 2 + 40 * d)
            + self._rows_to_sum() * n * pair,
        }
        if may_pay(d, min(costs.values()) / 20):
            costs["grid"] = count * (self._cover(4).cost_of(self.few / n) + _FLAG_COST * n)
        return costs

    def _cover(self, itemsize: int) -> Cover:
        return even_cover(self.pooled, self.kernel.gammas, itemsize, self.n_threads)

    def draw(self, seeds: Array, out: Array) -> None:
        _native.draw_subsets(seeds, len(self.pooled), out, self.n_threads)

    def rough(self, splits: Array) -> tuple[Array, float]:
        if self.route == "grid":
            return self._statistics(splits, *self._on_grid(splits, 4)), self.doubt
        frame = self.kernel.single_frame()
        if frame is None:
            return self.exact(splits), 0.0
        if self.rounds and (found := self._from_rounded_rows(splits)):
            return found
        within, self.rough_sums = self._by_pairs(splits, frame)
        return self._statistics(splits, within, self.rough_sums), self.doubt

    def _from_rounded_rows(self, splits: Array) -> tuple[Array, float] | None:
        """`rough` by 16-bit products, if the first split's statistic keeps its budget. A split whose
        statistic is near that one's has as large an error."""
        frame, rounding = integer_frame(self.kernel), SplitRounding(self.kernel, self.pooled)
        if frame is None or not rounding.pack(frame, self.n_threads):
            return None
        within, self.rough_sums = _native.subset_sums(rounding.samples[0], splits, self.n_threads)
        *own, cross = self._means(splits[:1], within[:1], self.rough_sums)[:, 0]
        if not rounding.value_holds(own, cross):
            return None
        doubt = self.doubt + math.sqrt(2) * rounding.value_error(own, cross)
        return self._statistics(splits, within, self.rough_sums), doubt

    def exact(self, splits: Array) -> Array:
        if self.route == "grid":
            return self._statistics(splits, *self._on_grid(splits, 8))
        few_rows = self.route == "sweep" and 2 * splits.size < len(self.pooled)
        if few_rows and self.rough_will_do and self.rough_sums is not None:
            return self._from_own_rows(splits, self.rough_sums)
        return self._statistics(splits, *self._by_pairs(splits, self.kernel.frame(8)))

    def _from_own_rows(self, splits: Array, sums: Array) -> Array:
        """Only the sums of these splits' rows are computed again. The others' errors move all alike."""
        n, used = len(self.pooled), np.unique(splits)
        rows = self.pooled[used].astype(np.float64)
        sums[used] = kernel_product(rows, self.pooled, np.ones(n), self.kernel.gammas, self.n_threads)
        sums[used] -= len(self.kernel.gammas)
        return self._statistics(splits, self._gathered(splits), sums)

    def _gathered(self, splits: Array) -> Array:
        """The sums within a few splits' smaller sides, in float64."""
        used, places = np.unique(splits, return_inverse=True)
        places = places.reshape(splits.shape).astype(np.int32)
        return _native.gathered_sums(self.kernel.frame(8), self.pooled[used], places, self.n_threads)

    def _by_pairs(self, splits: Array, frame: _native.Frame) -> tuple[Array, Array]:
        if self.route == "gather":
            return _native.gathered_sums(frame, self.pooled, splits, self.n_threads), self._row_sums
        return _native.subset_sums(frame.pack(self.pooled, None, self.n_threads), splits, self.n_threads)

    def _on_grid(self, splits: Array, itemsize: int) -> tuple[Array, Array]:
        if itemsize not in self.grids:
            cover = self._cover(itemsize)
            self.grids[itemsize] = cover, cover.read(cover.spread(None))[:, 0] - len(self.kernel.gammas)
        (cover, sums), within = self.grids[itemsize], np.empty(len(splits))
        for index, members in enumerate(splits):
            flags = np.zeros(len(sums))
            flags[members] = 1
            field = cover.spread(flags)
            within[index] = cover.dot(field, field) - self.few * len(self.kernel.gammas)
        return within, sums

    def _means(self, splits: Array, within: Array, sums: Array) -> Array:
        """The kernel's means within either side and across, from the sums within the splits' smaller sides
        and for each row. All leave out each row's pair with itself."""
        mean = sums.mean()
        across = _native.member_sums(sums - mean, splits, self.n_threads) + self.few * mean - within
        rest = len(sums) * mean - 2 * across - within
        pairs = [self.counts[0][0], self.counts[1][0], self.few * self.many]
        return np.array([within, rest, across]) / np.c_[pairs]

    def _statistics(self, splits: Array, within: Array, sums: Array) -> Array:
        few, many, cross = self._means(splits, within, sums)
        diagonals = len(self.kernel.gammas) * sum(selves / pairs for pairs, selves in self.counts)
        return few + many - 2 * cross + diagonals

    @cached_property
    def _row_sums(self) -> Array:
        return row_sums(self.kernel, self.pooled, self.n_threads)


def row_sums(kernel: Kernel, rows: Array, n_threads: int, split: int = 0) -> Array:
    """Each row's kernel sum with the others in float64, or with those on the other side of `split`."""
    (n, d), bandwidths = rows.shape, len(kernel.gammas)
    by_pairs = n * n / 2 * pair_cost(d, 8, bandwidths)
    if not split and may_pay(d, by_pairs):
        cover = even_cover(rows, kernel.gammas, 8, n_threads)
        if 2 * cover.cost < by_pairs:
            return cover.read(cover.spread(None))[:, 0] - bandwidths
    sample = kernel.frame(8).pack(rows, None, n_threads)
    return _native.hsic_moments(sample, None, None, n_threads, False, split)[1][0]
