"""Passes over all pairs of rows, cut into waves of tasks that write to different places."""

from libc.string cimport memset

from .core cimport PC_TOTALS, pc_int, pc_kernels, pc_sample, pc_sample_list, pc_sweep, pc_task
from .runtime cimport Memory, address, allocate, ceil_div, round_up, run
from .samples cimport Panels, Sample, padded_vector, pull_rows, unpack

import numpy as np


cdef enum:
    WAVE_TASKS = 512  # enough to keep many cores busy between two barriers
    LANE_BYTES = 16 << 20  # what the copies of an accumulator may take together
    EXP_COST = 10
    MANY_FEATURES = 64  # beyond this, reusing panels and tiles matters more than staying in L1
    CACHE_BYTES = 64 << 20

# Costs count multiply-adds. A task should repay moving its data to another core, yet end soon after Ctrl-C.
cdef double LEAST_TASK = 1e6, LARGEST_TASK = 5e8
cdef double SMALL_SWEEP = 5e7

cdef object empty = np.empty


cdef pc_sweep plan(Sample a, Sample b, pc_int features, bint in_registers=False, pc_int block=0) noexcept:
    """Blocks and tiles for the pairs of a and b, or of a with itself. They depend on the sizes alone,
    unless the task needs both to be of one `block` size."""
    cdef pc_sweep job
    memset(&job, 0, sizeof(job))
    job.symmetric, job.factor = b is None, 1
    job.a, job.b = &a.c, &a.c if b is None else &b.c
    cdef pc_int edge
    cdef bint wide = features > MANY_FEATURES
    job.edge = 768 if in_registers else 192 if wide or job.a.n * job.b.n <= 1 << 24 else 384
    while job.edge > max(48, a.kernels.width) and job.a.n * job.b.n < 16 * job.edge * job.edge:
        job.edge //= 2
    if wide and job.edge == 192 and a.kernels.width <= 48 and not a.c.columns and ceil_div(job.a.n, 192) % 2:
        for edge in (240, 144):  # a wide sweep has few tasks, and an odd number of them leaves a core idle
            if ceil_div(job.a.n, edge) % 2 == 0:
                job.edge = edge
                break
    cdef pc_int in_l1 = max(48 if job.symmetric else 96, a.kernels.width)  # with its mirror image, if any
    job.tile = job.edge if in_registers or wide else min(job.edge, in_l1)
    if block:
        job.edge = job.tile = block
    job.steps = ceil_div(job.b.n, job.edge)
    job.slots = job.steps // 2 + 1 if job.symmetric else ceil_div(job.a.n, job.edge)
    job.lanes, job.depth, job.span = min(job.steps, ceil_div(WAVE_TASKS, job.slots)), 1, 1
    return job


cdef Memory lanes_for(const pc_sweep* job, pc_int size):
    """Zeroed copies of an accumulator, so that several steps can run at once."""
    cdef pc_int affordable = 2 * max(1, job.steps // 8)  # clearing and adding them must stay cheap
    return allocate(size, max(1, min(job.lanes, affordable, LANE_BYTES // size)), True)


cdef void size_tasks(pc_sweep* job, double block_cost) noexcept:
    """Join blocks into tasks, in the direction that keeps their output on one core."""
    cdef double total = block_cost * job.steps * job.slots
    cdef pc_int most = max(1, <pc_int>(LARGEST_TASK / block_cost))
    if job.out_stride:  # a stored matrix goes by bands of rows
        job.span = ceil_div(job.slots * job.steps, min(WAVE_TASKS // 8, 1 + <pc_int>(total / LEAST_TASK)))
        job.span, job.lanes = min(job.span, job.slots, most), job.steps
    elif not (job.symmetric and job.out):
        job.lanes = min(job.lanes, 1 + <pc_int>(total / LEAST_TASK) // job.slots)
        job.depth = min(most, ceil_div(job.steps, job.lanes))
    elif total < SMALL_SWEEP and job.lanes > 1:  # steps share blocks, so only a whole lane can join them
        job.span, job.depth = job.slots, ceil_div(job.steps, job.lanes)


cdef tuple sweep(
    const pc_kernels* kernels, pc_task task, pc_sweep* job, Memory out, double cost, int n_threads,
    Memory scratch=None
):
    """Run the job, at `cost` a pair, and return its three totals."""
    if out is not None:
        job.out, job.lane_bytes, job.lanes = out.at, out.stride, min(job.lanes, out.count)
    cost *= min(job.edge, job.a.n) * min(job.edge, job.b.n)
    size_tasks(job, cost)
    cdef pc_int tasks = job.lanes * ceil_div(job.slots, job.span), index, k
    cdef pc_int waves = ceil_div(job.steps, job.lanes * job.depth)
    cdef Memory totals = allocate(8 * PC_TOTALS, tasks, True)
    if scratch is None:
        scratch = allocate(3 * job.tile * job.tile * kernels.itemsize, n_threads)
    cdef double[3] total = [0, 0, 0]
    job.totals = <double*>totals.at
    run(kernels, task, job, waves, tasks, cost * job.depth * job.span, n_threads, scratch)
    for index in range(tasks):
        for k in range(3):
            total[k] += job.totals[index * PC_TOTALS + k]
    return total[0], total[1], total[2]


cdef double pair_cost(Sample sample) noexcept:
    return sample.c.d // (2 if sample.c.integers else 1) + EXP_COST * sample.c.n_ratios


cdef pc_int panel_bytes(Sample sample, pc_int d) noexcept:
    return round_up(sample.c.n, sample.kernels.width) * d * sample.kernels.itemsize


cdef pc_int pull_bytes(Sample sample) noexcept:
    """The panels, the row sums, and for a rounded sample the two other `Pulls.sizes`."""
    return panel_bytes(sample, pull_rows(sample) + (3 if sample.c.integers else 1))


cdef bint fits_registers(Sample sample) noexcept:
    return sample.c.d <= sample.kernels.register_features and sample.c.n_ratios == 1 and not sample.c.weights


cdef class Pulls:
    """The gradient that sweeps gather for `sample`, against itself and against `other`."""

    cdef Sample sample
    cdef Memory lanes

    def __init__(self, Sample sample, Sample other=None):
        if other is not None and other.c.n < sample.c.n:
            other = None
        cdef pc_sweep job = plan(sample, other, sample.c.d, fits_registers(sample))
        self.sample, self.lanes = sample, lanes_for(&job, pull_bytes(sample))

    def gradient(self, double factor, int n_threads):
        out = empty((self.sample.c.n, self.sample.c.d), self.sample.frame.dtype)
        factor *= self.sample.frame.gradient_scale
        unpack(self.sample.kernels, self.lanes, self.sample, out, factor, n_threads)
        return out

    def on_row(self, pc_int row):
        """Of a rounded sample: the pull on one row so far, in the frame's units."""
        cdef Sample sample = self.sample
        cdef pc_int d = sample.c.d, width = sample.kernels.width, height = pull_rows(sample), lane, c
        cdef const float* centre = <const float*>sample.frame.centre.at
        cdef const float* own = <const float*>address(sample.rows) + row * d
        cdef const float* at
        out = np.zeros(d)
        cdef double* pull = <double*>address(out)
        cdef double multiple
        for lane in range(self.lanes.count):
            at = <const float*>(self.lanes.at + lane * self.lanes.stride)
            multiple = at[round_up(sample.c.n, width) * height + row] * sample.frame.scale
            at += row // width * height * width + row % width
            for c in range(d):
                pull[c] += at[c * width] - multiple * (own[c] - centre[c])
        return out

    def sizes(self):
        """Of a rounded sample: each row's sums of the factors that pulled it, of their sizes, and of the
        squares of the steps that they were rounded in."""
        cdef pc_int padded = round_up(self.sample.c.n, self.sample.kernels.width)
        cdef pc_int start = padded * pull_rows(self.sample)
        sums = self.lanes.borrow(np.float32)[:, start:start + 3 * padded].sum(0, np.float64)
        return sums.reshape(3, padded)[:, :self.sample.c.n]


def kernel_sum(Sample a, Sample b, Pulls pulls, double factor, int n_threads):
    """The sum of w_i w_j k(a_i, b_j), or without b, of a's distinct pairs in both orders.

    `pulls` gains `factor` times its derivative by the first row of each pair.
    """
    cdef pc_sweep job = plan(a, b, a.c.d, fits_registers(a))
    cdef Memory out = None if pulls is None else pulls.lanes
    cdef double cost = pair_cost(a) + (0 if pulls is None else (1 + job.symmetric) * a.c.d)
    job.factor = factor
    return sweep(a.kernels, a.kernels.kernel_sum, &job, out, cost, n_threads)[0]


def kernel_apply(Sample a, Sample b, Panels values, out, int n_threads):
    """out = k(a, b) @ values."""
    cdef pc_sweep job = plan(a, b, max(a.c.d, values.c.d))
    cdef Memory lanes = lanes_for(&job, panel_bytes(a, values.c.d))
    job.values = &values.c
    sweep(a.kernels, a.kernels.kernel_apply, &job, lanes, pair_cost(a) + values.c.d, n_threads)
    unpack(a.kernels, lanes, None, out, 1, n_threads)


def kernel_store(Sample a, Sample b, out, bint exponents, int n_threads, pc_int first_column=0):
    """out, from `first_column` on, = k(a, b), or k(a, a) without b, or their base-2 logarithms."""
    cdef pc_sweep job = plan(a, None, a.c.d) if b is None else plan(b, a, a.c.d)
    job.out = <char*>address(out) + first_column * a.kernels.itemsize
    job.out_stride, job.exponents = out.shape[1], exponents
    sweep(a.kernels, a.kernels.kernel_store, &job, None, pair_cost(a) + 20, n_threads)


cdef int open_cache(Sample sample, const pc_sweep* job) except -1:
    """Make room for tiles that cost more to compute again than to read. With this many features, every
    symmetric sweep of the sample has the same tiles."""
    cdef pc_int size = job.tile * job.tile * sample.kernels.itemsize
    if sample.c.d > MANY_FEATURES and sample.c.n_ratios == 1 and sample.cache is None:
        sample.cache = allocate(size, min(job.steps * (job.steps + 1) // 2, CACHE_BYTES // size))
        sample.c.cache, sample.c.cached_tiles = sample.cache.at, sample.cache.count
    return 0


def hsic_moments(Sample x, Sample y, offsets, int n_threads, bint keep=False, pc_int split=0):
    """(<K, L>, <K, K>, <L, L>) and the row sums of K and L, weighted, without the diagonal.

    `offsets` is None, or for each matrix a vector whose entries i and j are first taken from entry (i, j).
    That needs weights. Without y, only K's row sums are filled in. `keep` says that `hsic_pull` follows.
    With `split`, only the pairs of a row before it and a row from it on count.
    """
    cdef pc_sweep job = plan(x, None, x.c.d if y is None else x.c.d + y.c.d)
    cdef pc_int padded = round_up(x.c.n, x.kernels.width)
    cdef Memory lanes = lanes_for(&job, 16 * padded)
    cdef double cost = pair_cost(x)
    job.split = split
    if y is not None:
        job.values, cost = &y.c, cost + pair_cost(y)
    if offsets is not None:
        offsets = [padded_vector(x.kernels, vector) for vector in offsets]
        job.offsets[:] = [address(offsets[0]), address(offsets[1])]
    cdef Sample last = x if y is None else y
    if keep:
        open_cache(x, &job)
        open_cache(last, &job)
    totals = sweep(x.kernels, x.kernels.hsic_moments, &job, lanes, cost, n_threads)
    x.c.cache_filled, last.c.cache_filled = x.cache is not None, last.cache is not None
    return totals, lanes.borrow(np.float64)[:, :2 * padded].sum(0).reshape(2, padded)[:, :x.c.n]


def hsic_pull(Sample x, Sample y, offsets, double k_share, double l_share, int n_threads, pc_int split=0):
    """<K, M> without the diagonal, and its pulls with M held fixed.

    M_ij = w_i w_j (k_share K_ij + l_share L_ij - offsets_i - offsets_j).
    """
    cdef pc_sweep job = plan(x, None, x.c.d + y.c.d)
    cdef Pulls pulls = Pulls.__new__(Pulls)
    pulls.sample, pulls.lanes = x, lanes_for(&job, pull_bytes(x))
    offsets = padded_vector(x.kernels, offsets)
    job.values, job.offsets[0], job.split = &y.c, address(offsets), split
    job.mix[:] = [k_share, l_share]
    cdef double cost = pair_cost(x) + pair_cost(y) + 2 * x.c.d
    return sweep(x.kernels, x.kernels.hsic_pull, &job, pulls.lanes, cost, n_threads)[0], pulls


def list_moments(list samples, pc_int held, bint among_held, int n_threads):
    """As `hsic_moments`, for unweighted samples of the same rows: each one's dot products with the first
    `held` and, in the last column, with itself, and each one's row sums.

    The products among the first `held` are computed only with `among_held`, and only below the diagonal.
    """
    cdef Sample first = samples[0], sample
    cdef pc_int count = len(samples), padded = round_up(first.c.n, first.kernels.width), k, features = 0
    cdef Memory copies = allocate(count * sizeof(pc_sample))
    cdef double cost = count * held
    for k in range(count):
        sample = samples[k]
        (<pc_sample*>copies.at)[k] = sample.c
        features, cost = max(features, sample.c.d), cost + pair_cost(sample)
    cdef pc_sample_list listed = pc_sample_list(<pc_sample*>copies.at, count, held, among_held)
    cdef pc_sweep job = plan(first, None, features)
    cdef pc_int size = count * (padded + job.steps * (held + 1))
    cdef Memory lanes = lanes_for(&job, 8 * size)
    cdef Memory scratch = allocate((3 + held) * job.tile * job.tile * first.kernels.itemsize, n_threads)
    job.extra = &listed
    sweep(first.kernels, first.kernels.list_moments, &job, lanes, cost, n_threads, scratch)
    sums = lanes.borrow(np.float64)[:, :size].sum(0)
    dots = sums[count * padded:].reshape(job.steps, count, held + 1).sum(0)
    return dots, sums[:count * padded].reshape(count, padded)[:, :first.c.n]
