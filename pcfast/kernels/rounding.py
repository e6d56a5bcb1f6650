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
from .._validation import Array
from .centring import Centring
from .inputs import Kernel

_LEAST_FEATURES, _LEAST_ROWS = 96, 192
_LEAST_WORK = 3e7  # multiply-adds, below which forecasts and checks take what integers save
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
        if pulled and square < 6:
            self.flatness = _flatness(kernel.samples)
        if pulled and square * self.flatness > 2.2:
            return False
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
        return pulls.largest(strengths.argpartition(-_LIKELY_ROWS)[-_LIKELY_ROWS:])

    def gradient_holds(self, side: int, pulls: _native.Pulls, own_pull: float) -> bool:
        """The budget is relative to the larger of the two samples' pulls, so to at least half their sum."""
        size = max(own_pull, self.largest_pull(side, pulls) / 2)
        return self._gradient_error(side, pulls.sizes(), size) <= _GRADIENT

    def _gradient_error(self, side: int, sizes: Sequence[Array] | Array, size: float) -> float:
        """Relative to `size`, from `Pulls.sizes`."""
        own, other, (net, masses, tile_steps) = self.samples[side], self.samples[1 - side], sizes
        column_norm = _NORM * max(own.column_step, other.column_step)
        radii = np.sqrt(own.squares + max(own.squares.mean(), other.squares.mean()))
        # A row's rounding changes its kernel values by about this share.
        shares = (
            _LN2 / math.sqrt(12) * radii * np.maximum(own.steps, min(own.steps.mean(), other.steps.mean()))
        )
        # What they have in common scales both samples' pulls, and so counts as far as those fail to cancel.
        scaled = shares * (np.abs(net) + masses / 2 * self.gap / radii) * own.peaks
        # The rest turns each pull, the more so the fewer directions the rows spread in.
        turned = shares * masses / 2 * (self.flatness * column_norm / math.sqrt(_BLOCK))
        # The gradient's own product rounds both its sides.
        variances = scaled**2 + turned**2 + tile_steps * (column_norm**2 / 3)
        return _DEVIATIONS * math.sqrt(variances.max()) / max(size, 1e-100)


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
    kernels: Sequence[Kernel], weights: Array | None, n_threads: int
) -> list[_native.Sample] | None:
    """Each kernel's sample in float32, and rounded where that may pay. None if it does for none."""
    rounded = [integer_frame(kernel) for kernel in kernels]
    if not any(rounded):
        return None
    frames = [frame or kernel.frame() for frame, kernel in zip(rounded, kernels, strict=True)]
    if any(frame.dtype != np.float32 for frame in frames):
        return None
    samples = []
    for index, (kernel, frame) in enumerate(zip(kernels, frames, strict=True)):
        rows = kernel.samples[0]
        if rounded[index]:
            samples.append(frame.pack_rounded(rows, weights, False, index * len(rows) % 2**32, n_threads))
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
