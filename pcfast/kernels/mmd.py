"""The squared maximum mean discrepancy and its gradient."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from .. import _native
from .._inputs.checks import Array, as_rows
from .._inputs.matching import labels_of, match_labels, positions_of
from .._inputs.options import Seed, check_flag
from .._runtime.threads import resolve_threads
from .bandwidth import Gamma
from .grid_statistics import mmd_on_grid, own_term_on_grid
from .inputs import Kernel, as_length_scale, as_weights, count_pairs, like_input, same_columns
from .permutation import PermutationResult, checked_options, judge
from .rounding import MmdRounding, integer_frame
from .splits import ReferenceSplits, row_sums


def mmd2(
    X: Any,
    Y: Any,
    *,
    gamma: Gamma = "mean",
    unbiased: bool = False,
    weights_x: Any = None,
    weights_y: Any = None,
    length_scale: Any = None,
    n_threads: int | None = None,
) -> float:
    """The squared maximum mean discrepancy, mean k(x, x') + mean k(y, y') - 2 mean k(x, y).

    Parameters
    ----------
    X, Y : arrays of shape (N, d) and (M, d); a vector is one column.
    gamma : the kernel is exp(-gamma |a - b|²). A number, "mean" or "median" (rules applied to the pooled
        rows), or several numbers, for the sum of their kernels.
    unbiased : leave out each row's pair with itself. The result can then be negative.
    weights_x, weights_y : one weight a row, on any scale. The rules count every row whose weight is not 0.
    length_scale : one length a column, by which it is divided before gamma applies, or "std" for the pooled
        rows' standard deviations. A constant column then keeps its unit.
    n_threads : all cores by default. The result does not depend on it.
    """
    return mmd_terms(X, Y, gamma, unbiased, weights_x, weights_y, length_scale, n_threads)[0]


def mmd2_and_grad(
    X: Any,
    Y: Any,
    *,
    gamma: Gamma = "mean",
    unbiased: bool = False,
    weights_x: Any = None,
    weights_y: Any = None,
    length_scale: Any = None,
    n_threads: int | None = None,
) -> tuple[float, Array]:
    """`mmd2` and its gradient by X, with gamma held constant."""
    value, (gradient,) = mmd_terms(
        X, Y, gamma, unbiased, weights_x, weights_y, length_scale, n_threads, gradients=(0,)
    )
    return value, gradient


def mmd_terms(
    X: Any,
    Y: Any,
    gamma: Gamma = "mean",
    unbiased: bool = False,
    weights_x: Any = None,
    weights_y: Any = None,
    length_scale: Any = None,
    n_threads: int | None = None,
    *,
    gradients: tuple[int, ...] = (),
    known_y_term: float | None = None,
) -> tuple[float, list[Array]]:
    """`mmd2` and its gradients by the listed arguments: 0 for X, 1 for Y."""
    threads, unbiased = resolve_threads(n_threads), check_flag("unbiased", unbiased)
    rows = x, y = same_columns(X, Y)
    weights = (
        as_weights("weights_x", weights_x, X, "X", len(x)),
        as_weights("weights_y", weights_y, Y, "Y", len(y)),
    )
    scales = as_length_scale("length_scale", length_scale, X, x.shape[1])
    kernel = Kernel("gamma", gamma, {"X": x, "Y": y}, threads, scales, weights)
    counts = [count_pairs("XY"[side], len(rows[side]), weights[side], unbiased) for side in (0, 1)]
    arguments = kernel, weights, counts, gradients, known_y_term, threads
    value, found = mmd_on_grid(*arguments) or _mmd_by_pairs(*arguments)
    return value if unbiased else max(value, 0.0), [
        like_input(kernel.unscaled(gradient), Y if side else X, rows[side])
        for side, gradient in zip(gradients, found, strict=True)
    ]


def _mmd_by_pairs(
    kernel: Kernel,
    weights: Sequence[Array | None],
    counts: Sequence[tuple[float, float]],
    gradients: tuple[int, ...],
    known_y_term: float | None,
    threads: int,
) -> tuple[float, list[Array]]:
    x, y = kernel.samples
    if weights[0] is not None or weights[1] is not None:  # the kernels weigh both sides or neither
        weights = (_or_ones(weights[0], x), _or_ones(weights[1], y))
    diagonals = [selves * len(kernel.gammas) / pairs for pairs, selves in counts]
    arguments = counts, gradients, None if known_y_term is None else known_y_term - diagonals[1], threads
    frame, found = integer_frame(kernel), None
    if frame is not None:
        rounding = MmdRounding(kernel, weights, gradients, known_y_term is not None)
        if rounding.pack(frame, threads):
            found = _sweeps(rounding.samples, len(x) * len(y), *arguments, rounding)
    if found is None:
        frame = kernel.frame()
        samples = [frame.pack(kernel.samples[side], weights[side], threads) for side in (0, 1)]
        found = _sweeps(samples, len(x) * len(y), *arguments, None)
    assert found is not None
    return found[0] + sum(diagonals), found[1]


def _sweeps(
    samples: Sequence[_native.Sample],
    cross_pairs: int,
    counts: Sequence[tuple[float, float]],
    gradients: tuple[int, ...],
    known_y_term: float | None,
    threads: int,
    rounding: MmdRounding | None,
) -> tuple[float, list[Array]] | None:
    """MMD² without each row's pair with itself, and its gradients. None if `rounding` cost too much."""
    terms, found, cross = [0.0, known_y_term or 0.0], [], None
    for side in (0, 1):
        own, other, pairs = samples[side], samples[1 - side], counts[side][0]
        pulls = _native.Pulls(own, other) if side in gradients else None
        if side == 0 or known_y_term is None:
            terms[side] = _native.kernel_sum(own, None, pulls, 1, threads) / pairs
        if pulls is None:
            continue
        size = 0.0 if rounding is None else rounding.largest_pull(side, pulls)
        total = _native.kernel_sum(own, other, pulls, -pairs / cross_pairs, threads)
        cross = total if cross is None else cross
        if rounding is not None and not rounding.gradient_holds(side, pulls, size):
            return None
        found.append(pulls.gradient(2 / pairs, threads))
    cross = (
        _native.kernel_sum(samples[0], samples[1], None, 1, threads) if cross is None else cross
    ) / cross_pairs
    if rounding is not None and not rounding.value_holds(terms, cross):
        return None
    return terms[0] + terms[1] - 2 * cross, found


def _or_ones(weights: Array | None, rows: Array) -> Array:
    return np.ones(len(rows)) if weights is None else weights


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
        self._scales = kernel.length_scale
        self.gamma = kernel.gammas if len(kernel.gammas) > 1 else kernel.gammas[0]
        pairs, selves = count_pairs("Y", len(self._rows), self._weights, self.unbiased)
        term = own_term_on_grid(kernel, self._weights, (pairs, selves), threads)
        if term is None:
            sample = kernel.frame().pack(kernel.samples[0], self._weights, threads)
            term = (_native.kernel_sum(sample, None, None, 1, threads) + selves * len(kernel.gammas)) / pairs
        self._term = term

    @cached_property
    def _memory(self) -> dict[str, Any]:
        return {}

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
        """`mmd_test` of X against this sample, with this sample's kernel.

        The first call keeps this sample's row sums. With those, a small batch needs no pass over its pairs.
        """
        if self._weights is not None:
            raise ValueError("A permutation test needs exchangeable rows, but this sample has weights.")
        threads = resolve_threads(self.n_threads if n_threads is None else n_threads)
        count, generator = checked_options(n_permutations, random_state)
        x, y = same_columns(match_labels("X", X, "columns", self._columns, "Y"), self._rows)
        kernel = Kernel("gamma", self.gamma, {"X": x, "Y": y}, threads, self._scales)
        if self._row_sums is None:
            alone = Kernel("gamma", self.gamma, {"Y": y}, threads, self._scales)
            self._row_sums = row_sums(alone, alone.samples[0], threads)
        splits = ReferenceSplits(kernel, self.unbiased, count, threads, self._row_sums, self._memory)
        return judge(splits, count, generator, self.unbiased)

    def _compare(
        self, X: Any, weights: Any, n_threads: int | None, gradients: tuple[int, ...]
    ) -> tuple[float, list[Array]]:
        X = match_labels("X", X, "columns", self._columns, "Y")
        options = self.gamma, self.unbiased, weights, self._weights, self._scales
        threads = self.n_threads if n_threads is None else n_threads
        return mmd_terms(X, self._rows, *options, threads, gradients=gradients, known_y_term=self._term)
