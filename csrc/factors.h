/* Low-rank factors F F' of kernel matrices, in float64. A factor is stored by columns, `stride` apart. */

/* Column k from the rows' kernel with row `pivot`. Takes its squares off `residual`, and returns what is
 * left. */
static double factor_column(real *factor, real *residual, const real *x, pc_int d, pc_int n, real rate,
                            pc_int k, pc_int *pivot) {
    const pc_int stride = round_up(n, PC_FACTOR_STEP), p = *pivot;
    const real scale = 1 / sqrt(residual[p]);
    real own[PC_MOST_RANK];
    for (pc_int m = 0; m < k; m++) own[m] = factor[m * stride + p];
    vec left = {0}, largest = {0};
    for (pc_int i = 0; i < stride; i += STRIP) {
        vec t[SPAN] = {0}, known[SPAN] = {0}, rest[SPAN];
        for (pc_int c = 0; c < d; c++)
            UNROLLED(int v = 0; v < SPAN; v++) {
                const vec gap = AT(x + c * stride + i + v * LANES) - x[c * stride + p];
                t[v] -= rate * gap * gap;
            }
        powers_of_two(t, SPAN);
        const real *column = factor + i;
        for (pc_int m = 0; m < k; m++, column += stride)
            UNROLLED(int v = 0; v < SPAN; v++) known[v] += own[m] * AT(column + v * LANES);
        UNROLLED(int v = 0; v < SPAN; v++) {
            const vec value = AT(factor + k * stride + i + v * LANES) = (t[v] - known[v]) * scale;
            rest[v] = AT(residual + i + v * LANES) =
                larger(AT(residual + i + v * LANES) - value * value, splat(0));
        }
        left += rest[0] + rest[1] + rest[2];
        largest = larger(largest, larger(rest[0], larger(rest[1], rest[2])));
    }
    double total = 0;
    int lane = 0;
    for (int i = 0; i < LANES; i++) total += left[i], lane = largest[i] > largest[lane] ? i : lane;
    for (*pivot = lane; *pivot + LANES < n && residual[*pivot] != largest[lane];) *pivot += LANES;
    return total;
}

INLINE double sum_of_squares(const real *x, pc_int count) {
    wide total = {0};
    for (pc_int i = 0; i < count; i += LANES) add_wide(&total, AT(x + i) * AT(x + i));
    return total_of(total);
}

/* Takes the mean off each column, and leaves each row's sum of squares in `diagonal`. */
static void centre_factor(real *factor, real *diagonal, pc_int n, pc_int rank) {
    const pc_int stride = round_up(n, PC_FACTOR_STEP);
    memset(diagonal, 0, stride * sizeof(real));
    for (real *column = factor; column < factor + rank * stride; column += stride) {
        wide total = {0};
        for (pc_int i = n; i < stride; i++) column[i] = 0;
        for (pc_int i = 0; i < stride; i += STRIP)
            add_wide(&total, AT(column + i) + AT(column + i + LANES) + AT(column + i + 2 * LANES));
        const real mean = total_of(total) / n;
        for (pc_int i = 0; i < n; i++) column[i] -= mean, diagonal[i] += column[i] * column[i];
    }
}

/* The centred, pivoted Cholesky factor of one sample, and its moments. The scratch starts with the factor,
 * most_rank x stride, and its diagonal. Then come d x stride, and (most_rank + PC_BLOCK) x the padded larger
 * of most_rank and the other's columns. */
static void factor_task(const void *job, pc_int wave, pc_int index, void *scratch) {
    const pc_factoring *f = job;
    const pc_int n = f->n, d = f->d, stride = round_up(n, PC_FACTOR_STEP);
    real *factor = scratch, *residual = factor + f->most_rank * stride, *x = residual + stride;
    const real *rows = (const real *)f->rows + index * n * d;
    for (pc_int c = 0; c < d; c++)
        for (pc_int i = 0; i < stride; i++) x[c * stride + i] = rows[MIN(i, n - 1) * d + c];
    for (pc_int i = 0; i < stride; i++) residual[i] = i < n;
    const unsigned mode = flush_subnormals();
    pc_int rank = 0, pivot = 0;
    double left = n;
    for (; rank < f->most_rank && left > f->tolerance * n; rank++)
        left = factor_column(factor, residual, x, d, n, f->rates[index], rank, &pivot);
    restore_subnormals(mode);
    f->ranks[index] = left <= f->tolerance * n ? rank : 0;
    if (!f->ranks[index]) return;
    centre_factor(factor, residual, n, rank);
    if (!f->other) return;

    if (f->diagonals) memcpy(f->diagonals + index * n, residual, n * sizeof(real));
    real *product = x + d * stride;
    multiply(rank, f->columns, n, 1, (strided){factor, stride, 1}, row_major(f->other, f->columns),
             row_major(product, f->columns), 0);
    for (pc_int k = 0; k < rank; k++)
        for (pc_int c = 0; c < f->columns; c++)
            f->squares[index * f->columns + c] += product[k * f->columns + c] * product[k * f->columns + c];
    if (!f->own_squares) return;
    const pc_int width = round_up(rank, STRIP);
    real *block = product + rank * width;
    for (pc_int first = 0; first < stride; first += PC_BLOCK) {
        const pc_int count = MIN(PC_BLOCK, stride - first);
        for (pc_int k = 0; k < width; k += LANES)
            for (pc_int i = 0; i < count; i += LANES) {
                vec part[LANES];
                UNROLLED(int r = 0; r < LANES; r++)
                    part[r] = k + r < rank ? (vec)AT(factor + (k + r) * stride + first + i) : (vec){0};
                transpose(part);
                UNROLLED(int r = 0; r < LANES; r++) AT(block + (i + r) * width + k) = part[r];
            }
        multiply(rank, width, count, 1, (strided){block, 1, width}, row_major(block, width),
                 row_major(product, width), first > 0);
    }
    f->own_squares[index] = sum_of_squares(product, rank * width);
}

/* squares[index] = |fixed' moved[order]|^2. Scratch: (rank + PC_BLOCK) x columns. */
static void shuffled_factors_task(const void *job, pc_int wave, pc_int index, void *scratch) {
    const pc_factor_shuffles *s = job;
    const pc_int columns = s->columns;
    const int32_t *order = s->orders + index * s->n;
    real *product = scratch, *block = product + s->rank * columns;
    for (pc_int first = 0; first < s->n; first += PC_BLOCK / 2) {
        const pc_int count = MIN(PC_BLOCK / 2, s->n - first);
        for (pc_int i = 0; i < count; i++) {
            const real *row = (const real *)s->moved + order[first + i] * columns;
            for (pc_int c = 0; c < columns; c += STRIP)
                UNROLLED(int v = 0; v < STRIP; v += LANES) AT(block + i * columns + c + v) = AT(row + c + v);
        }
        multiply(s->rank, columns, count, 1, (strided){(const real *)s->fixed + first * s->rank, 1, s->rank},
                 row_major(block, columns), row_major(product, columns), first > 0);
    }
    s->squares[index] = sum_of_squares(product, s->rank * columns);
}
