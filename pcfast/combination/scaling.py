"""Standardised columns and leading axes, free of units and outliers."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from .._arrays.axes import exact_axes
from .._arrays.scaling import Scaling, central_range
from .._inputs.checks import Array

_KRYLOV_BLOCKS = 6


@dataclass(frozen=True)
class Scaler:
    """Clips outliers, then gives each column mean 0 and variance 1. A constant column becomes 0."""

    low: Array
    high: Array
    mean: Array
    factor: Array

    @classmethod
    def fit(cls, values: Array, margin: float = 0.5) -> Scaler:
        """It clips to each column's central 98% range, widened on both sides by `margin` times its length."""
        low, high = central_range(values, min(-(-len(values) // 100), (len(values) - 1) // 4))
        low, high = low - margin * (high - low), high + margin * (high - low)
        scaling = Scaling.standardising(np.clip(values, low, high))
        return cls(low, high, scaling.centre.astype(values.dtype), scaling.scale)

    def __call__(self, values: Array) -> Array:
        scaled = np.clip(values, self.low, self.high)
        scaled -= self.mean
        fits = self.factor.max(initial=0) < np.finfo(scaled.dtype).max  # not for tiny float32 columns
        scaled *= self.factor.astype(scaled.dtype) if fits else self.factor
        return scaled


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
    axes, squares = exact_axes(centred)
    variance = squares / len(centred)
    kept = np.flatnonzero(variance > 1e-8 * max(variance[0], 1e-8))[:count]
    return axes[:, kept] if span is None else span @ axes[:, kept], np.sqrt(variance[kept])
