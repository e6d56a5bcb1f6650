"""The Cython layer: it owns memory and threads, and drives the tasks of the C core in csrc/.

A call goes through three steps. `Spread` measures the rows. `Frame` picks from that the arithmetic
that meets the error budget, and packs rows into panels. A sweep or a product then runs over the panels.

Tasks and their order of summation depend on the sizes alone, so sweeps give the same bits on any number
of threads. `ChartStep` and `crossprod` keep one small sum a thread, and repeat for the same thread count.
Arrays must be C-ordered, non-empty and of the stated shapes: the public functions have checked them.
"""

from .chart import ChartStep
from .factors import MOST_RANK, factor_moments, factorise, invert, shuffled_squares
from .grids import Grid
from .products import crossprod, kernel_features, matmul
from .runtime import (
    HAS_OPENMP,
    SIMD_TARGET,
    SIMD_TARGETS,
    avoid_vnni,
    has_integers,
    prefer_pairs,
    run_fma_loop,
)
from .samples import Frame, NotFiniteError, Panels, Sample, Spread, count_runs
from .shuffles import (
    draw_orders,
    draw_subsets,
    first_row_sums,
    gathered_sums,
    member_sums,
    permuted_dots,
    subset_sums,
)
from .sweeps import Pulls, hsic_moments, hsic_pull, kernel_apply, kernel_store, kernel_sum, list_moments

__all__ = [
    "HAS_OPENMP",
    "MOST_RANK",
    "SIMD_TARGET",
    "SIMD_TARGETS",
    "ChartStep",
    "Frame",
    "Grid",
    "NotFiniteError",
    "Panels",
    "Pulls",
    "Sample",
    "Spread",
    "avoid_vnni",
    "count_runs",
    "crossprod",
    "draw_orders",
    "draw_subsets",
    "factor_moments",
    "factorise",
    "invert",
    "first_row_sums",
    "gathered_sums",
    "has_integers",
    "hsic_moments",
    "hsic_pull",
    "kernel_apply",
    "kernel_features",
    "kernel_store",
    "kernel_sum",
    "list_moments",
    "matmul",
    "member_sums",
    "permuted_dots",
    "prefer_pairs",
    "run_fma_loop",
    "shuffled_squares",
    "subset_sums",
]
