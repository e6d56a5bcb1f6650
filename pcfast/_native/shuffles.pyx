"""Random arrangements of rows, and the sums that a permutation test needs of each."""

from cython cimport floating
from libc.stdint cimport int8_t, int32_t, uint8_t, uint64_t
from libc.string cimport memset

from .core cimport PC_BLOCK, pc_gathering, pc_int, pc_subsets, pc_sweep
from .runtime cimport Memory, address, allocate, ceil_div, kernels_for, round_up, run
from .samples cimport Frame, Sample
from .sweeps cimport pair_cost, plan, sweep

import numpy as np


cdef extern from * nogil:
    int __builtin_ctzll(unsigned long long bits)


cdef enum:
    STEP_COST = 100  # of one scalar step through a table, in multiply-adds
    CHAIN = 256  # terms in one running sum
    SMALL_TILE = 48
    BAND_BYTES = 512 << 10  # of a matrix that is read at random, so that they stay in L2
    MOST_BANDS = 32


cdef struct Draws:
    const uint64_t* seeds
    int32_t* out
    pc_int n, size


cdef inline pc_int draw_below(uint64_t* state, pc_int bound) noexcept nogil:
    """SplitMix64 (Steele, Lea and Flood, 2014). With a seed of its own, any thread may draw an order."""
    state[0] += 0x9E3779B97F4A7C15ULL
    cdef uint64_t z = (state[0] ^ (state[0] >> 30)) * 0xBF58476D1CE4E5B9ULL
    z = (z ^ (z >> 27)) * 0x94D049BB133111EBULL
    z ^= z >> 31
    return ((z >> 32) * <uint64_t>bound + ((z & 0xFFFFFFFFULL) * <uint64_t>bound >> 32)) >> 32


cdef void draw_order(const void* job, pc_int _wave, pc_int index, void* _scratch) noexcept nogil:
    cdef const Draws* draws = <const Draws*>job
    cdef uint64_t state = draws.seeds[index]
    cdef int32_t* order = draws.out + index * draws.n
    cdef pc_int i, j
    for i in range(draws.n):
        j = draw_below(&state, i + 1)
        order[i] = order[j]
        order[j] = i


cdef void draw_subset(const void* job, pc_int _wave, pc_int index, void* scratch) noexcept nogil:
    """Floyd's algorithm, on one bit a row."""
    cdef const Draws* draws = <const Draws*>job
    cdef uint64_t state = draws.seeds[index], word, one = 1
    cdef uint64_t* taken = <uint64_t*>scratch
    cdef int32_t* member = draws.out + index * draws.size
    cdef pc_int words = ceil_div(draws.n, 64), i, j
    memset(taken, 0, 8 * words)
    for i in range(draws.n - draws.size, draws.n):
        j = draw_below(&state, i + 1)
        word = taken[j >> 6]
        taken[j >> 6] = word | one << (j & 63)
        taken[i >> 6] |= (word >> (j & 63) & 1) << (i & 63)
    for i in range(words):
        word = taken[i]
        while word:
            member[0] = 64 * i + __builtin_ctzll(word)
            member += 1
            word &= word - 1


def draw_orders(seeds, out, int n_threads):
    """Fill each int32 row of `out` with a random order, from its uint64 seed."""
    cdef Draws job = Draws(<uint64_t*>address(seeds), <int32_t*>address(out), out.shape[1], out.shape[1])
    run(kernels_for(4, 0), draw_order, &job, 1, len(out), STEP_COST * job.n, n_threads)


def draw_subsets(seeds, pc_int n_rows, out, int n_threads):
    """Fill each int32 row of `out` with distinct random positions below `n_rows`, in rising order."""
    cdef Draws job = Draws(<uint64_t*>address(seeds), <int32_t*>address(out), n_rows, out.shape[1])
    cdef Memory scratch = allocate(8 * ceil_div(n_rows, 64), n_threads)
    run(kernels_for(4, 0), draw_subset, &job, 1, len(out), STEP_COST * job.size + n_rows, n_threads, scratch)


cdef struct Members:
    const int32_t* members
    pc_int size
    const double* values
    double* sums
    pc_subsets* subsets


cdef void sum_members(const void* job, pc_int _wave, pc_int index, void* _scratch) noexcept nogil:
    cdef const Members* m = <const Members*>job
    cdef const int32_t* members = m.members + index * m.size
    cdef double total = 0, part
    cdef pc_int chain, i
    for chain in range(ceil_div(m.size, CHAIN)):
        part = 0
        for i in range(chain * CHAIN, min(m.size, (chain + 1) * CHAIN)):
            part += m.values[members[i]]
        total += part
    m.sums[index] = total


def member_sums(values, members, int n_threads):
    """values[members].sum(1), of float64 values."""
    sums = np.empty(len(members))
    cdef Members job = Members(
        <int32_t*>address(members), members.shape[1], <double*>address(values), <double*>address(sums), NULL
    )
    run(kernels_for(4, 0), sum_members, &job, 1, len(members), STEP_COST * job.size, n_threads)
    return sums


cdef struct FirstRows:
    const int32_t* members
    const double* matrix
    double* sums
    pc_int count, size, rows, columns, band


cdef void sum_first_rows(const void* job, pc_int _wave, pc_int index, void* _scratch) noexcept nogil:
    """Every subset's share of one band of rows."""
    cdef const FirstRows* f = <const FirstRows*>job
    cdef const int32_t* members
    cdef const double* row
    cdef double total
    cdef pc_int first = index * f.band, end = min(f.rows, first + f.band), subset, i, j
    for subset in range(f.count):
        members, total = f.members + subset * f.size, 0
        for i in range(f.size):
            if members[i] >= end:
                break
            if members[i] >= first:
                row = f.matrix + members[i] * f.columns
                for j in range(i + 1, f.size):
                    total += row[members[j]]
        f.sums[index * f.count + subset] = 2 * total


def first_row_sums(matrix, members, int n_threads):
    """The part of each subset's sum over distinct pairs that touches the first rows of a symmetric float64
    matrix, which are all that `matrix` holds."""
    cdef pc_int rows = matrix.shape[0], columns = matrix.shape[1]
    cdef pc_int band = max(BAND_BYTES // (8 * columns), ceil_div(rows, MOST_BANDS))
    sums = np.empty((ceil_div(rows, band), len(members)))
    cdef FirstRows job = FirstRows(
        <int32_t*>address(members), <double*>address(matrix), <double*>address(sums), len(members),
        members.shape[1], rows, columns, band,
    )
    cdef double cost = <double>STEP_COST * job.count * job.size * job.size * band / columns
    run(kernels_for(4, 0), sum_first_rows, &job, 1, len(sums), cost + 1, n_threads)
    return sums.sum(0)


cdef void list_members(const void* job, pc_int _wave, pc_int index, void* _scratch) noexcept nogil:
    cdef const Members* m = <const Members*>job
    cdef const int32_t* member = m.members + index * m.size
    cdef const int32_t* end = member + m.size
    cdef pc_int block, slot, size, place
    cdef int8_t* flags
    cdef uint8_t* listed
    for block in range(m.subsets.blocks):
        slot, size = block * m.subsets.count + index, 0
        flags, listed = m.subsets.flags + slot * PC_BLOCK, m.subsets.lists + slot * PC_BLOCK
        memset(flags, 0, PC_BLOCK)
        while member < end and member[0] < (block + 1) * PC_BLOCK:
            place = member[0] - block * PC_BLOCK
            flags[place], listed[size] = -1, place
            member += 1
            size += 1
        m.subsets.sizes[slot] = size


def subset_sums(Sample sample, members, int n_threads):
    """The kernel's sum over the distinct pairs within each row of `members`, and for each row of
    the sample, from one pass over all pairs. Entries are rounded to 22 or 50 bits, and add up exactly."""
    cdef pc_int count = len(members), blocks = ceil_div(sample.c.n, PC_BLOCK), size = sample.kernels.itemsize
    cdef Memory flags = allocate(blocks * count * PC_BLOCK), lists = allocate(blocks * count * PC_BLOCK)
    cdef Memory sizes = allocate(blocks * count)
    cdef double unit = 2.0 ** (22 if size == 4 else 50) / sample.c.n_ratios
    cdef pc_subsets subsets = pc_subsets(
        <int8_t*>flags.at, <uint8_t*>lists.at, <uint8_t*>sizes.at, count, blocks, <float>unit
    )
    cdef Members listing = Members(<int32_t*>address(members), members.shape[1], NULL, NULL, &subsets)
    run(kernels_for(4, 0), list_members, &listing, 1, count, STEP_COST * listing.size + sample.c.n, n_threads)

    cdef pc_sweep job = plan(sample, None, sample.c.d, False, PC_BLOCK)
    cdef pc_int tiles = 3 * PC_BLOCK * PC_BLOCK * size // 8, totals = count + blocks * PC_BLOCK
    cdef Memory scratch = allocate(8 * (tiles + 2 * totals), min(n_threads, job.steps * job.slots))
    for thread in range(scratch.count):
        memset(scratch.at + <pc_int>thread * scratch.stride + 8 * tiles, 0, 16 * totals)
    job.extra = &subsets
    cdef double cost = pair_cost(sample) + <double>count * listing.size / sample.c.n
    sweep(sample.kernels, sample.kernels.subset_sweep, &job, None, cost, scratch.count, scratch)
    halves = scratch.borrow(np.uint64)[:, tiles:tiles + 2 * totals].sum(0)
    sums = (halves[0::2] + halves[1::2] * 2.0 ** 32) / subsets.unit
    return sums[:count], sums[count:count + sample.c.n] / 2


def gathered_sums(Frame frame, rows, members, int n_threads):
    """The first result of `subset_sums`, from a pass over each subset's own pairs. The rows are finite."""
    rows, sums = np.asarray(rows, frame.dtype), np.empty(len(members))
    cdef int not_finite = 0
    cdef pc_int size = members.shape[1], d = rows.shape[1], width = frame.kernels.width
    cdef pc_gathering job = pc_gathering(
        frame.packing(), frame.template, <int32_t*>address(members), <double*>address(sums), size,
        max(SMALL_TILE, width),
    )
    job.rows.rows, job.rows.not_finite = address(rows), &not_finite
    cdef pc_int numbers = 3 * job.tile * job.tile + round_up(size, width) * (2 * d + 1)
    cdef Memory scratch = allocate(numbers * frame.kernels.itemsize, n_threads)
    cdef double cost = size * size * (d + 10.0)
    run(frame.kernels, frame.kernels.subset_alone, &job, 1, len(sums), cost, n_threads, scratch)
    return sums


cdef struct Shuffles:
    const void* fixed
    const void* moved
    const int32_t* orders
    double* dots
    pc_int n, itemsize


cdef inline double symmetric_dot(
    const floating* fixed, const floating* whole, const int32_t* order, pc_int n
) noexcept nogil:
    cdef const floating* moved
    cdef floating[4] sums
    cdef double total = 0
    cdef pc_int i, j, k
    for i in range(n):
        moved = whole + order[i] * n
        sums[:] = [0, 0, 0, 0]
        for j in range(i // 4):
            for k in range(4):
                sums[k] += fixed[4 * j + k] * moved[order[4 * j + k]]
        for j in range(i - i % 4, i):
            sums[0] += fixed[j] * moved[order[j]]
        total += 2 * (<double>sums[0] + sums[1] + sums[2] + sums[3]) + <double>fixed[i] * moved[order[i]]
        fixed += n
    return total


cdef void permuted_dot(const void* job, pc_int _wave, pc_int index, void* _scratch) noexcept nogil:
    cdef const Shuffles* s = <const Shuffles*>job
    cdef const int32_t* order = s.orders + index * s.n
    if s.itemsize == 4:
        s.dots[index] = symmetric_dot(<const float*>s.fixed, <const float*>s.moved, order, s.n)
    else:
        s.dots[index] = symmetric_dot(<const double*>s.fixed, <const double*>s.moved, order, s.n)


def permuted_dots(fixed, moved, orders, int n_threads):
    """<fixed, moved[order][:, order]> for each int32 row of `orders`, of two symmetric matrices."""
    dots = np.empty(len(orders))
    cdef Shuffles job = Shuffles(
        address(fixed), address(moved), <int32_t*>address(orders), <double*>address(dots), len(fixed),
        fixed.itemsize,
    )
    run(kernels_for(8, 0), permuted_dot, &job, 1, len(orders), 8.0 * job.n * job.n, n_threads)
    return dots
