"""Products that stream over blocks of rows, so that they need no copy of the large operand."""

from libc.string cimport memset

from .core cimport pc_int, pc_kernels, pc_product
from .runtime cimport Memory, address, allocate, ceil_div, kernels_for, round_up, run
from .samples cimport Sample, column_panels, dtype_of

import numpy as np

from .samples import NotFiniteError


cdef pc_product product_of(const pc_kernels* kernels, rows, pc_int columns) except *:
    cdef pc_product job
    memset(&job, 0, sizeof(job))
    job.rows.rows = address(rows)
    job.rows.n, job.rows.d = rows.shape
    job.rows.chunk = max(kernels.width, 192 if job.rows.n > 3072 else 48)
    job.columns = job.out_stride = columns
    return job


cdef const pc_kernels* kernels_of(left, right) except NULL:
    return kernels_for(max(left.itemsize, right.itemsize), min(left.shape[1], right.shape[1]))


def matmul(left, right, int n_threads):
    """left @ right, on the kernels' own threads."""
    if left.ndim != 2 or right.ndim != 2 or left.shape[1] != right.shape[0] or not right.size:
        raise ValueError(f"Cannot multiply shapes {left.shape} and {right.shape}.")
    cdef const pc_kernels* kernels = kernels_of(left, right)
    left = np.ascontiguousarray(left, dtype_of(kernels))
    cdef pc_product job = product_of(kernels, left, right.shape[1])
    panels, out = column_panels(kernels, right), np.empty((job.rows.n, job.columns), left.dtype)
    job.right, job.out = address(panels), address(out)
    cdef pc_int chunk = job.rows.chunk
    cdef Memory scratch = allocate(chunk * kernels.width * kernels.itemsize, n_threads)
    cdef double cost = chunk * job.rows.d * round_up(job.columns, kernels.width)
    run(kernels, kernels.product, &job, 1, ceil_div(job.rows.n, chunk), cost, n_threads, scratch)
    return out


def crossprod(left, right, int n_threads):
    """left.T @ right for tall operands, on the kernels' own threads."""
    if left.ndim != 2 or right.ndim != 2 or len(left) != len(right) or not (left.size and right.size):
        raise ValueError(f"Cannot multiply shapes {left.shape[::-1]} and {right.shape}.")
    cdef const pc_kernels* kernels = kernels_of(left, right)
    left, right = [np.ascontiguousarray(side, dtype_of(kernels)) for side in (left, right)]
    cdef pc_product job = product_of(kernels, left, right.shape[1])
    cdef pc_int chunk = 192, d = job.rows.d, padded = round_up(job.columns, kernels.width)
    cdef pc_int tasks = ceil_div(job.rows.n, chunk)
    cdef Memory scratch = allocate((d + chunk) * padded * kernels.itemsize, min(tasks, n_threads), True)
    job.right, job.rows.chunk = address(right), chunk
    run(kernels, kernels.cross_product, &job, 1, tasks, chunk * d * padded, n_threads, scratch, True)
    return scratch.view(left.dtype)[:, :d * padded].reshape(-1, d, padded)[:, :, :job.columns].sum(0)


def kernel_features(rows, Sample landmarks, factor, out, int n_threads):
    """The first columns of out = k(rows, landmarks) @ factor, where factor is upper triangular."""
    cdef const pc_kernels* kernels = landmarks.kernels
    cdef int not_finite = 0
    rows = np.asarray(rows, dtype_of(kernels))
    cdef pc_product job = product_of(kernels, rows, landmarks.c.n)
    cdef pc_int chunk = job.rows.chunk, padded = round_up(job.columns, kernels.width)
    job.rows = landmarks.frame.packing()
    job.rows.rows, job.rows.n, job.rows.chunk = address(rows), len(rows), chunk
    job.rows.not_finite = &not_finite
    job.skipped = padded - job.columns  # the padding goes where the triangle is shortest
    panels = column_panels(kernels, factor, job.skipped)
    job.landmarks, job.right = &landmarks.c, address(panels)
    job.out, job.out_stride = address(out), out.shape[1]
    cdef pc_int row_size = kernels.width + job.rows.d + 1 + padded
    cdef Memory scratch = allocate(chunk * row_size * kernels.itemsize, n_threads)
    cdef double cost = chunk * padded * (job.rows.d + padded / 2.0)
    run(kernels, kernels.product, &job, 1, ceil_div(job.rows.n, chunk), cost, n_threads, scratch)
    if not_finite:
        raise NotFiniteError("The rows contain NaN or inf.")
