/* The register-tiled inner product under every kernel, and matrix products made of it. */

enum { DEPTH = 128 }; /* terms summed at a time: keeps an operand in L1, and rounding errors small */
enum { BAND = 192 };  /* rows of the left side that stay in L2 while the panels pass */
enum form { DOT, DISTANCE, PULL, PAIRED, /* on 16-bit integers: */ MADD, VNNI, PAIRED_VNNI };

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

INLINE real *entry(paneled m, pc_int r, pc_int c) {
    return m.at + r * m.row + c / WIDTH * m.panel + c % WIDTH;
}

INLINE paneled below(paneled m, pc_int r) { return (paneled){m.at + r * m.row, m.row, m.panel}; }

/* The size of the fewest equal chunks of at most `most` that cover n. */
INLINE pc_int even_chunk(pc_int n, pc_int most) {
    return n <= most ? n : (n - 1) / ((n + most - 1) / most) + 1;
}

/* The features that a kernel sums at a time: whole threes, as `accumulate_paired` takes them. */
INLINE pc_int feature_chunk(pc_int d) { return round_up(even_chunk(d, DEPTH), 3); }

/* `span` is how many of a strip's vectors hold rows. */
#define EACH_ACCUMULATOR(rows)                                                                               \
    UNROLLED(int r = 0; r < (rows); r++)                                                                     \
        UNROLLED(int v = 0; v < span; v++)

/* Adds over k < depth: a_rk b_kv (DOT), (a_rk - b_kv)^2 (DISTANCE) or b_kv (a_rk - own_rv) (PULL). */
INLINE void accumulate(vec sum[ROWS][SPAN], const int rows, const int span, const enum form form,
                       pc_int depth, strided a, const real *b, pc_int b_row, const real *own) {
    _Pragma("GCC unroll 2") for (pc_int k = 0; k < depth; k++, a.at += a.column, b += b_row) {
        vec strip[SPAN];
        UNROLLED(int v = 0; v < span; v++) strip[v] = AT(b + v * LANES);
        EACH_ACCUMULATOR(rows) {
            vec x = splat(a.at[r * a.row]);
            /* With 16 registers, a difference takes the last operand's, which is read again for each row. */
            if (form == DISTANCE && ROWS <= 4 && v == SPAN - 1)
                strip[v] = *(volatile stored_vec *)(b + v * LANES);
            if (form == DOT) sum[r][v] += x * strip[v];
            if (form == DISTANCE) sum[r][v] += (strip[v] - x) * (strip[v] - x);
            if (form == PULL) sum[r][v] += strip[v] * (x - AT(own + r * WIDTH + v * LANES));
        }
    }
}

/* Winograd's inner product (1968): (a0 - b1)(b0 - a1) = a0 b0 + a1 b1 - a0 a1 - b0 b1, where the last two
 * terms belong in the rows' biases. Of each three features, two are paired like this and the third is
 * multiplied plainly, which loads adders and multipliers equally. Its operands need 32 registers. */
enum { CAN_PAIR = ROWS == 8, PAIRED_ROWS = CAN_PAIR ? 6 : ROWS };

INLINE void accumulate_paired(vec sum[ROWS][SPAN], const int span, pc_int depth, const real *a,
                              const real *b) {
    for (; depth >= 3; depth -= 3, a += 3 * WIDTH, b += 3 * WIDTH)
        UNROLLED(int r = 0; r < PAIRED_ROWS; r++) {
            UNROLLED(int v = 0; v < span; v++)
                sum[r][v] += (a[r] - AT(b + WIDTH + v * LANES)) * (AT(b + v * LANES) - a[WIDTH + r]);
            UNROLLED(int v = 0; v < span; v++) sum[r][v] += a[2 * WIDTH + r] * AT(b + 2 * WIDTH + v * LANES);
        }
    accumulate(sum, PAIRED_ROWS, span, DOT, depth, (strided){a, 1, WIDTH}, b, WIDTH, NULL);
}

/* Each lane of the sum gains the products of both its 16-bit halves in a and b. In assembly, VNNI needs no
 * further build of the core. */
INLINE bits add_products(bits sum, const enum form form, bits a, bits b) {
#if HAS_INTEGERS && defined(__AVX512F__)
    __asm__("vpdpwssd %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
#elif HAS_INTEGERS
#if PC_KNOWS_AVX_VNNI
    if (form == VNNI) __asm__("%{vex%} vpdpwssd %2, %1, %0" : "+x"(sum) : "x"(a), "x"(b));
#endif
    bits term;
    if (form == MADD)
        __asm__("vpmaddwd %3, %2, %1\n\tvpaddd %1, %0, %0" : "+x"(sum), "=x"(term) : "x"(a), "xm"(b));
#endif
    return sum;
}

INLINE bits add_both_halves(bits a, bits b) {
#if HAS_INTEGERS && defined(__AVX512F__)
    __asm__("vpaddw %2, %1, %0" : "=v"(a) : "v"(a), "v"(b));
#endif
    return a;
}

#define WORD(at) (*(const stored_word *)(at) + (bits){0})
#define WORDS(at) (*(const stored_bits *)(at))

/* sum = the dot products of `depth` words. The sums must stay integers until the end, or GCC spills them.
 * Winograd's form is exact here, even where a partial sum wraps. Its corrections precede the words. */
INLINE void multiply_integers(vec sum[ROWS][SPAN], const enum form form, pc_int depth, const real *a,
                              const real *b) {
    const int height = form == PAIRED_VNNI ? PAIRED_ROWS : ROWS, span = SPAN;
    bits whole[ROWS][SPAN];
    EACH_ACCUMULATOR(height)
        whole[r][v] = form == PAIRED_VNNI
                          ? (bits)(-(words)WORD(a - WIDTH + r) - (words)WORDS(b - WIDTH + v * LANES))
                          : (bits){0};
    for (; form == PAIRED_VNNI && depth >= 3; depth -= 3, a += 3 * WIDTH, b += 3 * WIDTH)
        UNROLLED(int r = 0; r < height; r++) {
            UNROLLED(int v = 0; v < SPAN; v++)
                whole[r][v] = add_products(whole[r][v], form,
                                           add_both_halves(WORD(a + r), WORDS(b + WIDTH + v * LANES)),
                                           add_both_halves(WORD(a + WIDTH + r), WORDS(b + v * LANES)));
            UNROLLED(int v = 0; v < SPAN; v++)
                whole[r][v] = add_products(whole[r][v], form, WORD(a + 2 * WIDTH + r),
                                           WORDS(b + 2 * WIDTH + v * LANES));
        }
    if (form != PAIRED_VNNI || depth) do {
            EACH_ACCUMULATOR(height)
                whole[r][v] = add_products(whole[r][v], form, WORD(a + r), WORDS(b + v * LANES));
        } while (a += WIDTH, b += WIDTH, --depth);
    EACH_ACCUMULATOR(height) sum[r][v] = __builtin_convertvector(whole[r][v], vec);
}

/* What the groups of rows in one strip of a product share. */
typedef struct {
    pc_int depth, a_row, a_column;
    pc_int a_panel; /* if not 0, a is in panels along the depth */
    const real *b;
    pc_int b_row, c_row;
    real factor;
    int add;
} strip_product;

INLINE void multiply_rows(const int rows, const int span, const enum form form, const strip_product *p,
                          const real *a, const real *own, real *c) {
    vec sum[ROWS][SPAN];
    EACH_ACCUMULATOR(rows) {
        sum[r][v] = (vec){0};
        if (v * VECTOR_BYTES % 64 == 0) __builtin_prefetch(c + r * p->c_row + v * LANES, 1);
    }
    if (p->a_panel) {
        for (pc_int k = 0; k < p->depth; k += WIDTH, a += p->a_panel)
            accumulate(sum, rows, span, form, MIN(WIDTH, p->depth - k), (strided){a, WIDTH, 1},
                       p->b + k * p->b_row, p->b_row, own);
    } else if (form == DOT) {
        accumulate(sum, rows, span, form, p->depth, (strided){a, p->a_row, p->a_column}, p->b, p->b_row, own);
    }
    const real factor = p->factor;
    const pc_int c_row = p->c_row;
    if (p->add) {
        UNROLLED(int r = 0; r < rows; r++, c += c_row)
            UNROLLED(int v = 0; v < span; v++) AT(c + v * LANES) += factor * sum[r][v];
    } else {
        UNROLLED(int r = 0; r < rows; r++, c += c_row)
            UNROLLED(int v = 0; v < span; v++) AT(c + v * LANES) = factor * sum[r][v];
    }
}

enum { PULL_ROWS = (ROWS + 1) / 2 }; /* the other half of the registers holds `own` */

APART void dot_group(const strip_product *p, const real *a, real *c) {
    multiply_rows(ROWS, SPAN, DOT, p, a, NULL, c);
}

APART void narrow_group(int span, const strip_product *p, const real *a, real *c) {
    if (span == 1) multiply_rows(ROWS, 1, DOT, p, a, NULL, c);
    if (span == 2) multiply_rows(ROWS, 2, DOT, p, a, NULL, c);
}

APART void pull_group(const strip_product *p, const real *a, const real *own, real *c) {
    multiply_rows(PULL_ROWS, SPAN, PULL, p, a, own, c);
}

APART void last_group(pc_int m, const strip_product *p, const real *a, const real *own, real *c) {
#define REMAINDER(rows)                                                                                      \
    if (rows < ROWS && m == rows && !own) multiply_rows(rows, SPAN, DOT, p, a, NULL, c);                     \
    if (rows < PULL_ROWS && m == rows && own) multiply_rows(rows, SPAN, PULL, p, a, own, c);
    REMAINDER(1)
    REMAINDER(2)
    REMAINDER(3)
    REMAINDER(4)
    REMAINDER(5)
    REMAINDER(6)
    REMAINDER(7)
}

/* One strip of c, m rows high: a DOT product, or a PULL if `own` is given. Past the vectors
 * that hold its first `columns`, c may be left as it is. */
INLINE void multiply_strip(pc_int m, pc_int columns, strip_product p, const real *a, const real *own,
                           real *c) {
    const int group = own ? PULL_ROWS : ROWS;
    for (; m >= group; m -= group, a += group * p.a_row, c += group * p.c_row) {
        if (own) {
            pull_group(&p, a, own, c);
            own += group * WIDTH;
        } else if (columns <= STRIP - LANES) {
            narrow_group(round_up(columns, LANES) / LANES, &p, a, c);
        } else {
            dot_group(&p, a, c);
        }
    }
    if (m) last_group(m, &p, a, own, c);
}

/* c (m x n) = factor * a (m x depth) @ b (depth x n), added to c if `add`. Up to a whole strip, c's columns
 * past n may be written too. */
static void multiply(pc_int m, pc_int n, pc_int depth, real factor, strided a, paneled b, paneled c,
                     int add) {
#ifdef PC_BLAS
    typedef void gemm(char *, char *, int64_t *, int64_t *, int64_t *, real *, real *, int64_t *, real *,
                      int64_t *, real *, real *, int64_t *);
    int transposed = a.column != 1 || a.row < depth;
    int64_t rows = m, inner = depth, a_stride = transposed ? MAX(a.column, m) : a.row, b_row = b.row,
            c_row = c.row;
    real kept = add;
    for (pc_int i = 0; i < n; i += WIDTH) {
        int64_t columns = MIN(WIDTH, round_up(n - i, STRIP));
        ((gemm *)pc_gemm[PC_BITS / 64])("N", transposed ? "T" : "N", &columns, &rows, &inner, &factor,
                                        entry(b, 0, i), &b_row, (real *)a.at, &a_stride, &kept,
                                        entry(c, 0, i), &c_row);
    }
#else
    const pc_int chunk = even_chunk(depth, DEPTH * 3 / 2);
    for (pc_int top = 0; top < m; top += BAND)
        for (pc_int k = 0; k < depth; k += chunk)
            for (pc_int i = 0; i < n; i += STRIP) {
                strip_product p = {MIN(chunk, depth - k),
                                   a.row,
                                   a.column,
                                   0,
                                   entry(b, k, i),
                                   b.row,
                                   c.row,
                                   factor,
                                   add || k};
                multiply_strip(MIN(BAND, m - top), n - i, p, a.at + top * a.row + k * a.column, NULL,
                               entry(c, top, i));
            }
#endif
}

/* out (columns x rows) = in (rows x columns) transposed, both in panels. The counts are multiples of LANES.
 */
APART void transpose_tile(paneled out, paneled in, pc_int rows, pc_int columns) {
    for (pc_int c = 0; c < columns; c += LANES)
        for (pc_int r = 0; r < rows; r += LANES) {
            vec block[LANES];
            const real *from = entry(in, r, c);
            real *to = entry(out, c, r);
            UNROLLED(int i = 0; i < LANES; i++) block[i] = AT(from + i * WIDTH);
            transpose(block);
            UNROLLED(int i = 0; i < LANES; i++) AT(to + i * WIDTH) = block[i];
        }
}

/* The machine's limit, for benchmarks: *job rounds of ROWS * STRIP multiply-adds that wait for nothing. */
static void fma_loop(const void *job, pc_int wave, pc_int index, void *scratch) {
    const int span = SPAN;
    vec sum[ROWS][SPAN], step = AT(scratch);
    EACH_ACCUMULATOR(ROWS) sum[r][v] = splat(r * SPAN + v);
    for (pc_int k = *(const pc_int *)job / (ROWS * STRIP); k > 0; k--)
        EACH_ACCUMULATOR(ROWS) sum[r][v] += sum[r][v] * step;
    EACH_ACCUMULATOR(ROWS) AT(scratch) += step * sum[r][v];
}
