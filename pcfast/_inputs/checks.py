"""Checks at the public door: every usual form of numeric input in, clean arrays out."""

from __future__ import annotations

import math
from datetime import date, time, timedelta
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from .arrays import as_array, is_blank

Array = NDArray[Any]

_FLOAT32, _FLOAT64 = np.dtype(np.float32), np.dtype(np.float64)
_SCAN_ELEMENTS = 1 << 20
_TEXTS, _TIMES = (str, bytes), (date, time, timedelta, np.datetime64, np.timedelta64)


def as_floats(name: str, value: Any, *, dtype: DTypeLike | None = None) -> Array:
    """`value` as a C-ordered float array of any shape, copied only if it has to be.

    Without `dtype`, float32 and float16 become float32 and all else float64. Missing entries become NaN.
    """
    array = value if type(value) is np.ndarray and value.dtype.kind != "V" else _as_array(name, value)
    kind = array.dtype.kind
    if kind == "c":
        raise ValueError(f"{name} holds complex numbers. Complex data not supported.")
    if kind == "O":
        array = _numeric_cells(name, array)
    elif kind not in "fiub":
        held = "text" if kind in "SUT" else f"{array.dtype} values"
        raise ValueError(f"{name} must be numeric, but holds {held}.")
    if dtype is None:
        dtype = _FLOAT32 if kind == "f" and array.itemsize <= 4 else _FLOAT64
    try:
        array = np.asarray(array, dtype=dtype, order="C")
    except (TypeError, ValueError) as error:
        raise type(error)(f"{name} must be numeric: {error}") from error
    return array if array.flags.aligned else array.copy()


def _numeric_cells(name: str, cells: Array) -> Array:
    """The cells with NaN for blanks. NumPy would read "1.5" as a number, and not say where a date is."""
    types = set(map(type, cells.flat))
    if types <= {float, int, bool, type(None)}:
        return cells
    if any(issubclass(each, complex | np.complexfloating) for each in types):
        raise ValueError(f"{name} holds complex numbers. Complex data not supported.")
    table = np.atleast_1d(cells)
    for position, cell in enumerate(table.flat):
        if isinstance(cell, _TEXTS + _TIMES) and not is_blank(cell):
            row, column = divmod(position, table.size // len(table))
            held = f"text: {cell[:40]!r}" if isinstance(cell, _TEXTS) else f"a time: {cell}"
            raise ValueError(f"{name} must be numeric, but holds {held} in row {row} (column {column}).")
    return np.where(np.frompyfunc(is_blank, 1, 1)(cells), np.nan, cells)


def _as_array(name: str, value: Any) -> Array:
    if value is None:
        raise ValueError(f"{name} is None, but an array is needed.")
    if hasattr(type(value), "nnz"):  # a DataFrame's columns are attributes too
        raise TypeError(f"{name} is sparse, and sparse input is not supported. Use its .toarray().")
    if isinstance(value, np.ndarray) and hasattr(value, "mask") and np.any(value.mask):
        raise ValueError(f"{name} has masked entries. Fill them or drop their rows.")
    try:
        return as_array(value)
    except (ValueError, RuntimeError, TypeError) as error:
        raise ValueError(f"{name} is not a rectangular array of numbers: {error}") from error


def as_rows(
    name: str, value: Any, *, dtype: DTypeLike | None = None, finite: bool = True, flatten: bool = True
) -> Array:
    """`value` as a non-empty matrix, as in `as_floats`. A vector becomes one column, and images flat rows.

    `finite=False` leaves the search for NaN and inf to a caller that reads every entry anyway.
    """
    rows = as_floats(name, value, dtype=dtype)
    if rows.ndim == 1:
        rows = rows[:, None]
    elif rows.ndim > 2 and flatten:
        rows = rows.reshape(len(rows), math.prod(rows.shape[1:]))
    if rows.ndim != 2:
        raise ValueError(f"{name} must have shape (rows, features), but has shape {rows.shape}.")
    if rows.size == 0:
        lacking = "feature(s)" if len(rows) else "sample(s)"
        raise ValueError(
            f"{name} is empty: it has 0 {lacking} (shape={rows.shape}) while a minimum of 1 is required."
        )
    if finite:
        require_finite(name, rows)
    return rows


def as_vector(name: str, value: Any, *, length: int | None = None, allow_nan: bool = False) -> Array:
    """`value`, a vector or a single column, as a float64 vector."""
    rows = as_rows(name, value, dtype=_FLOAT64, finite=False, flatten=False)
    if rows.shape[1] != 1:
        raise ValueError(f"{name} must hold one number a row, but has shape {rows.shape}.")
    if length is not None and len(rows) != length:
        raise ValueError(f"{name} has {len(rows)} entries, but {length} are needed.")
    require_finite(name, rows, allow_nan=allow_nan)
    return rows[:, 0]


def require_finite(name: str, rows: Array, *, allow_nan: bool = False, first_row: int = 0) -> None:
    """Refuse a matrix that holds NaN or inf, naming the first such row. Rows count from `first_row`."""
    step = max(1, _SCAN_ELEMENTS // rows.shape[1])
    for start in range(0, len(rows), step):
        block = rows[start : start + step]
        good = ~np.isinf(block) if allow_nan else np.isfinite(block)
        if not good.all():
            row, column = np.argwhere(~good)[0]
            found = "NaN" if np.isnan(block[row, column]) else "inf"
            raise ValueError(f"{name} contains {found} in row {first_row + start + row} (column {column}).")


def as_pairs(name: str, value: Any, n_rows: int) -> Array:
    """`value` as ordered pairs of row positions, shape (pairs, 2). The first row of a pair ranks higher."""
    pairs = as_floats(name, value, dtype=_FLOAT64)
    if pairs.ndim != 2 or pairs.shape[1] != 2 or not len(pairs):
        raise ValueError(f"{name} must have shape (pairs, 2) with at least one pair, got {pairs.shape}.")
    valid = (pairs >= 0) & (pairs < n_rows) & (pairs == np.floor(pairs))
    if not valid.all():
        row, column = np.argwhere(~valid)[0]
        raise ValueError(
            f"{name} must hold row positions from 0 to {n_rows - 1}, "
            f"but pair {row} holds {pairs[row, column]:g}."
        )
    same = np.flatnonzero(pairs[:, 0] == pairs[:, 1])
    if len(same):
        raise ValueError(f"{name} compares a row with itself in pair {same[0]}.")
    return pairs.astype(np.intp)
