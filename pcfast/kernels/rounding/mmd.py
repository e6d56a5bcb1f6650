"""The forecasts and checks for MMD² from rounded rows."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from ... import _native
from ..._inputs.checks import Array
from ..inputs import Kernel
from .errors import (
    BLOCK,
    DEVIATIONS,
    GRADIENT,
    LN2,
    NORM,
    STATISTIC,
    flatness_for_gradient,
    mean_square,
    noise,
    product_variance,
    radii_and_shares,
    reach,
)

_LIKELY_ROWS = 4
_HEADROOM = 0.8  # for a gradient's forecast: a failed attempt costs twice what a good one saves


class MmdRounding:
    """The forecasts and the checks for MMD² of a kernel's two samples, and for its gradients by some."""

    def __init__(
        self,
        kernel: Kernel,
        weights: Sequence[Array | None],
        gradients: tuple[int, ...],
        y_term_is_known: bool,
    ) -> None:
        self.kernel, self.weights, self.gradients = kernel, weights, gradients
        self.y_term_is_known = y_term_is_known
        self.sizes = [len(rows) for rows in kernel.samples]
        self.selves = [  # the share of all pairs that repeat a row
            (1 if w is None else (w * w).mean()) / size for w, size in zip(weights, self.sizes, strict=True)
        ]
        self.samples: list[_native.Sample] = []
        self.flatness, self.gap = 1.0, math.sqrt(2 * max(kernel.gammas) / LN2 * kernel.spread.square_gap)

    def pack(self, frame: _native.Frame, n_threads: int) -> bool:
        """Round the `samples`, finely if need be, and say whether to go on."""
        kernel, square, pulled = self.kernel, mean_square(self.kernel), bool(self.gradients)
        flatness = flatness_for_gradient(kernel) if pulled else 1.0
        if flatness is None:
            return False
        self.flatness = flatness
        for fine in False, True:
            step = math.sqrt(square / _native.count_runs(kernel.spread.n_features, fine)) / NORM
            if self._value_forecast([step * math.sqrt(share) for share in self.selves]) > 1:
                continue
            self.samples = self._rounded(frame, fine, n_threads)
            gradients = [self._gradient_forecast(side) / _HEADROOM for side in self.gradients]
            worst = max([self._value_forecast(self._noises()), *gradients])
            if worst <= (1.2 if fine else 1):  # the last chance is worth a close call
                return True
            if worst > 2.5:  # finer rounding gains no more than that
                break
        return False

    def _rounded(self, frame: _native.Frame, fine: bool, n_threads: int) -> list[_native.Sample]:
        return [
            frame.pack_rounded(rows, w, bool(self.gradients), seed, n_threads, fine)
            for rows, w, seed in zip(self.kernel.samples, self.weights, (0, self.sizes[0]), strict=True)
        ]

    def _noises(self) -> list[float]:
        return list(map(noise, self.samples, self.weights))

    def _value_forecast(self, noises: Sequence[float]) -> float:
        """The error over the budget, as if the samples were two shells that differ only in their means."""
        spread, (n, m) = self.kernel.spread, self.sizes
        within, own, cross = spread.mean_square - spread.square_gap * n * m / (n + m) ** 2, 0.0, 0.0
        for gamma in self.kernel.gammas:
            own += math.exp(-2 * gamma * within)
            cross += math.exp(-gamma * (2 * within + 1.5 * spread.square_gap))
        return self._random_error(noises, (own, own), cross) / (0.9 * STATISTIC)

    def _random_error(self, noises: Sequence[float], own: Sequence[float], cross: float) -> float:
        """A row moves MMD² by twice the witness function's slope there. Its norm is MMD, and rows that the
        kernel tells apart cannot all lie on its steepest slope. A known term does not move with Y's rows."""
        count = len(self.kernel.gammas)
        own = [term + count * share for term, share in zip(own, self.selves, strict=True)]
        value = max(sum(own) - 2 * cross, 0)
        variance = sum(
            step**2 * square * math.sqrt(term / count)
            for step, square, term in zip(
                noises, (value, own[0] if self.y_term_is_known else value), own, strict=True
            )
        )
        return DEVIATIONS * 2 * reach(self.kernel) * math.sqrt(variance)

    def value_error(self, own: Sequence[float], cross: float) -> float:
        """The estimate, from `own` and `cross`: the kernel's three means over distinct pairs."""
        # Rounding also pushes rows apart on average, which lowers each mean by a share of itself.
        x_blur, y_blur = (LN2 / 12 * sample.mean_blur for sample in self.samples)
        lost = x_blur * (own[0] - cross) + y_blur * (own[1] * (not self.y_term_is_known) - cross)
        return self._random_error(self._noises(), own, cross) + abs(lost)

    def value_holds(self, own: Sequence[float], cross: float) -> bool:
        return self.value_error(own, cross) <= STATISTIC

    def _gradient_forecast(self, side: int) -> float:
        """The error over the budget, as if each row were at right angles to all the others."""
        own = self.samples[side]
        masses = np.exp2(-own.squares / 2)
        unlike = abs(1 - np.exp2(-self.samples[1 - side].squares / 2).mean() / masses.mean())  # in spread
        sizes = (
            (min(0.45, self.gap) + unlike) * masses,
            2 * masses,
            2 * sum(self.selves) * (masses / NORM) ** 2,
        )
        return self._gradient_error(side, sizes, (masses * own.peaks).max()) / GRADIENT

    def largest_pull(self, side: int, pulls: _native.Pulls) -> float:
        """So far, on the few rows that are likely to have it."""
        strengths = pulls.sizes()[1] * self.samples[side].peaks
        likely = strengths.argpartition(-_LIKELY_ROWS)[-_LIKELY_ROWS:]
        return float(np.abs([pulls.on_row(row) for row in likely]).max())

    def gradient_holds(self, side: int, pulls: _native.Pulls, own_pull: float) -> bool:
        """The budget is relative to the larger of the two samples' pulls, so to at least half their sum."""
        size = max(own_pull, self.largest_pull(side, pulls) / 2)
        return self._gradient_error(side, pulls.sizes(), size) <= GRADIENT

    def _gradient_error(self, side: int, sizes: Sequence[Array] | Array, size: float) -> float:
        """Relative to `size`, from `Pulls.sizes`."""
        own, other, (net, masses, tile_steps) = self.samples[side], self.samples[1 - side], sizes
        column_step, column_norm = (
            max(own.column_step, other.column_step),
            max(own.column_norm, other.column_norm),
        )
        radii, shares = radii_and_shares(own, other)
        # The common part of those changes scales both samples' pulls, so it counts unless they cancel.
        scaled = shares * (np.abs(net) + masses / 2 * self.gap / radii) * own.peaks
        # The rest turns each pull, the more so the fewer directions the rows spread in.
        turned = shares * masses / 2 * (self.flatness * column_norm / math.sqrt(BLOCK))
        # The gradient's own product rounds both its sides.
        variances = scaled**2 + turned**2 + tile_steps * product_variance(column_step, column_norm)
        return DEVIATIONS * math.sqrt(variances.max()) / max(size, 1e-100)


class SplitRounding(MmdRounding):
    """Those for MMD² under any split of the `pooled` rows into the two samples' sizes, the smaller first."""

    def __init__(self, kernel: Kernel, pooled: Array) -> None:
        super().__init__(kernel, (None, None), (), False)
        self.pooled, self.sizes = pooled, sorted(self.sizes)
        self.selves = [1 / size for size in self.sizes]

    def _rounded(self, frame: _native.Frame, fine: bool, n_threads: int) -> list[_native.Sample]:
        return [frame.pack_rounded(self.pooled, None, False, 0, n_threads, fine)] * 2

    def _noises(self) -> list[float]:
        """Either side may hold the coarsest rows."""
        squares = np.sort(np.square(self.samples[0].steps))
        return [math.sqrt(squares[-size:].sum()) / size for size in self.sizes]
