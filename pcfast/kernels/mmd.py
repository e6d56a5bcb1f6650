"""The squared maximum mean discrepancy and its gradient."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from .. import _native
from .._inputs.checks import Array
from .._inputs.options import check_flag
from .._runtime.threads import resolve_threads
from .bandwidth import Gamma
from .grid_statistics import mmd_on_grid
from .inputs import Kernel, as_length_scale, as_weights, count_pairs, like_input, same_columns
from .rounding.errors import integer_frame
from .rounding.mmd import MmdRounding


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
    """`mmd2` and its gradients by the listed arguments, in rising order: 0 for X, 1 for Y."""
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
    frame, found = integer_frame(kernel, bool(gradients)), None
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
