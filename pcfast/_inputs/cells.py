"""What a column's cells hold, and those cells as numbers, times, vectors or texts."""

from __future__ import annotations

import numbers
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from typing import Any, Literal, TypeAlias

import numpy as np

from .arrays import is_blank
from .checks import Array

Kind: TypeAlias = Literal["numbers", "times", "vectors", "texts", "blank"]
Column: TypeAlias = Array | list[Any]  # floats, datetime64, or Python values
_NUMBERS = (numbers.Real, Decimal, np.bool_, timedelta, time)
_SEQUENCES = (list, tuple, np.ndarray)
_SECOND = np.timedelta64(1, "s")


def kind_of(column: Column) -> Kind:
    """What a column holds, by the types of its cells. Text is never parsed."""
    if isinstance(column, np.ndarray):
        return "blank" if np.isnan(column).all() else "times" if column.dtype.kind == "M" else "numbers"
    types = {type(cell) for cell in column if type(cell) is str or not is_blank(cell)}
    if not types:
        return "blank"
    if all(issubclass(each, _NUMBERS) for each in types):
        return "numbers"
    if all(issubclass(each, _SEQUENCES) for each in types) and _are_vectors(column):
        return "vectors"
    return "times" if all(issubclass(each, date | np.datetime64) for each in types) else "texts"


def _are_vectors(column: Column) -> bool:
    """Whether these are floats of one length, as embeddings are. Lists of tags or codes are read as text."""
    cells = [cell for cell in column if not is_blank(cell)]
    return len(set(map(len, cells))) == 1 and all(np.asarray(cell).dtype.kind == "f" for cell in cells[:100])


def as_vectors(column: Column, length: int) -> Array:
    """The cells as the rows of a matrix, with NaN for blanks."""
    vectors = np.full((len(column), length), np.nan)
    for row, cell in enumerate(column):
        if isinstance(cell, _SEQUENCES) and np.size(cell) == length:
            vectors[row] = np.ravel(cell)
        elif not is_blank(cell):
            raise ValueError(f"held vectors of {length} numbers in the fit, but now holds {cell!r:.60}")
    return vectors


def as_numbers(column: Column) -> Array | list[float]:
    """The cells as floats, with NaN for blanks. Durations and times of day count in seconds."""
    if isinstance(column, np.ndarray) and column.dtype.kind == "f":
        return column
    return [cell if type(cell) in (float, int) else _number(cell) for cell in column]


def _number(cell: Any) -> float:
    if is_blank(cell):
        return np.nan
    if isinstance(cell, timedelta | np.timedelta64):
        return float(np.timedelta64(cell) / _SECOND)
    if isinstance(cell, time):
        return 3600 * cell.hour + 60 * cell.minute + cell.second + cell.microsecond / 1e6
    if not isinstance(cell, _NUMBERS):
        raise ValueError(f"held numbers in the fit, but now holds {cell!r:.60}")
    return float(cell)  # type: ignore[arg-type]


def as_seconds(column: Column) -> Array:
    """Times as whole seconds since 1970, with NaN for blanks. Those with a time zone count in UTC."""
    if not isinstance(column, np.ndarray) or column.dtype.kind != "M":
        column = np.array([_instant(cell) for cell in column], dtype="datetime64[s]")
    return (column.astype("datetime64[s]") - np.datetime64(0, "s")) / _SECOND


def _instant(cell: Any) -> Any:
    if is_blank(cell):
        return None
    if not isinstance(cell, date | np.datetime64):
        raise ValueError(f"held dates in the fit, but now holds {cell!r:.60}")
    return cell.astimezone(UTC).replace(tzinfo=None) if isinstance(cell, datetime) and cell.tzinfo else cell


def as_texts(column: Column) -> list[str]:
    """The cells as text, with "" for blanks."""
    return [cell if type(cell) is str else _text(cell) for cell in column]


def _text(cell: Any) -> str:
    if is_blank(cell):
        return ""
    if isinstance(cell, float | np.floating) and float(cell).is_integer():
        return str(int(cell))  # a blank elsewhere in the column turns the code 1 into 1.0
    if isinstance(cell, bytes):
        return cell.decode(errors="replace")
    if isinstance(cell, _SEQUENCES):
        return " ".join(map(_text, cell))
    return str(cell)
