from libc.stdint cimport int8_t, int32_t, uint8_t, uint32_t


# The C core's interface; csrc/pcfast.h explains each field.
cdef extern from "pcfast.h" nogil:
    ctypedef Py_ssize_t pc_int
    enum: PC_TOTALS, PC_BLOCK, PC_FACTOR_STEP, PC_MOST_RANK
    enum: PC_COLUMN_ROWS, PC_PULL_STEP, PC_RUN_HEAD, PC_MADD

    ctypedef struct pc_sample:
        void* panels
        void* bias
        const void* weights
        const double* ratios
        pc_int n, d, n_ratios
        double scale
        int differences, paired
        void* cache
        pc_int cached_tiles
        int cache_filled, integers
        pc_int run, panel_rows
        void* columns

    ctypedef struct pc_survey:
        const void* rows
        const double* centre
        double* sums
        pc_int n, d, chunk
        int paired

    ctypedef struct pc_radii:
        double distances, largest
        double squares[2]
        double peak[2]

    ctypedef struct pc_packing:
        void* rows
        void* panels
        void* bias
        const void* centre
        const void* own
        pc_int n, d, chunk, lanes, lane_bytes
        double scale
        int differences, paired
        int* not_finite
        pc_int panel_rows, multiples_at
        const void* own_rows
        double own_scale

    ctypedef struct pc_rounding:
        pc_packing rows
        const pc_sample* sample
        uint32_t seed
        double* squares
        double* blurs
        double* steps
        double* peaks
        double* column_sizes

    ctypedef struct pc_sweep:
        const pc_sample* a
        const pc_sample* b
        const pc_sample* values
        int symmetric, exponents
        pc_int split, edge, tile, steps, slots, depth, span, lanes, lane_bytes, out_stride
        void* out
        double* totals
        double factor
        const void* offsets[2]
        double mix[2]
        const void* extra

    ctypedef struct pc_sample_list:
        const pc_sample* samples
        pc_int count, held
        int among_held

    ctypedef struct pc_subsets:
        int8_t* flags
        uint8_t* lists
        uint8_t* sizes
        pc_int count, blocks
        double unit

    ctypedef struct pc_gathering:
        pc_packing rows
        pc_sample sample
        const int32_t* members
        double* sums
        pc_int size, tile

    ctypedef struct pc_rows:
        const void* at
        pc_int stride, itemsize

    ctypedef struct pc_factoring:
        const pc_rows* samples
        const double* rates
        pc_int count, chunk, n, d, most_rank
        double tolerance
        pc_int* ranks
        const void* other
        pc_int columns, used
        double* squares
        double* own_squares
        double* diagonals

    ctypedef struct pc_factor_shuffles:
        const void* fixed
        const void* moved
        const int32_t* orders
        double* squares
        pc_int n, rank, columns

    ctypedef struct pc_product:
        pc_packing rows
        const pc_sample* landmarks
        const void* right
        void* out
        pc_int columns, out_stride, skipped

    ctypedef struct pc_chart:
        const void* features
        const void* feature_columns
        const pc_sample* landmarks
        const void* start
        const void* start_bias
        void* z
        void* e
        const void* weights
        const void* gram_weights
        pc_int n, n_features, chunk
        int triangular, gram

    ctypedef struct pc_grid:
        const void* rows
        const double* weights
        pc_int n, d, itemsize, chunk, window, size
        pc_int nodes[3]
        double first[3]
        double step[3]
        double per_step[3]
        double rate[3]
        double factor
        double* grid
        double* out
        int slopes

    ctypedef void (*pc_task)(const void* job, pc_int wave, pc_int index, void* scratch) noexcept nogil

    ctypedef struct pc_kernels:
        pc_int width, itemsize, register_features
        int can_pair
        pc_task column_sums, radii, pack, unpack, round
        pc_task kernel_sum, kernel_apply, kernel_store, hsic_moments, hsic_pull
        pc_task list_moments, subset_sweep, subset_alone, factor, shuffled_factors, grid_spread, grid_read
        pc_task product, cross_product, chart_forward, chart_backward, fma_loop
        double (*invert)(double* matrix, pc_int n, double* scratch) noexcept nogil

    void* pc_gemm[2]
    bint pc_has_spare_adders()
    int pc_integer_products(const char* target)
    const pc_kernels* pc_find_kernels(const char* target, pc_int itemsize)
