"""Lists, tensors, tables and columns as NumPy arrays, in which a blank stays a blank and a date a date."""

from __future__ import annotations

import numbers
import sys
from datetime import date
from decimal import Decimal
from typing import Any

import numpy as np
from numpy.typing import NDArray

_NEVER_TABLES = (np.ndarray, np.generic, list, tuple, range, numbers.Number, str)


def is_tensor(value: Any) -> bool:
    """Whether this is a torch tensor. Whoever has one has imported torch."""
    return isinstance(value, getattr(sys.modules.get("torch"), "Tensor", ()))


def is_blank(cell: Any) -> bool:
    """Whether this is None, NaN, NaT or pandas' NA."""
    if isinstance(cell, float | np.generic | date | Decimal):
        return bool(cell != cell)
    return cell is None or cell is getattr(sys.modules.get("pandas"), "NA", None)


def as_array(value: Any) -> NDArray[Any]:
    """`np.asarray` for all kinds of input. Floats that NumPy lacks, such as bfloat16, become float32."""
    if is_tensor(value):
        return _from_tensor(value)
    if isinstance(value, list | tuple) and value and is_tensor(value[0]):
        return np.asarray([as_array(row) for row in value])
    if not isinstance(value, _NEVER_TABLES):
        from . import tables  # only now, as arrays need not wait for Narwhals

        if (table := tables.as_table_or_column(value)) is not None:
            return tables.read_array(table)
    array = np.asarray(value)
    is_foreign_float = array.dtype.kind == "V" and np.can_cast(array.dtype, np.float32)  # JAX's
    return array.astype(np.float32) if is_foreign_float else array


def as_cells(value: Any) -> NDArray[Any]:
    """Names, such as classes or groups, as an object array of Python values with None for every blank."""
    from . import tables

    if (table := tables.as_table_or_column(value)) is not None:
        cells = tables.read_cells(table)
    elif isinstance(value, list | tuple):
        cells = np.array(value, dtype=object)  # a common dtype would turn numbers and blanks into text
    else:
        cells = np.ma.getdata(as_array(value)).astype(object)
        cells[np.ma.getmaskarray(value) if np.ma.isMaskedArray(value) else False] = None
    plain = (cell if type(cell) in (str, int) else _plain(cell) for cell in cells.flat)
    return np.fromiter(plain, object, cells.size).reshape(cells.shape)


def row_shape(value: Any) -> tuple[int, ...]:
    """The shape of one row of numeric input that has passed its checks. A vector's rows have none."""
    shape = tuple(getattr(value, "shape", ()))
    if len(shape) < 2:  # a column may hold vectors
        shape = as_array(value[:1] if isinstance(value, list) else value).shape
    return shape[1:]


def _plain(cell: Any) -> Any:
    if is_blank(cell):
        return None
    return cell.item() if isinstance(cell, np.generic) or is_tensor(cell) else cell


def _from_tensor(tensor: Any) -> NDArray[Any]:
    tensor = tensor.dequantize() if tensor.is_quantized else tensor.detach()
    is_narrow = tensor.is_floating_point() and tensor.element_size() < 4
    return (tensor.float() if is_narrow else tensor).numpy(force=True)
