/* Products that stream over the rows: the Nystroem map, and plain ones that share its threads. */

/* out (rows x columns) = left @ right. If `triangular`, right is zero below its diagonal. */
static void multiply_into(const pc_product *p, pc_int first, pc_int rows, strided left, pc_int depth,
                          int triangular, real *spare) {
    for (pc_int c = -p->skipped; c < p->columns; c += WIDTH) {
        const pc_int from = MAX(c, 0), to = MIN(c + WIDTH, p->columns), whole = to - from == WIDTH;
        real *out = (real *)p->out + first * p->out_stride + from;
        multiply(rows, to - c, triangular ? MIN(to, depth) : depth, 1, left,
                 panels_from(p->right, c + p->skipped, depth),
                 whole ? row_major(out, p->out_stride) : row_major(spare, WIDTH), 0);
        for (pc_int r = 0; r < rows && !whole; r++)
            memcpy(out + r * p->out_stride, spare + r * WIDTH + from - c, (to - from) * sizeof(real));
    }
}

/* Scratch: chunk x (WIDTH + d + 1 + the padded landmarks). */
static void product_task(const void *job, pc_int wave, pc_int index, void *scratch) {
    const pc_product *p = job;
    const pc_int chunk = p->rows.chunk, d = p->rows.d;
    const pc_int first = index * chunk, rows = chunk_end(index, chunk, p->rows.n) - first;
    real *spare = scratch;
    if (!p->landmarks) {
        multiply_into(p, first, rows, (strided){(const real *)p->rows.rows + first * d, d, 1}, d, 0, spare);
        return;
    }
    const pc_int count = p->landmarks->n, padded = round_up(count, WIDTH);
    real *bias = spare + chunk * WIDTH, *panels = bias + chunk;
    const paneled k = panels_from(panels + chunk * d, 0, padded);
    pc_sample block = *p->landmarks;
    block.panels = panels, block.bias = bias, block.n = rows;
    pack_rows(&p->rows, first, first + rows, panels, bias);
    const unsigned mode = flush_subnormals();
    for (pc_int j = 0; j < count; j += BAND)
        gaussian_tile(below(k, j), &block, p->landmarks, (tile){0, rows, j, MIN(BAND, count - j), 0}, d, 0);
    for (pc_int i = 0; i < rows; i += WIDTH)
        multiply_into(p, first + i, MIN(WIDTH, rows - i), (strided){entry(k, 0, i), 1, WIDTH}, count, 1,
                      spare);
    restore_subnormals(mode);
}

/* Scratch: the sum so far (d x padded columns), then chunk x padded columns. `right` is row-major. */
static void cross_product_task(const void *job, pc_int wave, pc_int index, void *scratch) {
    const pc_product *p = job;
    const pc_int chunk = p->rows.chunk, d = p->rows.d, padded = round_up(p->columns, WIDTH);
    const pc_int first = index * chunk, rows = chunk_end(index, chunk, p->rows.n) - first;
    const paneled right = panels_from((real *)scratch + d * padded, 0, chunk);
    for (pc_int r = 0; r < rows; r++)
        for (pc_int c = 0; c < p->columns; c += WIDTH)
            memcpy(entry(right, r, c), (const real *)p->right + (first + r) * p->columns + c,
                   MIN(WIDTH, p->columns - c) * sizeof(real));
    multiply(d, p->columns, rows, 1, (strided){(const real *)p->rows.rows + first * d, 1, d}, right,
             row_major(scratch, padded), 1);
}
