"""The operations that steps name. Saved files name them too, so a released one never changes its meaning.

Each takes arrays of rows × width, leaves them as they are, and treats every row alone. Precision follows
NumPy's promotion. A parameter has no default but None, so that every constant is saved with the model.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import reduce
from typing import NamedTuple, TypeVar

import numpy as np
import scipy.sparse
import scipy.special

from .._inputs.checks import Array
from ..kernels.matrices import kernel_product
from . import shapes

_DISTANCE_ROWS = 256

PerColumn = Array | float
Function = TypeVar("Function", bound=Callable[..., Array])


class Operation(NamedTuple):
    function: Callable[..., Array]
    width: Callable[..., int]


OPERATIONS: dict[str, Operation] = {}


def operation(width: Callable[..., int]) -> Callable[[Function], Function]:
    """Register a function by its name. `width` is its shape rule, and takes widths in place of the inputs."""

    def register(function: Function) -> Function:
        OPERATIONS[function.__name__] = Operation(function, width)
        return function

    return register


@operation(lambda width, values: shapes.require_shape("values", values, None)[0])
def constant(x: Array, *, values: Array) -> Array:
    """`values`, for each row of x."""
    return np.broadcast_to(values, (len(x), len(values)))


@operation(lambda width, columns: shapes.require_columns(columns, width))
def take(x: Array, *, columns: Array) -> Array:
    return x[:, columns]


@operation(lambda *widths: sum(widths))
def concat(x: Array, *others: Array) -> Array:
    return np.concatenate((x, *others), axis=1)


@operation(shapes.broadcast)
def add(x: Array, *others: Array) -> Array:
    return reduce(np.add, others, x)


@operation(shapes.broadcast)
def multiply(x: Array, *others: Array) -> Array:
    return reduce(np.multiply, others, x)


@operation(shapes.scatter_add)
def scatter_add(x: Array, added: Array, *, columns: Array) -> Array:
    """x, with the columns of `added` added to its `columns`."""
    sums = np.array(x.T, np.result_type(x, added), order="C")
    sums[columns] += added.T
    return sums.T


@operation(shapes.per_column)
def affine(
    x: Array,
    *,
    center: PerColumn | None = None,
    scale: PerColumn | None = None,
    shift: PerColumn | None = None,
) -> Array:
    """(x - center) * scale + shift."""
    out = x
    for function, value in ((np.subtract, center), (np.multiply, scale), (np.add, shift)):
        if value is not None:
            is_reusable = out is not x and out.shape[1] > 1 and np.result_type(out, value) == out.dtype
            out = function(out, value, out=out if is_reusable else None)
    return out


@operation(shapes.per_column)
def clip(x: Array, *, low: PerColumn | None = None, high: PerColumn | None = None) -> Array:
    return x.clip(-np.inf if low is None else low, high)


@operation(shapes.soft_clip)
def soft_clip(x: Array, *, low: PerColumn, high: PerColumn, margin: float) -> Array:
    """x, with values beyond a bound or within `margin` of it bent to stay inside, in their order."""

    def above(values: Array, floor: PerColumn) -> Array:
        shortfall = np.maximum(floor + margin - values, 0)
        return np.where(shortfall > 0, floor + margin**2 / (margin + shortfall), values)

    return -above(-above(x, low), -high)


@operation(shapes.per_column)
def arcsinh(x: Array) -> Array:
    return np.arcsinh(x)


@operation(shapes.per_column)
def square(x: Array) -> Array:
    return np.square(x)


@operation(shapes.per_column)
def sqrt(x: Array) -> Array:
    return np.sqrt(x)


@operation(shapes.per_column)
def log(x: Array) -> Array:
    return np.log(x)


@operation(shapes.per_column)
def exp(x: Array) -> Array:
    return np.exp(x)


@operation(shapes.broadcast)
def fill(x: Array, substitute: Array) -> Array:
    """x, with `substitute` where it is NaN."""
    return np.where(np.isnan(x), substitute, x)


@operation(lambda width: 1)
def row_max(x: Array) -> Array:
    return x.max(axis=1, keepdims=True)


@operation(shapes.per_column)
def softmax(x: Array) -> Array:
    return np.asarray(scipy.special.softmax(x, axis=1))


@operation(shapes.normalize)
def normalize(x: Array, *, order: int, epsilon: float) -> Array:
    """Each row over its 1-norm or 2-norm, or over `epsilon` if that is larger."""
    return x / np.maximum(np.linalg.norm(x, order, axis=1, keepdims=True), epsilon)


@operation(shapes.matmul)
def matmul(x: Array, *, weights: Array, bias: Array | None = None) -> Array:
    return x @ weights if bias is None else x @ weights + bias


@operation(shapes.rbf)
def rbf(x: Array, *, landmarks: Array, coefficients: Array, gamma: float) -> Array:
    """exp(-gamma |x - landmarks|²) @ coefficients."""
    return kernel_product(x, landmarks, coefficients, gamma, 1)


@operation(shapes.neighbors)
def neighbors(x: Array, *, anchors: Array, values: Array, count: int, tolerance: float) -> Array:
    """The weighted mean of `values` over each row's nearest `anchors`."""
    return neighbor_weights(x, anchors, count, tolerance) @ values


def neighbor_weights(x: Array, anchors: Array, count: int, tolerance: float) -> scipy.sparse.csr_array:
    """Each row's weights on its `count` nearest anchors, found in the anchors' precision.

    They fade to 0 at the next anchor, so rounding cannot flip one. `tolerance` keeps anchors that tie.
    """
    x = x.astype(anchors.dtype, copy=False)
    half_norms = 0.5 * np.einsum("ij,ij->i", anchors, anchors)
    places, weights = [], []
    products, copies = np.empty((2, min(len(x), _DISTANCE_ROWS), len(anchors)), anchors.dtype)
    for start in range(0, len(x), _DISTANCE_ROWS):
        block = x[start : start + _DISTANCE_ROWS]
        nearness, ranked = np.matmul(block, anchors.T, out=products[: len(block)]), copies[: len(block)]
        nearness -= half_norms
        ranked[:] = nearness
        ranked.partition(-1 - count, axis=1)
        limit = ranked[:, -1 - count]
        limit -= tolerance * (1 + np.abs(limit))
        near = np.flatnonzero(nearness > limit[:, None])
        weights.append(nearness.ravel()[near] - limit[near // len(anchors)])
        places.append(near + start * len(anchors))
    rows, columns = np.divmod(np.concatenate(places), len(anchors))
    weight = np.sqrt(np.concatenate(weights), dtype=np.float64)
    weight /= np.bincount(rows, weight)[rows]
    starts = np.searchsorted(rows, np.arange(len(x) + 1))
    return scipy.sparse.csr_array((weight, columns, starts), shape=(len(x), len(anchors)))
