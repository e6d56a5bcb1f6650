"""The scores and references that the paper's methods take, and the rows that they sample."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._inputs.checks import Array, as_rows, as_vector
from .._inputs.matching import labels_of, match_labels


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
