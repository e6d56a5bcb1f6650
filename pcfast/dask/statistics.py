"""MMD² and HSIC as sums of the native passes over pairs of blocks.

Each task picks its arithmetic from the spread of its own rows, as a local call does, and so keeps the
local error budget.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import Any

import dask
import numpy as np
from dask.delayed import Delayed, delayed

from .. import _native
from .._inputs.checks import Array
from .._runtime.threads import resolve_threads
from ..kernels.centring import Centring
from ..kernels.hsic import KernelPair
from ..kernels.inputs import Kernel
from .blocks import Blocks, sum_over_pairs, tree_sum

Weighted = tuple[Array, Array | None]


@dataclass(frozen=True)
class BlockKernel:
    """A kernel whose bandwidths were settled on all rows."""

    gammas: tuple[float, ...]
    length_scale: Array | None
    n_threads: int | None

    def on(self, samples: dict[str, Array], *weights: Array | None) -> Kernel:
        threads = resolve_threads(self.n_threads)
        return Kernel("gamma", self.gammas, samples, threads, self.length_scale, weights)


def mmd_graph(
    x: Blocks, y: Blocks, kernel: BlockKernel, counts: list[tuple[float, float]], with_gradient: bool
) -> tuple[Delayed, list[Delayed]]:
    """MMD² and the blocks of its gradient by x. `counts` is `count_pairs` of either sample."""
    xs, ys = (list(zip(each.parts, each.split(each.weights), strict=True)) for each in (x, y))
    (x_pairs, _), (y_pairs, _) = counts
    within_x, pulls = sum_over_pairs(partial(_within, kernel, 1 / x_pairs, with_gradient), xs)
    within_y, _ = sum_over_pairs(partial(_within, kernel, 1 / y_pairs, False), ys)
    totals = [within_x, within_y]
    across = delayed(partial(_across, kernel, -2 / (len(x.rows) * len(y.rows)), with_gradient))
    for own, shares in zip(xs, pulls, strict=True):
        for other in ys:
            result = across(own, other)
            totals.append(result[0])
            shares.append(result[1])
    diagonals = len(kernel.gammas) * sum(selves / pairs for pairs, selves in counts)
    return tree_sum([*totals, delayed(diagonals)]), [tree_sum(shares) for shares in pulls if with_gradient]


def _within(
    kernel: BlockKernel, factor: float, with_gradient: bool, own: Weighted, other: Weighted | None = None
) -> tuple[float, list[Array | None]]:
    """The part of a sample's own term that lies in one block, or between two."""
    if other is None:
        total, gradient = _across(kernel, factor, with_gradient, own, None)
        return total, [None if gradient is None else 2 * gradient]
    total, gradient = _across(kernel, 2 * factor, with_gradient, own, other)
    return total, [gradient, _across(kernel, 2 * factor, True, other, own)[1] if with_gradient else None]


def _across(
    kernel: BlockKernel, factor: float, with_gradient: bool, own: Weighted, other: Weighted | None
) -> tuple[float, Array | None]:
    """`factor` times `kernel_sum`, and its derivative by the first row of each pair."""
    blocks = {"X": own} if other is None else {"X": own, "Y": other}
    local = kernel.on({name: rows for name, (rows, _) in blocks.items()}, *(w for _, w in blocks.values()))
    frame, threads = local.frame(), resolve_threads(kernel.n_threads)
    a = frame.pack(local.samples[0], own[1], threads)
    b = None if other is None else frame.pack(local.samples[1], other[1], threads)
    pulls = _native.Pulls(a, b) if with_gradient else None
    total = factor * _native.kernel_sum(a, b, pulls, 1, threads)
    return total, None if pulls is None else local.unscaled(pulls.gradient(factor, threads))


class BlockPair(KernelPair):
    """HSIC's passes, over blocks. `pull` returns the gradient's blocks uncomputed."""

    def __init__(self, blocks: tuple[Blocks, Blocks], kernels: list[BlockKernel], centring: Centring) -> None:
        self.blocks, self.block_kernels, self.centring = blocks, kernels, centring
        self.diagonals = [len(kernel.gammas) for kernel in kernels]
        self.pack(4, centring.weights)

    def pack(self, itemsize: int, weights: Array | None) -> None:
        self.itemsize = max(itemsize, *(each.rows.itemsize for each in self.blocks))
        self.weights = self.blocks[0].split(weights)

    def _over_pairs(self, task: Any, *vectors: Array) -> tuple[Delayed, list[Delayed]]:
        x, y = self.blocks
        parts = list(zip(x.parts, y.parts, self.weights, *map(x.split, vectors), strict=True))
        total, shares = sum_over_pairs(partial(_stacked, task, self.block_kernels, self.itemsize), parts)
        return total, [tree_sum(each) for each in shares]

    def sums(self, shifts: list[Array] | None) -> tuple[list[float], Array]:
        dots, parts = dask.compute(*self._over_pairs(_moments, *(shifts or ())))
        return dots.tolist(), np.vstack(parts).T

    def pull(self, side: int, offsets: Array, own_share: float, other_share: float) -> tuple[Any, Any]:
        return self._over_pairs(partial(_pull, side, own_share, other_share, self.centring.pairs), offsets)

    def plain(self, gradients: tuple[int, ...]) -> tuple[float, list[Any]]:
        (value, *_), offsets, _ = self.moments()
        return value, [self.pull(side, offsets[1 - side], 0.0, 1.0)[1] for side in gradients]


def _stacked(
    task: Any, kernels: list[BlockKernel], itemsize: int, *blocks: tuple[Any, ...]
) -> tuple[Any, list[Array]]:
    """`task` on the pairs inside one block, or between two. Each is (x, y, weights, *vectors)."""
    x, y, weights, *vectors = (
        None if pieces[0] is None else np.concatenate(pieces) for pieces in zip(*blocks, strict=True)
    )
    local = [
        kernel.on({name: np.asarray(rows, f"f{itemsize}")}, weights)
        for kernel, name, rows in zip(kernels, "XY", (x, y), strict=True)
    ]
    centring = Centring(sum(len(block[0]) for block in blocks), False, weights)
    pair = KernelPair((local[0], local[1]), centring, resolve_threads(kernels[0].n_threads))
    pair.split = len(blocks[0][0]) if len(blocks) == 2 else 0
    total, by_row = task(pair, *vectors)
    return total, np.split(by_row, [pair.split]) if pair.split else [by_row]


def _moments(pair: KernelPair, *shifts: Array) -> tuple[Array, Array]:
    dots, margins = pair.sums(list(shifts) or None)
    return np.array(dots), margins.T


def _pull(
    side: int, own_share: float, other_share: float, n_pairs: int, pair: KernelPair, offsets: Array
) -> tuple[float, Array]:
    total, gradient = pair.pull(side, offsets, own_share, other_share)
    return total, pair.kernels[side].unscaled(gradient * (pair.centring.pairs / n_pairs))
