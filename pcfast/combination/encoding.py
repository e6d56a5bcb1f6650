"""Scores, references and features as one table of standardised columns, free of units and outliers."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from .._validation import Array

MAX_PLAIN_FEATURES = 128
N_AXES = 64
_KRYLOV_BLOCKS = 6
_BEND = 8.0


@dataclass(frozen=True)
class Rows:
    """Checked inputs with one row a case. Absent references or features have no columns."""

    scores: Array
    references: Array
    features: Array

    def __len__(self) -> int:
        return len(self.scores)

    @property
    def widths(self) -> tuple[int, int, int]:
        return self.scores.shape[1], self.references.shape[1], self.features.shape[1]

    def take(self, rows: Array | slice) -> Rows:
        return Rows(self.scores[rows], self.references[rows], self.features[rows])


def fences(values: Array, reach: float) -> tuple[Array, Array]:
    """Each column's central 98% range, widened on both sides by `reach` times its length."""
    ordered = np.sort(values, axis=0)
    tail = min(-(-len(values) // 100), (len(values) - 1) // 4)
    low, high = ordered[tail], ordered[-1 - tail]
    flat = low == high  # a rare value is then all that the column has to say
    low, high = np.where(flat, ordered[0], low), np.where(flat, ordered[-1], high)
    return low - reach * (high - low), high + reach * (high - low)


@dataclass(frozen=True)
class Scaler:
    """Clips outliers, then gives each column mean 0 and variance 1. A constant column becomes 0."""

    low: Array
    high: Array
    mean: Array
    factor: Array

    @classmethod
    def fit(cls, values: Array, reach: float = 0.5) -> Scaler:
        low, high = fences(values, reach)
        width = np.where(high > low, high - low, 1).astype(np.float64)
        unit = (np.clip(values, low, high) - low) / width  # so that squares neither overflow nor vanish
        spread = unit.std(axis=0)
        factor = np.divide(1 / width, spread, out=np.zeros_like(spread), where=spread > 0)
        return cls(low, high, (low + width * unit.mean(axis=0)).astype(values.dtype), factor)

    def __call__(self, values: Array) -> Array:
        scaled = np.clip(values, self.low, self.high)
        scaled -= self.mean
        fits = self.factor.max(initial=0) < np.finfo(scaled.dtype).max  # not for tiny float32 columns
        scaled *= self.factor.astype(scaled.dtype) if fits else self.factor
        return scaled


@dataclass(frozen=True)
class TailScaler:
    """A `Scaler` that also pulls in long tails, as a logarithm would, lest they dominate distances."""

    first: Scaler
    median: Array
    bend: Array
    second: Scaler

    @classmethod
    def fit(cls, values: Array) -> TailScaler:
        first = Scaler.fit(values)
        standard = first(values)
        lower, median, upper = np.sort(standard, axis=0)[[len(values) * k // 4 for k in (1, 2, 3)]]
        # How far the variance exceeds what the quartiles of a Gaussian would give. Counts that are mostly
        # one value have no quartile range, and stay as they are.
        excess = np.where(upper > lower, 1.35 / np.maximum(upper - lower, 0.01) - 1.2, 0)
        bend = np.maximum(_BEND * excess, 1e-3).astype(values.dtype)
        return cls(first, median, bend, Scaler.fit(np.arcsinh((standard - median) * bend)))

    def __call__(self, values: Array) -> Array:
        return self.second(np.arcsinh((self.first(values) - self.median) * self.bend))


def principal_axes(centred: Array, count: int, rng: np.random.Generator) -> tuple[Array, Array]:
    """Up to `count` leading axes, as columns, and the standard deviation along each."""
    span = None
    if centred.shape[1] > _KRYLOV_BLOCKS * count:
        # A block Krylov space finds the axes of a flat spectrum far better than its last block alone.
        blocks = [rng.standard_normal((centred.shape[1], count)).astype(centred.dtype)]
        for _ in range(_KRYLOV_BLOCKS):
            blocks.append(np.linalg.qr(centred.T @ (centred @ blocks[-1]))[0])
        span = np.linalg.qr(np.hstack(blocks[1:]))[0]
        centred = centred @ span
    centred = centred.astype(np.float64, copy=False)
    variance, axes = np.linalg.eigh(centred.T @ centred / len(centred))
    kept = np.flatnonzero(variance > 1e-8 * max(variance[-1], 1e-8))[::-1][:count]
    return axes[:, kept] if span is None else span @ axes[:, kept], np.sqrt(variance[kept])


@dataclass(frozen=True)
class Encoder:
    """Maps rows to the float64 table [scores, references, features]. Wide features keep their main axes."""

    scores: Scaler
    references: Scaler
    features: TailScaler
    axes: Array | None
    outputs: TailScaler

    @classmethod
    def fit(cls, scores: Array, rows: Rows, rng: np.random.Generator) -> Encoder:
        """From a sample of the rows, but all the scores: the sample could miss their few non-zeros."""
        features, axes = TailScaler.fit(rows.features), None
        if rows.features.shape[1] > MAX_PLAIN_FEATURES and features.first.factor.any():
            axes = principal_axes(features(rows.features), N_AXES, rng)[0].astype(rows.features.dtype)
        by_score, by_reference = Scaler.fit(scores), Scaler.fit(rows.references)
        outputs = TailScaler.fit(np.hstack([by_score(rows.scores), by_reference(rows.references)]))
        return cls(by_score, by_reference, features, axes, outputs)

    def __call__(self, rows: Rows) -> Array:
        features = self.features(rows.features)
        if self.axes is not None:
            features = features @ self.axes
        return np.hstack([self.scores(rows.scores), self.references(rows.references), features])

    def for_distances(self, table: Array) -> Array:
        """The table with the tails of its scores and references pulled in too, as for probabilities.

        Linear terms read the table itself: a reference with long tails may be proportional to the label.
        """
        width = len(self.outputs.bend)
        return np.hstack([self.outputs(table[:, :width]), table[:, width:]])
