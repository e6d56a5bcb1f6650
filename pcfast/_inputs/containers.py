"""Counting, selecting and copying rows while they stay the kind of object that the user passed."""

from __future__ import annotations

import copy
import sys
from importlib.util import find_spec
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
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


def as_table(rows: Array | list[Any], columns: Any, index: Any = None) -> Any:
    """A DataFrame, for a user who has already given us one or a model that was fitted to one."""
    if find_spec("pandas") is None:
        import polars

        return polars.DataFrame(rows, schema=list(columns), orient="row")
    import pandas as pd

    return pd.DataFrame(rows, columns=columns, index=index, copy=False)


class TableForm(NamedTuple):
    """What a numeric table has beside its values and labels: its library, and each column's type.

    A type is the name of a NumPy dtype, or the levels of a pandas categorical and whether they are ordered.
    """

    library: str
    types: list[Any]

    @classmethod
    def of(cls, table: Any) -> TableForm:
        if hasattr(table, "iloc"):
            return cls("pandas", [_pandas_type(dtype) for dtype in table.dtypes])
        frame = nw.from_native(table, eager_only=True)[:0]
        types = [column.to_numpy().dtype.name for column in frame.iter_columns()]
        return cls(str(frame.implementation), types)

    def build(self, rows: Array, columns: Any) -> Any:
        """`rows` as such a table. A column takes its type if that loses nothing."""
        if self.library not in ("pandas", "polars", "pyarrow"):
            raise ValueError(f"{self.library!r} is not a library of tables")
        if find_spec(self.library) is None:  # a saved table, on another machine
            return as_table(rows, columns)
        cells = [_typed(column, kind) for column, kind in zip(rows.T, self.types, strict=True)]
        if self.library != "pandas":
            return nw.from_dict(dict(zip(columns, cells, strict=True)), backend=self.library).to_native()  # type: ignore[arg-type]
        import pandas as pd

        return pd.DataFrame(dict(enumerate(cells))).set_axis(columns, axis=1)


def _pandas_type(dtype: Any) -> Any:
    if hasattr(dtype, "categories"):
        return [dtype.categories.tolist(), bool(dtype.ordered)]
    return getattr(dtype, "numpy_dtype", dtype).name if dtype.kind in "iub" else "float64"


def _typed(column: Array, kind: Any) -> Any:
    if isinstance(kind, str):
        with np.errstate(invalid="ignore"):
            typed = column.astype(kind if np.dtype(kind).kind in "iub" else column.dtype)
        return typed if (typed == column).all() else column.copy()
    import pandas as pd

    levels, ordered = kind
    found = column[:, None] == np.array(levels)
    return (
        pd.Categorical.from_codes(found.argmax(axis=1), levels, ordered)
        if found.any(axis=1).all()
        else column
    )
