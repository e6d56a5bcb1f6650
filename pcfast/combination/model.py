"""The fitted default combination, which scores any rows without a refit."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from .._threads import blas_threads
from .._validation import Array
from ..kernels.matrices import kernel_matmul
from .encoding import Encoder, Rows
from .heads import ClassHead, ScoreHead
from .views import View

_BLOCK_ROWS = 2048
_PROBES = 4096

Item = TypeVar("Item")
Value = TypeVar("Value")


def map_threads(work: Callable[[Item], Value], items: Iterable[Item], n_threads: int) -> list[Value]:
    """`work` on each item, spread over threads. Ctrl-C drops the items that have not started."""
    with blas_threads(1):
        if n_threads == 1:
            return list(map(work, items))
        pool = ThreadPoolExecutor(n_threads)
        try:
            return list(pool.map(work, items))
        finally:
            pool.shutdown(wait=False, cancel_futures=True)


@dataclass(frozen=True)
class Dictionary:
    """The design of a sparse regression: table columns and their squares, within the labelled range."""

    columns: Array
    low: Array
    high: Array
    uses_references: bool

    @classmethod
    def fit(cls, labelled: Array, columns: Array, uses_references: bool) -> Dictionary:
        return cls(
            columns, labelled[:, columns].min(axis=0), labelled[:, columns].max(axis=0), uses_references
        )

    def __call__(self, table: Array) -> Array:
        chosen = np.clip(table[:, self.columns], self.low, self.high)
        return np.hstack([chosen, chosen**2 / 2])


@dataclass(frozen=True)
class KernelTerm:
    """Adds K(view(rows), landmarks) @ coefficients to the sums numbered `outputs`."""

    view: View
    landmarks: Array
    coefficients: Array
    outputs: Array

    def __call__(self, table: Array) -> Array:
        points = self.view(table)
        return kernel_matmul(points, self.landmarks, self.coefficients, gamma=self.view.gamma, n_threads=1)


@dataclass(frozen=True)
class SparseTerm:
    """Adds dictionary(table) @ coefficients to the sums numbered `outputs`."""

    dictionary: Dictionary
    coefficients: Array
    outputs: Array

    def __call__(self, table: Array) -> Array:
        return self.dictionary(table) @ self.coefficients


@dataclass(frozen=True)
class LinearTerm:
    """Adds some columns of the table for distances @ coefficients to the sums numbered `outputs`."""

    columns: Array
    coefficients: Array
    outputs: Array

    def __call__(self, table: Array) -> Array:
        return table[:, self.columns] @ self.coefficients


Term = KernelTerm | SparseTerm | LinearTerm


@dataclass(frozen=True)
class AutoModel:
    """Terms that all targets share add up to sums, and each target's head turns its sums into scores."""

    encoder: Encoder
    terms: tuple[Term, ...]
    intercept: Array
    heads: tuple[ScoreHead | ClassHead, ...]

    def predict(self, rows: Rows, n_threads: int) -> Array:
        def predict_block(start: int) -> Array:
            block = rows.take(slice(start, start + _BLOCK_ROWS))
            return self._from_table(block.scores, self.encoder(block))

        return np.vstack(map_threads(predict_block, range(0, len(rows), _BLOCK_ROWS), n_threads))

    def _from_table(self, scores: Array, table: Array) -> Array:
        sums = np.tile(self.intercept[:, None], len(table))
        softened = self.encoder.for_distances(table)
        for term in self.terms:
            sums[term.outputs] += term(table if isinstance(term, SparseTerm) else softened).T
        standard = (scores - self.encoder.scores.mean) * self.encoder.scores.factor
        parts = np.split(sums, np.cumsum([head.n_sums for head in self.heads])[:-1])
        return np.hstack(
            [
                head(scores, part.T) if isinstance(head, ClassHead) else head(standard, part.T)
                for head, part in zip(self.heads, parts, strict=True)
            ]
        )

    def relevance(self, sample: Rows, n_threads: int) -> Array:
        """Each reference's share of the squared change in each target when it is swapped between rows."""
        n_scores, n_references, _ = sample.widths
        if n_references == 0:
            return np.zeros((len(self.heads), 0))
        sample = sample.take(slice(int(np.clip(_PROBES // n_references, 16, 128))))
        table = self.encoder(sample)
        before = self._from_table(sample.scores, table)
        step = max(1, _BLOCK_ROWS // len(table))

        def changes(start: int) -> Array:
            columns = n_scores + np.arange(start, min(start + step, n_references))
            swapped = np.tile(table, (len(columns), 1, 1))
            swapped[np.arange(len(columns)), :, columns] = np.roll(table[:, columns], 1, axis=0).T
            after = self._from_table(np.tile(sample.scores, (len(columns), 1)), np.vstack(list(swapped)))
            moved = (after.reshape(len(columns), *before.shape) - before) / (np.ptp(before, axis=0) + 1e-300)
            return (moved**2).mean(axis=1)

        change = np.vstack(map_threads(changes, range(0, n_references, step), n_threads)).T
        change = change.reshape(len(self.heads), -1, n_references).sum(axis=1)
        change[change < 1e-14] = 0  # rounding
        return change / np.maximum(change.sum(axis=1, keepdims=True), 1e-300)
