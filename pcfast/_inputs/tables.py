"""pandas, Polars and Arrow objects, read through Narwhals a column at a time.

Their own conversions to NumPy force all columns into one dtype, which turns dates and blanks into numbers.
"""

from __future__ import annotations

import sys
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import NDArray

_WIDER_THAN_NUMPY = (nw.Int128, nw.UInt128)


def as_table_or_column(value: Any) -> nw.DataFrame[Any] | nw.Series[Any] | None:
    """`value` in Narwhals' interface, or None if it is neither a table nor a column."""
    pandas, arrow = sys.modules.get("pandas"), sys.modules.get("pyarrow")
    if pandas and isinstance(value, pandas.Index | pandas.api.extensions.ExtensionArray):
        value = pandas.Series(value)
    elif pandas and isinstance(value, pandas.DataFrame) and not value.columns.is_unique:
        value = value.set_axis(range(value.shape[1]), axis=1)
    elif arrow and isinstance(value, arrow.Array):
        value = arrow.chunked_array([value])
    elif arrow and isinstance(value, arrow.RecordBatch):
        value = arrow.table(value)
    found = nw.from_native(value, eager_only=True, allow_series=True, pass_through=True)
    return found if isinstance(found, nw.DataFrame | nw.Series) else None


def columns_in(table: nw.DataFrame[Any] | nw.Series[Any]) -> list[Any]:
    return [table] if isinstance(table, nw.Series) else list(table.iter_columns())


def is_categorical(column: nw.Series[Any]) -> bool:
    return isinstance(column.dtype, nw.Categorical | nw.Enum)


def read_floats(table: nw.DataFrame[Any] | nw.Series[Any]) -> NDArray[Any] | None:
    """A table of plain numbers as floats, with NaN for blanks, or None if it holds anything else.

    They are float32 only if no column is an integer or a wider float.
    """
    dtypes = [table.dtype] if isinstance(table, nw.Series) else _distinct_dtypes(table)
    if not all(each.is_float() or each.is_integer() or each == nw.Boolean for each in dtypes):
        return None
    is_narrow = all(each.is_float() and each != nw.Float64 for each in dtypes)
    dtype = np.float32 if is_narrow else np.float64
    if isinstance(table, nw.Series):
        return _numbers(table, dtype)
    if len(dtypes) == 1 and dtypes[0] in (nw.Float32, nw.Float64):  # one block, which may need no copy
        return table.to_numpy().astype(dtype, copy=False)
    return np.array([_numbers(column, dtype) for column in columns_in(table)], dtype).T.reshape(table.shape)


def read_column(column: nw.Series[Any]) -> NDArray[Any] | list[Any]:
    """Floats, datetime64 in UTC or timedelta64 if the column has such a type, else its cells."""
    if (floats := read_floats(column)) is not None:
        return floats
    if column.dtype in (nw.Datetime, nw.Duration):
        return column.to_numpy()
    if column.dtype in (nw.Array, nw.List) and not column.null_count():
        return list(column.to_numpy())  # an embedding stays in NumPy
    return column.to_list()


def read_array(table: nw.DataFrame[Any] | nw.Series[Any]) -> NDArray[Any]:
    """As `read_floats`, or else the cells. A lone column of vectors is a matrix."""
    if (floats := read_floats(table)) is not None:
        return floats
    if isinstance(table, nw.Series) and table.dtype in (nw.Array, nw.List, nw.Object):
        cells = read_column(table)
        if len(cells) and isinstance(cells[0], list | np.ndarray):
            return np.array(cells)
    return read_cells(table)


def read_cells(table: nw.DataFrame[Any] | nw.Series[Any]) -> NDArray[Any]:
    """Python values in an object array of the table's shape."""
    cells = [np.fromiter(column.to_list(), object, len(column)) for column in columns_in(table)]
    return np.array(cells, object).T.reshape(table.shape)


def _distinct_dtypes(table: nw.DataFrame[Any]) -> list[Any]:
    native = table.to_native()
    if table.implementation.is_pandas() and len(set(native.dtypes.tolist())) == 1:
        return [table[:, 0].dtype]  # a schema takes 5 µs a column, which is long beside a kernel
    return list(dict.fromkeys(table.schema.dtypes()))


def _numbers(column: nw.Series[Any], dtype: type) -> NDArray[Any]:
    array = (column.cast(nw.Float64) if column.dtype in _WIDER_THAN_NUMPY else column).to_numpy()
    if array.dtype.kind == "O":  # booleans with blanks
        array = np.where(column.is_null().to_numpy(), np.nan, array)
    return array.astype(dtype, copy=False)
