"""MMD² under other splits of a batch and a reference, with what earlier batches left behind."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from .. import _native
from .._inputs.checks import Array
from .inputs import Kernel
from .matrices import kernel_matrix
from .splits import Splits, row_sums

_STORED_NUMBERS = 1 << 23
_STORE_COST, _GATHER_COST = 100, 100  # in multiply-adds


class SplitCache:
    """What a reference keeps between tests. It changes no result."""

    packed: _native.Sample | None = None  # its rows, in float64
    drawn: tuple[Array, Array] | None = None  # seeds, and their splits
    last: tuple[Array, Array] | None = None  # splits, and the sums within the reference's share of each

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return SplitCache, ()  # a copy starts empty


class ReferenceSplits(Splits):
    """Those of a batch against a reference whose own `row_sums` are known.

    A monitor's batches often have one size and one seed, and so the same splits. `memory` then spares the
    sums within the reference's share of each, which are most of the work. The rows must be in the same
    units every time.
    """

    def __init__(
        self,
        kernel: Kernel,
        unbiased: bool,
        count: int,
        n_threads: int,
        known_sums: Array,
        memory: SplitCache | None,
    ) -> None:
        super().__init__(kernel, unbiased, count, n_threads)
        self.known_sums, self.memory, (n, d) = known_sums, memory or SplitCache(), self.pooled.shape
        self.n_batch = size = len(kernel.samples[0])
        rest = size * n * (2 * d + _STORE_COST) * len(kernel.gammas) + count * _GATHER_COST * size**3 / n
        fits = size == self.few and count <= self.batch and size * n <= _STORED_NUMBERS
        self.remembers = memory is not None and fits and self.route != "grid" and 3 * rest < self.cost

    def _rows_to_sum(self) -> float:
        return 2 * len(self.kernel.samples[0])

    def draw(self, seeds: Array, out: Array) -> None:
        drawn = self.memory.drawn
        if drawn is not None and drawn[1].shape == out.shape and np.array_equal(drawn[0], seeds):
            out[:] = drawn[1]
            return
        super().draw(seeds, out)
        if self.remembers:
            self.memory.drawn = seeds, out

    def rough(self, splits: Array) -> tuple[Array, float]:
        if not self.remembers:
            return super().rough(splits)
        touching = _native.first_row_sums(self._batch_rows, splits, self.n_threads)
        last = self.memory.last
        if last is None or not np.array_equal(last[0], splits):
            others = self._by_pairs(splits, self.kernel.single_frame() or self.kernel.frame(8))[0] - touching
            others[0] = 0  # the given split has only the batch's rows
            self.memory.last = last = splits, others
        return self._statistics(splits, touching + last[1], self._row_sums), self.doubt_apart

    def exact(self, splits: Array) -> Array:
        if not self.remembers:
            return super().exact(splits)
        return self._statistics(splits, self._gathered(splits), self._row_sums)

    @cached_property
    def _batch_rows(self) -> Array:
        """The batch's rows of the pooled kernel matrix, without its diagonal."""
        (x, y), threads, size = self.kernel.samples, self.n_threads, self.n_batch
        if self.memory.packed is None:
            frame = Kernel("gamma", self.kernel.gammas, {"Y": y}, threads).frame(8, goal="entries")
            self.memory.packed = frame.pack(y, None, threads)
        reference, matrix = self.memory.packed, np.empty((size, len(self.pooled)))
        matrix[:, :size] = kernel_matrix(x.astype(np.float64), None, self.kernel.gammas, threads)
        _native.kernel_store(reference.frame.pack(x, None, threads), reference, matrix, False, threads, size)
        np.fill_diagonal(matrix, 0)
        return matrix

    @cached_property
    def _row_sums(self) -> Array:
        size = self.n_batch
        if self.remembers:
            return np.r_[self._batch_rows.sum(1), self._batch_rows[:, size:].sum(0) + self.known_sums]
        own = row_sums(self.kernel, self.pooled[:size], self.n_threads)
        return row_sums(self.kernel, self.pooled, self.n_threads, size) + np.r_[own, self.known_sums]
