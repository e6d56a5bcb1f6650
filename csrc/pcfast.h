/* The interface of pcfast's C core, which knows nothing of Python or of threads.
 *
 * Work comes as a job, cut into tasks that a driver may run in parallel. kernels.c is compiled once for
 * each CPU target and precision, and each copy exports its tasks in one pc_kernels table. Below, void *
 * points to numbers of that table's precision.
 */
#ifndef PCFAST_H
#define PCFAST_H

#include <stddef.h>
#include <stdint.h>

typedef ptrdiff_t pc_int;

/* Rows in panels: [panel][feature][row], `width` rows a panel, so that vectors run across rows.
 * log2 k(a, b) is bias_a + bias_b + a.b, or with `differences` bias_a + bias_b - scale |a - b|^2.
 * With `paired`, a.b is computed with fewer multiplications, and the biases make up for that: see multiply.h.
 * The rows that fill the last panel have a huge negative bias, so their kernel values are 0. */
typedef struct {
    void *panels, *bias;
    const void *weights;  /* NULL, or one a row, padded with zeros */
    const double *ratios; /* the kernel is the sum over these of k^ratio; the first is 1 */
    pc_int n, d, n_ratios;
    double scale;
    int differences, paired;
    void *cache; /* room for the first tiles of a symmetric sweep, for a later one with the same tiles */
    pc_int cached_tiles;
    int cache_filled;
    int integers;           /* if not 0, the instruction for rows that are rounded: see integers.h */
    pc_int run, panel_rows; /* the words in a whole run, and the rows of all runs in a panel */
    void *columns;          /* or NULL */
} pc_sample;

/* Older compilers come with assemblers that lack the 256-bit instruction. */
#if __GNUC__ >= 11 || __clang_major__ >= 12
#define PC_KNOWS_AVX_VNNI 1
#else
#define PC_KNOWS_AVX_VNNI 0
#endif
enum { PC_MADD = 1, PC_VNNI = 2 };
enum { PC_BLOCK = 192 }; /* rows that are whole panels on every target */
enum { PC_RUN_HEAD = 2, PC_COLUMN_ROWS = PC_RUN_HEAD + PC_BLOCK / 2, PC_PULL_STEP = 24 };

/* Sums over `chunk` rows a task, of x - centre. */
typedef struct {
    const void *rows;
    const double *centre;
    double *sums;
    pc_int n, d, chunk;
    int paired;
} pc_survey;

/* Of the rows' distances to the centre. The arrays are for plain dot products and for paired ones. */
typedef struct {
    double distances, largest; /* their sum, and the largest square */
    double squares[2];         /* the sum of the rows' products with themselves */
    double peak[2];            /* the largest partial sum in those, which sets the rounding error */
} pc_radii;

/* Between row-major rows and panels, where a panel holds (row - centre) * scale. */
typedef struct {
    void *rows, *panels;
    void *bias;         /* NULL for plain numbers. Otherwise values saturate, far from every other row */
    const void *centre; /* or NULL */
    const void
        *own; /* NULL, or the panels of which unpacking takes off the multiples that the lanes end with */
    pc_int n, d, chunk;
    pc_int lanes, lane_bytes; /* unpacking adds up this many sets of panels */
    double scale;
    int differences, paired;
    int *not_finite;
    pc_int panel_rows,
        multiples_at;     /* of the panels to unpack: their height, and where the multiples start */
    const void *own_rows; /* instead of `own`: row-major, to be centred and multiplied by `own_scale` */
    double own_scale;
} pc_packing;

/* From rows to a sample of integers. */
typedef struct {
    pc_packing rows;
    const pc_sample *sample;
    uint32_t seed;
    double *squares, *blurs; /* for each row, the sums of its entries' squares and of their scales' */
    double *steps;           /* the root mean square of its scales, weighted by their runs' squares */
    double *peaks;           /* its largest entry */
    double *column_sizes;    /* the largest scale and the largest norm in each block's columns */
} pc_rounding;

/* One pass over the pairs (i of a, j of b), in blocks of `edge` rows and tiles of `tile` rows. */
typedef struct {
    const pc_sample *a, *b;
    const pc_sample *values; /* the multiplied matrix, or HSIC's second variable */
    int symmetric;           /* b is a: each pair is visited once, and never a row with itself */
    int exponents;           /* store log2 k instead of k */
    pc_int split;            /* HSIC: if not 0, only pairs of a row before this one and a row from it on */
    pc_int edge, tile;
    pc_int steps, slots; /* each step has `slots` pairs of blocks */
    pc_int depth, span;  /* a task takes this many steps and slots */
    pc_int lanes;        /* a wave has this many runs of `depth` steps */
    void *out;           /* one accumulator a lane, or NULL */
    pc_int lane_bytes, out_stride;
    double *totals;         /* PC_TOTALS for each task of a wave */
    double factor;          /* on what is added to `out` */
    const void *offsets[2]; /* HSIC: each row's share of the centring */
    double mix[2];          /* HSIC: the gradient's multiples of K and L */
    const void *extra;      /* a pc_subsets or a pc_sample_list */
} pc_sweep;

enum { PC_TOTALS = 8 }; /* a cache line */

/* Samples of the same rows. The tiles of the first `held` are kept, and multiplied by those of the later
 * ones, and with `among_held` by one another. */
typedef struct {
    const pc_sample *samples;
    pc_int count, held;
    int among_held;
} pc_sample_list;

/* Subsets of the rows, as [block of rows][subset][PC_BLOCK]. Kernel values are rounded to steps of 1 / unit.
 */
typedef struct {
    int8_t *flags;          /* -1 for a member, else 0 */
    uint8_t *lists, *sizes; /* the members' places in the block, and their number */
    pc_int count, blocks;
    double unit;
} pc_subsets;

/* Subsets as `size` row numbers each, to be packed like `rows` into a sample like `sample`. */
typedef struct {
    pc_packing rows;
    pc_sample sample;
    const int32_t *members;
    double *sums;
    pc_int size, tile;
} pc_gathering;

enum { PC_FACTOR_STEP = 24, PC_MOST_RANK = 1024 };

typedef struct {
    const void *at;
    pc_int stride, itemsize; /* in bytes */
} pc_rows;

/* A factor F for each of many samples, with log2 k(a, b) = -rate |a - b|^2. With `other`, they have one
 * feature, and only their moments are kept. */
typedef struct {
    const pc_rows *samples;
    const double *rates; /* or with `other` NULL, for the rule "mean" */
    pc_int count, chunk, n, d, most_rank;
    double tolerance;                /* the share of the trace that may be left */
    pc_int *ranks;                   /* 0 where most_rank is too few, or a feature has no usual spread */
    const void *other;               /* NULL, or n x columns, centred */
    pc_int columns, used;            /* the rest are zeros */
    double *squares;                 /* summed over each column of F' other */
    double *own_squares, *diagonals; /* NULL, or those of the centred kernel matrix */
} pc_factoring;

typedef struct {
    const void *fixed, *moved; /* n x rank, and n x columns */
    const int32_t *orders;
    double *squares;
    pc_int n, rank, columns;
} pc_factor_shuffles;

/* out = left @ right, out = k(rows, landmarks) @ right, or scratch += left' @ right. */
typedef struct {
    pc_packing rows; /* the left side */
    const pc_sample *landmarks;
    const void *right; /* column panels: [panel][inner][column] */
    void *out;
    pc_int columns, out_stride;
    pc_int skipped; /* columns of zeros that `right` starts with */
} pc_product;

/* Z = start + features @ weights and E = k(Z, landmarks), all scaled as in a sample's panels. */
typedef struct {
    const void *features, *feature_columns; /* in row panels and in column panels */
    const pc_sample *landmarks;
    const void *start, *start_bias;
    void *z, *e;
    const void *weights; /* transposed; in the backward pass, the derivative by E'features */
    const void *gram_weights;
    pc_int n, n_features, chunk;
    int triangular, gram;
} pc_chart;

/* Rows of either precision, and a row-major grid whose node m along an axis lies at (first + m) * step. */
typedef struct {
    const void *rows;
    const double *weights; /* or NULL */
    pc_int n, d, itemsize, chunk;
    pc_int window, nodes[3], size;
    double first[3], step[3], per_step[3];
    double rate[3]; /* log2 f = -rate * (a distance in steps)^2 */
    double factor;
    double *grid, *out;
    int slopes; /* a row of `out` has the gradient after the sum */
} pc_grid;

typedef void (*pc_task)(const void *job, pc_int wave, pc_int index, void *scratch);

typedef struct {
    pc_int width, itemsize;
    pc_int register_features; /* up to this many, kernel_sum keeps a pair's work in registers */
    int can_pair;             /* samples may be `paired` */
    pc_task column_sums, radii, pack, unpack;
    pc_task kernel_sum, kernel_apply, kernel_store, hsic_moments, hsic_pull;
    pc_task list_moments, subset_sweep, subset_alone;
    pc_task factor, shuffled_factors, grid_spread, grid_read; /* only in float64 */
    pc_task round;                                            /* only in float32, with AVX2 or AVX-512 */
    pc_task product, cross_product, chart_forward, chart_backward;
    pc_task fma_loop;
    /* Only in float64. With n rounded up to PC_FACTOR_STEP, `scratch` holds n (n + PC_FACTOR_STEP) numbers. */
    double (*invert)(double *matrix, pc_int n, double *scratch);
} pc_kernels;

/* Fortran GEMM for the "blas" tables, which the caller sets before it uses them. It gets 64-bit integers,
 * which a little-endian BLAS with 32-bit ones reads just as well. */
extern void *pc_gemm[2];

/* The table of a target ("avx512", "avx2", "baseline" or "blas"), or NULL if this CPU cannot run it. */
const pc_kernels *pc_find_kernels(const char *target, pc_int itemsize);

/* Whether this CPU adds vectors in other units than it multiplies them, so that `paired` samples pay. */
int pc_has_spare_adders(void);

/* The fastest instruction for 16-bit products that this CPU has for a target, or 0 if none beats float32. */
int pc_integer_products(const char *target);

#endif
