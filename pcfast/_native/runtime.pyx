"""The CPU target, working memory, and the one parallel loop that runs every task."""

cimport cython
from cpython.buffer cimport PyBUF_C_CONTIGUOUS, PyBuffer_Release, PyObject_GetBuffer
from cpython.exc cimport PyErr_CheckSignals
from cpython.pycapsule cimport PyCapsule_GetName, PyCapsule_GetPointer
from cython.parallel cimport parallel, threadid
from libc.string cimport memset

from .core cimport (
    PC_MADD, pc_find_kernels, pc_gemm, pc_has_spare_adders, pc_int, pc_integer_products, pc_kernels, pc_task
)

import os
import sys

import numpy as np


cdef extern from "threading.h" nogil:
    const bint PC_OPENMP
    int omp_get_max_threads()
    int omp_get_thread_limit()
    double omp_get_wtime()
    pc_int pc_take_next(pc_int* counter)
    void pc_wait_for(pc_int* counter, pc_int count)


cdef enum:
    CACHE_LINE = 64
    LEAST_SPARE = 16 << 10
    SPARE_BYTES = 64 << 20
    SPARE_BLOCKS = 16
    BLAS_FEATURES = 128  # from here on, the vendor's GEMM beats 128-bit vectors
    BLAS_CALLERS = 64  # the most that SciPy's OpenBLAS takes

# Costs count multiply-adds in float32.
cdef double COST_PER_SECOND = 1e11
cdef double WORTH_THREADS = 1e6
cdef double BETWEEN_SIGNALS = 1e10

# When other threads hold the cores, such as NumPy's idle BLAS threads, gathering a team takes whole time
# slices. After such a stall, jobs that are shorter than it keep to one thread for a while.
cdef double NOTABLE_STALL = 1e-3, LONGEST_STALL = 1e-2, STALLS_REMEMBERED = 30
cdef double last_stall = 0, crowded_until = 0

HAS_OPENMP = PC_OPENMP
SIMD_TARGETS = tuple([name for name in ("avx512", "avx2", "baseline") if pc_find_kernels(name.encode(), 4)])
SIMD_TARGET = os.environ.get("PCFAST_SIMD") or SIMD_TARGETS[0]
if SIMD_TARGET not in SIMD_TARGETS:
    raise ImportError(f"PCFAST_SIMD is {SIMD_TARGET!r}, but this CPU runs only {', '.join(SIMD_TARGETS)}.")

cdef const pc_kernels* own_tables[2]
cdef const pc_kernels* blas_tables[2]
own_tables[:] = [pc_find_kernels(SIMD_TARGET.encode(), 4), pc_find_kernels(SIMD_TARGET.encode(), 8)]
blas_tables[:] = [pc_find_kernels(b"blas", 4), pc_find_kernels(b"blas", 8)]
cdef bint prefers_blas = SIMD_TARGET == "baseline" and sys.byteorder == "little"  # see pc_gemm
cdef bint pairs_pay = pc_has_spare_adders()
cdef int integers = pc_integer_products(SIMD_TARGET.encode())
cdef object empty = np.empty, zeros = np.zeros, byte = np.dtype(np.uint8)
serial_blas = None  # pcfast._runtime.threads sets it to a context manager that holds BLAS to one thread


def default_threads():
    return min(omp_get_max_threads(), omp_get_thread_limit())


cdef bint prefers_pairs() noexcept:
    return pairs_pay and own_tables[0].can_pair


def prefer_pairs(bint preferred):
    """Override this CPU's choice between paired and plain dot products, to test both. Returns the old one."""
    global pairs_pay
    pairs_pay, preferred = preferred, pairs_pay
    return preferred


cdef int integer_products() noexcept:
    return integers


def has_integers():
    """Whether 16-bit products beat float32's on this target."""
    return integers != 0


def avoid_vnni():
    """Use the 16-bit products of a CPU without VNNI from now on, to test or time them."""
    global integers
    integers = PC_MADD if SIMD_TARGET == "avx2" else 0


# Finished calls' blocks, oldest first, guarded by the GIL. The system allocator would hand them back, and
# faulting their pages in again takes as long as a mid-sized call itself.
cdef list spares = []


cdef int keep_spare(block) except -1:
    cdef pc_int kept = 0
    spares.append(block)
    for block in spares:
        kept += len(block)
    while kept > SPARE_BYTES or len(spares) > SPARE_BLOCKS:
        kept -= len(spares.pop(0))
    return 0


cdef object take_spare(pc_int size):
    cdef pc_int index
    for index in range(len(spares) - 1, -1, -1):
        if size <= len(spares[index]) <= size + size // 4:
            return spares.pop(index)
    return None


@cython.no_gc
cdef class Memory:
    """`count` blocks, `stride` bytes apart, that share no cache line."""

    def __dealloc__(self):
        if self.reusable:
            keep_spare(self.owner)

    cdef object view(self, dtype):
        """The blocks as the rows of an array, which may outlive this object."""
        self.reusable = False
        return self.borrow(dtype)

    cdef object borrow(self, dtype):
        """The same array, for use only while this object lives."""
        cdef pc_int start = self.at - <char*>address(self.owner)
        return self.owner[start:start + self.count * self.stride].view(dtype).reshape(self.count, -1)


cdef Memory allocate(pc_int size, pc_int count=1, bint zeroed=False):
    # NumPy raises MemoryError, and asks for huge pages.
    cdef Memory memory = Memory.__new__(Memory)
    memory.stride, memory.count = round_up(size, CACHE_LINE), count
    size = memory.stride * count + CACHE_LINE
    cdef bint reusable = LEAST_SPARE <= size <= SPARE_BYTES // 4
    spare = take_spare(size) if reusable else None
    memory.owner = (zeros if zeroed else empty)(size, byte) if spare is None else spare
    memory.at, memory.reusable = <char*>address(memory.owner), reusable
    if zeroed and spare is not None:
        memset(memory.at, 0, size)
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
        # A cimport would tie the build to one width of BLAS integers.
        from scipy.linalg.cython_blas import __pyx_capi__ as exported
        for index, capsule in enumerate([exported["sgemm"], exported["dgemm"]]):
            pc_gemm[index] = PyCapsule_GetPointer(capsule, PyCapsule_GetName(capsule))
    return blas_tables[itemsize // 8]


cdef struct Batch:
    pc_task task
    const void* job
    pc_int tasks  # in a wave
    char* scratch
    pc_int scratch_stride
    pc_int shares  # if not 0, task i uses scratch i % shares, after those before it that do
    pc_int first, end  # the slab of tasks that is running, counted over all waves
    pc_int taken, done


cdef void work(Batch* batch, int thread) noexcept nogil:
    """Take tasks until the slab has none left, and see it finished."""
    cdef pc_int ticket, index
    while True:
        ticket = pc_take_next(&batch.taken)
        index = batch.first + ticket
        if index >= batch.end or 0 < batch.shares <= ticket:
            break
        pc_wait_for(&batch.done, index - index % batch.tasks)
        while index < batch.end:
            batch.task(
                batch.job, index // batch.tasks, index % batch.tasks,
                batch.scratch + (ticket if batch.shares else thread) * batch.scratch_stride,
            )
            pc_take_next(&batch.done)
            index = index + batch.shares if batch.shares else batch.end
    pc_wait_for(&batch.done, batch.end)


cdef void run_slab(Batch* batch, int team) noexcept nogil:
    global last_stall, crowded_until
    cdef double[2] working = [0, 0]
    cdef double start, stall
    batch.taken = 0
    if team == 1:
        work(batch, 0)
        return
    start = omp_get_wtime()
    with parallel(num_threads=team):
        if threadid() == 0:
            working[0] = omp_get_wtime()
        work(batch, threadid())
        if threadid() == 0:
            working[1] = omp_get_wtime()
    stall = min(omp_get_wtime() - start - (working[1] - working[0]), LONGEST_STALL)
    if stall > NOTABLE_STALL:
        last_stall, crowded_until = stall, working[1] + STALLS_REMEMBERED * stall


cdef int run_slabs(Batch* batch, pc_int count, double cost, int team) except -1 nogil:
    cdef pc_int slab = max(team, batch.shares) * max(4, <pc_int>(BETWEEN_SIGNALS / cost))
    while True:
        batch.first, batch.end = batch.end, min(count, batch.end + slab)
        run_slab(batch, team)
        if batch.end == count:
            return 0
        with gil:
            PyErr_CheckSignals()


cdef int run(
    const pc_kernels* kernels, pc_task task, const void* job, pc_int waves, pc_int tasks, double cost,
    int n_threads, Memory scratch=None, bint ordered=False
) except -1:
    """Run `waves` rounds of independent tasks. If `ordered`, each scratch sees the same tasks every time."""
    cdef Batch batch = Batch(task, job, tasks, NULL, 0, n_threads if ordered else 0, 0, 0, 0, 0)
    if scratch is not None:
        batch.scratch, batch.scratch_stride = scratch.at, scratch.stride
    cost *= kernels.itemsize // 4
    cdef double total = waves * tasks * cost
    if tasks == 1 or total < WORTH_THREADS:
        n_threads = 1
    elif total < 2 * last_stall * COST_PER_SECOND and omp_get_wtime() < crowded_until:
        n_threads = 1
    if kernels != blas_tables[kernels.itemsize // 8]:
        with nogil:
            return run_slabs(&batch, waves * tasks, cost, n_threads)
    with serial_blas(), nogil:
        return run_slabs(&batch, waves * tasks, cost, min(n_threads, BLAS_CALLERS))


def run_fma_loop(pc_int multiply_adds, pc_int itemsize, int n_threads):
    """Do nothing but this many multiply-adds in each thread: timed, it gives the machine's limit."""
    cdef const pc_kernels* kernels = own_tables[itemsize // 8]
    cdef Memory scratch = allocate(CACHE_LINE, n_threads, True)
    run(kernels, kernels.fma_loop, &multiply_adds, 1, n_threads, multiply_adds, n_threads, scratch, True)
