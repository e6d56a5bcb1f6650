"""RowEncoder: rows of any usual kind as a dense, finite matrix of modest width."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse

from .._runtime.threads import blas_threads
from .cells import Column, as_numbers, as_texts, kind_of
from .checks import Array, require_finite
from .columns import Table, read_rows
from .matching import column_labels
from .parts import Categories, Dates, Numbers, SparseAxes, Text, Vectors

Part = Categories | Dates | Vectors | Text

_MOST_CATEGORIES = 40  # a column with more distinct values is also read as text
_SPARSE_WIDTH = 100
_TEXT_WIDTH_IN_TABLE = 32


@dataclass(frozen=True)
class RowEncoder:
    """Encodes each column by the type that it had in the fit. Finite numeric matrices pass unchanged.

    A wide sparse matrix has `sparse` alone. Otherwise the output is `numbers`, then each of `others`.
    """

    n_columns: int
    names: tuple[Hashable, ...] | None
    numbers: Numbers | None = None
    others: tuple[Part, ...] = ()
    sparse: SparseAxes | None = None

    @classmethod
    def fit_transform(cls, X: Any) -> tuple[RowEncoder, Array]:
        """The encoder for X's columns, and X encoded. No label is involved."""
        rows = read_rows(X)
        n_rows, n_columns = rows.shape
        names = rows.names if isinstance(rows, Table) else column_labels(X)
        if not n_rows or not n_columns:
            return cls(n_columns, names), np.empty((n_rows, 0))
        if scipy.sparse.issparse(rows):
            if n_columns > _SPARSE_WIDTH:
                with blas_threads(1):
                    encoder = cls(n_columns, names, sparse=SparseAxes.fit(_without_inf(rows), _SPARSE_WIDTH))
                return encoder, encoder._encode(rows)
            rows = read_rows(rows.toarray())  # type: ignore[union-attr]
        if isinstance(rows, Table):
            encoder = cls(n_columns, names, *_fit_table(rows))
            return encoder, encoder._encode(rows)
        has_blanks = _has_blanks(rows)
        numbers = Numbers.fit(np.arange(n_columns), rows, has_blanks)
        return cls(n_columns, names, numbers), numbers(rows, has_blanks)

    @property
    def is_numeric(self) -> bool:
        """Whether the output starts with X's own columns, with their blanks filled."""
        return self.numbers is not None and len(self.numbers.columns) == self.n_columns

    def transform(self, X: Any) -> Array:
        """New rows encoded, each on its own. A table's columns must already be in the order of the fit."""
        rows = read_rows(X, self.names)
        if rows.shape[1] != self.n_columns:
            raise ValueError(f"X has {rows.shape[1]} column(s), but the fit had {self.n_columns} column(s).")
        return self._encode(rows) if rows.shape[0] else np.empty((0, 0))

    def _encode(self, rows: Any) -> Array:
        if self.sparse is not None:
            if isinstance(rows, Table):
                rows = np.array([self._read(as_numbers, rows, place) for place in range(self.n_columns)]).T
            return self.sparse(_without_inf(scipy.sparse.csr_array(rows)))
        if scipy.sparse.issparse(rows):
            rows = read_rows(rows.toarray())
        if not isinstance(rows, Table):
            if self.numbers is not None and self.is_numeric:
                return self.numbers(rows, _has_blanks(rows))
            rows = Table(list(rows.T))
        blocks = [np.empty((rows.shape[0], 0))]
        if self.numbers is not None:
            places = self.numbers.columns.tolist()
            values = np.array([self._read(as_numbers, rows, place) for place in places], np.float64).T
            blocks.append(self.numbers(values, _has_blanks(values, places)))
        blocks += [self._read(part, rows, part.column) for part in self.others]
        return np.concatenate(blocks, axis=1, out=np.empty((len(blocks[0]), sum(b.shape[1] for b in blocks))))

    def _read(self, convert: Callable[[Column], Any], table: Table, place: int) -> Any:
        try:
            return convert(table.columns[place])
        except ValueError as error:
            name = place if self.names is None else self.names[place]
            raise ValueError(f"Column {name!r} of X {error}.") from None


def _fit_table(table: Table) -> tuple[Numbers | None, tuple[Part, ...]]:
    numeric: list[int] = []
    others: list[Part] = []
    free_texts: dict[int, list[str]] = {}
    for place, cells in enumerate(table.columns):
        kind = "texts" if place in table.categorical else kind_of(cells)
        if kind == "numbers":
            numeric.append(place)
        elif kind == "times":
            others.append(Dates.fit(place, cells))
        elif kind == "vectors":
            others.append(Vectors.fit(place, cells))
        elif kind == "texts":
            counts = Counter(texts := as_texts(cells))
            if (common := Categories.fit(place, counts)).categories:  # words cannot tell "A+" from "A-"
                others.append(common)
            if len(counts) > min(_MOST_CATEGORIES, len(texts) / 2):
                free_texts[place] = texts
    is_all_text = not numeric and all(part.column in free_texts for part in others)
    width = _SPARSE_WIDTH if is_all_text else _TEXT_WIDTH_IN_TABLE
    with blas_threads(1):
        for place, texts in free_texts.items():
            others.append(Text.fit(place, texts, max(8, width // len(free_texts))))
    if not numeric:
        return None, tuple(others)
    values = np.array([as_numbers(table.columns[place]) for place in numeric], np.float64).T
    return Numbers.fit(np.array(numeric), values, _has_blanks(values, numeric)), tuple(others)


def _has_blanks(values: Array, columns: list[int] | None = None) -> bool:
    """Whether there is a NaN. Refuses inf, naming its place among `columns`."""
    try:
        require_finite("X", values)
    except ValueError:
        if np.isinf(values).any():
            row, place = np.argwhere(np.isinf(values))[0]
            column = place if columns is None else columns[place]
            raise ValueError(f"X contains inf in row {row} (column {column}).") from None
        return True
    return False


def _without_inf(matrix: Any) -> scipy.sparse.csr_array:
    if matrix.dtype.kind == "c":
        raise ValueError("X holds complex numbers. Complex data not supported.")
    if len(found := np.flatnonzero(np.isinf(matrix.data))):
        row = np.searchsorted(matrix.indptr, found[0], side="right") - 1
        raise ValueError(f"X contains inf in row {row} (column {matrix.indices[found[0]]}).")
    return matrix
