/* What can be done to one cache-sized tile of a kernel matrix. Entry (j, i) pairs row j with row i, and
 * is held in panels along i. The kernel is 0 for padding rows, so the loops need no edge cases. */

typedef struct {
    pc_int i, ni, j, nj; /* first rows, at panel boundaries, and counts without padding */
    int diagonal;        /* the same rows on both sides */
} tile;

#define EACH_VECTOR(t)                                                                                       \
    for (pc_int j = 0; j < round_up((t).nj, LANES); j++)                                                     \
        for (pc_int i = 0; i < round_up((t).ni, STRIP); i += LANES)

enum stage { FIRST = 1, LAST = 2, EXPONENTS = 4 };

/* What the groups of rows in one strip of a tile share. */
typedef struct {
    const real *rows, *bias;
    pc_int depth;
    real scale;
    int stage;
    pc_int scales_before; /* with integers, how many rows before a group's words its scales lie */
} strip_kernel;

/* A group of rows by one strip, over one chunk of features. The last chunk turns the sums into kernel values.
 */
INLINE void kernel_rows(const enum form form, const int span, int stage, const strip_kernel *s,
                        const real *rows, const real *bias, real *restrict out) {
    /* Small partial sums round least: a single chunk's pass through 0, and each of several starts there. */
    const int biased = (form == DOT || form == PAIRED) && stage == (FIRST | LAST);
    const int height = form == PAIRED || form == PAIRED_VNNI ? PAIRED_ROWS : ROWS;
    vec sum[ROWS][SPAN];
    EACH_ACCUMULATOR(height) sum[r][v] = biased ? (vec)AT(s->bias + v * LANES) : (vec){0};
    if (form == PAIRED) accumulate_paired(sum, span, s->depth, rows, s->rows);
    if (form == DOT || form == DISTANCE)
        accumulate(sum, ROWS, span, form, s->depth, (strided){rows, 1, WIDTH}, s->rows, WIDTH, NULL);
    if (form >= MADD) {
        multiply_integers(sum, form, s->depth, rows, s->rows);
        EACH_ACCUMULATOR(height)
            sum[r][v] *= AT(s->rows - PC_RUN_HEAD * WIDTH + v * LANES) * rows[r - s->scales_before * WIDTH];
    }
    if (!(stage & FIRST))
        EACH_ACCUMULATOR(height) sum[r][v] += AT(out + r * WIDTH + v * LANES);
    if (stage & LAST)
        EACH_ACCUMULATOR(height) {
            if (form == DISTANCE) sum[r][v] = AT(s->bias + v * LANES) - s->scale * sum[r][v];
            if (form != DISTANCE && !biased) sum[r][v] += AT(s->bias + v * LANES);
            sum[r][v] += bias[r];
        }
    if (stage & LAST && !(stage & EXPONENTS)) {
        UNROLLED(int r = 0; r < height; r++) {
            powers_of_two(sum[r], span);
            UNROLLED(int v = 0; v < span; v++) AT(out + r * WIDTH + v * LANES) = sum[r][v];
        }
    } else {
        EACH_ACCUMULATOR(height) AT(out + r * WIDTH + v * LANES) = sum[r][v];
    }
    if (stage & LAST)
        UNROLLED(int r = 0; r < height; r++)
            UNROLLED(int v = span; v < SPAN; v++)
                AT(out + r * WIDTH + v * LANES) = splat(stage & EXPONENTS ? PADDING_BIAS : 0);
}

typedef void (*kernel_group)(const strip_kernel *, const real *, const real *, real *);
#define KERNEL_GROUP(name, form, span, stage)                                                                \
    APART void name(const strip_kernel *s, const real *rows, const real *bias, real *out) {                  \
        kernel_rows(form, span, stage, s, rows, bias, out);                                                  \
    }

/* A form's groups: for a single chunk, then by how many of the strip's vectors hold rows. */
#define EACH_SPAN(name, form)                                                                                \
    KERNEL_GROUP(whole_##name, form, SPAN, FIRST | LAST)                                                     \
    KERNEL_GROUP(single_##name, form, 1, s->stage)                                                           \
    KERNEL_GROUP(double_##name, form, 2, s->stage)                                                           \
    KERNEL_GROUP(staged_##name, form, SPAN, s->stage)                                                        \
    static const kernel_group name##_groups[] = {whole_##name, single_##name, double_##name, staged_##name};
EACH_SPAN(dots, DOT)
EACH_SPAN(distances, DISTANCE)
EACH_SPAN(pairs, PAIRED)

#if HAS_INTEGERS
#define EACH_STAGE(name, form)                                                                               \
    KERNEL_GROUP(middle_##name, form, SPAN, 0)                                                               \
    KERNEL_GROUP(first_##name, form, SPAN, FIRST)                                                            \
    KERNEL_GROUP(last_##name, form, SPAN, s->stage | LAST)                                                   \
    static const kernel_group name##_groups[] = {middle_##name, first_##name, last_##name};
EACH_STAGE(madd, MADD)
EACH_STAGE(vnni, VNNI)
EACH_STAGE(paired, PAIRED_VNNI)

INLINE kernel_group rounded_group(const pc_sample *a, int paired, int stage) {
    return (CAN_PAIR && paired                   ? paired_groups
            : CAN_PAIR || a->integers == PC_VNNI ? vnni_groups
                                                 : madd_groups)[MIN(stage, LAST)];
}
#else
#define rounded_group(a, paired, stage) NULL
#endif

/* Asks for the next `count` numbers to be brought to L2, and moves past them. */
INLINE const real *fetch_ahead(const real *at, pc_int count) {
    for (pc_int k = 0; k < count; k += 64 / sizeof(real)) __builtin_prefetch(at + k, 0, 2);
    return at + count;
}

static void kernel_chunk(int stage, paneled out, const pc_sample *a, const pc_sample *b, tile t, pc_int k,
                         pc_int depth) {
    const pc_int rows = round_up(t.nj, LANES), d = a->integers ? a->panel_rows : a->d;
    const int whole = stage == (FIRST | LAST), paired = CAN_PAIR && a->paired;
    const int height = paired ? PAIRED_ROWS : ROWS;
    const kernel_group *groups = paired ? pairs_groups : a->differences ? distances_groups : dots_groups;
    /* Each group of rows fetches its share of both sides' next chunk, which would come from main memory. */
    const pc_int ahead = stage & LAST ? 0 : depth * height;
    const pc_int strip_share = ahead ? ahead * WIDTH / rows : 0;
    const pc_int panel_share = ahead ? ahead * STRIP / round_up(t.ni, STRIP) : 0;
    for (pc_int i = 0; i < t.ni; i += STRIP) {
        const strip_kernel strip = {(const real *)a->panels + panel_offset(t.i + i, d) + k * WIDTH,
                                    (const real *)a->bias + t.i + i,
                                    depth,
                                    a->scale,
                                    stage,
                                    PC_RUN_HEAD};
        const int span = MIN(SPAN, round_up(t.ni - i, LANES) / LANES);
        const kernel_group group =
            a->integers ? rounded_group(a, paired, stage) : groups[whole && span == SPAN ? 0 : span];
        const real *next_strip = strip.rows + depth * WIDTH;
        for (pc_int top = t.diagonal ? i / WIDTH * WIDTH : 0; top < rows; top += WIDTH) {
            const real *panel = (const real *)b->panels + (t.j + top) * d + k * WIDTH;
            const real *bias = (const real *)b->bias + t.j + top;
            real *to = entry(out, top, i);
            const real *next_panel = panel + depth * WIDTH + i / STRIP * (WIDTH / height) * panel_share;
            for (pc_int j = 0; j < MIN(WIDTH, rows - top); j += height) {
                if (ahead) {
                    next_strip = fetch_ahead(next_strip, strip_share);
                    next_panel = fetch_ahead(next_panel, panel_share);
                }
                group(&strip, panel + j, bias + j, to + j * WIDTH);
            }
        }
    }
}

/* The tile seen from its other side, with its entries in `out`. */
static tile mirror_tile(paneled out, paneled x, tile t) {
    const pc_int rows = round_up(t.ni, LANES), columns = round_up(t.nj, LANES);
    transpose_tile(out, x, columns, rows);
    for (pc_int j = columns; j % STRIP; j += LANES)
        for (pc_int i = 0; i < rows; i++) AT(entry(out, i, j)) = (vec){0};
    return (tile){t.j, t.nj, t.i, t.ni, t.diagonal};
}

/* out(j, i) = k(b_j, a_i) or its base-2 logarithm. b's features past `depth` must be 0. */
static void gaussian_tile(paneled out, const pc_sample *a, const pc_sample *b, tile t, pc_int depth,
                          int exponents) {
    const int last = LAST | (exponents ? EXPONENTS : 0);
    t.diagonal &= !exponents; /* its upper panels are mirrored, with zeros for padding */
    const pc_int chunk = a->integers ? a->run : feature_chunk(depth), skipped = a->integers ? PC_RUN_HEAD : 0;
    if (a->integers) depth = a->panel_rows;
#ifdef PC_BLAS
    if (!a->differences) {
        for (pc_int k = 0; k < depth; k += chunk)
            for (pc_int j = 0; j < t.nj; j += WIDTH)
                multiply(MIN(WIDTH, round_up(t.nj - j, LANES)), t.ni, MIN(chunk, depth - k), 1,
                         (strided){panels_from(b->panels, t.j + j, b->d).at + k * WIDTH, 1, WIDTH},
                         below(panels_from(a->panels, t.i, a->d), k), below(out, j), k > 0);
        kernel_chunk(last, out, a, b, t, 0, 0);
        return;
    }
#endif
    for (pc_int k = skipped; k < depth; k += chunk + skipped)
        kernel_chunk((k == skipped ? FIRST : 0) | (k + chunk >= depth ? last : 0), out, a, b, t, k,
                     MIN(chunk, depth - k));
    for (pc_int j = WIDTH; j < t.nj && t.diagonal; j += WIDTH)
        mirror_tile((paneled){entry(out, 0, j), WIDTH, out.panel}, below(out, j),
                    (tile){0, j, 0, MIN(WIDTH, t.nj - j), 0});
}

/* The samples' kernel, without the diagonal. Returns the tile of dk/d(log of the first Gaussian),
 * which is `out` itself for one bandwidth and `spare` for a sum of several. */
static paneled kernel_tile(paneled out, paneled spare, const pc_sample *a, const pc_sample *b, tile t) {
    paneled slope = a->n_ratios > 1 ? spare : out;
    gaussian_tile(out, a, b, t, a->d, a->n_ratios > 1);
    if (a->n_ratios > 1)
        EACH_VECTOR(t) {
            vec exponent = AT(entry(out, j, i)), sum = {0}, derivative = {0};
            for (pc_int k = 0; k < a->n_ratios; k++) {
                real ratio = a->ratios[k];
                vec term = ratio * exponent;
                powers_of_two(&term, 1);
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

/* The sum of LANES rows of x, or of x * y. Added as a tree, equal terms lose nothing to rounding. */
INLINE vec sum_rows(const real *x, const real *y) {
    vec terms[LANES];
    UNROLLED(int r = 0; r < LANES; r++) {
        terms[r] = AT(x + r * WIDTH);
        if (y) terms[r] *= AT(y + r * WIDTH);
    }
    UNROLLED(int half = 8; half > 0; half /= 2)
        UNROLLED(int r = 0; r < half; r++)
            if (half < LANES) terms[r % LANES] += terms[(r + half) % LANES];
    return terms[0];
}

/* The sum of x, or of x * y. `columns`, if given, gains `factor` times the sums over j. */
INLINE double sum_entries(paneled x, const paneled *y, tile t, real *columns, real factor) {
    wide total = {0};
    for (pc_int i = 0; i < t.ni; i += STRIP) {
        const real *left = entry(x, 0, i), *right = y ? entry(*y, 0, i) : left;
        vec sums[SPAN] = {0}, part[SPAN];
        for (pc_int j = 0; j < t.nj; j += LANES, left += LANES * WIDTH, right += LANES * WIDTH) {
            UNROLLED(int v = 0; v < SPAN; v++)
                sums[v] += part[v] = sum_rows(left + v * LANES, y ? right + v * LANES : NULL);
            add_wide(&total, part[0] + part[1] + part[2]);
        }
        if (columns)
            UNROLLED(int v = 0; v < SPAN; v++) AT(columns + i + v * LANES) += factor * sums[v];
    }
    return total_of(total);
}

static double tile_sum(paneled x, tile t) { return sum_entries(x, NULL, t, NULL, 0); }

static double tile_dot(paneled x, paneled y, tile t) { return sum_entries(x, &y, t, NULL, 0); }

/* Adds the tile's sums along each side to its rows' entries of `sums`. */
static void add_margins(double *sums, paneled x, tile t) {
    for (pc_int i = 0; i < t.ni; i += LANES) {
        const real *column = entry(x, 0, i);
        for (pc_int j = 0; j < t.nj; j += LANES)
            add_wide((wide *)(sums + t.i + i), sum_rows(column + j * WIDTH, NULL));
    }
    for (pc_int j = 0; j < t.nj && !t.diagonal; j += LANES) {
        vec rows[LANES];
        UNROLLED(int r = 0; r < LANES; r++) rows[r] = (vec){0};
        for (pc_int i = 0; i < t.ni; i += STRIP) {
            const real *at = entry(x, j, i);
            UNROLLED(int r = 0; r < LANES; r++, at += WIDTH)
                rows[r] += AT(at) + AT(at + LANES) + AT(at + 2 * LANES);
        }
        add_wide((wide *)(sums + t.j + j), sum_each(rows));
    }
}

/* out(c, i) += factor * the sum over j of x(j, i) values(c, j), or with `own` of x(j, i) (values(c, j) -
 * own(c, i)). */
static void apply_tile(paneled out, real factor, paneled x, paneled values, pc_int d, const paneled *own,
                       tile t) {
#ifdef PC_BLAS
    for (pc_int j = 0; j < t.nj && !own; j += WIDTH)
        multiply(d, t.ni, MIN(WIDTH, t.nj - j), factor, (strided){entry(values, 0, j), WIDTH, 1}, below(x, j),
                 out, 1);
    if (!own) return;
#endif
    for (pc_int c = 0; c < d; c += BAND)
        for (pc_int i = 0; i < t.ni; i += STRIP)
            multiply_strip(
                MIN(BAND, d - c), t.ni - i,
                (strip_product){t.nj, WIDTH, 1, values.panel, entry(x, 0, i), WIDTH, WIDTH, factor, 1},
                entry(values, c, 0), own ? entry(*own, c, i) : NULL, entry(out, c, i));
}

/* A sample's pulls are panels of this many rows, followed by one sum a row. */
INLINE pc_int pull_rows(const pc_sample *a) { return a->integers ? round_up(a->d, PC_PULL_STEP) : a->d; }

INLINE real *row_sums_of(real *pulls, const pc_sample *a) {
    return pulls + round_up(a->n, WIDTH) * pull_rows(a);
}

#if HAS_INTEGERS
static void apply_rounded(real *pulls, real factor, paneled x, const pc_sample *a, const pc_sample *b,
                          tile t);
#endif

/* Adds factor * the sum over j of x(j, i) (b_j - a_i) to row i's pull: the core of every gradient. With dot
 * products, the multiple of a_i is only counted, and taken off in unpacking. Returns the sum of x. */
static double pull_tile(real *pulls, real factor, paneled x, const pc_sample *a, const pc_sample *b, tile t) {
    const paneled own = panels_from(a->panels, t.i, a->d);
    const double total = sum_entries(x, NULL, t, a->differences ? NULL : row_sums_of(pulls, a) + t.i, factor);
#if HAS_INTEGERS
    if (a->integers) return apply_rounded(pulls, factor, x, a, b, t), total;
#endif
    apply_tile(panels_from(pulls, t.i, a->d), factor, x, panels_from(b->panels, t.j, a->d), a->d,
               a->differences ? &own : NULL, t);
    return total;
}
