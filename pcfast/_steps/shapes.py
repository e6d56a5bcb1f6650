"""Shape rules: from the widths of a step's inputs and its parameters to its own width, or ValueError."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._inputs.options import check_count, check_number


def require_shape(name: str, value: Any, *shape: int | None) -> tuple[int, ...]:
    """The shape of `value`, which must be `shape`. None stands for any size from 1."""
    found = np.shape(value)
    if len(found) != len(shape) or any(
        size < 1 if wanted is None else size != wanted for size, wanted in zip(found, shape, strict=True)
    ):
        wanted = ", ".join("any" if size is None else str(size) for size in shape)
        raise ValueError(f"{name} must have shape ({wanted}), but has shape {found}.")
    return found


def require_columns(columns: Any, width: int) -> int:
    """The number of `columns`, which must be positions among `width`."""
    (count,) = require_shape("columns", columns, None)
    if columns.dtype.kind != "i" or columns.min() < 0 or columns.max() >= width:
        raise ValueError(f"columns must hold positions from 0 to {width - 1}.")
    return count


def per_column(width: int, **params: Any) -> int:
    """Each parameter is one number, or one a column. An input of width 1 is broadcast to their length."""
    vectors = {name: value for name, value in params.items() if np.ndim(value)}
    for name, value in vectors.items():
        require_shape(name, value, None if width == 1 else width)
    width = max([width, *map(len, vectors.values())])
    for name, value in vectors.items():
        require_shape(name, value, width)
    return width


def broadcast(*widths: int) -> int:
    if len(set(widths) - {1}) > 1:
        raise ValueError(f"its inputs must have one width, or a width of 1, but have {widths}.")
    return max(widths)


def soft_clip(width: int, *, margin: Any, **bounds: Any) -> int:
    check_number("margin", margin)
    return per_column(width, **bounds)


def normalize(width: int, *, order: Any, epsilon: Any) -> int:
    check_count("order", order, maximum=2)
    check_number("epsilon", epsilon, allow_zero=True)
    return width


def scatter_add(width: int, added: int, *, columns: Any) -> int:
    if require_columns(columns, width) != added or len(np.unique(columns)) != added:
        raise ValueError(f"columns must hold {added} different positions.")
    return width


def matmul(width: int, *, weights: Any, bias: Any = None) -> int:
    _, outputs = require_shape("weights", weights, width, None)
    if bias is not None:
        require_shape("bias", bias, outputs)
    return outputs


def rbf(width: int, *, landmarks: Any, coefficients: Any, gamma: Any) -> int:
    check_number("gamma", gamma)
    count, _ = require_shape("landmarks", landmarks, None, width)
    return require_shape("coefficients", coefficients, count, None)[1]


def neighbors(width: int, *, anchors: Any, values: Any, count: Any, tolerance: Any) -> int:
    n_anchors, _ = require_shape("anchors", anchors, None, width)
    if anchors.dtype.kind != "f":
        raise ValueError("anchors must hold floats, as they set the precision of the distances.")
    check_count("count", count, minimum=0, maximum=n_anchors - 1)
    check_number("tolerance", tolerance)
    return require_shape("values", values, n_anchors, None)[1]
