/* The two passes of the Nystroem chart energy. Each task takes `chunk` rows through every product while
 * they are in cache, and adds their share to the sums at the start of its thread's scratch. */

typedef struct {
    pc_int first, rows, count, padded, rank, p; /* the task's rows; landmarks; coordinates; features */
    paneled features, z, e;
    paneled feature_columns; /* (row, feature) */
} chart_block;

static chart_block block_of(const pc_chart *c, pc_int index) {
    chart_block b = {
        .first = index * c->chunk, .count = c->landmarks->n, .rank = c->landmarks->d, .p = c->n_features};
    b.rows = chunk_end(index, c->chunk, c->n) - b.first;
    b.padded = round_up(b.count, WIDTH);
    b.features = panels_from(c->features, b.first, b.p);
    b.z = panels_from(c->z, b.first, b.rank);
    b.e = panels_from(c->e, b.first, b.padded);
    b.feature_columns =
        panels_from((const real *)c->feature_columns + b.first * round_up(b.p, WIDTH), 0, c->chunk);
    return b;
}

/* sum (m x n) += left (m x the block's rows, in row panels) @ right (the block's rows x n). */
static void add_over_rows(real *sum, pc_int m, pc_int n, paneled left, paneled right, pc_int rows) {
    apply_tile(panels_from(sum, 0, m), 1, right, left, m, NULL, (tile){0, n, 0, rows, 0});
}

/* Scratch: E'features, then E'E, both in column panels, then chunk x (padded landmarks + 1). */
static void chart_forward_task(const void *job, pc_int wave, pc_int index, void *scratch) {
    const pc_chart *c = job;
    const chart_block b = block_of(c, index);
    real *gram = (real *)scratch + b.count * round_up(b.p, WIDTH), *bias = gram + b.count * b.padded;
    const unsigned mode = flush_subnormals();
    if (c->start)
        memcpy(b.z.at, (const real *)c->start + b.first * b.rank,
               round_up(b.rows, WIDTH) * b.rank * sizeof(real));
    multiply(b.rank, round_up(b.rows, STRIP), b.p, 1, (strided){c->weights, b.p, 1}, b.features, b.z,
             c->start != NULL);
    for (pc_int i = 0; i < round_up(b.rows, STRIP); i += LANES) {
        vec square = {0};
        for (pc_int k = 0; k < b.rank; k++) square += AT(entry(b.z, k, i)) * AT(entry(b.z, k, i));
        AT(bias + i) = AT((const real *)c->start_bias + b.first + i) - square / 2;
    }
    const pc_sample mapped = {.panels = b.z.at, .bias = bias, .n = b.rows, .d = b.rank};
    for (pc_int j = 0; j < b.count; j += WIDTH)
        gaussian_tile(below(b.e, j), &mapped, c->landmarks, (tile){0, b.rows, j, MIN(WIDTH, b.count - j), 0},
                      c->triangular ? MIN(b.rank, j + WIDTH) : b.rank, 0);
    add_over_rows(scratch, b.count, b.p, b.e, b.feature_columns, b.rows);
    if (c->gram) {
        const paneled by_row = panels_from(bias + c->chunk, 0, c->chunk);
        mirror_tile(by_row, b.e, (tile){0, b.rows, 0, b.count, 0});
        add_over_rows(gram, b.count, b.count, b.e, by_row, b.rows);
    }
    restore_subnormals(mode);
}

/* Scratch: the transposed gradient in column panels, then chunk x (padded landmarks + rank). */
static void chart_backward_task(const void *job, pc_int wave, pc_int index, void *scratch) {
    const pc_chart *c = job;
    const chart_block b = block_of(c, index);
    const paneled force = panels_from((real *)scratch + b.rank * round_up(b.p, WIDTH), 0, b.padded);
    const paneled pulls = panels_from(force.at + c->chunk * b.padded, 0, b.rank);
    const unsigned mode = flush_subnormals();
    multiply(b.count, round_up(b.rows, STRIP), b.p, 1, (strided){c->weights, b.p, 1}, b.features, force, 0);
    if (c->gram)
        multiply(b.count, round_up(b.rows, STRIP), b.count, 1, (strided){c->gram_weights, b.count, 1}, b.e,
                 force, 1);
    for (pc_int i = 0; i < b.rows; i += STRIP) {
        vec sums[SPAN] = {0};
        real *to = entry(force, 0, i), *from = entry(b.e, 0, i);
        for (pc_int j = 0; j < b.count; j++, to += WIDTH, from += WIDTH)
            UNROLLED(int v = 0; v < SPAN; v++) sums[v] += AT(to + v * LANES) *= AT(from + v * LANES);
        to = entry(pulls, 0, i), from = entry(b.z, 0, i);
        for (pc_int k = 0; k < b.rank; k++, to += WIDTH, from += WIDTH)
            UNROLLED(int v = 0; v < SPAN; v++) AT(to + v * LANES) = -sums[v] * AT(from + v * LANES);
    }
    for (pc_int j = 0; j < b.count; j += WIDTH) {
        const tile band = {0, b.rows, j, MIN(WIDTH, b.count - j), 0};
        apply_tile(pulls, 1, below(force, j), panels_from(c->landmarks->panels, j, b.rank),
                   c->triangular ? MIN(b.rank, j + band.nj) : b.rank, NULL, band);
    }
    add_over_rows(scratch, b.rank, b.p, pulls, b.feature_columns, b.rows);
    restore_subnormals(mode);
}
