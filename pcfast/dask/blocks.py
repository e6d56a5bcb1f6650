"""Dask arrays as blocks of whole rows: their checks, their bandwidths, and sums over pairs of blocks."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import reduce
from itertools import combinations, pairwise
from operator import add
from typing import Any

import dask
import dask.array as da
import numpy as np
from dask.delayed import Delayed, delayed

from .._inputs.checks import Array, as_floats, as_rows, require_finite
from ..kernels.bandwidth import MEDIAN_ROWS, median_rows
from ..kernels.inputs import Kernel, as_length_scale, column_deviations

# Tasks grow with the square of the blocks. Below this size they cost more to schedule than to run.
LEAST_ROWS = 2048
_MERGED_BYTES = 32 << 20  # wide rows make a task long enough, and their blocks must fit in memory
_FAN_IN = 8


def as_matrix(name: str, value: Any) -> da.Array:
    """`value` as a lazy float matrix whose chunks are known and hold whole rows."""
    if hasattr(value, "iloc"):
        raise TypeError(
            f"{name} has labels, which pcfast.dask does not match. "
            f"Pass {name}.to_dask_array() or {name}.to_numpy() to pair rows and columns by position."
        )
    if not isinstance(value, da.Array):
        return da.from_array(as_rows(name, value, finite=False), ("auto", -1), name=False)
    if np.isnan(value.shape).any():
        value = value.copy().compute_chunk_sizes()
    if not value.ndim or not value.size:
        raise ValueError(f"{name} must have shape (rows, features) and not be empty, got {value.shape}.")
    dtype = as_floats(name, np.empty(0, value.dtype)).dtype
    rows = value.rechunk(dict.fromkeys(range(1, value.ndim), -1)).reshape(len(value), -1)
    rows = rows.rechunk((tuple(size for size in rows.chunks[0] if size), -1))
    return rows.map_blocks(_as_floats, name, dtype=dtype, meta=np.empty((0, 0), dtype))


def _as_floats(block: Any, name: str) -> Array:
    return as_floats(name, block)


class Blocks:
    """A finite matrix in the workers' memory, with one weight a row or none."""

    def __init__(
        self, name: str, rows: da.Array, weights: Array | None, sizes: tuple[int, ...] | None = None
    ) -> None:
        self.name, self.weights, self.sizes = name, weights, sizes or block_sizes(rows)
        self.rows = rows.rechunk((self.sizes, -1)).persist()
        self.parts = list(self.rows.to_delayed(optimize_graph=False)[:, 0])
        self.edges = np.cumsum([0, *self.sizes])
        bounds = np.array(dask.compute(*map(delayed(_bounds), self.parts)))
        for index in np.flatnonzero(~np.isfinite(bounds).all((1, 2))):
            delayed(require_finite)(name, self.parts[index], first_row=int(self.edges[index])).compute()
        self.is_constant = bool((bounds == bounds[0, 0]).all())

    def split(self, vector: Array | None) -> list[Delayed | None]:
        """One number a row, cut like the rows. Each piece travels once, however many tasks read it."""
        return [None if vector is None else delayed(vector[a:b]) for a, b in pairwise(self.edges)]

    def join(self, parts: Sequence[Delayed]) -> da.Array:
        """The matrix of this one's shape and precision that has these blocks."""
        width, dtype = self.rows.shape[1], self.rows.dtype
        cast = [delayed(np.asarray)(part, dtype) for part in parts]
        return da.concatenate(
            [da.from_delayed(part, (size, width), dtype) for part, size in zip(cast, self.sizes, strict=True)]
        )


def _bounds(block: Array) -> tuple[Array, Array]:
    return block.min(0), block.max(0)


def block_sizes(rows: da.Array) -> tuple[int, ...]:
    """The row chunks, with the small ones merged."""
    merged, least = [0], min(LEAST_ROWS, _MERGED_BYTES / (rows.shape[1] * rows.itemsize))
    for size in rows.chunks[0]:
        if merged[-1] >= least:
            merged.append(0)
        merged[-1] += size
    return tuple(merged)


def _pooled(samples: Sequence[Blocks]) -> da.Array:
    """The rows that have a say in a rule."""
    kept = [
        each.rows if each.weights is None or each.weights.all() else each.rows[each.weights > 0]
        for each in samples
    ]
    return da.concatenate(kept).astype(np.float64)


def settle_lengths(name: str, length_scale: Any, samples: Sequence[Blocks]) -> Array | None:
    """The lengths that the option `name` stands for on the pooled rows."""
    lengths = as_length_scale(name, length_scale, samples[0].rows, samples[0].rows.shape[1])
    return column_deviations(_pooled(samples)) if isinstance(lengths, str) else lengths


def settle_gammas(
    name: str, gamma: Any, samples: Sequence[Blocks], length_scale: Array | None
) -> tuple[float, ...]:
    """The numbers that the option `name` stands for, as the local functions find them on the pooled rows."""
    stand_in = np.zeros((1, 1))  # a few rows on which the option gives the same numbers, or the same error
    if isinstance(gamma, str) and gamma in ("mean", "median"):
        pooled = _pooled(samples)
        pooled = pooled - pooled[0].compute()
        pooled = pooled if length_scale is None else pooled / length_scale
        stand_in = _same_mean_distance(pooled) if gamma == "mean" else _same_median_distance(pooled)
    return Kernel(name, gamma, {" and ".join(each.name for each in samples): stand_in}, 1).gammas


def _same_mean_distance(rows: da.Array) -> Array:
    centre, size = dask.compute(rows.mean(0), abs(rows).max())
    radius = size and size * da.linalg.norm((rows - centre) / size, axis=1).mean().compute()
    return np.array([[-radius], [radius]])


def _same_median_distance(rows: da.Array) -> Array:
    sample = _subsample(rows)
    if len(rows) <= MEDIAN_ROWS or (sample != sample[0]).any():
        return sample
    others = rows[(rows != sample[0]).any(1).compute()]  # the subsample missed the few rows that differ
    distances = np.linalg.norm(_subsample(others) - sample[0], axis=1) if len(others) else 0.0
    return np.array([[0.0], [np.median(distances)]])


def _subsample(rows: da.Array) -> Array:
    if len(rows) > MEDIAN_ROWS:
        rows = rows[median_rows(len(rows))]
    return rows.compute()


def sum_over_pairs(
    task: Callable[..., tuple[Any, Sequence[Array | None]]], parts: Sequence[Any]
) -> tuple[Delayed, list[list[Delayed]]]:
    """Run `task` on each block alone and on each pair of blocks. It gives a total, and an array a block.

    Returns the sum of the totals, and for each block the arrays that are its own.
    """
    totals: list[Delayed] = []
    shares: list[list[Delayed]] = [[] for _ in parts]
    indices = range(len(parts))
    for group in [*combinations(indices, 1), *combinations(indices, 2)]:
        result = delayed(task)(*(parts[index] for index in group))
        totals.append(result[0])
        arrays = result[1]
        for position, index in enumerate(group):
            shares[index].append(arrays[position])
    return tree_sum(totals), shares


def tree_sum(terms: Sequence[Delayed]) -> Delayed:
    """A sum in a fixed order, so that it does not depend on which worker ran what, or when."""
    while len(terms) > 1:
        terms = [delayed(reduce)(add, terms[at : at + _FAN_IN]) for at in range(0, len(terms), _FAN_IN)]
    return terms[0]
