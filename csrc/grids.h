/* Kernel sums in time linear in the rows, for up to three features, in float64.
 *
 * A Gaussian is the convolution of two narrower ones, and the trapezoid rule is all but exact for that
 * integral: k(a, b) = c * the sum over grid nodes g of f(a - g) f(b - g), with f = k^2. f is a product over
 * the axes, and vanishes outside a window of nodes. So rows are spread onto the grid, and sums are read back
 * from it. */

enum { LONGEST_WINDOW = 32 + LANES };

/* One row's f along each axis, its slope in nodes, and the window's first node. */
typedef struct {
    vec value[3][LONGEST_WINDOW / LANES], slope[3][LONGEST_WINDOW / LANES];
    pc_int start;
} footprint;

#define ALONG(f, c, m) (((const real *)(f)[c])[m])

/* The last axis takes one more vector, so that its window can start at a whole one. */
INLINE void find_footprint(footprint *f, const pc_grid *g, pc_int i, const int d, const int window,
                           const int slopes) {
#define LANE_NUMBER(unused, i) i
    const vec lane = {EACH_LANE(LANE_NUMBER, 0)};
    f->start = 0;
    UNROLLED(int c = 0; c < d; c++) {
        const double x =
            g->itemsize == 4 ? ((const float *)g->rows)[i * d + c] : ((const double *)g->rows)[i * d + c];
        const pc_int cell = (pc_int)(x * g->per_step[c] - g->first[c]);
        const pc_int node = (cell - window / 2 + 1) & (c == d - 1 ? -LANES : -1);
        /* A step has few digits, so a node's place is exact however far it is from 0. */
        const double offset = (x - (g->first[c] + node) * g->step[c]) * g->per_step[c];
        f->start = f->start * g->nodes[c] + node;
        UNROLLED(int v = 0; v < window / LANES + (c == d - 1); v++) {
            const vec gap = lane + (v * LANES - offset);
            vec value = -g->rate[c] * gap * gap;
            powers_of_two(&value, 1);
            f->value[c][v] = value;
            if (slopes) f->slope[c][v] = value * gap;
        }
    }
}

#define EACH_OF_LINE UNROLLED(int v = 0; v <= window / LANES; v++)

INLINE void spread_rows(const pc_grid *g, pc_int index, const int d, const int window) {
    real *restrict grid = g->grid + index * g->size;
    const pc_int line = g->nodes[d - 1], plane = d == 3 ? g->nodes[1] * line : 0;
    memset(grid, 0, g->size * sizeof(real));
    for (pc_int i = index * g->chunk; i < chunk_end(index, g->chunk, g->n); i++) {
        const real weight = g->weights ? g->weights[i] : 1;
        if (weight == 0) continue;
        footprint f;
        find_footprint(&f, g, i, d, window, 0);
        for (int p = 0; p < (d == 3 ? window : 1); p++) {
            real *at = grid + f.start + p * plane;
            vec last[LONGEST_WINDOW / LANES];
            EACH_OF_LINE last[v] = f.value[d - 1][v] * (d == 3 ? weight * ALONG(f.value, 0, p) : weight);
            _Pragma("GCC unroll 2") for (int q = 0; q < (d > 1 ? window : 1); q++, at += line) {
                const real share = d > 1 ? ALONG(f.value, MAX(d - 2, 0), q) : 1;
                EACH_OF_LINE AT(at + v * LANES) += share * last[v];
            }
        }
    }
}

INLINE void read_rows(const pc_grid *g, pc_int index, const int d, const int window, const int slopes) {
    const pc_int line = g->nodes[d - 1], plane = d == 3 ? g->nodes[1] * line : 0;
    for (pc_int i = index * g->chunk; i < chunk_end(index, g->chunk, g->n); i++) {
        footprint f;
        find_footprint(&f, g, i, d, window, slopes);
        vec value = {0}, slope[3] = {0};
        for (int p = 0; p < (d == 3 ? window : 1); p++) {
            const real *at = g->grid + f.start + p * plane;
            vec plain[LONGEST_WINDOW / LANES] = {0}, sloped[LONGEST_WINDOW / LANES] = {0};
            _Pragma("GCC unroll 2") for (int q = 0; q < (d > 1 ? window : 1); q++, at += line) EACH_OF_LINE {
                plain[v] += AT(at + v * LANES) * (d > 1 ? ALONG(f.value, MAX(d - 2, 0), q) : 1);
                if (slopes && d > 1) sloped[v] += AT(at + v * LANES) * ALONG(f.slope, MAX(d - 2, 0), q);
            }
            vec sum = {0}, across = {0}, along = {0};
            EACH_OF_LINE {
                sum += plain[v] * f.value[d - 1][v];
                if (slopes) across += sloped[v] * f.value[d - 1][v], along += plain[v] * f.slope[d - 1][v];
            }
            const real share = d == 3 ? ALONG(f.value, 0, p) : 1;
            value += share * sum, slope[d - 1] += share * along;
            if (slopes && d > 1) slope[MAX(d - 2, 0)] += share * across;
            if (slopes && d == 3) slope[0] += ALONG(f.slope, 0, p) * sum;
        }
        real *out = g->out + i * (slopes ? 1 + d : 1);
        out[0] = g->factor * total_of((wide){{value}});
        UNROLLED(int c = 0; c < d * slopes; c++)
            out[1 + c] = g->factor * 2 * M_LN2 * g->rate[c] * g->per_step[c] * total_of((wide){{slope[c]}});
    }
}

#define EACH_GRID(f) f(1, 16) f(2, 16) f(3, 16) f(1, 32) f(2, 32) f(3, 32)

/* Overwrites copy `index` of the grid with its chunk of rows. */
static void grid_spread_task(const void *job, pc_int wave, pc_int index, void *scratch) {
    const pc_grid g = *(const pc_grid *)job;
#define SPREAD(axes, nodes)                                                                                  \
    if (g.d == axes && g.window == nodes) spread_rows(&g, index, axes, nodes);
    EACH_GRID(SPREAD)
}

static void grid_read_task(const void *job, pc_int wave, pc_int index, void *scratch) {
    const pc_grid g = *(const pc_grid *)job;
#define READ(axes, nodes)                                                                                    \
    if (g.d == axes && g.window == nodes)                                                                    \
        g.slopes ? read_rows(&g, index, axes, nodes, 1) : read_rows(&g, index, axes, nodes, 0);
    EACH_GRID(READ)
}
