"""MMD², HSIC and fitted maps on Dask arrays, by the native kernels on blocks of rows.

The options and the error budgets are those of the local functions. `n_threads` is for each task, and
defaults to 1 because Dask runs a task on every core. No task holds a block of a kernel matrix.
"""

from __future__ import annotations

import copy
from typing import Any

import numpy as np

from .._inputs.arrays import row_shape
from .._inputs.checks import Array, require_finite
from .._inputs.options import check_flag, check_number
from .._runtime.extras import needs_extra
from .._runtime.threads import resolve_threads
from ..kernels.bandwidth import Gamma
from ..kernels.centring import Centring
from ..kernels.inputs import as_weights, count_pairs

with needs_extra("dask"):
    import dask
    import dask.array as da

    from .blocks import Blocks, as_matrix, block_sizes, settle_gammas, settle_lengths
    from .statistics import BlockKernel, BlockPair, mmd_graph

__all__ = ["hsic", "hsic_and_grad", "mmd2", "mmd2_and_grad", "resolve_gamma", "transform"]


def mmd2(
    X: Any,
    Y: Any,
    *,
    gamma: Gamma = "mean",
    unbiased: bool = False,
    weights_x: Any = None,
    weights_y: Any = None,
    length_scale: Any = None,
    n_threads: int | None = 1,
) -> float:
    """`pcfast.mmd2` of two Dask arrays, computed now."""
    return _mmd(X, Y, gamma, unbiased, weights_x, weights_y, length_scale, n_threads, False)[0]


def mmd2_and_grad(
    X: Any,
    Y: Any,
    *,
    gamma: Gamma = "mean",
    unbiased: bool = False,
    weights_x: Any = None,
    weights_y: Any = None,
    length_scale: Any = None,
    n_threads: int | None = 1,
) -> tuple[float, da.Array]:
    """`mmd2` and its gradient by X, which stays on the workers as a Dask array with X's chunks."""
    return _mmd(X, Y, gamma, unbiased, weights_x, weights_y, length_scale, n_threads, True)


def hsic(
    X: Any,
    Y: Any,
    *,
    gamma_x: Gamma = "mean",
    gamma_y: Gamma = "mean",
    normalize: bool = False,
    unbiased: bool = False,
    weights: Any = None,
    length_scale_x: Any = None,
    length_scale_y: Any = None,
    n_threads: int | None = 1,
) -> float:
    """`pcfast.hsic` of two Dask arrays, computed now."""
    scales = length_scale_x, length_scale_y
    return _hsic(X, Y, (gamma_x, gamma_y), normalize, unbiased, weights, scales, n_threads, ())[0]


def hsic_and_grad(
    X: Any,
    Y: Any,
    *,
    gamma_x: Gamma = "mean",
    gamma_y: Gamma = "mean",
    normalize: bool = False,
    unbiased: bool = False,
    weights: Any = None,
    length_scale_x: Any = None,
    length_scale_y: Any = None,
    n_threads: int | None = 1,
) -> tuple[float, da.Array]:
    """`hsic` and its gradient by X, which stays on the workers as a Dask array with X's chunks."""
    scales = length_scale_x, length_scale_y
    return _hsic(X, Y, (gamma_x, gamma_y), normalize, unbiased, weights, scales, n_threads, (0,))


def resolve_gamma(gamma: float | str, X: Any) -> float:
    """`pcfast.resolve_gamma` on all rows of a Dask array."""
    if not isinstance(gamma, str):
        return check_number("gamma", gamma)
    return settle_gammas("gamma", gamma, [Blocks("X", as_matrix("X", X), None)], None)[0]


def transform(fitted: Any, X: Any, *, n_threads: int | None = 1) -> da.Array:
    """`fitted.transform(X)` of a `Nystroem` or a `ChartMap`, as a lazy Dask array.

    A wrong width is refused now, and NaN when its block is computed.
    """
    from sklearn.utils.validation import check_is_fitted

    from ..alignment.chart import ChartMap
    from ..kernels.nystroem import Nystroem

    if not isinstance(fitted, Nystroem | ChartMap):
        raise TypeError(f"fitted must be a Nystroem or a ChartMap, got {type(fitted).__name__}.")
    check_is_fitted(fitted)
    rows, model = as_matrix("X", X), copy.copy(fitted)  # a later refit must not change the lazy result
    model.n_threads = n_threads
    if isinstance(model, ChartMap):
        model.X_reference = None  # the workers do not need it
    probe = np.asarray(model.transform(np.zeros((1, rows.shape[1]), rows.dtype)))
    return da.map_blocks(
        _transform_block,
        rows,
        dask.delayed(model),
        chunks=(rows.chunks[0], probe.shape[1:]),
        meta=probe[:0],
    )


def _transform_block(block: Array, model: Any, block_info: Any = None) -> Array:
    require_finite("X", block, first_row=block_info[0]["array-location"][0][0])
    return np.asarray(model.transform(block))


def _mmd(
    X: Any,
    Y: Any,
    gamma: Gamma,
    unbiased: bool,
    weights_x: Any,
    weights_y: Any,
    length_scale: Any,
    n_threads: int | None,
    with_gradient: bool,
) -> tuple[float, Any]:
    resolve_threads(n_threads)
    unbiased, x, y = check_flag("unbiased", unbiased), as_matrix("X", X), as_matrix("Y", Y)
    if x.shape[1] != y.shape[1]:
        raise ValueError(f"X and Y must have the same columns, but have shapes {x.shape} and {y.shape}.")
    u, v = (
        as_weights("weights_x", weights_x, x, "X", len(x)),
        as_weights("weights_y", weights_y, y, "Y", len(y)),
    )
    counts = [count_pairs("X", len(x), u, unbiased), count_pairs("Y", len(y), v, unbiased)]
    if u is not None or v is not None:  # the kernels weigh both sides or neither
        u, v = np.ones(len(x)) if u is None else u, np.ones(len(y)) if v is None else v
    samples = Blocks("X", x, u), Blocks("Y", y, v)
    scales = settle_lengths("length_scale", length_scale, samples)
    kernel = BlockKernel(settle_gammas("gamma", gamma, samples, scales), scales, n_threads)
    total, parts = mmd_graph(*samples, kernel, counts, with_gradient)
    gradient = None
    if with_gradient:  # together, as they come from the same tasks
        total, gradient = dask.persist(total, _like(samples[0].join(parts), X), optimize_graph=False)
    value = float(total.compute())
    return value if unbiased else max(value, 0.0), gradient


def _hsic(
    X: Any,
    Y: Any,
    gammas: tuple[Gamma, Gamma],
    normalize: bool,
    unbiased: bool,
    weights: Any,
    length_scales: tuple[Any, Any],
    n_threads: int | None,
    gradients: tuple[int, ...],
) -> tuple[float, Any]:
    resolve_threads(n_threads)
    normalize, x, y = check_flag("normalize", normalize), as_matrix("X", X), as_matrix("Y", Y)
    if len(x) != len(y):
        raise ValueError(f"X and Y must have the same rows, but have shapes {x.shape} and {y.shape}.")
    weights = as_weights("weights", weights, x, "X", len(x))
    centring = Centring(len(x), check_flag("unbiased", unbiased), weights)
    sizes = max(block_sizes(x), block_sizes(y), key=len)
    samples, kernels = (Blocks("X", x, weights, sizes), Blocks("Y", y, weights, sizes)), []
    for letter, sample, gamma, given in zip("xy", samples, gammas, length_scales, strict=True):
        scales = settle_lengths(f"length_scale_{letter}", given, [sample])
        kernels.append(
            BlockKernel(settle_gammas(f"gamma_{letter}", gamma, [sample], scales), scales, n_threads)
        )
    value, found = 0.0, None
    if not any(sample.is_constant for sample in samples):
        pair = BlockPair(samples, kernels, centring)
        value, found = pair.normalized(gradients) if normalize else pair.plain(gradients)
    value = value if unbiased else max(value, 0.0)
    gradient = _like(samples[0].join(list(found[0])) if found else da.zeros_like(x), X)
    return min(value, 1.0) if normalize else value, gradient.persist() if gradients else None


def _like(gradient: da.Array, X: Any) -> da.Array:
    gradient = gradient.reshape(len(gradient), *(X.shape[1:] if isinstance(X, da.Array) else row_shape(X)))
    known = isinstance(X, da.Array) and not np.isnan(X.shape).any()
    return gradient.rechunk(X.chunks) if known else gradient
