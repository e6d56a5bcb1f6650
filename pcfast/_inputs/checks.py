"""Checks at the public door: every usual form of input in, clean arrays and options out."""

from __future__ import annotations

import math
import numbers
from collections.abc import Collection, Hashable
from datetime import date, timedelta
from itertools import pairwise
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import DTypeLike, NDArray

Array = NDArray[Any]
Seed: TypeAlias = "int | np.integer[Any] | np.random.Generator | np.random.RandomState | None"

_FLOAT32, _FLOAT64 = np.dtype(np.float32), np.dtype(np.float64)
_SCAN_ELEMENTS = 1 << 20


def as_floats(name: str, value: Any, *, dtype: DTypeLike | None = None) -> Array:
    """`value` as a C-ordered float array of any shape, copied only if it has to be.

    Without `dtype`, float32 and float16 become float32 and all else float64. Missing entries become NaN.
    """
    array = value if type(value) is np.ndarray else _as_array(name, value)
    kind = array.dtype.kind
    if kind == "c":
        raise ValueError(f"{name} holds complex numbers. Complex data not supported.")
    if kind == "O":
        _refuse_non_numbers(name, array)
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


def _refuse_non_numbers(name: str, objects: Array) -> None:
    """NumPy would read "1.5" as a number, and would not say where a date is."""
    table = np.atleast_1d(objects)
    for position, entry in enumerate(table.flat):
        if isinstance(entry, str | bytes | date | timedelta):
            row, column = divmod(position, table.size // len(table))
            held = f"text: {entry[:40]!r}" if isinstance(entry, str | bytes) else f"a time: {entry}"
            raise ValueError(f"{name} must be numeric, but holds {held} in row {row} (column {column}).")


def _as_array(name: str, value: Any) -> Array:
    if value is None:
        raise ValueError(f"{name} is None, but an array is needed.")
    if hasattr(type(value), "nnz"):  # a DataFrame's columns are attributes too
        raise TypeError(f"{name} is sparse, and sparse input is not supported. Use its .toarray().")
    if isinstance(value, np.ndarray) and hasattr(value, "mask") and np.any(value.mask):
        raise ValueError(f"{name} has masked entries. Fill them or drop their rows.")
    try:
        array = np.asarray(value)
    except (ValueError, RuntimeError, TypeError) as error:
        raise ValueError(f"{name} is not a rectangular array of numbers: {error}") from error
    if array.dtype.kind == "O" and hasattr(value, "isna"):
        return np.where(np.asarray(value.isna()), np.nan, array)  # pandas' NA has no float value
    return array


def as_rows(name: str, value: Any, *, dtype: DTypeLike | None = None, finite: bool = True) -> Array:
    """`value` as a non-empty matrix, as in `as_floats`. A vector becomes one column.

    `finite=False` leaves the search for NaN and inf to a caller that reads every entry anyway.
    """
    rows = as_floats(name, value, dtype=dtype)
    if rows.ndim == 1:
        rows = rows[:, None]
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
    rows = as_rows(name, value, dtype=_FLOAT64, finite=False)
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


def labels_of(value: Any, axis: Literal["index", "columns"]) -> Any:
    """The row or column labels of a pandas object, or the column names of a Polars or Arrow table."""
    if hasattr(value, "iloc"):
        return getattr(value, axis, None)
    names = getattr(getattr(value, "schema", None), "names", None) if axis == "columns" else None
    return None if names is None else np.array(names() if callable(names) else names, dtype=object)


def positions_of(labels: Any, among: Any) -> Array | None:
    """Where each of `labels` is `among` the others, or None if the two cannot be paired one to one."""
    if len(labels) != len(among):
        return None
    if not hasattr(among, "get_indexer"):
        if list(labels) == list(among):
            return np.arange(len(among))
        places = {label: place for place, label in enumerate(among)}
        order = np.array([places.get(label, -1) for label in labels])
    else:
        import pandas as pd  # already loaded, as `among` is one of its objects

        if not isinstance(labels, pd.Index) and list(labels) == among.tolist():  # far quicker than an Index
            return np.arange(len(among))
        labels = labels if isinstance(labels, pd.Index) else pd.Index(labels, dtype=object)
        if among.equals(labels):
            return np.arange(len(among))
        order = among.get_indexer(labels) if among.is_unique else np.array([-1])
    return order if (np.sort(order) == np.arange(len(order))).all() else None


def column_labels(value: Any) -> tuple[Hashable, ...] | None:
    """A DataFrame's column labels as plain Python values, else None."""
    columns = labels_of(value, "columns")
    return None if columns is None else tuple(columns.tolist())


def match_labels(name: str, value: Any, axis: Literal["index", "columns"], labels: Any, owner: str) -> Any:
    """`value` with its rows or columns in the order of `labels`, which belong to the argument `owner`.

    If either side has no labels, position decides. Labels that cannot be paired one to one are refused.
    """
    own = None if labels is None else labels_of(value, axis)
    if own is None:
        return value
    order = positions_of(labels, own)
    if order is None:
        what = "row" if axis == "index" else "column"
        advice = f"Give both the same labels, or pass {name}.to_numpy() to pair {what}s by position."
        if (name, axis) == ("y", "index") and len(own) < len(labels):
            advice = f"Put NaN where a row has no label, as y.reindex({owner}.index) does."
        raise ValueError(f"The {what} labels of {name} do not match those of {owner}. {advice}")
    if (np.diff(order) == 1).all():
        return value
    return value.take(order, axis=axis) if hasattr(value, "iloc") else value.select(own[order].tolist())


def require_one_row_order(unlabelled: str, **arguments: Any) -> None:
    """Refuse pandas objects whose rows differ, when the argument that sets their order has no labels."""
    indexes = [(name, labels_of(value, "index")) for name, value in arguments.items()]
    for (first, ours), (second, theirs) in pairwise(each for each in indexes if each[1] is not None):
        if not ours.equals(theirs):
            raise ValueError(
                f"The row labels of {second} do not match those of {first}, and {unlabelled} has none to "
                f"say which order it follows. Give it an index, or pass {second}.to_numpy() to pair rows by "
                "position."
            )


def check_number(name: str, value: Any, *, allow_zero: bool = False) -> float:
    """A finite number above zero, or from zero."""
    is_number = isinstance(value, float | numbers.Real) and not isinstance(value, bool)
    if not (is_number and math.isfinite(value) and (value > 0 or (allow_zero and value == 0))):
        bound = "of at least 0" if allow_zero else "above 0"
        raise ValueError(f"{name} must be a finite number {bound}, got {value!r}.")
    return float(value)


def check_count(name: str, value: Any, *, minimum: int = 1, maximum: int | None = None) -> int:
    """A whole number within the bounds."""
    if not isinstance(value, int | np.integer) or isinstance(value, bool) or value < minimum:
        raise ValueError(f"{name} must be a whole number of at least {minimum}, got {value!r}.")
    if maximum is not None and value > maximum:
        raise ValueError(f"{name} is limited to {maximum:,}, got {value:,}.")
    return int(value)


def check_flag(name: str, value: Any) -> bool:
    """True or False, and nothing that merely converts to them, such as "no"."""
    if not isinstance(value, bool | np.bool_):
        raise ValueError(f"{name} must be True or False, got {value!r}.")
    return bool(value)


def check_choice(name: str, value: Any, choices: Collection[str]) -> str:
    """One of the named options."""
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, got {value!r}.")
    return value


def as_generator(random_state: Seed) -> np.random.Generator:
    """A NumPy generator from None, a seed, a Generator or a RandomState."""
    if isinstance(random_state, np.random.RandomState):
        random_state = random_state.randint(2**31 - 1)
    try:
        return np.random.default_rng(random_state)
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"random_state must be None, a whole number from 0 or a NumPy generator, got {random_state!r}."
        ) from error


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
