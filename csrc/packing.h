/* Reading users' rows: their spread, and the way into and out of panels. */

INLINE pc_int chunk_end(pc_int index, pc_int chunk, pc_int n) { return MIN(n, (index + 1) * chunk); }

/* sums[index] = the sum of x - centre, one entry a feature. */
static void column_sums_task(const void *job, pc_int wave, pc_int index, void *scratch) {
    const pc_survey *s = job;
    const pc_int d = s->d, end = chunk_end(index, s->chunk, s->n);
    const double *restrict centre = s->centre;
    double *restrict sums = s->sums + index * round_up(d, PC_TOTALS);
    memset(sums, 0, d * sizeof *sums);
    pc_int i = index * s->chunk;
    const real *restrict row = (const real *)s->rows + i * d;
    for (; i + 4 <= end; i += 4, row += 4 * d)
        for (pc_int c = 0; c < d; c++)
            sums[c] += ((row[c] - centre[c]) + (row[d + c] - centre[c])) +
                       ((row[2 * d + c] - centre[c]) + (row[3 * d + c] - centre[c]));
    for (; i < end; i++, row += d)
        for (pc_int c = 0; c < d; c++) sums[c] += row[c] - centre[c];
}

/* sums[index] = the sum of |x - centre|, the sum of its square, and the largest square. */
static void radii_task(const void *job, pc_int wave, pc_int index, void *scratch) {
    enum { DOUBLES = VECTOR_BYTES / 8 };
    typedef real part __attribute__((vector_size(DOUBLES * sizeof(real)), aligned(sizeof(real)), may_alias));
    const pc_survey *s = job;
    const pc_int d = s->d, end = chunk_end(index, s->chunk, s->n);
    double distances = 0, squares = 0, largest = 0;
    for (pc_int i = index * s->chunk; i < end; i++) {
        const real *row = (const real *)s->rows + i * d;
        double square = 0;
        pc_int c = 0;
        if (d >= DOUBLES) {
            dvec sum = {0};
            for (; c + DOUBLES <= d; c += DOUBLES) {
                dvec gap =
                    __builtin_convertvector(*(const part *)(row + c), dvec) - *(const dvec *)(s->centre + c);
                sum += gap * gap;
            }
            UNROLLED(int lane = 0; lane < DOUBLES; lane++) square += sum[lane];
        }
        UNROLLED(int rest = 1; rest < DOUBLES; rest++, c++)
            if (c < d) square += (row[c] - s->centre[c]) * (row[c] - s->centre[c]);
        distances += sqrt(square);
        squares += square;
        largest = MAX(largest, square);
    }
    double *sums = s->sums + index * round_up(d, PC_TOTALS);
    sums[0] = distances, sums[1] = squares, sums[2] = largest;
}

/* Up to LANES rows, from `first`, into their lanes of a panel. */
static void pack_lanes(const pc_packing *p, pc_int first, real *panel, real *bias) {
    const pc_int d = p->d, count = MAX(0, MIN(LANES, p->n - first));
    const real *rows = (const real *)p->rows + MIN(first, p->n) * d, *centre = p->centre, scale = p->scale;
    const pc_int readable = (p->n - first) * d;
    vec poison = {0}, present = {0};
    wide squares = {0};
    for (int i = 0; i < count; i++) present[i] = 1;
    for (pc_int c = 0; c < d; c += LANES) {
        vec block[LANES], square = {0};
        const pc_int features = MIN(LANES, d - c);
        if ((LANES - 1) * d + c + LANES <= readable) { /* reading into the next row is harmless */
            UNROLLED(int i = 0; i < LANES; i++) block[i] = AT(rows + i * d + c);
        } else {
            memset(block, 0, sizeof block);
            for (int i = 0; i < count; i++) memcpy(block + i, rows + i * d + c, features * sizeof(real));
        }
        transpose(block);
        UNROLLED(int k = 0; k < LANES; k++) {
            if (k >= features) continue;
            poison += block[k] * 0;
            vec x = (centre ? block[k] - present * centre[c + k] : block[k]) * scale;
            if (bias) x = smaller(larger(x, splat(-FARTHEST)), splat(FARTHEST));
            AT(panel + (c + k) * WIDTH) = x;
            square += x * x;
        }
        add_wide(&squares, square);
    }
    if (bias) AT(bias) = (1 - present) * PADDING_BIAS - (p->differences ? (vec){0} : narrow(squares) / 2);
    for (int i = 0; i < LANES; i++)
        if (poison[i] != 0) __atomic_store_n(p->not_finite, 1, __ATOMIC_RELAXED);
}

/* Rows from `first` to `end`, and the padding of their last panel, to the start of `panels` and `bias`. */
static void pack_rows(const pc_packing *p, pc_int first, pc_int end, real *panels, real *bias) {
    for (pc_int i = 0; i < round_up(end - first, WIDTH); i += LANES)
        pack_lanes(p, first + i, panels + panel_offset(i, p->d), bias ? bias + i : NULL);
}

static void pack_task(const void *job, pc_int wave, pc_int index, void *scratch) {
    const pc_packing *p = job;
    const pc_int first = index * p->chunk;
    pack_rows(p, first, chunk_end(index, p->chunk, p->n), (real *)p->panels + first * p->d,
              p->bias ? (real *)p->bias + first : NULL);
}

/* rows = scale * the sum of the lanes. */
static void unpack_task(const void *job, pc_int wave, pc_int index, void *scratch) {
    const pc_packing *p = job;
    const pc_int d = p->d, end = chunk_end(index, p->chunk, p->n), lane_size = p->lane_bytes / sizeof(real);
    const real scale = p->scale, *panels = p->panels;
    for (pc_int first = index * p->chunk; first < end; first += LANES) {
        vec multiple = {0};
        for (pc_int lane = 0; lane < p->lanes && p->own; lane++)
            multiple += AT(panels + lane * lane_size + round_up(p->n, WIDTH) * d + first);
        for (pc_int c = 0; c < d; c += LANES) {
            const pc_int count = MIN(LANES, end - first), features = MIN(LANES, d - c);
            const pc_int at = panel_offset(first, d) + c * WIDTH;
            real *rows = (real *)p->rows + first * d + c;
            vec block[LANES] = {0};
            UNROLLED(int k = 0; k < LANES; k++) {
                if (k >= features) continue;
                for (pc_int lane = 0; lane < p->lanes; lane++)
                    block[k] += AT(panels + lane * lane_size + at + k * WIDTH);
                if (p->own) block[k] -= multiple * AT((const real *)p->own + at + k * WIDTH);
                block[k] *= scale;
            }
            transpose(block);
            if (features == LANES && count == LANES) {
                UNROLLED(int i = 0; i < LANES; i++) AT(rows + i * d) = block[i];
            } else {
                for (int i = 0; i < count; i++) memcpy(rows + i * d, block + i, features * sizeof(real));
            }
        }
    }
}
