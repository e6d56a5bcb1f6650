"""The forecasts and checks for HSIC from rounded rows."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from ... import _native
from ..._inputs.checks import Array
from ..centring import Centring
from ..inputs import Kernel
from .errors import (
    BLOCK,
    DEVIATIONS,
    GRADIENT,
    NORM,
    NORMALIZED,
    STATISTIC,
    flatness_for_gradient,
    integer_frame,
    noise,
    product_variance,
    radii_and_shares,
    reach,
)

_LEAST_ROWS_FOR_GRADIENT = 512  # its checks read every row again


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
            0.0 if sample.steps is None else 2 * reach(kernel) * noise(sample, centring.weights)
            for kernel, sample in zip(kernels, samples, strict=True)
        ]
    )
    diagonals = np.square([len(kernel.gammas) for kernel in kernels]) * centring.unbiased / centring.n_rows
    sizes = np.sqrt(np.maximum(variances, 0) + diagonals)
    one_side = np.outer(noises * np.sqrt(sizes), sizes)
    deviations = one_side + one_side.T
    if not normalize:
        return DEVIATIONS * deviations <= STATISTIC
    roots = np.sqrt(np.maximum(variances, 1e-100))
    own = one_side.diagonal() / roots**2
    return DEVIATIONS * (deviations / np.outer(roots, roots) + own + own[:, None]) <= NORMALIZED


def pack_for_gradients(
    kernels: Sequence[Kernel], gradients: Sequence[int], n_threads: int
) -> tuple[list[_native.Sample], list[float]] | None:
    """HSIC's two samples, rounded finely if need be, and the flatness of each. None if unpromising."""
    if len(kernels[0].samples[0]) < _LEAST_ROWS_FOR_GRADIENT or any(len(k.gammas) > 1 for k in kernels):
        return None
    found = [flatness_for_gradient(kernel) if integer_frame(kernel) else 0.0 for kernel in kernels]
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
    sizes = 0.1 * masses, 0.5 * masses, (masses / NORM) ** 2 / len(own.steps)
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
    shares = [0.0 if each.steps is None else radii_and_shares(each, each)[1] for each in samples]
    scaled = (shares[0] + shares[1]) * peaks
    turned = shares[0] * flatness[0] * masses + shares[1] * flatness[1] * (np.abs(net) + centring_masses)
    variances = (
        scaled**2
        + turned**2 * (own.column_norm**2 / BLOCK)
        + tile_steps * product_variance(own.column_step, own.column_norm)
    )
    return DEVIATIONS * math.sqrt(variances.max()) / max(size, 1e-100) / GRADIENT
