/* What can be done to one cache-sized tile of a kernel matrix. Entry (j, i) pairs row j with row i, and
 * is held in panels along i. The kernel is 0 for padding rows, so the loops need no edge cases. */

typedef struct {
    pc_int i, ni, j, nj; /* first rows, at panel boundaries, and counts without padding */
    int diagonal;        /* the same rows on both sides */
} tile;

#define EACH_VECTOR(t) \
    for (pc_int j = 0; j < round_up((t).nj, LANES); j++) for (pc_int i = 0; i < round_up((t).ni, STRIP); i += LANES)

enum stage { FIRST = 1, LAST = 2, EXPONENTS = 4 };

/* ROWS x STRIP entries over one chunk of features. The last chunk turns the sums into kernel values. */
INLINE void kernel_rows(const enum form form, int stage, pc_int depth, const real *a, const real *a_bias,
                        const real *b, const real *b_bias, real scale, real *out) {
    vec sum[ROWS][SPAN];
    EACH_ACCUMULATOR(ROWS) sum[r][v] = form == DOT && stage & FIRST ? (vec)AT(b_bias + v * LANES) : (vec){0};
    accumulate(sum, ROWS, form, depth, (strided){a, 1, WIDTH}, b, WIDTH, NULL);
    if (!(stage & FIRST)) EACH_ACCUMULATOR(ROWS) sum[r][v] += AT(out + r * WIDTH + v * LANES);
    EACH_ACCUMULATOR(ROWS) {
        vec x = sum[r][v];
        if (stage & LAST) {
            if (form == DISTANCE) x = AT(b_bias + v * LANES) - scale * x;
            x += a_bias[r];
            if (!(stage & EXPONENTS)) x = power_of_two(x);
        }
        AT(out + r * WIDTH + v * LANES) = x;
    }
}

INLINE void kernel_chunk(const enum form form, const int stage, paneled out, const pc_sample *a,
                         const pc_sample *b, tile t, pc_int k, pc_int depth) {
    const pc_int rows = round_up(t.nj, LANES), d = a->d;
    const real scale = a->scale, *b_bias = (const real *)b->bias + t.j;
    for (pc_int i = 0; i < t.ni; i += STRIP) {
        const real *strip = (const real *)a->panels + panel_offset(t.i + i, d) + k * WIDTH;
        const real *bias = (const real *)a->bias + t.i + i;
        for (pc_int top = 0; top < rows; top += WIDTH) {
            const real *panel = (const real *)b->panels + (t.j + top) * d + k * WIDTH;
            real *to = entry(out, top, i);
            for (pc_int j = 0; j < MIN(WIDTH, rows - top); j += ROWS)
                kernel_rows(form, stage, depth, panel + j, b_bias + top + j, strip, bias, scale, to + j * WIDTH);
        }
    }
}

INLINE void kernel_chunks(const enum form form, paneled out, const pc_sample *a, const pc_sample *b, tile t,
                          pc_int depth, int exponents) {
#ifdef PC_BLAS
    if (form == DOT) {
        EACH_VECTOR(t) AT(entry(out, j, i)) = AT((const real *)a->bias + t.i + i);
        for (pc_int j = 0; j < t.nj; j += WIDTH)
            multiply(MIN(WIDTH, t.nj - j), t.ni, depth, 1, (strided){panels_from(b->panels, t.j + j, b->d).at, 1, WIDTH},
                     panels_from(a->panels, t.i, a->d), below(out, j), 1);
        kernel_chunk(form, LAST | (exponents ? EXPONENTS : 0), out, a, b, t, 0, 0);
        return;
    }
#endif
    if (depth <= DEPTH && !exponents) { /* with a constant stage, the common case has no branches */
        kernel_chunk(form, FIRST | LAST, out, a, b, t, 0, depth);
        return;
    }
    for (pc_int k = 0; k < depth; k += DEPTH) {
        int stage = (k == 0 ? FIRST : 0) | (k + DEPTH >= depth ? LAST : 0) | (exponents ? EXPONENTS : 0);
        kernel_chunk(form, stage, out, a, b, t, k, MIN(DEPTH, depth - k));
    }
}

/* out(j, i) = k(b_j, a_i) or its base-2 logarithm. b's features past `depth` must be 0. */
static void gaussian_tile(paneled out, const pc_sample *a, const pc_sample *b, tile t, pc_int depth, int exponents) {
    if (a->differences)
        kernel_chunks(DISTANCE, out, a, b, t, depth, exponents);
    else
        kernel_chunks(DOT, out, a, b, t, depth, exponents);
}

/* The samples' kernel, without the diagonal. Returns the tile of dk/d(log of the first Gaussian),
 * which is `out` itself for one bandwidth and `spare` for a sum of several. */
static paneled kernel_tile(paneled out, paneled spare, const pc_sample *a, const pc_sample *b, tile t) {
    paneled slope = a->n_ratios > 1 ? spare : out;
    gaussian_tile(out, a, b, t, a->d, a->n_ratios > 1);
    if (a->n_ratios > 1) EACH_VECTOR(t) {
            vec exponent = AT(entry(out, j, i)), sum = {0}, derivative = {0};
            for (pc_int k = 0; k < a->n_ratios; k++) {
                real ratio = a->ratios[k];
                vec term = power_of_two(ratio * exponent);
                sum += term, derivative += ratio * term;
            }
            AT(entry(out, j, i)) = sum, AT(entry(slope, j, i)) = derivative;
        }
    if (t.diagonal)
        for (pc_int j = 0; j < t.nj; j++) *entry(out, j, j) = *entry(slope, j, j) = 0;
    return slope;
}

/* Returns `in` times the weights of its two rows, in `out`, or `in` itself if there are no weights. */
static paneled weigh_tile(paneled out, paneled in, const pc_sample *a, const pc_sample *b, tile t) {
    if (!a->weights) return in;
    const real *along = (const real *)a->weights + t.i, *across = (const real *)b->weights + t.j;
    EACH_VECTOR(t) AT(entry(out, j, i)) = AT(entry(in, j, i)) * AT(along + i) * across[j];
    return out;
}

/* The sums over j of LANES columns of x, or of x * y. Trees of LANES rows keep rounding from piling up. */
INLINE wide sum_columns(const real *x, const real *y, pc_int nj) {
    wide sum = {0};
    for (pc_int j = 0; j < nj; j += LANES) {
        vec terms[LANES];
        UNROLL for (int r = 0; r < LANES; r++) {
            terms[r] = AT(x + (j + r) * WIDTH);
            if (y) terms[r] *= AT(y + (j + r) * WIDTH);
        }
        UNROLL for (int half = 8; half > 0; half /= 2)
            UNROLL for (int r = 0; r < half; r++)
                if (half < LANES) terms[r % LANES] += terms[(r + half) % LANES];
        add_wide(&sum, terms[0]);
    }
    return sum;
}

INLINE void add_to(wide *sum, wide more) {
    UNROLL for (int k = 0; k < 64 / PC_BITS; k++) sum->part[k] += more.part[k];
}

static double tile_sum(paneled x, tile t) {
    wide sum = {0};
    for (pc_int i = 0; i < t.ni; i += LANES) add_to(&sum, sum_columns(entry(x, 0, i), NULL, t.nj));
    return total_of(sum);
}

static double tile_dot(paneled x, paneled y, tile t) {
    wide sum = {0};
    for (pc_int i = 0; i < t.ni; i += LANES) add_to(&sum, sum_columns(entry(x, 0, i), entry(y, 0, i), t.nj));
    return total_of(sum);
}

/* Adds the tile's sums along each side to its rows' entries of `sums`. */
static void add_margins(double *sums, paneled x, tile t) {
    for (pc_int i = 0; i < t.ni; i += LANES)
        add_to((wide *)(sums + t.i + i), sum_columns(entry(x, 0, i), NULL, t.nj));
    for (pc_int j = 0; j < t.nj && !t.diagonal; j += LANES) {
        vec rows[LANES];
        UNROLL for (int r = 0; r < LANES; r++) rows[r] = (vec){0};
        for (pc_int i = 0; i < t.ni; i += STRIP) {
            const real *at = entry(x, j, i);
            UNROLL for (int r = 0; r < LANES; r++, at += WIDTH) rows[r] += AT(at) + AT(at + LANES) + AT(at + 2 * LANES);
        }
        add_wide((wide *)(sums + t.j + j), sum_each(rows));
    }
}

/* out(c, i) += factor * the sum over j of x(j, i) values(j, c). */
static void apply_tile(paneled out, real factor, paneled x, const pc_sample *values, tile t) {
    for (pc_int c = 0; c < values->d; c += BAND)
        for (pc_int j = 0; j < t.nj; j += WIDTH)
            multiply(MIN(BAND, values->d - c), t.ni, MIN(WIDTH, t.nj - j), factor,
                     (strided){panels_from(values->panels, t.j + j, values->d).at + c * WIDTH, WIDTH, 1}, below(x, j),
                     below(out, c), 1);
}

/* out(c, i) -= factor * own(c, i) * the sum over j of x(j, i). Returns the sum of x. */
static double subtract_own(paneled out, real factor, paneled x, paneled own, pc_int d, tile t) {
    wide total = {0};
    for (pc_int i = 0; i < t.ni; i += STRIP) {
        vec sums[SPAN];
        UNROLL for (int v = 0; v < SPAN; v++) {
            wide sum = sum_columns(entry(x, 0, i) + v * LANES, NULL, t.nj);
            add_to(&total, sum);
            sums[v] = factor * narrow(sum);
        }
        real *to = entry(out, 0, i), *from = entry(own, 0, i);
        for (pc_int c = 0; c < d; c++, to += out.row, from += own.row)
            UNROLL for (int v = 0; v < SPAN; v++) AT(to + v * LANES) -= sums[v] * AT(from + v * LANES);
    }
    return total_of(total);
}

/* pulls_i += factor * the sum over j of x(j, i) (b_j - a_i), the core of every gradient. Returns the sum of x. */
static double pull_tile(real *pulls, real factor, paneled x, const pc_sample *a, const pc_sample *b, tile t) {
    paneled out = panels_from(pulls, t.i, a->d), own = panels_from(a->panels, t.i, a->d);
    if (!a->differences) {
        apply_tile(out, factor, x, b, t);
        return subtract_own(out, factor, x, own, a->d, t);
    }
    for (pc_int c = 0; c < a->d; c += DEPTH)
        for (pc_int i = 0; i < t.ni; i += STRIP)
            for (pc_int j = 0; j < t.nj; j += WIDTH)
                multiply_strip((ROWS + 1) / 2, PULL, MIN(DEPTH, a->d - c), MIN(WIDTH, t.nj - j),
                               (strided){panels_from(b->panels, t.j + j, b->d).at + c * WIDTH, WIDTH, 1},
                               entry(x, j, i), x.row, entry(own, c, i), factor, entry(out, c, i), WIDTH, 1);
    return tile_sum(x, t);
}

/* The tile seen from its other side, with its entries in `out`. */
static tile mirror_tile(paneled out, paneled x, tile t) {
    const pc_int rows = round_up(t.ni, LANES), columns = round_up(t.nj, LANES);
    transpose_tile(out, x, columns, rows);
    for (pc_int j = columns; j % STRIP; j += LANES)
        for (pc_int i = 0; i < rows; i++) AT(entry(out, i, j)) = (vec){0};
    return (tile){t.j, t.nj, t.i, t.ni, t.diagonal};
}
