"""Counting, selecting and copying rows while they stay the kind of object that the user passed."""

from __future__ import annotations

import copy
import sys
from typing import Any

import numpy as np
import scipy.sparse

from .checks import Array


def as_container(X: Any) -> Any:
    """X itself if it can be counted and sliced, else its array."""
    if scipy.sparse.issparse(X) or isinstance(X, list | tuple):
        return X
    if hasattr(X, "__len__") and hasattr(X, "__getitem__") and not isinstance(X, str | bytes | dict):
        return X
    if hasattr(X, "__array__"):
        return np.asarray(X)
    raise TypeError(
        f"X must be a table, an array, a sparse matrix or a list of rows, got {type(X).__name__}."
    )


def shape_of(rows: Any) -> tuple[int, ...]:
    """The shape, which for a list is (rows, columns) if its rows are lists too."""
    if hasattr(rows, "shape"):
        return tuple(rows.shape)
    is_nested = len(rows) and isinstance(rows[0], list | tuple | np.ndarray)
    return (len(rows), len(rows[0])) if is_nested else (len(rows),)


def take_rows(rows: Any, positions: slice | Array) -> Any:
    """Some of the rows, by position."""
    if hasattr(rows, "iloc"):
        return rows.iloc[positions]
    if scipy.sparse.issparse(rows):
        return rows.tocsr()[positions].asformat(rows.format)
    if isinstance(positions, slice):
        return rows[positions]
    if isinstance(rows, list | tuple):
        return [rows[position] for position in positions]
    return rows.take(positions) if hasattr(rows, "to_pylist") else rows[positions]


def copy_rows(rows: Any) -> Any:
    """A copy that a black box may write to. Arrow's objects cannot be changed, and need none."""
    if isinstance(rows, list | tuple):
        return type(rows)(map(copy.copy, rows))
    if hasattr(rows, "iloc"):  # from version 3, pandas copies on write
        return rows.copy(deep=int(sys.modules["pandas"].__version__.partition(".")[0]) < 3)
    return rows.copy() if hasattr(type(rows), "copy") else rows.clone() if hasattr(rows, "clone") else rows
