"""Choosing a grid point by the labels, for the paper's methods."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from scipy.sparse import csc_array

from .._arrays.blocks import row_blocks
from .._inputs.checks import Array, as_pairs, as_vector
from .._inputs.matching import labels_of, match_labels
from .._inputs.options import check_count, check_number
from ..metrics import rated_pairs

CAUTION = 1.5
MAX_STEPS = 1000
MAX_CANDIDATES = 10_000
_N_FOLDS = 5
_BATCH_ELEMENTS = 1 << 21

Setting = float | tuple[float, ...] | list[float] | Array | None


class ScoreModel(Protocol):
    def predict(self, scores: Any, references: Any, *, n_threads: int | None = None) -> Array: ...


@dataclass(frozen=True)
class TunedFit:
    """What `fit_joint` and `fit_diffusion` return.

    Attributes
    ----------
    scores : the improved scores, with the input's orientation, mean and spread.
    relevance : one weight a reference. They sum to 1, or are all 0 if every reference is constant.
    settings : the grid point that was used. `n_steps` is 0 where changing nothing was best.
    gain, gain_stderr : the cross-validated gain in Kendall's τ from tuning; NaN with too few labels.
    model : scores new rows, by `model.predict(scores, references)`.
    """

    scores: Array
    relevance: Array
    settings: dict[str, float]
    gain: float
    gain_stderr: float
    model: ScoreModel


@dataclass(frozen=True)
class Judge:
    """The labels, as ordered pairs of positions in `rows`."""

    rows: Array
    pairs: Array

    @classmethod
    def from_labels(cls, scores: Any, n_rows: int, y: Any, pairs: Any) -> Judge | None:
        """From ratings with NaN gaps, from pairs, or from both. None if there are neither."""
        parts = [] if pairs is None else [as_pairs("pairs", pairs, n_rows)]
        if y is not None:
            y = match_labels("y", y, "index", labels_of(scores, "index"), "scores")
            parts.append(rated_pairs(as_vector("y", y, length=n_rows, allow_nan=True)))
        if not parts:
            return None
        rows, positions = np.unique(np.concatenate(parts), return_inverse=True)
        if not len(rows):
            raise ValueError("y needs at least two different labels.")
        return cls(rows, positions.reshape(-1, 2))

    def choose(self, candidates: Array, caution: float = CAUTION) -> tuple[int, float, float]:
        """The best column, and the gain in τ over column 0 of choosing so, with its standard error.

        `candidates` holds scores of `rows`. The best has the highest gain less `caution` standard errors,
        and the earliest of equals wins. Each fold of rows judges the choice that the pairs outside it make.
        """
        n_rows, n_pairs = len(self.rows), len(self.pairs)
        folds = np.random.default_rng(0).permutation(n_rows) % _N_FOLDS
        slots = folds[self.pairs[:, ::-1]] * n_rows + self.pairs  # a row, and the fold of its partner
        ones, starts = np.ones(slots.size, dtype=np.float32), np.arange(0, slots.size + 1, 2)
        incidence = csc_array((ones, slots.ravel(), starts), shape=(_N_FOLDS * n_rows, n_pairs))
        counts = incidence.sum(axis=1).reshape(_N_FOLDS, n_rows)
        unchanged, step = self._signs(candidates[:, :1]), max(1, _BATCH_ELEMENTS // n_pairs)
        bounds, held_out = [], []
        for start in range(0, candidates.shape[1], step):
            changes = incidence @ (self._signs(candidates[:, start : start + step]) - unchanged)
            changes = changes.reshape(_N_FOLDS, n_rows, -1).astype(float)
            total, degrees = changes.sum(axis=0), counts.sum(axis=0)
            outside = [
                _lower_bound((total - changes[k])[folds != k], (degrees - counts[k])[folds != k], caution)
                for k in range(_N_FOLDS)
            ]
            bounds.append([_lower_bound(total, degrees, caution), *outside])
            held_out.append([changes[k, folds == k].sum(axis=0) for k in range(_N_FOLDS)])
        best, *choices = np.hstack(bounds).argmax(axis=1)
        inside = np.array([counts[k, folds == k].sum() for k in range(_N_FOLDS)])
        gains = np.hstack(held_out)[np.arange(_N_FOLDS), choices][inside > 0] / inside[inside > 0]
        if len(gains) < 2:
            return int(best), np.nan, np.nan
        return int(best), float(gains.mean()), float(gains.std(ddof=1) / np.sqrt(len(gains)))

    def _signs(self, candidates: Array) -> Array:
        """Pairs × candidates: 1 for the right order, −1 for the wrong one, 0 for a tie."""
        signs = np.empty((len(self.pairs), candidates.shape[1]), dtype=np.int8)
        candidates = np.ascontiguousarray(candidates)
        for batch in row_blocks(len(self.pairs)):
            higher, lower = candidates[self.pairs[batch].T]
            np.subtract(higher > lower, higher < lower, out=signs[batch], dtype=np.int8)
        return signs


def _lower_bound(changes: Array, degrees: Array, caution: float) -> Array:
    """The mean change over pairs less `caution` standard errors, from each row's sum over its pairs.

    Pairs that share a row are dependent, so the error is taken over rows.
    """
    n_pairs = max(1.0, degrees.sum() / 2)
    gain = changes.sum(axis=0) / (2 * n_pairs)
    return gain - caution * np.linalg.norm(changes - np.outer(degrees, gain), axis=0) / n_pairs


def check_steps(name: str, value: Any) -> int:
    return check_count(name, value, maximum=MAX_STEPS)


def grid_axis(
    name: str, value: Any, default: tuple[float, ...], check: Callable[[str, Any], float] = check_number
) -> list[Any]:
    """One axis of a grid in rising order, from None, a number or a sequence."""
    values = default if value is None else np.ravel(np.asarray(value, dtype=object))
    if not len(values):
        raise ValueError(f"{name} is empty.")
    return sorted({check(name, entry) for entry in values})


def check_grid(judge: Judge | None, **axes: list[Any]) -> None:
    """Refuse a grid that there are no labels to tune, or that is too large."""
    undecided = [name for name, values in axes.items() if len(values) > 1]
    if judge is None and undecided:
        raise ValueError(
            f"Give labels (y or pairs) to tune on, or one number for each setting: {', '.join(undecided)}."
        )
    if np.prod([len(values) for values in axes.values()], dtype=float) > MAX_CANDIDATES:
        raise ValueError(f"The grid over {', '.join(undecided)} is limited to {MAX_CANDIDATES:,} points.")


def shares(weights: Array) -> Array:
    """Non-negative weights scaled to sum to 1, unless they are all 0."""
    return weights / (weights.sum() or 1.0)
