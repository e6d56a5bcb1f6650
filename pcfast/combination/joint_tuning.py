"""Choosing a grid point by the labels, for the paper's methods."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from .._validation import Array, as_pairs, as_vector, check_count, check_number, labels_of, match_labels

MAX_STEPS = 1000
MAX_CANDIDATES = 10_000
_N_FOLDS = 5
_ENOUGH_PAIRS = 50_000
_MIN_PARTNERS = 8
_BATCH_PAIRS = 256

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
            parts.append(_rated_pairs(as_vector("y", y, length=n_rows, allow_nan=True)))
        if not parts:
            return None
        rows, positions = np.unique(np.concatenate(parts), return_inverse=True)
        if not len(rows):
            raise ValueError("y needs at least two different labels.")
        return cls(rows, positions.reshape(-1, 2))

    def choose(self, candidates: Array) -> tuple[int, float, float]:
        """The column of highest τ, and the gain over column 0 of choosing so, with its standard error.

        `candidates` holds scores of `rows`, and the earliest of equals wins. For the gain, each fold of
        rows judges the choice that the pairs outside it make.
        """
        folds = np.random.default_rng(0).permutation(len(self.rows)) % _N_FOLDS
        cells = folds[self.pairs] @ [_N_FOLDS, 1]
        surplus = np.zeros((_N_FOLDS**2, candidates.shape[1]))
        candidates = np.ascontiguousarray(candidates)
        for cell in range(_N_FOLDS**2):
            members = self.pairs[cells == cell]
            for start in range(0, len(members), _BATCH_PAIRS):
                higher, lower = candidates[members[start : start + _BATCH_PAIRS].T]
                signs = (higher > lower).view(np.int8) - (higher < lower).view(np.int8)
                surplus[cell] += signs.sum(axis=0, dtype=np.int16)
        best = int(surplus.sum(axis=0).argmax())
        surplus = surplus.reshape(_N_FOLDS, _N_FOLDS, -1)
        counts = np.bincount(cells, minlength=_N_FOLDS**2)[:: _N_FOLDS + 1]
        gains = []
        for fold in np.flatnonzero(counts):
            others = np.arange(_N_FOLDS) != fold
            choice = surplus[others][:, others].sum(axis=(0, 1)).argmax()
            gains.append((surplus[fold, fold, choice] - surplus[fold, fold, 0]) / counts[fold])
        if len(gains) < 2:
            return best, np.nan, np.nan
        return best, float(np.mean(gains)), float(np.std(gains, ddof=1) / np.sqrt(len(gains)))


def _rated_pairs(ratings: Array) -> Array:
    """The pairs that the ratings order: all of them, or a repeatable sample that is linear in the labels."""
    rows = np.flatnonzero(~np.isnan(ratings))
    if len(rows) * (len(rows) - 1) // 2 <= _ENOUGH_PAIRS:
        first, second = rows[np.stack(np.triu_indices(len(rows), 1))]
    else:
        # Partners are drawn among the other ratings, so that a rare rating still gets its pairs.
        rows = rows[np.argsort(ratings[rows], kind="stable")]
        start, stop = (np.searchsorted(ratings[rows], ratings[rows], side) for side in ("left", "right"))
        n_others = len(rows) - (stop - start)
        if not n_others.any():
            return np.empty((0, 2), dtype=np.intp)
        rng, size = np.random.default_rng(0), max(_ENOUGH_PAIRS, _MIN_PARTNERS * len(rows))
        own = rng.choice(len(rows), size, p=n_others / n_others.sum())
        other = rng.integers(n_others[own])
        first, second = rows[own], rows[np.where(other < start[own], other, other + (stop - start)[own])]
    pairs = np.column_stack([first, second])
    return np.concatenate(
        [pairs[ratings[first] > ratings[second]], pairs[ratings[first] < ratings[second], ::-1]]
    )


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
            f"Give labels (y or pairs) to tune the settings, or one number for each of: {', '.join(undecided)}."
        )
    if np.prod([len(values) for values in axes.values()], dtype=float) > MAX_CANDIDATES:
        raise ValueError(f"The grid over {', '.join(undecided)} is limited to {MAX_CANDIDATES:,} points.")


def shares(weights: Array) -> Array:
    """Non-negative weights scaled to sum to 1, unless they are all 0."""
    return weights / (weights.sum() or 1.0)
