"""The Gaussian kernel matrix, stored or multiplied."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from .. import _native
from .._inputs.arrays import row_shape
from .._inputs.checks import Array, as_rows, require_finite
from .._inputs.matching import labels_of, match_labels
from .._runtime.threads import resolve_threads
from .bandwidth import Gamma, resolve_gamma
from .grid_statistics import matmul_on_grid
from .grids import MOST_FEATURES, may_pay, pair_cost
from .inputs import Kernel, same_columns

_SLAB_NUMBERS = 1 << 20


def rbf_kernel(
    X: Any, Y: Any = None, gamma: float | str | None = None, *, n_threads: int | None = None
) -> Array:
    """The matrix exp(-gamma |x_i - y_j|²), as scikit-learn's function of this name gives it.

    Y defaults to X, and gamma to 1 / d. "mean" and "median" are applied to the pooled rows. "mean" is the
    default of `kernel_matmul` and of the statistics, so their kernel is another unless gamma is given.
    The result is float32 if the inputs are.
    """
    threads = resolve_threads(n_threads)
    symmetric = Y is None or Y is X
    x, y = (as_rows("X", X, finite=False),) * 2 if symmetric else same_columns(X, Y)
    if not isinstance(gamma, str):
        gamma = 1 / x.shape[1] if gamma is None else resolve_gamma(gamma, x)
    return kernel_matrix(x, None if symmetric else y, gamma, threads)


def kernel_matrix(x: Array, y: Array | None, gamma: Gamma, threads: int) -> Array:
    """`rbf_kernel` on float matrices that are already checked."""
    symmetric, x = y is None, np.ascontiguousarray(x)
    y = x if y is None else np.ascontiguousarray(y)
    frame = _frame(gamma, {"X": x} if symmetric else {"X": x, "Y": y}, threads)
    out = np.empty((len(x), len(y)), frame.dtype)
    if symmetric:
        _native.kernel_store(_pack(frame, "X", x, slice(None), threads), None, out, False, threads)
    else:
        for rows, a, columns, b in _blocks(frame, x, y, x.shape[1], threads):
            _native.kernel_store(a, b, out[rows], False, threads, columns.start)
    return out.astype(np.result_type(x, y), copy=False)


def kernel_matmul(X: Any, Y: Any, V: Any, *, gamma: Gamma = "mean", n_threads: int | None = None) -> Array:
    """K(X, Y) @ V without storing K. V is a vector or a matrix with one row for each row of Y.

    `gamma` is as in `mmd2`: a number, several numbers, or a rule that is applied to the pooled rows. Its
    default is "mean", where that of `rbf_kernel` is 1 / d: pass one gamma to both to compare them.
    """
    threads = resolve_threads(n_threads)
    x, y = same_columns(X, Y)
    values = as_rows("V", match_labels("V", V, "index", labels_of(Y, "index"), "Y"), finite=False)
    if len(values) != len(y):
        raise ValueError(f"V must have one row for each of the {len(y)} rows of Y, but has {len(values)}.")
    return kernel_product(x, y, values, gamma, threads).reshape(len(x), *row_shape(V))


def kernel_product(x: Array, y: Array, values: Array, gamma: Gamma, threads: int) -> Array:
    """`kernel_matmul` on float arrays that are already checked."""
    shape = len(x), *values.shape[1:]
    x, y, values = map(np.ascontiguousarray, (x, y, values.reshape(len(y), -1)))
    dtype, out = np.result_type(x, y, values), None
    if x.shape[1] <= MOST_FEATURES:
        bandwidths = len(gamma) if isinstance(gamma, list | tuple) else 1
        by_pairs = len(x) * len(y) * (pair_cost(x.shape[1], dtype.itemsize, bandwidths) + values.shape[1])
        if may_pay(x.shape[1], by_pairs / values.shape[1]):
            gamma = Kernel("gamma", gamma, {"X": x, "Y": y}, threads).gammas
            require_finite("V", values)
            out = matmul_on_grid(x, y, values, gamma, by_pairs, threads)
    if out is None:
        out = _matmul_by_pairs(x, y, values, gamma, threads)
    return out.astype(dtype, copy=False).reshape(shape)


def _matmul_by_pairs(x: Array, y: Array, values: Array, gamma: Gamma, threads: int) -> Array:
    frame = _frame(gamma, {"X": x, "Y": y}, threads, values.itemsize, values.shape[1])
    out = np.empty((len(x), values.shape[1]), frame.dtype)
    for rows, a, columns, b in _blocks(frame, x, y, x.shape[1] + values.shape[1], threads):
        if rows.start == 0:
            packed_values = _pack_values(frame, values, columns, threads)
        part = np.empty_like(out) if columns.start else out[rows]
        _native.kernel_apply(a, b, packed_values, part, threads)
        if columns.start:
            out += part
    return out


def _frame(
    gamma: Gamma, samples: dict[str, Array], n_threads: int, itemsize: int = 4, features: int = 0
) -> _native.Frame:
    itemsize = max(itemsize, *(rows.itemsize for rows in samples.values()))
    if not isinstance(gamma, str):  # either sample settles the arithmetic, so measure the smaller
        name = min(samples, key=lambda key: len(samples[key]))
        samples = {name: samples[name]}
    return Kernel("gamma", gamma, samples, n_threads).frame(itemsize, features, "entries")


def _pack(frame: _native.Frame, name: str, rows: Array, slab: slice, n_threads: int) -> _native.Sample:
    try:
        return frame.pack(rows[slab], None, n_threads)
    except _native.NotFiniteError:
        require_finite(name, rows)
        raise


def _pack_values(frame: _native.Frame, values: Array, slab: slice, n_threads: int) -> _native.Panels:
    try:
        return frame.pack_values(values[slab], n_threads)
    except _native.NotFiniteError:
        require_finite("V", values)
        raise


def _blocks(
    frame: _native.Frame, x: Array, y: Array, row_size: int, n_threads: int
) -> Iterator[tuple[slice, _native.Sample, slice, _native.Sample]]:
    """The smaller sample, whole, with each run of the larger one's rows whose packed copy stays in cache."""
    step, whole = 192 * max(8, _SLAB_NUMBERS // (192 * row_size)), slice(0, None)
    x_is_small = len(x) < len(y)
    small = _pack(frame, "X", x, whole, n_threads) if x_is_small else _pack(frame, "Y", y, whole, n_threads)
    for first in range(0, max(len(x), len(y)), step):
        slab = slice(first, first + step)
        if x_is_small:
            yield whole, small, slab, _pack(frame, "Y", y, slab, n_threads)
        else:
            yield slab, _pack(frame, "X", x, slab, n_threads), whole, small
