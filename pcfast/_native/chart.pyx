"""The row-sized work of one evaluation of the Nyström chart energy."""

from libc.math cimport M_LOG2E, sqrt

from .core cimport pc_chart, pc_int, pc_kernels, pc_task
from .runtime cimport Memory, address, allocate, ceil_div, kernels_for, round_up, run
from .samples cimport Panels, column_panels, dtype_of, padded_vector, plain_panels

import numpy as np


cdef enum:
    CHUNK = 192


cdef class ChartStep:
    """Z = start + features @ W and E_ib = exp(-gamma (|z_i - landmark_b|² + residual_i)), and their gradient.

    Landmarks and Z should be centred near 0. Lower triangular landmarks save a fifth of the work.
    One instance serves one caller at a time: `backward` belongs to the last `forward`.
    """

    cdef const pc_kernels* kernels
    cdef pc_chart job
    cdef Panels landmarks
    cdef double scale
    cdef list owned
    cdef tuple arguments
    cdef object dtype
    cdef bint has_run

    def __init__(self, features, landmarks, double gamma, start=None, residual=None):
        cdef pc_int n = features.shape[0], count = landmarks.shape[0], rank = landmarks.shape[1], first
        if start is not None and start.shape != (n, rank):
            raise ValueError(f"start must have shape {(n, rank)}, but has shape {start.shape}.")
        cdef const pc_kernels* kernels = kernels_for(features.itemsize, min(features.shape[1], count))
        self.kernels, self.dtype, self.scale = kernels, dtype_of(kernels), sqrt(2 * gamma * M_LOG2E)
        self.job.n, self.job.n_features, self.job.chunk = n, features.shape[1], CHUNK
        self.job.triangular = not np.triu(landmarks, 1).any()

        scaled = (np.asarray(landmarks, np.float64) * self.scale).astype(self.dtype)
        landmark_bias = self.bias(np.square(scaled, dtype=np.float64).sum(1) / 2)
        start_bias = self.bias(np.zeros(n) if residual is None else gamma * M_LOG2E * residual)
        self.landmarks = plain_panels(kernels, scaled, 1, 1)
        self.landmarks.c.bias, self.job.start_bias = address(landmark_bias), address(start_bias)
        self.job.landmarks = &self.landmarks.c

        cdef Panels rows = plain_panels(kernels, features, 1, 1), offset = None
        if start is not None:
            offset = plain_panels(kernels, start, self.scale, 1)
            self.job.start = offset.c.panels
        cdef pc_int column_bytes = round_up(n, CHUNK) * kernels.itemsize
        cdef Memory columns = allocate(column_bytes * round_up(features.shape[1], kernels.width), 1, True)
        cdef Memory z = allocate(column_bytes * rank)
        cdef Memory e = allocate(column_bytes * round_up(count, kernels.width))
        blocks = columns.view(self.dtype).reshape(ceil_div(n, CHUNK), -1, CHUNK, kernels.width)
        for first in range(0, n, CHUNK):
            blocks[first // CHUNK, :, :n - first] = column_panels(kernels, features[first:first + CHUNK])
        self.job.features, self.job.feature_columns = rows.c.panels, columns.at
        self.job.z, self.job.e = z.at, e.at
        self.owned = [landmark_bias, start_bias, rows, offset, columns, z, e]
        self.arguments = features, landmarks, gamma, start, residual

    def __reduce__(self):
        return ChartStep, self.arguments

    cdef object bias(self, penalties):
        bias = padded_vector(self.kernels, -penalties)
        bias[len(penalties):] = -1e30
        return bias

    cdef object transposed(self, name, matrix, tuple shape):
        if matrix.shape != shape:
            raise ValueError(f"{name} must have shape {shape}, but has shape {matrix.shape}.")
        return np.ascontiguousarray(matrix.T, self.dtype)

    cdef object run_pass(self, pc_task task, pc_int sums, int n_threads):
        """Run a pass whose scratch starts with `sums` numbers, and return those, one row a thread."""
        cdef pc_int count = self.landmarks.c.n, rank = self.landmarks.c.d, tasks = ceil_div(self.job.n, CHUNK)
        cdef pc_int size = sums + CHUNK * (round_up(count, self.kernels.width) + rank)
        cdef Memory scratch = allocate(size * self.kernels.itemsize, min(tasks, n_threads), True)
        cdef double cost = <double>CHUNK * (self.job.n_features + rank) * (count + rank)
        run(self.kernels, task, &self.job, 1, tasks, cost, n_threads, scratch, True)
        return scratch.view(self.dtype)[:, :sums]

    cdef object gather(self, sums, pc_int rows, pc_int columns):
        """The threads' column panels of a rows × columns matrix, added up and transposed."""
        cdef pc_int width = self.kernels.width
        panels = sums[:, :rows * round_up(columns, width)].sum(0).reshape(-1, rows, width)
        return panels.transpose(0, 2, 1).reshape(-1, rows)[:columns]

    def forward(self, W, int n_threads, bint gram=False):
        """features.T @ E, and with `gram` also E.T @ E."""
        cdef pc_int count = self.landmarks.c.n, p = self.job.n_features, width = self.kernels.width
        cdef pc_int cross = count * round_up(p, width)
        weights = self.transposed("W", W * self.scale, (p, self.landmarks.c.d))
        self.job.weights, self.job.gram, self.has_run = address(weights), gram, False
        sums = self.run_pass(self.kernels.chart_forward, cross + count * round_up(count, width), n_threads)
        self.has_run = True
        moments = self.gather(sums, count, p)
        return (moments, self.gather(sums[:, cross:], count, count)) if gram else moments

    def backward(self, Q, int n_threads, Q_gram=None):
        """The gradient by W, given those by features.T @ E and by E.T @ E."""
        cdef pc_int count = self.landmarks.c.n, rank = self.landmarks.c.d, p = self.job.n_features
        if not self.has_run:
            raise RuntimeError("backward needs a finished forward pass.")
        weights = self.transposed("Q", Q, (p, count))
        gram_weights = None
        if Q_gram is not None:
            gram_weights = self.transposed("Q_gram", Q_gram + Q_gram.T, (count, count))
        self.job.weights, self.job.gram_weights = address(weights), address(gram_weights)
        self.job.gram = Q_gram is not None
        sums = self.run_pass(self.kernels.chart_backward, rank * round_up(p, self.kernels.width), n_threads)
        return self.gather(sums, rank, p) * (self.scale / M_LOG2E)
