"""Scores and references as the paper's methods see them: centred and of unit variance (Eq. 3)."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._inputs.checks import Array, as_rows, as_vector
from .._inputs.matching import labels_of, match_labels

_BATCH_ROWS = 4096


@dataclass(frozen=True)
class Scaling:
    """The map (values − centre) · scale, column by column."""

    centre: Array
    scale: Array

    @classmethod
    def standardising(cls, values: Array) -> Scaling:
        """To mean 0 and variance 1. A column that is constant up to rounding maps to 0."""
        low, high = values.min(axis=0).astype(float), values.max(axis=0).astype(float)
        varies = high - low > 2 * np.finfo(values.dtype).eps * np.maximum(high, -low)
        extent = np.where(varies, high - low, 1.0)  # dividing by it keeps the squares in range
        centre = values.mean(axis=0, dtype=float)
        rough, squares = cls(centre, 1 / extent), np.zeros_like(centre)
        for batch in row_batches(len(values)):
            block = rough.apply(values[batch])
            squares += np.einsum("i...,i...->...", block, block)
        deviation = np.sqrt(np.where(varies, squares / len(values), np.inf))
        return cls(np.asarray(centre), np.asarray(rough.scale / deviation))

    def apply(self, values: Array) -> Array:
        scaled = np.subtract(values, self.centre, dtype=float)
        scaled *= self.scale
        return scaled


def row_batches(n_rows: int) -> Iterator[slice]:
    return (slice(start, start + _BATCH_ROWS) for start in range(0, n_rows, _BATCH_ROWS))


def spaced_rows(n_rows: int, count: int) -> Array:
    """Up to `count` evenly spaced positions."""
    return np.linspace(0, n_rows - 1, min(count, n_rows)).round().astype(np.intp)


def as_predictions(
    scores: Any, references: Any, *, n_references: int | None = None, columns: tuple[Any, ...] | None = None
) -> tuple[Array, Array]:
    """A vector of scores and a matrix of references with the same rows, and the columns of an earlier fit."""
    references = match_labels("references", references, "columns", columns, "the fit")
    references = match_labels("references", references, "index", labels_of(scores, "index"), "scores")
    scores, references = as_vector("scores", scores), as_rows("references", references)
    if len(references) != len(scores):
        raise ValueError(f"references has {len(references)} rows, but scores has {len(scores)}.")
    if n_references not in (None, references.shape[1]):
        raise ValueError(f"references has {references.shape[1]} columns, but the fit had {n_references}.")
    return scores, references
