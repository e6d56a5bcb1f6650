"""A box of grid nodes that stands in for the pairs of the rows inside it. csrc/grids.h has the method."""

from cpython.exc cimport PyErr_CheckSignals
from libc.math cimport M_LOG2E, M_PI, floor, frexp, ldexp, pow, sqrt
from libc.string cimport memcpy

from .core cimport pc_grid, pc_int, pc_kernels
from .runtime cimport Memory, address, allocate, ceil_div, kernels_for, round_up, run

import numpy as np


cdef enum:
    COPY_BYTES = 16 << 20  # what the copies of a grid may take together
    MOST_COPIES = 32
    CHAIN = 8192  # rows in one running sum, where float64's budget must hold
    NODE_COST = 100  # of clearing a node and adding it to another, in multiply-adds
    TASK_COST = 2_000_000


cdef class Grid:
    """The grid for rows between `low` and `high`, with one gamma an axis. It holds no numbers itself.

    A kernel entry is off by at most 5e-8 an axis with itemsize 4, and by float64's rounding with 8.
    """

    cdef pc_grid job
    cdef readonly double size  # infinite if the rows lie too far out to number the nodes
    cdef readonly double factor, row_cost

    def __init__(self, low, high, gammas, pc_int itemsize):
        cdef pc_grid* job = &self.job
        cdef int exponent
        cdef double last, nodes
        cdef pc_int c
        job.d, job.window = len(gammas), 4 * itemsize
        # This gamma × step² balances the trapezoid rule's error with that of the window's ends.
        cdef double coarseness = 0.135 if itemsize == 4 else 0.069
        self.size = self.factor = 1
        for c in range(job.d):
            job.step[c] = floor(256 * frexp(sqrt(coarseness / gammas[c]), &exponent))
            job.step[c] = ldexp(job.step[c], exponent - 8)
            job.per_step[c] = 1 / job.step[c]
            job.rate[c] = 2 * M_LOG2E * (gammas[c] * job.step[c] * job.step[c])
            self.factor *= sqrt(2 * job.rate[c] / M_LOG2E / M_PI)
            job.first[c] = floor(<double>low[c] * job.per_step[c]) - job.window // 2
            last = floor(<double>high[c] * job.per_step[c]) + job.window // 2 + 1
            nodes = last + 1 - job.first[c]
            if not max(-job.first[c], last) < 2.0 ** 44:
                self.size = np.inf
                break
            job.nodes[c] = round_up(<pc_int>nodes, 8) + 8 if c == job.d - 1 else <pc_int>nodes
            self.size *= job.nodes[c]
        job.factor = self.factor
        self.row_cost = 50.0 * job.window * job.d + 6 * pow(job.window, job.d - 1) * (job.window + 8)

    cdef pc_grid job_for(self, rows):
        cdef pc_grid job = self.job
        job.rows, job.n, job.itemsize, job.size = address(rows), len(rows), rows.itemsize, <pc_int>self.size
        return job

    cdef pc_int chunk_for(self, pc_int n) noexcept:
        """The rows for one copy of the grid: enough to repay it, and as many in each."""
        cdef double least = max(8 * NODE_COST * self.size, TASK_COST) / self.row_cost
        cdef pc_int copies = <pc_int>max(1, min(MOST_COPIES, COPY_BYTES / 8 / self.size, n / least))
        cdef pc_int chunk = ceil_div(max(n, 1), copies - (copies % 2 if copies > 1 else 0))
        return min(chunk, CHAIN if self.job.window > 16 else <pc_int>(1e10 / self.row_cost))

    def cost(self, pc_int n_rows):
        """Of spreading this many rows, in multiply-adds."""
        return n_rows * self.row_cost + (3 + ceil_div(n_rows, self.chunk_for(n_rows))) * NODE_COST * self.size

    def spread(self, rows, weights, out, int n_threads):
        """out += the rows' weighted windows. `weights` is None for ones."""
        cdef const pc_kernels* kernels = kernels_for(8, 0)
        cdef pc_grid job = self.job_for(rows)
        cdef pc_int n = job.n, first = 0, tasks, k, node
        job.chunk, job.weights = self.chunk_for(n), <double*>address(weights)
        cdef pc_int at_once = max(1, min(ceil_div(n, job.chunk), COPY_BYTES // 8 // job.size))
        cdef Memory copies = allocate(8 * job.size, at_once)
        cdef double* total = <double*>address(out)
        job.grid = <double*>copies.at
        while first < n:
            job.n = min(n - first, at_once * job.chunk)
            tasks = ceil_div(job.n, job.chunk)
            run(kernels, kernels.grid_spread, &job, 1, tasks, job.chunk * self.row_cost / 2, n_threads)
            for k in range(tasks):
                for node in range(job.size):
                    total[node] += job.grid[k * job.size + node]
            first += job.n
            job.rows = <const char*>job.rows + job.n * job.d * job.itemsize
            if job.weights:
                job.weights += job.n
            PyErr_CheckSignals()

    def read(self, rows, grid, bint slopes, int n_threads):
        """Each row's kernel sum with what was spread onto `grid`, and with `slopes` its gradient."""
        cdef const pc_kernels* kernels = kernels_for(8, 0)
        cdef pc_grid job = self.job_for(rows)
        out = np.empty((job.n, 1 + job.d * slopes))
        cdef Memory aligned = allocate(8 * job.size)
        memcpy(aligned.at, address(grid), 8 * job.size)
        job.grid, job.out, job.slopes = <double*>aligned.at, <double*>address(out), slopes
        job.chunk = <pc_int>(TASK_COST / self.row_cost)
        run(kernels, kernels.grid_read, &job, 1, ceil_div(job.n, job.chunk), TASK_COST / 2, n_threads)
        return out
