/* The register-tiled inner product under every kernel, and matrix products made of it. */

enum { DEPTH = 128 };    /* terms summed at a time: keeps an operand in L1, and rounding errors small */
enum { BAND = 192 };     /* rows of the left side that stay in L2 while the panels pass */
enum form { DOT, DISTANCE, PULL };

/* Entry (r, c) is at[r * row + c * column]. */
typedef struct {
    const real *at;
    pc_int row, column;
} strided;

/* Entry (r, c) is at[r * row + c / WIDTH * panel + c % WIDTH]: panels, or row-major with panel = WIDTH. */
typedef struct {
    real *at;
    pc_int row, panel;
} paneled;

INLINE paneled row_major(const real *at, pc_int stride) { return (paneled){(real *)at, stride, WIDTH}; }

INLINE paneled panels_from(const void *panels, pc_int i, pc_int d) {
    return (paneled){(real *)panels + panel_offset(i, d), WIDTH, d * WIDTH};
}

INLINE real *entry(paneled m, pc_int r, pc_int c) { return m.at + r * m.row + c / WIDTH * m.panel + c % WIDTH; }

INLINE paneled below(paneled m, pc_int r) { return (paneled){m.at + r * m.row, m.row, m.panel}; }

#define EACH_ACCUMULATOR(rows) UNROLL for (int r = 0; r < (rows); r++) UNROLL for (int v = 0; v < SPAN; v++)

/* Adds over k < depth: a_rk b_kv (DOT), (a_rk - b_kv)^2 (DISTANCE) or b_kv (a_rk - own_rv) (PULL). */
INLINE void accumulate(vec sum[ROWS][SPAN], const int rows, const enum form form, pc_int depth, strided a,
                       const real *b, pc_int b_row, const real *own) {
    _Pragma("GCC unroll 2") for (pc_int k = 0; k < depth; k++, a.at += a.column, b += b_row) {
        vec strip[SPAN];
        UNROLL for (int v = 0; v < SPAN; v++) strip[v] = AT(b + v * LANES);
        EACH_ACCUMULATOR(rows) {
            vec x = splat(a.at[r * a.row]);
            if (form == DOT) sum[r][v] += x * strip[v];
            if (form == DISTANCE) sum[r][v] += (strip[v] - x) * (strip[v] - x);
            if (form == PULL) sum[r][v] += strip[v] * (x - AT(own + r * WIDTH + v * LANES));
        }
    }
}

INLINE void multiply_rows(const int rows, const enum form form, pc_int depth, strided a, const real *b,
                          pc_int b_row, const real *own, real factor, real *c, pc_int c_row, int add) {
    vec sum[ROWS][SPAN];
    EACH_ACCUMULATOR(rows) sum[r][v] = (vec){0};
    accumulate(sum, rows, form, depth, a, b, b_row, own);
    if (add) {
        EACH_ACCUMULATOR(rows) AT(c + r * c_row + v * LANES) += factor * sum[r][v];
    } else {
        EACH_ACCUMULATOR(rows) AT(c + r * c_row + v * LANES) = factor * sum[r][v];
    }
}

/* One strip of c, m rows high, in groups of `group` rows and a last smaller one. */
INLINE void multiply_strip(const int group, const enum form form, pc_int m, pc_int depth, strided a,
                           const real *b, pc_int b_row, const real *own, real factor, real *c, pc_int c_row,
                           int add) {
    for (; m >= group; m -= group, a.at += group * a.row, c += group * c_row) {
        multiply_rows(group, form, depth, a, b, b_row, own, factor, c, c_row, add);
        if (form == PULL) own += group * WIDTH;
    }
#define REMAINDER(rows) \
    if (rows < group && m == rows) multiply_rows(rows, form, depth, a, b, b_row, own, factor, c, c_row, add);
    REMAINDER(1) REMAINDER(2) REMAINDER(3) REMAINDER(4) REMAINDER(5) REMAINDER(6) REMAINDER(7)
}

/* c (m x n) = factor * a (m x depth) @ b (depth x n), added to c if `add`. n is rounded up to strips. */
static void multiply(pc_int m, pc_int n, pc_int depth, real factor, strided a, paneled b, paneled c, int add) {
#ifdef PC_BLAS
    typedef void gemm(char *, char *, int *, int *, int *, real *, real *, int *, real *, int *, real *,
                      real *, int *);
    int transposed = a.column != 1 || a.row < depth;
    int rows = m, inner = depth, a_stride = transposed ? MAX(a.column, m) : a.row, b_row = b.row, c_row = c.row;
    real kept = add;
    for (pc_int i = 0; i < n; i += WIDTH) {
        int columns = MIN(WIDTH, round_up(n - i, STRIP));
        ((gemm *)pc_gemm[PC_BITS / 64])("N", transposed ? "T" : "N", &columns, &rows, &inner, &factor,
                                        entry(b, 0, i), &b_row, (real *)a.at, &a_stride, &kept,
                                        entry(c, 0, i), &c_row);
    }
#else
    pc_int chunks = (depth + DEPTH * 3 / 2 - 1) / (DEPTH * 3 / 2), chunk = (depth + chunks - 1) / chunks;
    for (pc_int top = 0; top < m; top += BAND)
        for (pc_int k = 0; k < depth; k += chunk)
            for (pc_int i = 0; i < n; i += STRIP) {
                strided part = {a.at + top * a.row + k * a.column, a.row, a.column};
                multiply_strip(ROWS, DOT, MIN(BAND, m - top), MIN(chunk, depth - k), part, entry(b, k, i),
                               b.row, NULL, factor, entry(c, top, i), c.row, add || k > 0);
            }
#endif
}

/* out (columns x rows) = in (rows x columns) transposed. Both counts are multiples of LANES. */
static void transpose_tile(paneled out, paneled in, pc_int rows, pc_int columns) {
    for (pc_int c = 0; c < columns; c += LANES)
        for (pc_int r = 0; r < rows; r += LANES) {
            vec block[LANES];
            const real *from = entry(in, r, c);
            real *to = entry(out, c, r);
            UNROLL for (int i = 0; i < LANES; i++) block[i] = AT(from + i * in.row);
            transpose(block);
            UNROLL for (int i = 0; i < LANES; i++) AT(to + i * out.row) = block[i];
        }
}

/* The machine's limit, for benchmarks: *job rounds of ROWS * STRIP multiply-adds that wait for nothing. */
static void fma_loop(const void *job, pc_int wave, pc_int index, void *scratch) {
    vec sum[ROWS][SPAN], step = AT(scratch);
    EACH_ACCUMULATOR(ROWS) sum[r][v] = splat(r * SPAN + v);
    for (pc_int k = *(const pc_int *)job / (ROWS * STRIP); k > 0; k--) EACH_ACCUMULATOR(ROWS) sum[r][v] += sum[r][v] * step;
    EACH_ACCUMULATOR(ROWS) AT(scratch) += step * sum[r][v];
}
