/* Rows as 16-bit integers, two to a word, whose products run up to twice as fast as float32's.
 *
 * A run is a row of scales, a row of Winograd's corrections, and rows of words, in a panel: each lane has its
 * own scale, and its integers have a norm below 2^15.5, so that no dot product of two runs overflows. A
 * sample's panels are runs along its features. Its `columns` are runs along each block of its rows, for the
 * gradient's product. */

#define LARGEST_NORM 46300.0f
#define LARGEST_ENTRY(paired) ((paired) ? 16382.0f : 32766.0f) /* Winograd's form adds two */

/* A fixed number in (-1/2, 1/2) that looks random. */
INLINE real dither(uint32_t index) {
    index *= 0x9E3779B1u, index ^= index >> 15, index *= 0x85EBCA77u;
    return (int32_t)(index | 1 << 12) / 4096 * 0x1p-20f;
}

typedef struct {
    vec scale, sum, peak, norm; /* the sum is of the entries' sizes */
} rounding;

/* Rounds `count` vectors, `stride` apart, into a run. Equal numbers must not all round the same way, so
 * either each lane gives up its own `slack` of the range, or each vector gets its own dither. */
INLINE rounding round_run(real *run, const real *from, pc_int stride, pc_int count, vec slack,
                          const real *dithers, int paired) {
    vec squares[2] = {0}, largest[2] = {0}, sums[2] = {0};
    for (pc_int k = 0; k < count; k += 2)
        UNROLLED(int half = 0; half < 2; half++) {
            const vec x = AT(from + (k + half) * stride), square = x * x;
            squares[half] += square, sums[half] += larger(x, -x),
                largest[half] = larger(largest[half], square);
        }
    const vec norm = X86(sqrt)(squares[0] + squares[1]), peak = X86(sqrt)(larger(largest[0], largest[1]));
    /* Squares below the normal range were lost, and the last term bounds what they were squares of. */
    const vec scale =
        (1 + slack) * larger(norm * (1 / LARGEST_NORM), peak * (1 / LARGEST_ENTRY(paired))) + 1e-22f;
    const vec inverse = 1 / scale;
    AT(run) = scale, run += PC_RUN_HEAD * WIDTH;
    for (pc_int k = 0; k < count; k += 2) {
        /* Adding 1.5 * 2^23 rounds to a whole number and leaves it in the low bits. */
        const vec low = AT(from + k * stride) * inverse + (dithers ? dithers[k] : 0) + 0x1.8p23f;
        const vec high = AT(from + (k + 1) * stride) * inverse + (dithers ? dithers[k + 1] : 0) + 0x1.8p23f;
        AT(run + k / 2 * WIDTH) = (vec)(((words)low & 0xFFFF) | (words)high << 16);
    }
    bits correction = {0};
    for (pc_int k = 0; CAN_PAIR && paired && k + 3 <= count / 2; k += 3)
        correction = add_products(correction, VNNI, WORDS(run + k * WIDTH), WORDS(run + (k + 1) * WIDTH));
    AT(run - WIDTH) = (vec)correction;
    return (rounding){scale, sums[0] + sums[1], peak, norm};
}

/* Up to LANES rows from `first`, and `count` of their features from c, centred and scaled, `stride` apart. */
INLINE void centre_rows(real *to, pc_int stride, const pc_packing *p, pc_int first, pc_int c, pc_int count) {
    const real *restrict centre = (const real *)p->centre + c, scale = p->scale;
    for (pc_int i = first; i < first + LANES; i++, to += stride) {
        const real *restrict row = (const real *)p->rows + MIN(i, p->n) * p->d + c;
        const pc_int present = i < p->n ? count : 0;
        pc_int k = 0;
        for (; k + LANES <= present; k += LANES) {
            __builtin_prefetch(row + LANES * p->d + k, 0, 2);
            AT(to + k) = (AT(row + k) - AT(centre + k)) * scale;
        }
        for (; k < present; k++) to[k] = (row[k] - centre[k]) * scale;
        for (; k < round_up(count, LANES); k++) to[k] = 0;
    }
}

/* One block of finite rows into the sample's panels, and into its columns if it has them.
 * Scratch: (PC_BLOCK + LANES) x the features of a run. */
static void round_task(const void *job, pc_int wave, pc_int index, void *scratch) {
    const pc_rounding *r = job;
    const pc_sample *a = r->sample;
    const pc_int first = index * PC_BLOCK, span = 2 * a->run,
                 n_rows = MIN(PC_BLOCK, round_up(a->n, WIDTH) - first);
    real *block = scratch, *turned = block + PC_BLOCK * span, dithers[PC_BLOCK], slack[PC_BLOCK];
    wide squares[PC_BLOCK / LANES] = {0};
    vec steps[PC_BLOCK / LANES] = {0}, blurs[PC_BLOCK / LANES] = {0}, peaks[PC_BLOCK / LANES] = {0},
                         coarsest = {0}, widest = {0};
    for (int i = 0; i < PC_BLOCK; i++) slack[i] = 0.02f + 0.04f * (dithers[i] = dither(r->seed + first + i));
    const unsigned mode = flush_subnormals();
    for (pc_int c = 0; c < a->d; c += span) {
        const pc_int count = MIN(span, a->d - c), n_words = (count + 1) / 2;
        for (pc_int i = 0; i < n_rows; i += LANES) {
            centre_rows(block + i * span, span, &r->rows, first + i, c, count);
            for (pc_int k = 0; k < count; k += LANES) {
                vec part[LANES];
                UNROLLED(int m = 0; m < LANES; m++) part[m] = AT(block + (i + m) * span + k);
                transpose(part);
                UNROLLED(int m = 0; m < LANES; m++) AT(turned + (k + m) * LANES) = part[m];
            }
            real *run = (real *)a->panels + panel_offset(first + i, a->panel_rows) +
                        c / span * (PC_RUN_HEAD + a->run) * WIDTH;
            const rounding found = round_run(run, turned, LANES, 2 * n_words, AT(slack + i), NULL, a->paired);
            const vec scale = found.scale;
            peaks[i / LANES] = larger(peaks[i / LANES], found.peak);
            bits own = {0};
            for (pc_int k = 0; k < n_words; k++) {
                const bits word = WORDS(run + (PC_RUN_HEAD + k) * WIDTH);
                own = add_products(own, a->integers == PC_VNNI ? VNNI : MADD, word, word);
            }
            const vec square = __builtin_convertvector(own, vec) * scale * scale;
            add_wide(squares + i / LANES, square);
            steps[i / LANES] += square * (scale * scale), blurs[i / LANES] += (real)count * (scale * scale);
        }
        for (pc_int k = 0; k < count && a->columns; k += LANES) {
            real *run =
                (real *)a->columns + panel_offset(index * round_up(a->d, WIDTH) + c + k, PC_COLUMN_ROWS);
            const rounding found = round_run(run, block + k, span, round_up(MIN(PC_BLOCK, a->n - first), 2),
                                             splat(0), dithers, a->paired);
            coarsest = larger(coarsest, found.scale), widest = larger(widest, found.norm);
        }
    }
    restore_subnormals(mode);
    for (pc_int i = 0; i < n_rows; i++) {
        const double square = ((const double *)squares)[i];
        ((real *)a->bias)[first + i] = first + i < a->n ? -square / 2 : PADDING_BIAS;
        r->steps[first + i] = sqrt(steps[i / LANES][i % LANES] / (square + 1e-100));
        r->peaks[first + i] = peaks[i / LANES][i % LANES];
        r->squares[first + i] = square, r->blurs[first + i] = blurs[i / LANES][i % LANES];
    }
    double *largest = r->column_sizes + 2 * index;
    largest[0] = largest[1] = 0;
    for (int i = 0; i < LANES; i++)
        largest[0] = MAX(largest[0], coarsest[i]), largest[1] = MAX(largest[1], widest[i]);
}

/* As `apply_tile` on b's columns. Two more sums a row record the size of x: of its entries, and of its
 * squared scales. They follow the row sums. */
static void apply_rounded(real *pulls, real factor, paneled x, const pc_sample *a, const pc_sample *b,
                          tile t) {
    const pc_int depth = (t.nj + 1) / 2, d = pull_rows(a), padded = round_up(a->n, WIDTH);
    /* The columns' corrections are for a whole block. */
    const int paired = CAN_PAIR && a->paired && t.nj == MIN(PC_BLOCK, b->n - t.j / PC_BLOCK * PC_BLOCK);
    const int height = paired ? PAIRED_ROWS : ROWS;
    real dithers[PC_BLOCK], *sizes = row_sums_of(pulls, a) + padded + t.i;
    real runs[PC_BLOCK / WIDTH][PC_COLUMN_ROWS * WIDTH] __attribute__((aligned(64)));
    for (int j = 0; j < 2 * depth; j++) dithers[j] = dither(~(t.j + j));
    for (pc_int i = 0; i < round_up(t.ni, STRIP); i += LANES) {
        real *run = runs[i / WIDTH] + i % WIDTH;
        const rounding found = round_run(run, entry(x, 0, i), WIDTH, 2 * depth, splat(0), dithers, paired);
        const vec scale = AT(run) = factor * found.scale;
        AT(sizes + i) += fabsf(factor) * found.sum, AT(sizes + padded + i) += scale * scale;
    }
    const real *columns = (const real *)b->columns + t.j / PC_BLOCK * round_up(d, WIDTH) * PC_COLUMN_ROWS;
    const pc_int skipped = PC_RUN_HEAD + t.j % PC_BLOCK / 2;
    for (pc_int band = 0; band < d; band += BAND)
        for (pc_int i = 0; i < t.ni; i += STRIP) {
            const strip_kernel strip = {
                .rows = runs[i / WIDTH] + PC_RUN_HEAD * WIDTH, .depth = depth, .scales_before = skipped};
            real *out = panels_from(pulls, t.i + i, d).at;
            for (pc_int c = band; c < MIN(d, band + BAND); c += height) {
                fetch_ahead(out + (c + height) * WIDTH, height * WIDTH);
                rounded_group(a, paired, 0)(&strip,
                                            columns + panel_offset(c, PC_COLUMN_ROWS) + skipped * WIDTH, NULL,
                                            out + c * WIDTH);
            }
        }
}
