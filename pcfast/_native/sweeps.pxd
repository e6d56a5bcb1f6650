from .core cimport pc_int, pc_kernels, pc_sweep, pc_task
from .runtime cimport Memory
from .samples cimport Sample


cdef pc_sweep plan(Sample a, Sample b, pc_int features, bint in_registers=*, pc_int block=*) noexcept
cdef double pair_cost(Sample sample) noexcept
cdef tuple sweep(
    const pc_kernels* kernels, pc_task task, pc_sweep* job, Memory out, double cost, int n_threads,
    Memory scratch=*
)
