"""A numeric matrix as a table again, with the library and the column types that it came with."""

from __future__ import annotations

from importlib.util import find_spec
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np

from .checks import Array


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
