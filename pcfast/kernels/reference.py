"""One sample that many batches are compared with, as in a drift monitor."""

from __future__ import annotations

from functools import cached_property
from numbers import Integral
from typing import Any

import numpy as np

from .. import _native
from .._inputs.checks import Array, as_rows
from .._inputs.matching import labels_of, match_labels, positions_of
from .._inputs.options import Seed, check_flag
from .._runtime.threads import resolve_threads
from .bandwidth import Gamma
from .grid_statistics import own_term_on_grid
from .inputs import Kernel, as_length_scale, as_weights, count_pairs, same_columns
from .mmd import mmd_terms
from .permutation import PermutationResult, checked_options, judge, mmd_test
from .reference_splits import ReferenceSplits, SplitCache
from .splits import row_sums


class ReferenceSample:
    """A sample that many others are compared with. Its own term of MMD² is computed once.

    The options are those of `mmd2`, but a rule for `gamma` or `length_scale` is applied to Y alone, so that
    all comparisons use one kernel. The attribute `gamma` holds the result. Y is copied.
    """

    _row_sums: Array | None = None  # the first test computes them

    def __init__(
        self,
        Y: Any,
        gamma: Gamma = "mean",
        *,
        unbiased: bool = False,
        weights: Any = None,
        length_scale: Any = None,
        n_threads: int | None = None,
    ) -> None:
        threads = resolve_threads(n_threads)
        self.unbiased, self.n_threads = check_flag("unbiased", unbiased), n_threads
        self._rows, self._columns = as_rows("Y", Y, finite=False).copy(), labels_of(Y, "columns")
        self._weights = as_weights("weights", weights, Y, "Y", len(self._rows))
        scales = as_length_scale("length_scale", length_scale, Y, self._rows.shape[1])
        kernel = Kernel("gamma", gamma, {"Y": self._rows}, threads, scales, (self._weights,))
        self._scales, self._standardises = kernel.length_scale, isinstance(scales, str)
        self._gamma_rule = gamma if isinstance(gamma, str) else None
        self.gamma = kernel.gammas if len(kernel.gammas) > 1 else kernel.gammas[0]
        pairs, selves = count_pairs("Y", len(self._rows), self._weights, self.unbiased)
        term = own_term_on_grid(kernel, self._weights, (pairs, selves), threads)
        if term is None:
            sample = kernel.frame().pack(kernel.samples[0], self._weights, threads)
            term = (_native.kernel_sum(sample, None, None, 1, threads) + selves * len(kernel.gammas)) / pairs
        self._term = term

    @cached_property
    def _memory(self) -> SplitCache:
        return SplitCache()

    @property
    def _column_labels(self) -> Array | None:
        return None if self._columns is None else np.fromiter(self._columns.tolist(), object)

    @classmethod
    def _restore(cls, _column_labels: Array | None, **attributes: Any) -> ReferenceSample:
        """From saved attributes, with nothing computed again."""
        sample = cls.__new__(cls)
        vars(sample).update(attributes, _columns=_column_labels)
        return sample

    def mmd2(self, X: Any, *, weights: Any = None, n_threads: int | None = None) -> float:
        """MMD² between X, with optional `weights`, and this sample."""
        return self._compare(X, weights, n_threads, ())[0]

    def mmd2_and_grad(
        self, X: Any, *, weights: Any = None, n_threads: int | None = None
    ) -> tuple[float, Array]:
        """`mmd2` and its gradient by X."""
        value, (gradient,) = self._compare(X, weights, n_threads, (0,))
        columns = labels_of(X, "columns")
        if columns is not None and self._columns is not None:
            gradient = gradient[:, positions_of(columns, self._columns)]
        return value, gradient

    def test(
        self, X: Any, *, n_permutations: int = 1000, random_state: Seed = 0, n_threads: int | None = None
    ) -> PermutationResult:
        """`mmd2` of X, and the p-value of `mmd_test` of X against this sample, with this sample's kernel.

        The first call keeps this sample's row sums. With those, a small batch needs no pass over its pairs.

        A kernel that is fitted to one side makes the other look strange, which raises false alarms. So for
        the p-value, the rules read the pooled rows with length_scale="std", or if X has the more rows.
        """
        if self._weights is not None:
            raise ValueError("A permutation test needs exchangeable rows, but this sample has weights.")
        threads = resolve_threads(self.n_threads if n_threads is None else n_threads)
        count, generator = checked_options(n_permutations, random_state)
        x, y = same_columns(match_labels("X", X, "columns", self._columns, "Y"), self._rows)
        if self._standardises or (self._gamma_rule and len(x) > len(y)):
            pooled = mmd_test(
                x,
                y,
                n_permutations=count,
                gamma=self._gamma_rule or self.gamma,
                unbiased=self.unbiased,
                length_scale="std" if self._standardises else self._scales,
                random_state=generator,
                n_threads=threads,
            )
            return PermutationResult(self.mmd2(x, n_threads=threads), pooled.pvalue)
        kernel = Kernel("gamma", self.gamma, {"X": x, "Y": y}, threads, self._scales)
        if self._row_sums is None:
            alone = Kernel("gamma", self.gamma, {"Y": y}, threads, self._scales)
            self._row_sums = row_sums(alone, alone.samples[0], threads)
        memory = self._memory if isinstance(random_state, Integral) else None  # only a seed repeats splits
        splits = ReferenceSplits(kernel, self.unbiased, count, threads, self._row_sums, memory)
        return judge(splits, count, generator, self.unbiased)

    def _compare(
        self, X: Any, weights: Any, n_threads: int | None, gradients: tuple[int, ...]
    ) -> tuple[float, list[Array]]:
        X = match_labels("X", X, "columns", self._columns, "Y")
        options = self.gamma, self.unbiased, weights, self._weights, self._scales
        threads = self.n_threads if n_threads is None else n_threads
        return mmd_terms(X, self._rows, *options, threads, gradients=gradients, known_y_term=self._term)
