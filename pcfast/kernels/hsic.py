"""The Hilbert-Schmidt independence criterion, its normalised form (CKA), and their gradients."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from .. import _native
from .._inputs.checks import Array
from .._inputs.options import check_flag
from .._runtime.threads import resolve_threads
from .bandwidth import Gamma
from .centring import Centring
from .grid_statistics import hsic_on_grid
from .inputs import Kernel, as_length_scale, as_weights, like_input, same_rows
from .rounding.hsic import hsic_gradient_error, hsic_holds, pack_for_gradients, pack_rounded

# Centring keeps the variance of a kernel's entries. Below this share of their mean square, too few of
# its digits are left for the normalised form: float32 moves to float64, and float64 to a second pass.
_LEAST_VARIANCE = {4: 1e-3, 8: 1e-5}
_NO_VARIANCE = 1e-28
_LEAST_SQUARE_IN_SINGLE = 1e-24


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
    n_threads: int | None = None,
) -> float:
    """The dependence of paired rows, trace(K C L C) / n², with C = I - 1/n.

    Parameters
    ----------
    X, Y : arrays of shape (n, d_x) and (n, d_y); a vector is one column.
    gamma_x, gamma_y : for K and L, as `gamma` in `mmd2`. A rule is applied to that argument's own rows.
    normalize : divide by sqrt(hsic(X, X) hsic(Y, Y)), which gives CKA. It is 0 if either is constant.
    unbiased : the U-statistic, which needs 4 rows and can be negative. With `normalize`, debiased CKA.
    weights : one weight a row, on any scale. Only for the biased form.
    length_scale_x, length_scale_y : as `length_scale` in `mmd2`. "std" is applied to that argument's rows.
    n_threads : all cores by default. The result does not depend on it.
    """
    options = gamma_x, gamma_y, normalize, unbiased, weights, length_scale_x, length_scale_y, n_threads
    return hsic_terms(X, Y, *options)[0]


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
    n_threads: int | None = None,
) -> tuple[float, Array]:
    """`hsic` and its gradient by X, with both gammas held constant."""
    options = gamma_x, gamma_y, normalize, unbiased, weights, length_scale_x, length_scale_y, n_threads
    value, (gradient,) = hsic_terms(X, Y, *options, gradients=(0,))
    return value, gradient


def hsic_terms(
    X: Any,
    Y: Any,
    gamma_x: Gamma = "mean",
    gamma_y: Gamma = "mean",
    normalize: bool = False,
    unbiased: bool = False,
    weights: Any = None,
    length_scale_x: Any = None,
    length_scale_y: Any = None,
    n_threads: int | None = None,
    *,
    gradients: tuple[int, ...] = (),
) -> tuple[float, list[Array]]:
    """`hsic` and its gradients by the listed arguments: 0 for X, 1 for Y."""
    threads, normalize = resolve_threads(n_threads), check_flag("normalize", normalize)
    rows = x, y = same_rows(X, Y)
    weights = as_weights("weights", weights, X, "X", len(x))
    centring = Centring(len(x), check_flag("unbiased", unbiased), weights)
    x_scales = as_length_scale("length_scale_x", length_scale_x, X, x.shape[1])
    y_scales = as_length_scale("length_scale_y", length_scale_y, Y, y.shape[1])
    kernels = (
        Kernel("gamma_x", gamma_x, {"X": x}, threads, x_scales, (weights,)),
        Kernel("gamma_y", gamma_y, {"Y": y}, threads, y_scales, (weights,)),
    )
    value, found = 0.0, None
    if kernels[0].spread.max_square > 0 and kernels[1].spread.max_square > 0:
        arguments = kernels, centring, normalize, gradients, threads
        value, found = hsic_on_grid(*arguments) or _hsic_by_pairs(*arguments)
    if found is None:
        found = [np.zeros_like(rows[side]) for side in gradients]
    if not unbiased:
        value = max(value, 0.0)
    return min(value, 1.0) if normalize else value, [
        like_input(kernels[side].unscaled(gradient), Y if side else X, rows[side])
        for side, gradient in zip(gradients, found, strict=True)
    ]


def _hsic_by_pairs(
    kernels: tuple[Kernel, Kernel],
    centring: Centring,
    normalize: bool,
    gradients: tuple[int, ...],
    threads: int,
) -> tuple[float, list[Array] | None]:
    found = _rounded_hsic(kernels, centring, normalize, gradients, threads)
    if found is not None:
        return found
    pair = KernelPair(kernels, centring, threads)
    return pair.normalized(gradients) if normalize else pair.plain(gradients)


def _rounded_hsic(
    kernels: tuple[Kernel, Kernel],
    centring: Centring,
    normalize: bool,
    gradients: tuple[int, ...],
    threads: int,
) -> tuple[float, list[Array]] | None:
    """From 16-bit products, if they keep the budget. The normalised form's gradient cancels too much."""
    if gradients and (normalize or gradients[0] != 0 or centring.weights is not None):
        return None
    samples, flatness = None, [0.0, 0.0]
    if not gradients:
        samples = pack_rounded(kernels, centring.weights, threads)
    elif packed := pack_for_gradients(kernels, gradients, threads):
        samples, flatness = packed
    if samples is None:
        return None
    pair, found = KernelPair(kernels, centring, threads, samples), []
    pair.pulls_follow = bool(gradients)
    (joint, *variances), offsets, squares = pair.moments()
    if normalize and lost_digits(np.array(variances), np.array(squares), 4).any():
        return None
    if not hsic_holds(kernels, samples, np.array(variances), centring, normalize)[0, 1]:
        return None
    for side in gradients:
        step = -1 if side else 1
        _, pulls = _native.hsic_pull(samples[side], samples[1 - side], offsets[1 - side], 0.0, 1.0, threads)
        sides = samples[::step], flatness[::step], offsets[::step]
        gradient = pulls.gradient(2 / centring.pairs, threads)
        unit = 2 / centring.pairs * samples[side].frame.gradient_scale
        peaks = np.maximum(gradient.max(1), -gradient.min(1), dtype=np.float64) / unit
        if hsic_gradient_error(kernels[side].samples[0], *sides, pulls, peaks, threads) > 1:
            return None
        found.append(gradient)
    return joint / math.sqrt(variances[0] * variances[1]) if normalize else joint, found


def pack_together(
    kernels: Sequence[Kernel], weights: Array | None, itemsize: int, n_threads: int
) -> list[_native.Sample]:
    """Each kernel's sample, all in one precision of at least `itemsize`."""
    features = max(kernel.spread.n_features for kernel in kernels)
    frames = [kernel.frame(itemsize, features) for kernel in kernels]
    if any(frame.dtype != frames[0].dtype for frame in frames):
        frames = [kernel.frame(8, features) for kernel in kernels]
    return [
        frame.pack(kernel.samples[0], weights, n_threads)
        for frame, kernel in zip(frames, kernels, strict=True)
    ]


def lost_digits(variance: Any, mean_square: Any, itemsize: int) -> Any:
    """Whether a kernel's entries vary too little for the normalised form, in one pass of this precision."""
    least = _LEAST_SQUARE_IN_SINGLE if itemsize == 4 else 0.0
    return (variance < _LEAST_VARIANCE[itemsize] * mean_square) | (variance <= least)


class KernelPair:
    """The two kernel matrices, never stored whole, and the passes over them."""

    pulls_follow = False
    split = 0  # as in `_native.hsic_moments`

    def __init__(
        self,
        kernels: tuple[Kernel, Kernel],
        centring: Centring,
        n_threads: int,
        samples: list[_native.Sample] | None = None,
    ) -> None:
        self.kernels, self.centring, self.n_threads = kernels, centring, n_threads
        self.diagonals = [len(kernel.gammas) for kernel in kernels]
        self.samples = samples or pack_together(kernels, centring.weights, 4, n_threads)
        self.itemsize = self.samples[0].frame.dtype.itemsize

    def pack(self, itemsize: int, weights: Array | None) -> None:
        self.samples, self.itemsize = pack_together(self.kernels, weights, itemsize, self.n_threads), itemsize

    def sums(self, shifts: list[Array] | None) -> tuple[Sequence[float], Array]:
        """The matrices' three dot products and their row sums, as in `_native.hsic_moments`."""
        x, y = self.samples
        return _native.hsic_moments(x, y, shifts, self.n_threads, self.pulls_follow, self.split)

    def moments(self, shifts: list[Array] | None = None) -> tuple[list[float], list[Array], list[float]]:
        """HSIC of (X, Y), (X, X) and (Y, Y), each matrix's offsets, and the mean squares of its entries."""
        dots, margins = self.sums(shifts)
        bases: list[Any] = shifts or [0.0, 0.0]
        sides = [(margins[side], self.diagonals[side] - 2 * bases[side]) for side in (0, 1)]
        products = [
            self.centring.product(dot, sides[first], sides[second])
            for dot, (first, second) in zip(dots, ((0, 1), (0, 0), (1, 1)), strict=True)
        ]
        offsets = [bases[side] + self.centring.offsets(*sides[side]) for side in (0, 1)]
        return products, offsets, [dot / self.centring.pairs for dot in dots[1:]]

    def pull(self, side: int, offsets: Array, own_share: float, other_share: float) -> tuple[float, Array]:
        own, other = self.samples[side], self.samples[1 - side]
        total, pulls = _native.hsic_pull(
            own, other, offsets, own_share, other_share, self.n_threads, self.split
        )
        return total, pulls.gradient(2 / self.centring.pairs, self.n_threads)

    def plain(self, gradients: tuple[int, ...]) -> tuple[float, list[Array]]:
        if not gradients:
            return self.moments()[0][0], []
        values, found = [], []
        for side in gradients:  # centring the other matrix is enough, and the value comes with the gradient
            margins = _native.hsic_moments(self.samples[1 - side], None, None, self.n_threads, True)[1][0]
            offsets = self.centring.offsets(margins, self.diagonals[1 - side])
            total, gradient = self.pull(side, offsets, 0.0, 1.0)
            diagonal = self.diagonals[side] * (self.diagonals[1 - side] - 2 * offsets)
            values.append((total + self.centring.on_diagonal(diagonal)) / self.centring.pairs)
            found.append(gradient)
        return values[0], found

    def normalized(self, gradients: tuple[int, ...]) -> tuple[float, list[Array] | None]:
        self.pulls_follow = bool(gradients)
        (joint, *variances), offsets, squares = self.moments()
        cancelled = any(lost_digits(*each, self.itemsize) for each in zip(variances, squares, strict=True))
        if self.itemsize == 4 and cancelled:
            self.pack(8, self.centring.weights)
            return self.normalized(gradients)
        if cancelled:
            self.pack(8, self.centring.weights_or_ones())
            (joint, *variances), offsets, _ = self.moments(offsets)
        if any(
            variance <= _NO_VARIANCE * square for variance, square in zip(variances, squares, strict=True)
        ):
            return 0.0, None
        norm = math.sqrt(variances[0]) * math.sqrt(variances[1])
        value, found = joint / norm, []
        for side in gradients:
            own, other = -value / variances[side], 1 / norm
            found.append(self.pull(side, own * offsets[side] + other * offsets[1 - side], own, other)[1])
        return value, found
