"""Kernel matrices in float64: their centred low-rank factors F Fᵀ, the products of two, and inverses."""

from cpython.buffer cimport PyBUF_STRIDES, PyBuffer_Release, PyObject_GetBuffer
from libc.math cimport M_LOG2E
from libc.stdint cimport int32_t
from libc.string cimport memset

from .core cimport (
    PC_BLOCK, PC_FACTOR_STEP, PC_MOST_RANK, pc_factor_shuffles, pc_factoring, pc_int, pc_kernels, pc_rows
)
from .runtime cimport Memory, address, allocate, ceil_div, kernels_for, round_up, run

import numpy as np

MOST_RANK = PC_MOST_RANK
cdef pc_int NEIGHBOURS = 16  # columns of one matrix share cache lines, so a task takes several


cdef object padded_columns(matrix):
    """A copy whose rows start cache lines and end with zeros, for whole strips of vectors."""
    cdef pc_int n = matrix.shape[0], columns = round_up(matrix.shape[1], kernels_for(8, 0).width)
    padded = allocate(8 * n * columns, 1, True).view(np.float64)[0, :n * columns].reshape(n, columns)
    padded[:, :matrix.shape[1]] = matrix
    return padded


cdef tuple run_factors(
    pc_factoring* job, list samples, gammas, double tolerance, pc_int most_rank, int n_threads
):
    """The samples are aligned matrices of one shape, whose rows are contiguous and any distance apart."""
    cdef const pc_kernels* kernels = kernels_for(8, 0)
    cdef Memory listed = allocate(len(samples) * sizeof(pc_rows))
    cdef Py_buffer view
    cdef pc_int index
    for index in range(len(samples)):
        PyObject_GetBuffer(samples[index], &view, PyBUF_STRIDES)
        (<pc_rows*>listed.at)[index] = pc_rows(view.buf, view.strides[0], view.itemsize)
        PyBuffer_Release(&view)
    rates, ranks = None if gammas is None else np.multiply(gammas, M_LOG2E), np.empty(len(samples), np.intp)
    job.samples, job.rates, job.ranks = <pc_rows*>listed.at, <double*>address(rates), <pc_int*>address(ranks)
    job.n, job.d = samples[0].shape
    job.count, job.tolerance, job.most_rank = len(samples), tolerance, min(most_rank, PC_MOST_RANK)
    job.chunk = max(1, min(NEIGHBOURS, job.count // (2 * n_threads), (1 << 20) // job.n))
    cdef pc_int tasks = ceil_div(job.count, job.chunk)
    cdef pc_int size = (job.most_rank + 1 + job.d) * round_up(job.n, PC_FACTOR_STEP)
    cdef Memory scratch = allocate(8 * (size + job.most_rank * job.columns), min(n_threads, tasks))
    cdef double cost = 32.0 * job.chunk * job.n * (16 + job.columns)
    run(kernels, kernels.factor, job, 1, tasks, cost, scratch.count, scratch)
    return ranks, scratch


def factorise(rows, double gamma, double tolerance, pc_int most_rank):
    """F, or None if `most_rank` columns leave more than `tolerance` of the kernel's trace."""
    cdef pc_factoring job
    cdef Memory scratch
    memset(&job, 0, sizeof(job))
    (rank,), scratch = run_factors(&job, [rows], [gamma], tolerance, most_rank, 1)
    cdef pc_int stride = round_up(job.n, PC_FACTOR_STEP)
    if not rank:
        return None
    columns = scratch.borrow(np.float64)[0, :rank * stride].reshape(rank, stride)[:, :job.n]
    columns -= columns.mean(1, keepdims=True)
    return columns.T.copy()


def factor_moments(
    list columns, gammas, other, double tolerance, pc_int most_rank, bint own, bint diagonals, int n_threads
):
    """For the factor F of each single column: whether there is one, the sums of squares in the columns of
    Fᵀ other, with `own` that of F Fᵀ, and with `diagonals` its diagonal. No gammas stand for "mean"."""
    cdef pc_factoring job
    memset(&job, 0, sizeof(job))
    padded = padded_columns(other)
    squares, own_squares = np.zeros((len(columns), padded.shape[1])), np.zeros(len(columns)) if own else None
    entries = np.zeros((len(columns), len(other))) if diagonals else None
    job.other, job.columns, job.squares = address(padded), padded.shape[1], <double*>address(squares)
    job.used = other.shape[1]
    job.own_squares, job.diagonals = <double*>address(own_squares), <double*>address(entries)
    ranks = run_factors(&job, columns, gammas, tolerance, most_rank, n_threads)[0]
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


def invert(double[:, ::1] matrix):
    """Replaces a positive definite matrix by its inverse, and returns its log determinant."""
    cdef const pc_kernels* kernels = kernels_for(8, 0)
    cdef pc_int n = matrix.shape[0], size = round_up(n, PC_FACTOR_STEP)
    cdef Memory scratch = allocate(8 * size * (size + PC_FACTOR_STEP))
    cdef double log_determinant
    with nogil:
        log_determinant = kernels.invert(&matrix[0, 0], n, <double*>scratch.at)
    return log_determinant
