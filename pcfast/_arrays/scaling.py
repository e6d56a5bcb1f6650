"""Standardising columns, whatever their units and outliers."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from .._inputs.checks import Array
from .blocks import row_blocks


@dataclass(frozen=True)
class Scaling:
    """The map (values − centre) · scale, column by column."""

    centre: Array
    scale: Array

    @classmethod
    def standardising(cls, values: Array) -> Scaling:
        """To mean 0 and variance 1. A column that is constant up to rounding maps to 0."""
        low, high = values.min(axis=0).astype(float), values.max(axis=0).astype(float)
        rounding = 2 * np.finfo(values.dtype).eps * np.maximum(high, -low)
        varies = high - low > rounding + np.finfo(float).tiny
        extent = np.where(varies, high - low, 1.0)  # dividing by it keeps the squares in range
        centre = values.mean(axis=0, dtype=float)
        rough, squares = cls(centre, 1 / extent), np.zeros_like(centre)
        for block in row_blocks(len(values), 16 * centre.size):
            scaled = rough.apply(values[block])
            squares += np.einsum("i...,i...->...", scaled, scaled)
        deviation = np.sqrt(np.where(varies, squares / len(values), np.inf))
        return cls(np.asarray(centre), np.asarray(rough.scale / deviation))

    def apply(self, values: Array) -> Array:
        scaled = np.subtract(values, self.centre, dtype=float)
        scaled *= self.scale
        return scaled


def central_range(values: Array, tail: int) -> tuple[Array, Array]:
    """Each column's range without its `tail` lowest and `tail` highest values."""
    lines = sorted_columns(values)
    low, high = lines[:, tail], lines[:, -1 - tail]
    is_flat = low == high  # a rare value is then all that the column has to say
    return np.where(is_flat, lines[:, 0], low), np.where(is_flat, lines[:, -1], high)


def sorted_columns(values: Array) -> Array:
    """A sorted line for each column."""
    lines = np.empty(values.shape[::-1], values.dtype)
    for start in range(0, len(values), 64):  # a transpose in one go misses the cache at every entry
        lines[:, start : start + 64] = values[start : start + 64].T
    lines.sort(axis=1)
    return lines
