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

enum { DOUBLES = VECTOR_BYTES / 8 };

INLINE dvec centred(const real *row, const double *centre, pc_int c) {
    typedef real part __attribute__((vector_size(DOUBLES * sizeof(real)), aligned(sizeof(real)), may_alias));
    return __builtin_convertvector(*(const part *)(row + c), dvec) - *(const dvec *)(centre + c);
}

/* The sum of x[c] x[c + shift] over every `stride`th c below `end`, for x = row - centre. */
INLINE double centred_products(const real *row, const double *centre, pc_int end, const int shift,
                               const int stride) {
    static const double thirds[] = {1, 0, 0, 1, 0, 0, 1, 0, 0, 1};
    double total = 0;
    pc_int c = 0;
    if (end >= DOUBLES) {
        dvec sum = {0};
        for (; c + DOUBLES <= end; c += DOUBLES) {
            dvec x = centred(row, centre, c);
            if (stride == 3) x *= *(const dvec *)(thirds + c % 3);
            sum += x * centred(row, centre, c + shift);
        }
        UNROLLED(int lane = 0; lane < DOUBLES; lane++) total += sum[lane];
        c = round_up(c, stride);
    }
    UNROLLED(int rest = 1; rest < DOUBLES; rest += stride, c += stride)
        if (c < end) total += (row[c] - centre[c]) * (row[c + shift] - centre[c + shift]);
    return total;
}

/* sums[index] = a pc_radii. */
static void radii_task(const void *job, pc_int wave, pc_int index, void *scratch) {
    const pc_survey *s = job;
    const pc_int d = s->d, end = chunk_end(index, s->chunk, s->n), chunk = feature_chunk(d);
    pc_radii found = {0};
    for (pc_int i = index * s->chunk; i < end; i++) {
        const real *row = (const real *)s->rows + i * d;
        double square[2] = {0}, part[2];
        for (pc_int c = 0; c < d; c += chunk) {
            const pc_int count = MIN(chunk, d - c);
            part[0] = part[1] = centred_products(row + c, s->centre + c, count, 0, 1);
            if (CAN_PAIR && s->paired)
                part[1] -= 2 * centred_products(row + c, s->centre + c, count - 2, 1, 3);
            UNROLLED(int k = 0; k < 2; k++) {
                square[k] += part[k];
                /* A single chunk's partial sums pass through 0, so they are half as large. */
                found.peak[k] = MAX(found.peak[k], d > chunk ? MAX(square[k], 2 * part[k]) : square[k]);
            }
        }
        found.distances += sqrt(square[0]), found.largest = MAX(found.largest, square[0]);
        found.squares[0] += square[0], found.squares[1] += square[1];
    }
    *(pc_radii *)(s->sums + index * round_up(d, PC_TOTALS)) = found;
}

/* Each lane's product with itself, as `accumulate_paired` or a plain dot product computes it. */
static vec own_products(const real *x, pc_int d, int paired) {
    wide total = {0};
    for (pc_int c = 0; c < d;) {
        const pc_int end = MIN(d, c + 15);
        vec sum = {0};
        for (; paired && c + 3 <= end; c += 3, x += 3 * WIDTH) {
            const vec gap = AT(x) - AT(x + WIDTH);
            sum += gap * gap + AT(x + 2 * WIDTH) * AT(x + 2 * WIDTH);
        }
        for (; c < end; c++, x += WIDTH) sum += AT(x) * AT(x);
        add_wide(&total, sum);
    }
    return narrow(total);
}

/* Up to LANES rows, from `first`, into their lanes of a panel. */
static void pack_lanes(const pc_packing *p, pc_int first, real *panel, real *bias) {
    const pc_int d = p->d, count = MAX(0, MIN(LANES, p->n - first));
    const real *rows = (const real *)p->rows + MIN(first, p->n) * d, *centre = p->centre, scale = p->scale;
    const pc_int readable = (p->n - first) * d;
    vec poison = {0}, present = {0};
    for (int i = 0; i < count; i++) present[i] = 1;
    for (pc_int c = 0; c < d; c += LANES) {
        vec block[LANES];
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
        }
    }
    if (bias)
        AT(bias) = (1 - present) * PADDING_BIAS -
                   (p->differences ? (vec){0} : own_products(panel, d, p->paired) / 2);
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
        for (pc_int lane = 0; lane < p->lanes && p->multiples_at; lane++)
            multiple += AT(panels + lane * lane_size + p->multiples_at + first);
        for (pc_int c = 0; c < d; c += LANES) {
            const pc_int count = MIN(LANES, end - first), features = MIN(LANES, d - c);
            const pc_int at = panel_offset(first, p->panel_rows) + c * WIDTH;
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
        for (pc_int i = first; i < MIN(end, first + LANES) && p->own_rows; i++) {
            const real *restrict own = (const real *)p->own_rows + i * d, *restrict centre = p->centre;
            real *restrict row = (real *)p->rows + i * d;
            const real share = multiple[i - first] * p->own_scale * p->scale;
            for (pc_int c = 0; c < d; c++) row[c] -= share * (own[c] - centre[c]);
        }
    }
}
