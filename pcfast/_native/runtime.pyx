"""The CPU target, working memory, and the one parallel loop that runs every task."""

from cpython.buffer cimport PyBUF_C_CONTIGUOUS, PyBuffer_Release, PyObject_GetBuffer
from cpython.exc cimport PyErr_CheckSignals
from cython.parallel cimport prange, threadid

from .core cimport pc_find_kernels, pc_gemm, pc_int, pc_kernels, pc_task

import os

import numpy as np


cdef extern from *:
    """
    #ifdef _OPENMP
    #include <omp.h>
    #define PC_OPENMP 1
    #else
    #define PC_OPENMP 0
    #define omp_get_max_threads() 1
    #endif
    """
    const bint PC_OPENMP
    int omp_get_max_threads()


cdef enum:
    CACHE_LINE = 64
    BLAS_FEATURES = 128  # from here on, the vendor's GEMM beats 128-bit vectors
    BLAS_CALLERS = 64  # the most that SciPy's OpenBLAS takes

# Costs count multiply-adds in float32, of which a core does about 1e11 a second.
cdef double WORTH_THREADS = 8e5
cdef double BETWEEN_SIGNALS = 2e9

HAS_OPENMP = PC_OPENMP
SIMD_TARGETS = tuple([name for name in ("avx512", "avx2", "baseline") if pc_find_kernels(name.encode(), 4)])
SIMD_TARGET = os.environ.get("PCFAST_SIMD") or SIMD_TARGETS[0]
if SIMD_TARGET not in SIMD_TARGETS:
    raise ImportError(f"PCFAST_SIMD is {SIMD_TARGET!r}, but this CPU runs only {', '.join(SIMD_TARGETS)}.")

cdef const pc_kernels* own_tables[2]
cdef const pc_kernels* blas_tables[2]
own_tables[:] = [pc_find_kernels(SIMD_TARGET.encode(), 4), pc_find_kernels(SIMD_TARGET.encode(), 8)]
blas_tables[:] = [pc_find_kernels(b"blas", 4), pc_find_kernels(b"blas", 8)]
cdef bint prefers_blas = SIMD_TARGET == "baseline"
cdef object empty = np.empty, zeros = np.zeros, byte = np.dtype(np.uint8)


def default_threads():
    return omp_get_max_threads()


cdef class Memory:
    """`count` blocks, `stride` bytes apart, that share no cache line."""

    cdef object view(self, dtype):
        """The blocks as the rows of an array."""
        cdef pc_int start = self.at - <char*>address(self.owner)
        return self.owner[start:start + self.count * self.stride].view(dtype).reshape(self.count, -1)


cdef Memory allocate(pc_int size, pc_int count=1, bint zeroed=False):
    # NumPy raises MemoryError, and asks for huge pages.
    cdef Memory memory = Memory.__new__(Memory)
    memory.stride, memory.count = round_up(size, CACHE_LINE), count
    memory.owner = (zeros if zeroed else empty)(memory.stride * count + CACHE_LINE, byte)
    memory.at = <char*>address(memory.owner)
    memory.at += -<size_t>memory.at % CACHE_LINE
    return memory


cdef void* address(array) except? NULL:
    """The data of a C-ordered array, which the caller keeps alive. NULL for None."""
    cdef Py_buffer view
    if array is None:
        return NULL
    PyObject_GetBuffer(array, &view, PyBUF_C_CONTIGUOUS)
    cdef void* data = view.buf
    PyBuffer_Release(&view)
    return data


cdef const pc_kernels* kernels_for(pc_int itemsize, pc_int features) except NULL:
    if not prefers_blas or features < BLAS_FEATURES:
        return own_tables[itemsize // 8]
    if pc_gemm[1] == NULL:
        from .blas import gemm_addresses
        single, double = gemm_addresses()
        pc_gemm[:] = [<void*><size_t>single, <void*><size_t>double]
    return blas_tables[itemsize // 8]


cdef struct Batch:
    pc_task task
    const void* job
    char* scratch
    pc_int scratch_stride
    int n_threads
    bint ordered


cdef void run_slab(const Batch* batch, pc_int wave, pc_int first, pc_int end) noexcept nogil:
    cdef pc_int index
    cdef int team = batch.n_threads
    if team == 1:
        for index in range(first, end):
            batch.task(batch.job, wave, index, batch.scratch)
    elif batch.ordered:
        for index in prange(first, end, schedule="static", chunksize=1, num_threads=team):
            batch.task(batch.job, wave, index, batch.scratch + threadid() * batch.scratch_stride)
    else:
        for index in prange(first, end, schedule="dynamic", num_threads=team):
            batch.task(batch.job, wave, index, batch.scratch + threadid() * batch.scratch_stride)


cdef int run_waves(const Batch* batch, pc_int waves, pc_int tasks, double cost) except -1 nogil:
    cdef pc_int slab = batch.n_threads * max(2, <pc_int>(BETWEEN_SIGNALS / cost))
    cdef pc_int wave, first, end, unchecked = 0
    for wave in range(waves):
        first = 0
        while first < tasks:
            end = min(tasks, first + slab)
            run_slab(batch, wave, first, end)
            unchecked += end - first
            first = end
            if unchecked >= slab:
                unchecked = 0
                with gil:
                    PyErr_CheckSignals()
    return 0


cdef int run(
    const pc_kernels* kernels, pc_task task, const void* job, pc_int waves, pc_int tasks, double cost,
    int n_threads, Memory scratch=None, bint ordered=False
) except -1:
    """Run `waves` rounds of independent tasks. `ordered` gives each thread the same tasks on every call."""
    cdef Batch batch = Batch(task, job, NULL, 0, n_threads, ordered)
    if scratch is not None:
        batch.scratch, batch.scratch_stride = scratch.at, scratch.stride
    cost *= kernels.itemsize // 4
    if tasks == 1 or tasks * cost < WORTH_THREADS:
        batch.n_threads = 1
    if kernels != blas_tables[kernels.itemsize // 8]:
        with nogil:
            return run_waves(&batch, waves, tasks, cost)
    from .blas_limit import blas_threads
    batch.n_threads = min(batch.n_threads, BLAS_CALLERS)
    with blas_threads(1), nogil:
        return run_waves(&batch, waves, tasks, cost)


def run_fma_loop(pc_int multiply_adds, pc_int itemsize, int n_threads):
    """Do nothing but this many multiply-adds in each thread: timed, it gives the machine's limit."""
    cdef const pc_kernels* kernels = own_tables[itemsize // 8]
    cdef Memory scratch = allocate(CACHE_LINE, n_threads, True)
    run(kernels, kernels.fma_loop, &multiply_adds, 1, n_threads, multiply_adds, n_threads, scratch, True)
