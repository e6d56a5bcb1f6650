"""The fitted encoding of each kind of column. All are plain arrays, quick on one row and easy to save."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import repeat
from typing import Any

import numpy as np
import scipy.sparse

from .arrays import is_blank
from .cells import Column, as_seconds, as_texts, as_vectors
from .checks import Array

_RAREST_CATEGORY = 0.01  # as a share of the rows
_MEDIAN_ROWS = 256
_AXES_ROWS = 20_000
_AXES_COLUMNS = 20_000

_HASHED_COLUMNS = 2**20
_DAY = 86_400
_PERIODS = np.array([365.2425 * _DAY, 7 * _DAY, _DAY])
# Chinese and Japanese put no spaces between words, so each of their characters counts as one.
_WORD = r"[\u3040-\u30ff\u3400-\u9fff]|[^\W\u3040-\u30ff\u3400-\u9fff]+|[^\w\s\x00-\x7f]|[!?]"
WORD_PATTERNS = (_WORD,)  # a saved model may name only these, so keep each one that was released


def _spread_rows(n_rows: int, limit: int) -> slice:
    return slice(None, None, -(-n_rows // limit))


@dataclass(frozen=True)
class Numbers:
    """Numeric columns. Blanks take the median, and the columns at `flagged` also say where they were."""

    columns: Array
    fill: Array
    flagged: Array

    @classmethod
    def fit(cls, columns: Array, values: Array, has_blanks: bool) -> Numbers:
        sample = np.sort(values[_spread_rows(len(values), _MEDIAN_ROWS)], axis=0)
        fill = sample[len(sample) // 2].astype(np.float64)
        first_with_pattern: dict[bytes, int] = {}
        for place in np.flatnonzero(np.isnan(values).any(axis=0)) if has_blanks else ():
            blank = np.isnan(values[:, place])
            fill[place] = 0 if blank.all() else np.median(values[~blank, place])
            first_with_pattern.setdefault(blank.tobytes(), int(place))
        return cls(columns, fill, np.array(list(first_with_pattern.values()), dtype=np.intp))

    def __call__(self, values: Array, has_blanks: bool) -> Array:
        if not has_blanks and not len(self.flagged):
            return values
        blank = np.isnan(values)
        return np.hstack([np.where(blank, self.fill.astype(values.dtype), values), blank[:, self.flagged]])


@dataclass(frozen=True)
class Categories:
    """One-hot columns for the common values, of which blank may be one. Rare and unseen values are all 0."""

    column: int
    categories: tuple[str, ...]

    @classmethod
    def fit(cls, column: int, counts: Counter[str]) -> Categories:
        least = max(2, _RAREST_CATEGORY * counts.total())
        return cls(column, tuple(sorted(value for value, count in counts.items() if count >= least)))

    @cached_property
    def _codes(self) -> dict[str, int]:
        return {category: code for code, category in enumerate(self.categories)}

    def __call__(self, cells: Column) -> Array:
        codes = self._codes
        found = np.fromiter(map(codes.get, as_texts(cells), repeat(-1)), np.intp, len(cells))
        return found[:, None] == np.arange(len(codes))


@dataclass(frozen=True)
class Dates:
    """The time itself, its phase in the year, week and day, and flags for weekends and blanks."""

    column: int
    fill: float
    periods: Array

    @classmethod
    def fit(cls, column: int, cells: Column) -> Dates:
        return cls(column, float(np.nanquantile(as_seconds(cells), 0.5, method="lower")), _PERIODS)

    def __call__(self, cells: Column) -> Array:
        seconds = as_seconds(cells)[:, None]
        blank = np.isnan(seconds)
        seconds = np.where(blank, self.fill, seconds)
        angles = seconds % self.periods * (2 * np.pi / self.periods)
        is_weekend = (seconds // _DAY + 3) % 7 >= 5  # 1970 began on a Thursday
        return np.hstack([seconds, np.sin(angles), np.cos(angles), is_weekend, blank])


@dataclass(frozen=True)
class Vectors:
    """A column of embeddings, as a column for each entry. Blanks take the mean."""

    column: int
    fill: Array

    @classmethod
    def fit(cls, column: int, cells: Column) -> Vectors:
        length = next(np.size(cell) for cell in cells if not is_blank(cell))
        vectors = np.ma.masked_invalid(as_vectors(cells, length))
        return cls(column, vectors.mean(axis=0).filled(0))

    def __call__(self, cells: Column) -> Array:
        vectors = as_vectors(cells, len(self.fill))
        if np.isinf(vectors).any():
            raise ValueError(f"contains inf in row {np.isinf(vectors).any(axis=1).argmax()}")
        return np.where(np.isnan(vectors), self.fill, vectors)


@dataclass(frozen=True)
class SparseAxes:
    """A linear map from some columns of a sparse matrix: `axes` has a row for each of the sorted `used`."""

    used: Array
    axes: Array

    @classmethod
    def fit(cls, matrix: scipy.sparse.csr_array, width: int) -> SparseAxes:
        """Up to `width` of the fullest columns as they are, and the main axes of the others' TF-IDF."""
        from sklearn.utils.extmath import randomized_svd

        sample = matrix[_spread_rows(matrix.shape[0], _AXES_ROWS)].astype(np.float64)
        sample.sum_duplicates()
        sample.data[np.isnan(sample.data)] = 0
        sample.eliminate_zeros()
        used, counts = np.unique(sample.indices, return_counts=True)
        fullest = np.argsort(-counts, kind="stable")[:_AXES_COLUMNS]
        kept = np.sort(fullest[counts[fullest] > 1])  # a column in one row relates it to no other
        used, counts = used[kept].astype(np.int64), counts[kept]
        if len(used) <= width:
            return cls(used, np.eye(len(used), dtype=np.float32))

        sample = scipy.sparse.csr_array(_select(sample, used), (sample.shape[0], len(used)))
        typical = np.sqrt(sample.power(2).sum(axis=0) / counts)  # dividing by it removes the units
        weights = (1 + np.log(sample.shape[0] / counts)) / typical
        plain = np.argsort(-counts, kind="stable")[: min(width // 2, (2 * counts > sample.shape[0]).sum())]
        weights[plain] = 0
        weighted = sample @ scipy.sparse.diags_array(weights)
        _, spread, axes = randomized_svd(weighted, width - len(plain), n_iter=4, random_state=0)
        axes = (axes[spread > 1e-6 * spread[0]] * weights).T
        return cls(used, np.hstack([np.arange(len(used))[:, None] == plain, axes]).astype(np.float32))

    def __call__(self, matrix: scipy.sparse.csr_array) -> Array:
        values, places, starts = _select(matrix, self.used)
        values, shape = values.astype(np.float32), (matrix.shape[0], len(self.used))
        if shape[0] == 1:  # making a sparse matrix takes longer than the product
            return values[None] @ self.axes[places]
        return scipy.sparse.csr_array((values, places, starts), shape) @ self.axes


def _select(matrix: scipy.sparse.csr_array, used: Array) -> tuple[Array, Array, Array]:
    """The arrays of `matrix[:, used]`, with 0 for NaN, at a cost that does not grow with its width."""
    places = np.searchsorted(used, matrix.indices)
    kept = (places < len(used)) & ~np.isnan(matrix.data)
    kept[kept] = used[places[kept]] == matrix.indices[kept]
    starts = np.concatenate([[0], np.cumsum(kept)])[matrix.indptr]
    return matrix.data[kept], places[kept], starts


@dataclass(frozen=True)
class Text:
    """Free text as the main axes of its hashed words (latent semantic analysis)."""

    column: int
    words: SparseAxes
    word_pattern: str
    n_hashed: int

    @classmethod
    def fit(cls, column: int, texts: Sequence[str], width: int) -> Text:
        hashed = _hashed(texts[_spread_rows(len(texts), _AXES_ROWS)], _WORD, _HASHED_COLUMNS)
        return cls(column, SparseAxes.fit(hashed, width), _WORD, _HASHED_COLUMNS)

    def __call__(self, cells: Column) -> Array:
        return self.words(_hashed(as_texts(cells), self.word_pattern, self.n_hashed))


@cache
def _vectoriser(word_pattern: str, n_hashed: int) -> Any:
    from sklearn.feature_extraction.text import HashingVectorizer

    return HashingVectorizer(
        n_features=n_hashed, token_pattern=word_pattern, binary=True, norm=None, alternate_sign=False
    )


def _hashed(texts: Sequence[str], word_pattern: str, n_hashed: int) -> scipy.sparse.csr_array:
    """Which words each text has, as a row of length 1."""
    words = _vectoriser(word_pattern, n_hashed).transform(texts)
    counts = np.diff(words.indptr)
    words.data /= np.sqrt(np.repeat(counts, counts))
    return words
