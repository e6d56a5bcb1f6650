"""Any kind of rows as a matrix, a sparse matrix or a list of columns."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse

from .arrays import as_array, is_tensor
from .cells import Column
from .checks import Array, as_floats
from .matching import column_labels
from .tables import as_table_or_column, columns_in, is_categorical, read_column, read_floats

_MOST_KEYS = 4096


@dataclass(frozen=True)
class Table:
    """Columns of mixed types. `categorical` has the positions of those that were declared so."""

    columns: Sequence[Column]
    names: tuple[Hashable, ...] | None = None
    categorical: frozenset[int] = frozenset()

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.columns[0]) if self.columns else 0, len(self.columns)


def read_rows(X: Any, keys: Sequence[Hashable] | None = None) -> Array | scipy.sparse.csr_array | Table:
    """X as a float matrix or a sparse one if it is one, else by columns. `keys` choose from rows of dicts."""
    if scipy.sparse.issparse(X):
        return scipy.sparse.csr_array(X.reshape(-1, 1) if X.ndim == 1 else X)
    if isinstance(X, list | tuple):
        if X and all(isinstance(row, Mapping) for row in X):
            keys = sorted({key for row in X for key in row}, key=str) if keys is None else keys
            if len(keys) > _MOST_KEYS:
                raise ValueError(
                    f"The dicts in X are limited to {_MOST_KEYS:,} keys, got {len(keys):,}. "
                    "Encode them first, as by features=DictVectorizer()."
                )
            return Table([[row.get(key) for row in X] for key in keys], tuple(keys))
        return _read_array(_from_list(X))
    if isinstance(X, np.ndarray):
        return _read_array(X)
    if hasattr(X, "iloc") and X.ndim == 2 and len(X) == 1:  # a server's usual call: skip Narwhals' schema
        return Table([[cell] for cell in X.to_numpy(dtype=object)[0]], column_labels(X))
    if (table := as_table_or_column(X)) is not None:
        return _read_table(table, column_labels(X))
    if not hasattr(X, "__array__") and not isinstance(X, range):
        raise TypeError(
            f"X must be a table, an array, a sparse matrix or a list of rows, got {type(X).__name__}."
        )
    return _read_array(as_array(X))


def _from_list(rows: Sequence[Any]) -> Array:
    if rows and is_tensor(rows[0]):
        return as_floats("X", rows)
    cells = np.array(rows, dtype=object)  # a text dtype would turn numbers and blanks into text
    if cells.ndim == 1 and any(isinstance(row, list | tuple | np.ndarray) for row in rows):
        raise ValueError("X is not a rectangular array: its rows differ in length. Encode them first.")
    return cells.astype(np.float64) if set(map(type, cells.flat)) <= {float, int, bool} else cells


def _read_array(X: Any) -> Array | Table:
    if np.ma.isMaskedArray(X) and X.dtype.kind in "fiub":
        X = np.ma.filled(X.astype(np.float64), np.nan)
    is_mixed = X.dtype.kind in "OSUTMm" or bool(X.dtype.names)
    array = np.asarray(X) if is_mixed else as_floats("X", X)
    if array.ndim == 0:
        raise ValueError(f"X must hold rows, but is the single value {array.item()!r}.")
    if array.dtype.names:
        return Table([array[name].tolist() for name in array.dtype.names], array.dtype.names)
    array = array.reshape(len(array), int(np.prod(array.shape[1:])))
    if not is_mixed:
        return array
    return Table([_typed(column) for column in array.T])


def _read_table(table: Any, names: tuple[Hashable, ...] | None) -> Array | Table:
    if (floats := read_floats(table)) is not None:
        return as_floats("X", floats[:, None] if floats.ndim == 1 else floats)
    if len(table.shape) == 2 and len(table) == 1:  # ten times faster than making a Series of each cell
        return Table([[cell] for cell in table.rows(named=True)[0].values()], names)
    columns = columns_in(table)
    categorical = frozenset(place for place, column in enumerate(columns) if is_categorical(column))
    cells = map(read_column, columns)
    return Table([each if isinstance(each, list) else _typed(each) for each in cells], names, categorical)


def _typed(column: Array) -> Column:
    if column.dtype.kind == "m":
        return column / np.timedelta64(1, "s")
    if column.dtype.kind in "fiub":
        return column.astype(np.float64, copy=False)
    return column if column.dtype.kind == "M" else column.tolist()
