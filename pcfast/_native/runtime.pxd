from .core cimport pc_int, pc_kernels, pc_task


cdef class Memory:
    cdef object owner
    cdef char* at
    cdef pc_int stride, count
    cdef bint reusable
    cdef object view(self, dtype)
    cdef object borrow(self, dtype)


cdef inline pc_int ceil_div(pc_int n, pc_int step) noexcept nogil:
    return (n + step - 1) // step


cdef inline pc_int round_up(pc_int n, pc_int step) noexcept nogil:
    return ceil_div(n, step) * step


cdef Memory allocate(pc_int size, pc_int count=*, bint zeroed=*)
cdef void* address(array) except? NULL
cdef const pc_kernels* kernels_for(pc_int itemsize, pc_int features) except NULL
cdef bint prefers_pairs() noexcept
cdef int integer_products() noexcept
cdef int run(
    const pc_kernels* kernels, pc_task task, const void* job, pc_int waves, pc_int tasks, double cost,
    int n_threads, Memory scratch=*, bint ordered=*
) except -1
