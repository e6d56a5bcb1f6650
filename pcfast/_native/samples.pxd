from .core cimport pc_int, pc_kernels, pc_packing, pc_sample
from .runtime cimport Memory


cdef class Spread:
    cdef Memory centre
    cdef readonly pc_int n_features
    cdef readonly double mean_distance, mean_square, max_square, extent
    cdef readonly double square_gap  # between the means of two samples
    cdef double[2] products, peak  # the mean and the peak of pc_radii
    cdef public bint few_count  # a few distinct rows decide a statistic
    cdef bint may_pair
    cdef bint affords(self, bint paired, double rate, bint statistic) noexcept
    cdef Memory survey(self, const pc_kernels* kernels, bint radii, rows, int n_threads)


cdef class Panels:
    cdef const pc_kernels* kernels
    cdef pc_sample c
    cdef Memory memory
    cdef int fill(self, pc_packing* job, rows, int n_threads) except -1


cdef class Frame:
    cdef const pc_kernels* kernels
    cdef pc_sample template
    cdef Memory centre, ratios
    cdef readonly double scale
    cdef readonly object dtype
    cdef readonly double gradient_scale
    cdef pc_packing packing(self) noexcept


cdef class Sample(Panels):
    cdef readonly Frame frame
    cdef object weights
    cdef Memory cache, columns
    cdef object rows
    cdef readonly bint fine
    cdef readonly object steps, squares, peaks
    cdef readonly double column_step, column_norm, mean_blur


cdef Panels plain_panels(const pc_kernels* kernels, rows, double scale, int n_threads)
cdef object padded_vector(const pc_kernels* kernels, values)
cdef object column_panels(const pc_kernels* kernels, matrix, pc_int skipped=*)
cdef object dtype_of(const pc_kernels* kernels)
cdef pc_int pull_rows(Sample sample) noexcept
cdef int unpack(
    const pc_kernels* kernels, Memory lanes, Sample own, out, double scale, int n_threads
) except -1
