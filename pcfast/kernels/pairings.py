"""HSIC under other pairings of the rows. A pairing is an order of Y's rows."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np

from .. import _native
from .._inputs.checks import Array
from .centring import Centring
from .factors import Factor, factor_of
from .hsic import hsic
from .inputs import Kernel

_BATCH_NUMBERS = 1 << 21
_STORED_ROWS = 2048  # two float64 matrices of this size take 64 MB
_TIE = 1e-13  # orders that merely reorder a sum must count as ties
_ROUGH_RESIDUAL = 1e-5
_ENTRY_ERROR = 1e-5  # float32's budget


class Pairings:
    """The statistics of `hsic_test`, each from a pass of its own."""

    tie, rough_will_do = _TIE, False

    def __init__(self, kernels: tuple[Kernel, Kernel], centring: Centring, n_threads: int) -> None:
        self.kernels, self.centring, self.n_threads = kernels, centring, n_threads
        self.given = np.arange(centring.n_rows, dtype=np.int32)
        self.batch = max(32, _BATCH_NUMBERS // centring.n_rows)

    def draw(self, seeds: Array, out: Array) -> None:
        _native.draw_orders(seeds, out, self.n_threads)

    def rough(self, orders: Array) -> tuple[Array, float]:
        return self.exact(orders), 0.0

    def exact(self, orders: Array) -> Array:
        fixed, moved = self.kernels
        options: dict[str, Any] = {"gamma_x": fixed.gammas, "gamma_y": moved.gammas}
        options |= {"unbiased": self.centring.unbiased, "n_threads": self.n_threads}
        x, y = (kernel.samples[0].astype(np.float64, copy=False) for kernel in self.kernels)
        return np.array([hsic(x, y[order], **options) for order in orders])


class StoredPairings(Pairings):
    """From the two centred matrices. For float32 rows, float32 ones settle most orders."""

    def __init__(self, kernels: tuple[Kernel, Kernel], centring: Centring, n_threads: int) -> None:
        super().__init__(kernels, centring, n_threads)
        self.rough_will_do = all(kernel.itemsize == 4 and not kernel.spread.few_count for kernel in kernels)
        self.first = [self._centred_matrix(kernel, 4 if self.rough_will_do else 8) for kernel in kernels]
        # Each matrix's rounding is multiplied by the other's entries, which a wide kernel makes tiny.
        self.tie *= min(1.0, sum(float(max(matrix.max(), -matrix.min())) for matrix in self.first))
        # A random order averages those products out.
        size = sum(np.sqrt(np.einsum("ij,ij", matrix, matrix) / matrix.size) for matrix in self.first)
        bandwidths = max(len(kernel.gammas) for kernel in kernels)
        self.doubt = (
            _ENTRY_ERROR * bandwidths * float(size + _ENTRY_ERROR) / centring.n_rows * self.rough_will_do
        )

    def _centred_matrix(self, kernel: Kernel, itemsize: int) -> Array:
        frame = _native.Frame(kernel.spread, kernel.gammas, itemsize)
        matrix = np.empty((self.centring.n_rows,) * 2, frame.dtype)
        _native.kernel_store(
            frame.pack(kernel.samples[0], None, self.n_threads), None, matrix, False, self.n_threads
        )
        diagonal = len(kernel.gammas)
        offsets = self.centring.offsets(matrix.sum(1).astype(np.float64) - diagonal, diagonal).astype(
            matrix.dtype
        )
        matrix -= offsets
        matrix -= offsets[:, None]
        if self.centring.unbiased:
            np.fill_diagonal(matrix, 0)
        return matrix.astype(f"f{itemsize}", copy=False)

    @cached_property
    def _in_full(self) -> list[Array]:
        return [self._centred_matrix(kernel, 8) for kernel in self.kernels]

    def rough(self, orders: Array) -> tuple[Array, float]:
        return self._statistics(orders, self.first), self.doubt

    def exact(self, orders: Array) -> Array:
        return self._statistics(orders, self._in_full)

    def _statistics(self, orders: Array, matrices: list[Array]) -> Array:
        return _native.permuted_dots(matrices[0], matrices[1], orders, self.n_threads) / self.centring.pairs


class FactorPairings(Pairings):
    """From low-rank factors, in time linear in the rows. Their leading columns settle most orders."""

    def __init__(
        self, kernels: tuple[Kernel, Kernel], centring: Centring, n_threads: int, factors: list[Factor]
    ) -> None:
        super().__init__(kernels, centring, n_threads)
        self.factors, self.leading = factors, [factor.leading(_ROUGH_RESIDUAL) for factor in factors]
        self.tie *= min(1.0, sum(factor.diagonal.max() for factor in factors))
        # A hundred times what the other columns add to a random order's statistic, on average.
        whole, kept = (pair[0].diagonal.mean() * pair[1].diagonal.mean() for pair in (factors, self.leading))
        self.doubt = 100 * max(whole - kept, 0.0) / centring.n_rows + self.tie

    def rough(self, orders: Array) -> tuple[Array, float]:
        return self._statistics(orders, *self.leading), self.doubt

    def exact(self, orders: Array) -> Array:
        return self._statistics(orders, *self.factors)

    def _statistics(self, orders: Array, *factors: Factor) -> Array:
        fixed, moved = factors
        squares = _native.shuffled_squares(fixed.columns, moved.columns, orders, self.n_threads)
        if not self.centring.unbiased:
            return squares / self.centring.pairs
        diagonals = np.einsum("ij,j->i", moved.diagonal[orders], fixed.diagonal)
        return self.centring.of_centred(squares, diagonals, fixed.diagonal.sum() * moved.diagonal.sum())


def pairings_for(kernels: tuple[Kernel, Kernel], centring: Centring, n_threads: int) -> Pairings:
    """The cheapest way to many statistics of these kernels."""
    n = centring.n_rows
    # An order costs n r s multiply-adds with factors of ranks r and s, and as much as 24 n² without.
    affordable = 24 * n
    factors: list[Factor] = []
    for kernel in sorted(kernels, key=lambda kernel: kernel.spread.n_features):
        factor = factor_of(kernel, 8, min(n // 4, affordable // (factors[0].rank if factors else 24)))
        if factor is None:
            return (StoredPairings if n <= _STORED_ROWS else Pairings)(kernels, centring, n_threads)
        factors.append(factor)
    if kernels[0].spread.n_features > kernels[1].spread.n_features:
        factors.reverse()
    return FactorPairings(kernels, centring, n_threads, factors)
