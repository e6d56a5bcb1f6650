"""The arguments that the kernel functions share: samples, weights, length scales and the kernel itself."""

from __future__ import annotations

import math
from itertools import zip_longest
from typing import Any

import numpy as np

from .. import _native
from .._inputs.arrays import row_shape
from .._inputs.checks import Array, as_floats, as_rows, as_vector, require_finite
from .._inputs.matching import labels_of, match_labels
from .bandwidth import gammas_for, measure

# Scaled columns are rounded afresh. Up to this gamma |x|², float32 can afford that.
_ROUNDING_ALLOWED = 30
_FEW_ROWS = 64  # as an effective sample size: the rounding errors of fewer do not average out


def same_columns(X: Any, Y: Any) -> tuple[Array, Array]:
    """Two samples of one feature space, not yet searched for NaN."""
    x = as_rows("X", X, finite=False)
    Y = match_labels("Y", Y, "columns", labels_of(X, "columns"), "X")
    y = as_rows("Y", Y, finite=False)
    if x.shape[1] != y.shape[1]:
        raise ValueError(f"X and Y must have the same columns, but have shapes {x.shape} and {y.shape}.")
    ours, theirs = (tuple(getattr(sample, "shape", ())) for sample in (X, Y))
    if min(len(ours), len(theirs)) > 2 and ours[1:] != theirs[1:]:  # such as channels first and last
        raise ValueError(f"X and Y must have rows of one shape, but have shapes {ours} and {theirs}.")
    return x, y


def same_rows(X: Any, Y: Any) -> tuple[Array, Array]:
    """Two variables on one set of rows, not yet searched for NaN."""
    x = as_rows("X", X, finite=False)
    y = as_rows("Y", match_labels("Y", Y, "index", labels_of(X, "index"), "X"), finite=False)
    if len(x) != len(y):
        raise ValueError(f"X and Y must have the same rows, but have shapes {x.shape} and {y.shape}.")
    return x, y


def as_weights(name: str, weights: Any, sample: Any, owner: str, n_rows: int) -> Array | None:
    """Weights for the rows of `sample`, scaled to a mean of 1."""
    if weights is None:
        return None
    weights = match_labels(name, weights, "index", labels_of(sample, "index"), owner)
    vector = as_vector(name, weights, length=n_rows)
    if vector.min() < 0:
        raise ValueError(f"{name} is negative in row {vector.argmin()}.")
    if vector.max() == 0:
        raise ValueError(f"{name} is zero in every row.")
    vector = vector / vector.max()
    return vector / vector.mean()


def as_length_scale(name: str, scales: Any, sample: Any, n_features: int) -> Array | str | None:
    """One positive length for each column of `sample`, or the rule "std"."""
    if isinstance(scales, str) and scales != "std":
        raise ValueError(f"{name} must be numbers above 0 or 'std', got {scales!r}.")
    if scales is None or isinstance(scales, str):
        return scales
    if np.ndim(scales) == 0:
        scales = np.full(n_features, as_floats(name, scales))
    if np.ndim(scales) == 2 and len(scales) == 1:  # as Polars' std() gives
        scales = as_floats(
            name, match_labels(name, scales, "columns", labels_of(sample, "columns"), "the sample")
        )[0]
    elif np.ndim(scales) > 1 and np.shape(scales) == row_shape(sample):  # as images' std(0) gives
        scales = as_floats(name, scales).ravel()
    scales = match_labels(name, scales, "index", labels_of(sample, "columns"), "the sample's columns")
    vector = as_vector(name, scales, length=n_features)
    if vector.min() <= 0:
        raise ValueError(f"{name} must be above 0, but is {vector.min():g} for column {vector.argmin()}.")
    return vector


def column_deviations(rows: Any) -> Array:
    """The standard deviations of a NumPy or Dask array's columns, and 1 for a constant column."""
    shifted = rows - rows[0].astype(np.float64)  # a constant column is now exactly 0
    size = np.asarray(abs(shifted).max(0))
    shifted /= np.where(size > 0, size, 1.0)  # whose squares can neither overflow nor vanish
    return np.where(size > 0, size * np.asarray(shifted.std(0)), 1.0)


def count_pairs(name: str, n_rows: int, weights: Array | None, unbiased: bool) -> tuple[float, float]:
    """The weight of all pairs that a sample's own term averages, and of those that repeat a row."""
    selves = n_rows if weights is None else float((weights * weights).sum())
    if not unbiased:
        return n_rows * n_rows, selves
    if weights is None:
        distinct = n_rows * (n_rows - 1.0)
    else:
        distinct = 2 * float((weights[1:] * weights[:-1].cumsum()).sum())  # no cancellation
    if distinct == 0:
        weighted = "" if weights is None else " of weight above 0"
        raise ValueError(f"unbiased=True needs at least 2 rows{weighted} in {name}.")
    return distinct, 0.0


def like_input(gradient: Array, X: Any, rows: Array) -> Array:
    """A gradient by `rows` in the precision and shape of the argument X that they came from."""
    gradient = gradient.astype(rows.dtype, copy=False)
    return gradient.reshape(len(rows), *row_shape(X))


def _with_weight(samples: dict[str, Array], weights: tuple[Array | None, ...]) -> dict[str, Array]:
    """A row without weight has no say in a rule."""
    return {
        key: rows if w is None else rows[w > 0] for (key, rows), w in zip_longest(samples.items(), weights)
    }


class Kernel:
    """A kernel settled on pooled samples: its bandwidths, and the samples in its units."""

    __slots__ = ("gammas", "itemsize", "length_scale", "samples", "spread")

    def __init__(
        self,
        name: str,
        gamma: Any,
        samples: dict[str, Array],
        n_threads: int,
        length_scale: Array | str | None = None,
        weights: tuple[Array | None, ...] = (),
    ) -> None:
        self.itemsize = max([rows.itemsize for rows in samples.values()])
        self.length_scale: Array | None = None
        if length_scale is not None:
            for key, rows in samples.items():
                require_finite(key, rows)
            if isinstance(length_scale, str):
                length_scale = column_deviations(np.vstack(list(_with_weight(samples, weights).values())))
            self.length_scale = length_scale
            *_, last = samples.values()  # a reference, whose scaled rows are then the same for any batch
            probed = last[:: 1 + len(last) // 256].astype(np.float64)
            centre = probed[0] + (probed - probed[0]).mean(0)  # exact for a constant column of any size
            samples = {key: (rows - centre) / length_scale for key, rows in samples.items()}
        self.samples = list(samples.values())
        self.spread = spread = measure(samples, n_threads)
        if any(w is not None and w.sum() ** 2 < _FEW_ROWS * (w * w).sum() for w in weights):
            spread.few_count = True
        if isinstance(gamma, str) and any(w is not None and not w.all() for w in weights):
            samples = _with_weight(samples, weights)
            spread = measure(samples, n_threads)
        self.gammas = gammas_for(name, gamma, samples, spread, n_threads)
        if length_scale is not None and not self._survives_rounding():
            self.itemsize = 8

    def frame(self, itemsize: int = 4, features: int = 0, goal: str = "statistic") -> _native.Frame:
        """The arithmetic for these samples, in at least `itemsize` bytes a number."""
        return _native.Frame(self.spread, self.gammas, max(itemsize, self.itemsize), features, goal)

    def single_frame(self) -> _native.Frame | None:
        """The arithmetic in float32, even for float64 rows, if rounding those loses little."""
        exact = all(rows.itemsize == 4 for rows in self.samples)
        if self.spread.few_count or not (exact or self._survives_rounding()):
            return None
        return _native.Frame(self.spread, self.gammas, 4)

    def _survives_rounding(self) -> bool:
        return math.sqrt(max(self.gammas)) * self.spread.extent <= math.sqrt(_ROUNDING_ALLOWED)

    def unscaled(self, gradient: Array) -> Array:
        """A gradient by the scaled rows as one by the rows that were given."""
        return gradient if self.length_scale is None else gradient / self.length_scale
