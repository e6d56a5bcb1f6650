"""MMD² under other splits of the pooled rows.

Given the kernel's row sums, a split changes only the sum within its smaller side. A split is given by the
positions of that side's rows.
"""

from __future__ import annotations

from functools import cached_property, reduce
from operator import iadd
from typing import Any

import numpy as np

from .. import _native
from .._inputs.checks import Array
from .grids import Cover, even_cover, may_pay, pair_cost
from .inputs import Kernel, count_pairs
from .matrices import rbf_kernel

_SWEPT_FLAGS = 1 << 24  # rows × splits in one pass over the pairs
_LISTED_MEMBERS = 1 << 22
_ENTRY_ERROR, _STATISTIC_ERROR = 1e-5, 1e-6  # float32's budgets
_STORED_NUMBERS = 1 << 23
_EXP_COST, _STORE_COST, _GATHER_COST, _FLAG_COST = 10, 100, 100, 200  # in multiply-adds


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
        return self._statistics(splits, *self._by_pairs(splits, frame)), self.doubt

    def exact(self, splits: Array) -> Array:
        if self.route == "grid":
            return self._statistics(splits, *self._on_grid(splits, 8))
        return self._statistics(splits, *self._by_pairs(splits, self.kernel.frame(8)))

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

    def _statistics(self, splits: Array, within: Array, sums: Array) -> Array:
        """From the sums within the splits' smaller sides and for each row, both over distinct pairs."""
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
        return row_sums(self.kernel, self.pooled, self.n_threads)


class ReferenceSplits(Splits):
    """Those of a batch against a reference whose own `row_sums` are known.

    A monitor's batches often have one size and one seed, and so the same splits. `memory` then spares the
    sums within the reference's share of each, which are most of the work. It changes no result.
    """

    def __init__(
        self,
        kernel: Kernel,
        unbiased: bool,
        count: int,
        n_threads: int,
        known_sums: Array,
        memory: dict[str, Any],
    ) -> None:
        super().__init__(kernel, unbiased, count, n_threads)
        self.known_sums, self.memory, (n, d) = known_sums, memory, self.pooled.shape
        self.n_batch = size = len(kernel.samples[0])
        rest = size * n * (2 * d + _STORE_COST) * len(kernel.gammas) + count * _GATHER_COST * size**3 / n
        fits = size == self.few and count <= self.batch and size * n <= _STORED_NUMBERS
        self.remembers = fits and self.route != "grid" and 3 * rest < self.cost

    def _rows_to_sum(self) -> float:
        return 2 * len(self.kernel.samples[0])

    def rough(self, splits: Array) -> tuple[Array, float]:
        if not self.remembers:
            return super().rough(splits)
        touching = _native.first_row_sums(self._batch_rows, splits, self.n_threads)
        remembered, others = self.memory.get("last", (None, None))
        if not np.array_equal(remembered, splits):
            others = self._by_pairs(splits, self.kernel.single_frame() or self.kernel.frame(8))[0] - touching
            others[0] = 0  # the given split has only the batch's rows
            self.memory["last"] = splits, others
        return self._statistics(splits, touching + others, self._row_sums), self.doubt_apart

    def exact(self, splits: Array) -> Array:
        if not self.remembers:
            return super().exact(splits)
        used, places = np.unique(splits, return_inverse=True)
        places = places.reshape(splits.shape).astype(np.int32)
        within = _native.gathered_sums(self.kernel.frame(8), self.pooled[used], places, self.n_threads)
        return self._statistics(splits, within, self._row_sums)

    @cached_property
    def _batch_rows(self) -> Array:
        """The batch's rows of the pooled kernel matrix, without its diagonal."""
        x = self.kernel.samples[0].astype(np.float64)
        terms = (rbf_kernel(x, self.pooled, gamma, n_threads=self.n_threads) for gamma in self.kernel.gammas)
        matrix = reduce(iadd, terms)
        np.fill_diagonal(matrix, 0)
        return matrix

    @cached_property
    def _row_sums(self) -> Array:
        size = self.n_batch
        if self.remembers:
            return np.r_[self._batch_rows.sum(1), self._batch_rows[:, size:].sum(0) + self.known_sums]
        own = row_sums(self.kernel, self.pooled[:size], self.n_threads)
        return row_sums(self.kernel, self.pooled, self.n_threads, size) + np.r_[own, self.known_sums]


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
