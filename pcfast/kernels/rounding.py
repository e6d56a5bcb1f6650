"""When float32 rows may be rounded to 16-bit integers, and whether a result then kept its budget.

Rounding moves each entry of each row by its own small random amount, so a result's error is a sum of many
independent ones. A forecast decides whether to try. Once the result is there, an estimate of its error
decides whether it stands. Sizes here are in a frame's units, where k = 2^(-|a - b|² / 2).
"""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from .. import _native
from .._inputs.checks import Array
from .centring import Centring
from .inputs import Kernel

_LEAST_FEATURES, _LEAST_ROWS = 96, 192
_LEAST_WORK = 3e7  # multiply-adds, below which forecasts and checks take what integers save
_LEAST_ROWS_FOR_HSIC_GRADIENT = 512  # its checks read every row again
_DEVIATIONS = 5
# float32's budgets, less what the exponential and the sums take.
_STATISTIC, _NORMALIZED, _GRADIENT = 7e-7, 7e-5, 9e-5
_NORM, _BLOCK = 46300, 192  # of a run of integers, and the rows in a run of columns: see csrc/integers.h
_PROBED_ROWS, _LIKELY_ROWS = 32, 4
_LN2 = math.log(2)


def _mean_square(kernel: Kernel) -> float:
    return 2 * max(kernel.gammas) / _LN2 * kernel.spread.mean_square


def integer_frame(kernel: Kernel) -> _native.Frame | None:
    """The frame for rounded rows, if they are faster and float32 holds their squares to enough digits."""
    spread = kernel.spread
    if spread.n_features < _LEAST_FEATURES or kernel.itemsize != 4 or not _native.has_integers():
        return None
    square, sizes = _mean_square(kernel), [len(rows) for rows in kernel.samples]
    if (
        min(sizes) < _LEAST_ROWS
        or max(sizes) ** 2 * spread.n_features < _LEAST_WORK
        or not 1e-6 < square < 50
    ):
        return None
    frame = kernel.frame(goal="integers")
    return (
        frame if frame.dtype == np.float32 and square * spread.max_square < 300 * spread.mean_square else None
    )


def _reach(kernel: Kernel) -> float:
    """The most that a function of unit RKHS norm deviates, when its argument is rounded in steps of 1."""
    return math.sqrt(_LN2 * sum(kernel.gammas) / max(kernel.gammas) / 12)


def _noise(sample: _native.Sample, weights: Array | None) -> float:
    """The step of the rows' weighted mean, whose roundings average out."""
    steps = sample.steps if weights is None else sample.steps * weights
    return math.sqrt(np.square(steps).sum()) / len(steps)


class MmdRounding:
    """The forecasts and the checks for MMD² of a kernel's two samples, and for its gradients by some."""

    def __init__(
        self,
        kernel: Kernel,
        weights: Sequence[Array | None],
        gradients: tuple[int, ...],
        y_term_is_known: bool,
    ) -> None:
        self.kernel, self.weights, self.gradients, self.y_term_is_known = (
            kernel,
            weights,
            gradients,
            y_term_is_known,
        )
        self.sizes = [len(rows) for rows in kernel.samples]
        self.selves = [  # the share of all pairs that repeat a row
            (1 if w is None else (w * w).mean()) / size for w, size in zip(weights, self.sizes, strict=True)
        ]
        self.samples: list[_native.Sample] = []
        self.flatness, self.gap = 1.0, math.sqrt(2 * max(kernel.gammas) / _LN2 * kernel.spread.square_gap)

    def pack(self, frame: _native.Frame, n_threads: int) -> bool:
        """Round the `samples`, finely if need be, and say whether to go on."""
        kernel, square, pulled = self.kernel, _mean_square(self.kernel), bool(self.gradients)
        flatness = _flatness_for_gradient(kernel) if pulled else 1.0
        if flatness is None:
            return False
        self.flatness = flatness
        for fine in False, True:
            step = math.sqrt(square / _native.count_runs(kernel.spread.n_features, fine)) / _NORM
            if self._value_forecast([step * math.sqrt(share) for share in self.selves]) > 1:
                continue
            self.samples = [
                frame.pack_rounded(rows, w, pulled, seed, n_threads, fine)
                for rows, w, seed in zip(kernel.samples, self.weights, (0, self.sizes[0]), strict=True)
            ]
            worst = max([self._value_forecast(self._noises()), *map(self._gradient_forecast, self.gradients)])
            if worst <= (1.2 if fine else 1):  # the last chance is worth a close call
                return True
            if worst > 2.5:  # finer rounding gains no more than that
                break
        return False

    def _noises(self) -> list[float]:
        return list(map(_noise, self.samples, self.weights))

    def _value_forecast(self, noises: Sequence[float]) -> float:
        """The error over the budget, as if the samples were two shells that differ only in their means."""
        spread, (n, m) = self.kernel.spread, self.sizes
        within, own, cross = spread.mean_square - spread.square_gap * n * m / (n + m) ** 2, 0.0, 0.0
        for gamma in self.kernel.gammas:
            own += math.exp(-2 * gamma * within)
            cross += math.exp(-gamma * (2 * within + 1.5 * spread.square_gap))
        return self._value_error(noises, (own, own), cross) / (0.9 * _STATISTIC)

    def _value_error(self, noises: Sequence[float], own: Sequence[float], cross: float) -> float:
        """A row moves MMD² by twice the witness function's slope there. Its norm is MMD, and rows that the
        kernel tells apart cannot all lie on its steepest slope. A known term does not move with Y's rows."""
        count = len(self.kernel.gammas)
        own = [term + count * share for term, share in zip(own, self.selves, strict=True)]
        value = max(sum(own) - 2 * cross, 0)
        variance = sum(
            noise**2 * square * math.sqrt(term / count)
            for noise, square, term in zip(
                noises, (value, own[0] if self.y_term_is_known else value), own, strict=True
            )
        )
        return _DEVIATIONS * 2 * _reach(self.kernel) * math.sqrt(variance)

    def value_holds(self, own: Sequence[float], cross: float) -> bool:
        """`own` and `cross` are the kernel's three means over distinct pairs."""
        # Rounding also pushes rows apart on average, which lowers each mean by a share of itself.
        x_blur, y_blur = (_LN2 / 12 * sample.mean_blur for sample in self.samples)
        lost = x_blur * (own[0] - cross) + y_blur * (own[1] * (not self.y_term_is_known) - cross)
        return self._value_error(self._noises(), own, cross) + abs(lost) <= _STATISTIC

    def _gradient_forecast(self, side: int) -> float:
        """The error over the budget, as if each row were at right angles to all the others."""
        own = self.samples[side]
        masses = np.exp2(-own.squares / 2)
        sizes = min(0.45, self.gap) * masses, 2 * masses, 2 * sum(self.selves) * (masses / _NORM) ** 2
        return self._gradient_error(side, sizes, (masses * own.peaks).max()) / _GRADIENT

    def largest_pull(self, side: int, pulls: _native.Pulls) -> float:
        """So far, on the few rows that are likely to have it."""
        strengths = pulls.sizes()[1] * self.samples[side].peaks
        likely = strengths.argpartition(-_LIKELY_ROWS)[-_LIKELY_ROWS:]
        return float(np.abs([pulls.on_row(row) for row in likely]).max())

    def gradient_holds(self, side: int, pulls: _native.Pulls, own_pull: float) -> bool:
        """The budget is relative to the larger of the two samples' pulls, so to at least half their sum."""
        size = max(own_pull, self.largest_pull(side, pulls) / 2)
        return self._gradient_error(side, pulls.sizes(), size) <= _GRADIENT

    def _gradient_error(self, side: int, sizes: Sequence[Array] | Array, size: float) -> float:
        """Relative to `size`, from `Pulls.sizes`."""
        own, other, (net, masses, tile_steps) = self.samples[side], self.samples[1 - side], sizes
        column_step, column_norm = (
            max(own.column_step, other.column_step),
            max(own.column_norm, other.column_norm),
        )
        radii, shares = _shares(own, other)
        # The common part of those changes scales both samples' pulls, so it counts unless they cancel.
        scaled = shares * (np.abs(net) + masses / 2 * self.gap / radii) * own.peaks
        # The rest turns each pull, the more so the fewer directions the rows spread in.
        turned = shares * masses / 2 * (self.flatness * column_norm / math.sqrt(_BLOCK))
        # The gradient's own product rounds both its sides.
        variances = scaled**2 + turned**2 + tile_steps * _rounding(column_step, column_norm)
        return _DEVIATIONS * math.sqrt(variances.max()) / max(size, 1e-100)


def _rounding(column_step: float, column_norm: float) -> float:
    """The variance of a product of two runs, both dithered, for each unit of the kernel's squared step."""
    return ((_NORM * column_step) ** 2 + column_norm**2) / 6


def _shares(own: _native.Sample, other: _native.Sample) -> tuple[Array, Array]:
    """Each row's usual distance to the others, and the share by which rounding changes its kernel values."""
    radii = np.sqrt(own.squares + max(own.squares.mean(), other.squares.mean()))
    steps = np.maximum(own.steps, min(own.steps.mean(), other.steps.mean()))
    return radii, _LN2 / math.sqrt(12) * radii * steps


def _flatness_for_gradient(kernel: Kernel) -> float | None:
    """`_flatness`, or None if the kernel is too narrow for a gradient from rounded rows of that flatness."""
    square = _mean_square(kernel)
    flatness = _flatness(kernel.samples) if square < 6 else 1.0
    return flatness if square * flatness <= 2.2 else None


def _flatness(samples: Sequence[Array]) -> float:
    """About the share of the rows' radius that lies along their main direction, from a few of them."""
    rows = np.vstack(
        [rows[np.arange(_PROBED_ROWS // 2) * len(rows) // (_PROBED_ROWS // 2)] for rows in samples]
    )
    rows -= rows.mean(0)
    rows /= np.abs(rows).max() or 1
    gram = _native.matmul(rows, rows.T, 1)
    squares = gram.diagonal().astype(np.float64)
    pairs = squares.sum() ** 2 - np.square(squares).sum()
    return ((np.square(gram).sum() - np.square(squares).sum()) / pairs) ** 0.25 if pairs > 0 else 1.0


def pack_rounded(
    kernels: Sequence[Kernel],
    weights: Array | None,
    n_threads: int,
    pulled: Sequence[int] = (),
    fine: bool = False,
) -> list[_native.Sample] | None:
    """Each kernel's sample in float32, and rounded where that may pay. None if it does for none, or not for
    one of those that are to be `pulled`."""
    rounded = [integer_frame(kernel) for kernel in kernels]
    if not any(rounded) or not all(rounded[index] for index in pulled):
        return None
    frames = [frame or kernel.frame() for frame, kernel in zip(rounded, kernels, strict=True)]
    if any(frame.dtype != np.float32 for frame in frames):
        return None
    samples = []
    for index, (kernel, frame) in enumerate(zip(kernels, frames, strict=True)):
        rows = kernel.samples[0]
        if rounded[index]:
            samples.append(
                frame.pack_rounded(rows, weights, index in pulled, index * len(rows) % 2**32, n_threads, fine)
            )
        else:
            samples.append(frame.pack(rows, weights, n_threads))
    return samples


def hsic_holds(
    kernels: Sequence[Kernel],
    samples: Sequence[_native.Sample],
    variances: Array,
    centring: Centring,
    normalize: bool,
) -> Array:
    """For every two samples, whether their HSIC kept its budget. A row moves it by the slope of a function,
    whose norm is bounded by their `variances`: each one's HSIC with itself."""
    noises = np.array(
        [
            0.0 if sample.steps is None else 2 * _reach(kernel) * _noise(sample, centring.weights)
            for kernel, sample in zip(kernels, samples, strict=True)
        ]
    )
    diagonals = np.square([len(kernel.gammas) for kernel in kernels]) * centring.unbiased / centring.n_rows
    sizes = np.sqrt(np.maximum(variances, 0) + diagonals)
    one_side = np.outer(noises * np.sqrt(sizes), sizes)
    deviations = one_side + one_side.T
    if not normalize:
        return _DEVIATIONS * deviations <= _STATISTIC
    roots = np.sqrt(np.maximum(variances, 1e-100))
    own = one_side.diagonal() / roots**2
    return _DEVIATIONS * (deviations / np.outer(roots, roots) + own + own[:, None]) <= _NORMALIZED


def pack_for_gradients(
    kernels: Sequence[Kernel], gradients: Sequence[int], n_threads: int
) -> tuple[list[_native.Sample], list[float]] | None:
    """HSIC's two samples, rounded finely if need be, and the flatness of each. None if unpromising."""
    if len(kernels[0].samples[0]) < _LEAST_ROWS_FOR_HSIC_GRADIENT or any(len(k.gammas) > 1 for k in kernels):
        return None
    found = [_flatness_for_gradient(kernel) if integer_frame(kernel) else 0.0 for kernel in kernels]
    flatness = [each for each in found if each is not None]
    if len(flatness) < 2:
        return None
    for fine in False, True:
        samples = pack_rounded(kernels, None, n_threads, gradients, fine)
        if samples is None:
            break
        worst = max(_hsic_forecast(samples[:: 1 - 2 * side], flatness[:: 1 - 2 * side]) for side in gradients)
        if worst <= (0.9 if fine else 0.6):  # dependence, which the forecast cannot see, raises the estimate
            return samples, flatness
        if worst > 1.4:
            break
    return None


def _hsic_forecast(samples: Sequence[_native.Sample], flatness: Sequence[float]) -> float:
    """`hsic_gradient_error`, as if each row were at right angles to all the others, and L varied by half."""
    own, other = samples
    masses = np.exp2(-(own.squares + (0 if other.steps is None else other.squares)) / 2)
    sizes = 0.1 * masses, 0.5 * masses, (masses / _NORM) ** 2 / len(own.steps)
    return _hsic_gradient_error(
        samples, flatness, sizes, masses, sizes[0] * own.peaks, 0.7 * (masses * own.peaks).max()
    )


def hsic_gradient_error(
    rows: Array,
    samples: Sequence[_native.Sample],
    flatness: Sequence[float],
    offsets: Sequence[Array],
    pulls: _native.Pulls,
    peaks: Array,
    n_threads: int,
) -> float:
    """The estimate over the budget, for the gradient of plain HSIC by the first of two samples, `rows`.

    The pulls' factors are K L - K offsets. The size of those two terms is measured on one likely row.
    `peaks` has each row's largest pull.
    """
    own, n, sizes = samples[0], len(rows), pulls.sizes()
    masses = n * np.abs((offsets[0] + offsets[0].mean()) * (offsets[1] + offsets[1].mean()))
    row = int((masses * own.peaks + peaks).argmax())
    probe, factors = (
        own.frame.pack_rounded(rows[row : row + 1], None, False, 0, 1, own.fine),
        np.empty((1, n), np.float32),
    )
    _native.kernel_store(probe, own, factors, False, n_threads)
    factors *= (offsets[1] + offsets[1][row]) * own.frame.scale
    slabs = (slice(first, first + 48) for first in range(0, n, 48))  # whose differences stay in cache
    centring = sum(np.einsum("j,jc->c", factors[0, slab], rows[slab] - rows[row]) for slab in slabs)
    size = max(np.abs(centring).max(), np.abs(centring + pulls.on_row(row)).max(), peaks.max() / 2)
    return _hsic_gradient_error(samples, flatness, sizes, masses, peaks, float(size))


def _hsic_gradient_error(
    samples: Sequence[_native.Sample],
    flatness: Sequence[float],
    sizes: Sequence[Array] | Array,
    centring_masses: Array,
    peaks: Array,
    size: float,
) -> float:
    """As for MMD², but L's rounding counts too, and before its centring."""
    own, (net, masses, tile_steps) = samples[0], sizes
    shares = [0.0 if each.steps is None else _shares(each, each)[1] for each in samples]
    scaled = (shares[0] + shares[1]) * peaks
    turned = shares[0] * flatness[0] * masses + shares[1] * flatness[1] * (np.abs(net) + centring_masses)
    variances = (
        scaled**2
        + turned**2 * (own.column_norm**2 / _BLOCK)
        + tile_steps * _rounding(own.column_step, own.column_norm)
    )
    return _DEVIATIONS * math.sqrt(variances.max()) / max(size, 1e-100) / _GRADIENT
