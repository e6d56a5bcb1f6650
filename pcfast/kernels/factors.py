"""Centred kernel matrices as F Fᵀ, for samples of few features or few distinct rows."""

from __future__ import annotations

import numpy as np

from .. import _native
from .._inputs.checks import Array
from .._runtime.threads import blas_threads
from .inputs import Kernel

# The share of a kernel's trace that a factor may leave out, by itemsize. HSIC moves by less than that.
RESIDUAL = {4: 4e-7, 8: 1e-14}
_FACTOR_BYTES = 512 << 20
_FACTOR_WORK = 3e9  # rows × rank², which takes under a second, as Ctrl-C must wait for it
_FEW_FEATURES, _FEW_DISTINCT = 3, 32  # with more features, only repeated rows give a low rank


class Factor:
    """F, and the diagonal of F Fᵀ."""

    def __init__(self, columns: Array) -> None:
        self.columns, self.rank = columns, columns.shape[1]
        self.diagonal = np.einsum("ij,ij->i", columns, columns)

    def principal(self) -> Factor:
        """The same matrix from orthogonal columns, of which fewer are `leading`."""
        with blas_threads(1):  # its threads, once woken, would spin against the kernels'
            _, axes = np.linalg.eigh(_native.crossprod(self.columns, self.columns, 1))
        return Factor(_native.matmul(self.columns, axes, 1))

    def leading(self, residual: float) -> Factor:
        """The fewest columns that hold all but this share of the trace."""
        squares = np.einsum("ij,ij->j", self.columns, self.columns)
        order = np.argsort(squares)
        dropped = np.searchsorted(squares[order].cumsum(), residual * squares.sum())
        return Factor(self.columns.take(order[dropped:], axis=1))


def affordable_rank(n_rows: int, most_rank: int) -> int:
    return min(
        most_rank, _native.MOST_RANK, _FACTOR_BYTES // (8 * n_rows), int((_FACTOR_WORK / n_rows) ** 0.5)
    )


def factor_of(kernel: Kernel, itemsize: int, most_rank: int) -> Factor | None:
    """The factor of a kernel on one sample, within the budget of `itemsize`, if `most_rank` allows one."""
    rows, parts = kernel.samples[0], []
    if rows.shape[1] > _FEW_FEATURES:
        if len(np.unique(rows[: 2 * _FEW_DISTINCT].sum(1))) > _FEW_DISTINCT:
            return None
        most_rank = min(most_rank, _FEW_DISTINCT * len(kernel.gammas))
    most_rank = affordable_rank(len(rows), most_rank)
    for gamma in kernel.gammas:
        part = _native.factorise(rows, gamma, RESIDUAL[itemsize], most_rank)
        if part is None:
            return None
        parts.append(part)
        most_rank -= part.shape[1]
    return Factor(np.hstack(parts) if len(parts) > 1 else parts[0])
