"""HSIC from the sums of two kernel matrices: the algebra of biased, weighted and unbiased centring."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._inputs.checks import Array


class Centring:
    """Centres a symmetric matrix as K_ij - a_i - a_j.

    A matrix is given by its `margins`, the sums of w_i w_j K_ij over j ≠ i, and by its `diagonal`, a number
    or a vector. The weights have a mean of 1. The unbiased form ignores the diagonal.
    """

    def __init__(self, n_rows: int, unbiased: bool, weights: Array | None = None) -> None:
        if unbiased and n_rows < 4:
            raise ValueError(f"unbiased=True needs at least 4 rows, but the samples have {n_rows}.")
        if unbiased and weights is not None:
            raise ValueError("weights cannot be combined with unbiased=True in HSIC.")
        self.n_rows, self.unbiased, self.weights = n_rows, unbiased, weights
        self.pairs = n_rows * (n_rows - 3 if unbiased else n_rows)

    def weights_or_ones(self) -> Array:
        return np.ones(self.n_rows) if self.weights is None else self.weights

    def _row_sums(self, margins: Array, diagonal: Any) -> Array:
        if self.weights is None:
            return margins if self.unbiased else margins + diagonal
        return margins / np.where(self.weights > 0, self.weights, 1) + self.weights * diagonal

    def _weighted_sum(self, values: Array) -> float:
        return float((values if self.weights is None else values * self.weights).sum())

    def offsets(self, margins: Array, diagonal: Any) -> Array:
        """The vector a."""
        sums, n = self._row_sums(margins, diagonal), self.n_rows
        per_row, per_total = (n - 2, n - 1) if self.unbiased else (n, n)
        return (sums - self._weighted_sum(sums) / (2 * per_total)) / per_row

    def on_diagonal(self, entries: Any) -> float:
        """What these diagonal entries add to a weighted sum over all pairs."""
        return 0.0 if self.unbiased else self._weighted_sum(entries * self.weights_or_ones())

    def product(self, dot: float, first: tuple[Array, Any], second: tuple[Array, Any]) -> float:
        """HSIC of two matrices, each as (margins, diagonal), given their weighted `dot` off the diagonal."""
        centring = 2 * self._weighted_sum(self._row_sums(*first) * self.offsets(*second))
        return (dot + self.on_diagonal(first[1] * second[1]) - centring) / self.pairs

    def products(self, dots: Array, own: Array, margins: Array, diagonal: float) -> tuple[Array, Array]:
        """`product` of each of many unweighted matrices with each of the first few, and with itself."""
        sums, few = self._row_sums(margins, diagonal), dots.shape[1]
        offsets = np.array([self.offsets(each, diagonal) for each in margins])
        on_diagonal = self.on_diagonal(diagonal * diagonal)
        joint = dots + on_diagonal - 2 * np.einsum("ik,jk->ij", sums, offsets[:few])
        return joint / self.pairs, (own + on_diagonal - 2 * (sums * offsets).sum(1)) / self.pairs

    def of_centred(self, dot: Array, diagonal_dot: Array, traces: Any) -> Array:
        """Unbiased HSIC of matrices whose rows sum to 0, from their dot product, that of their diagonals, and
        the product of their traces."""
        n = self.n_rows
        return (dot - diagonal_dot * (n / (n - 2)) + traces / ((n - 1) * (n - 2))) / self.pairs
