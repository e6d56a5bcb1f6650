"""Centred low-rank factors F Fᵀ of kernel matrices, and the products of two, all in float64."""

from libc.math cimport M_LOG2E
from libc.stdint cimport int32_t
from libc.string cimport memset

from .core cimport (
    PC_BLOCK, PC_FACTOR_STEP, PC_MOST_RANK, pc_factor_shuffles, pc_factoring, pc_int, pc_kernels
)
from .runtime cimport Memory, address, allocate, kernels_for, round_up, run

import numpy as np

MOST_RANK = PC_MOST_RANK


cdef object padded_columns(matrix):
    """A copy whose rows start cache lines and end with zeros, for whole strips of vectors."""
    cdef pc_int n = matrix.shape[0], columns = round_up(matrix.shape[1], kernels_for(8, 0).width)
    padded = allocate(8 * n * columns, 1, True).view(np.float64)[0, :n * columns].reshape(n, columns)
    padded[:, :matrix.shape[1]] = matrix
    return padded


cdef tuple run_factors(pc_factoring* job, samples, gammas, double tolerance, pc_int most_rank, int n_threads):
    cdef const pc_kernels* kernels = kernels_for(8, 0)
    rates, ranks = np.multiply(gammas, M_LOG2E), np.empty(len(samples), np.intp)
    job.rows, job.rates, job.ranks = address(samples), <double*>address(rates), <pc_int*>address(ranks)
    job.n, job.d, job.tolerance = samples.shape[1], samples.shape[2], tolerance
    job.most_rank = most_rank = min(most_rank, PC_MOST_RANK)
    cdef pc_int size = (most_rank + 1 + job.d) * round_up(job.n, PC_FACTOR_STEP)
    size += (most_rank + PC_BLOCK) * max(job.columns, round_up(most_rank, kernels.width))
    cdef Memory scratch = allocate(8 * size, min(n_threads, len(samples)))
    cdef double cost = 32.0 * job.n * (64 + job.columns)
    run(kernels, kernels.factor, job, 1, len(samples), cost, scratch.count, scratch)
    return ranks, scratch


def factorise(rows, double gamma, double tolerance, pc_int most_rank):
    """F, whose most telling columns come first, or None if `most_rank` columns leave more than `tolerance`
    of the kernel's trace."""
    cdef pc_factoring job
    cdef Memory scratch
    memset(&job, 0, sizeof(job))
    (rank,), scratch = run_factors(&job, rows[None], [gamma], tolerance, most_rank, 1)
    cdef pc_int stride = round_up(job.n, PC_FACTOR_STEP)
    if not rank:
        return None
    return scratch.borrow(np.float64)[0, :rank * stride].reshape(rank, stride)[:, :job.n].T.copy()


def factor_moments(
    samples, gammas, other, double tolerance, pc_int most_rank, bint own, bint diagonals, int n_threads
):
    """For the factor F of each of a stack of samples: whether there is one, the sums of squares in the
    columns of Fᵀ other, with `own` that of Fᵀ F, and with `diagonals` the diagonal of F Fᵀ."""
    cdef pc_factoring job
    memset(&job, 0, sizeof(job))
    padded = padded_columns(other)
    squares, own_squares = np.zeros((len(samples), padded.shape[1])), np.zeros(len(samples)) if own else None
    entries = np.zeros(samples.shape[:2]) if diagonals else None
    job.other, job.columns, job.squares = address(padded), padded.shape[1], <double*>address(squares)
    job.own_squares, job.diagonals = <double*>address(own_squares), <double*>address(entries)
    ranks = run_factors(&job, samples, gammas, tolerance, most_rank, n_threads)[0]
    return ranks > 0, squares[:, :other.shape[1]], own_squares, entries


def shuffled_squares(fixed, moved, orders, int n_threads):
    """|fixedᵀ moved[order]|² for each int32 row of `orders`, of two factors."""
    cdef const pc_kernels* kernels = kernels_for(8, 0)
    squares, moved = np.empty(len(orders)), padded_columns(moved)
    cdef pc_factor_shuffles job = pc_factor_shuffles(
        address(fixed), address(moved), <int32_t*>address(orders), <double*>address(squares), len(fixed),
        fixed.shape[1], moved.shape[1],
    )
    cdef Memory scratch = allocate(8 * (job.rank + PC_BLOCK) * job.columns, n_threads)
    cdef double cost = <double>job.n * job.rank * job.columns
    run(kernels, kernels.shuffled_factors, &job, 1, len(orders), cost, n_threads, scratch)
    return squares
