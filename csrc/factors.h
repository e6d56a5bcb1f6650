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

enum { LONGEST_SERIES = 96 };
#define SERIES_VARIANCE                                                                                      \
    1.9 /* in squared mean distances. A little over normal rows' pi / 2 leaves fewer pivots */

/* The first `count` columns for one feature, by Mehler's formula: exp(-(u - v)^2) is the sum of f_k(u) f_k(v)
 * for Hermite functions f_k, which shrink by `decay` on normal rows. Each costs two multiply-adds a row. */
static void series_columns(real *factor, real *residual, const real *x, pc_int stride, real centre, real rate,
                           real decay, pc_int count) {
    real ahead[LONGEST_SERIES], behind[LONGEST_SERIES];
    for (pc_int k = 0; k < count; k++)
        ahead[k] = sqrt(2 * M_LN2 * rate * (1 - decay * decay) / (k + 1)),
        behind[k] = decay * sqrt(k / (k + 1.0));
    const real first = sqrt(sqrt(1 - decay * decay));
    for (pc_int i = 0; i < stride; i += STRIP) {
        vec u[SPAN], f[SPAN], before[SPAN] = {0}, rest[SPAN];
        UNROLLED(int v = 0; v < SPAN; v++) {
            u[v] = AT(x + i + v * LANES) - centre, rest[v] = AT(residual + i + v * LANES);
            f[v] = (decay - 1) * rate * u[v] * u[v];
        }
        powers_of_two(f, SPAN);
        UNROLLED(int v = 0; v < SPAN; v++) f[v] *= first;
        for (pc_int k = 0; k < count; k++)
            UNROLLED(int v = 0; v < SPAN; v++) {
                const vec next = ahead[k] * u[v] * f[v] - behind[k] * before[v];
                AT(factor + k * stride + i + v * LANES) = f[v];
                rest[v] -= f[v] * f[v], before[v] = f[v], f[v] = next;
            }
        UNROLLED(int v = 0; v < SPAN; v++) AT(residual + i + v * LANES) = larger(rest[v], splat(0));
    }
}

INLINE double sum_of(const real *x, pc_int count) {
    vec sums[SPAN] = {0};
    for (pc_int i = 0; i < count; i += STRIP)
        UNROLLED(int v = 0; v < SPAN; v++) sums[v] += AT(x + i + v * LANES);
    return total_of((wide){{sums[0] + sums[1] + sums[2]}});
}

/* Factors the kernel of x, and returns the rank, or 0 if most_rank is too few. Given a single feature's
 * centre and its mean distance from that, a series does the bulk of the rows, and pivots do what is left. */
static pc_int factorise(const pc_factoring *f, real *factor, real *residual, const real *x, real rate,
                        real centre, real distance) {
    const pc_int n = f->n, stride = round_up(n, PC_FACTOR_STEP);
    const double a = 1 / (4 * M_LN2 * rate * SERIES_VARIANCE * distance * distance),
                 decay = 1 / (1 + a + sqrt(a * a + 2 * a));
    const double count = 1 + log(f->tolerance) / log(decay);
    pc_int rank = distance > 0 && decay < 1 && count < MIN(LONGEST_SERIES, f->most_rank) ? count : 0,
           pivot = 0;
    for (pc_int i = 0; i < stride; i++) residual[i] = i < n;
    if (rank) series_columns(factor, residual, x, stride, centre, rate, decay, rank);
    double left = sum_of(residual, stride);
    if (rank && left > f->tolerance * n)
        for (pc_int i = 0; i < n; i++) pivot = residual[i] > residual[pivot] ? i : pivot;
    for (; rank < f->most_rank && left > f->tolerance * n; rank++)
        left = factor_column(factor, residual, x, f->d, n, rate, rank, &pivot);
    for (pc_int k = 0; k < rank; k++) memset(factor + k * stride + n, 0, (stride - n) * sizeof(real));
    return left <= f->tolerance * n ? rank : 0;
}

/* The factor of one sample, or its moments. The scratch starts with the factor, most_rank x stride. Then come
 * (1 + d) x stride, and most_rank x the other's columns. */
static void factor_sample(const pc_factoring *f, pc_int index, real *factor) {
    const pc_rows rows = f->samples[index];
    const pc_int n = f->n, d = f->d, stride = round_up(n, PC_FACTOR_STEP);
    real *sums = factor + f->most_rank * stride, *x = sums + stride, *product = x + d * stride;
    for (pc_int c = 0; c < d; c++)
        for (pc_int i = 0; i < stride; i++) {
            const char *row = (const char *)rows.at + MIN(i, n - 1) * rows.stride;
            x[c * stride + i] = rows.itemsize == 4 ? ((const float *)row)[c] : ((const double *)row)[c];
        }
    if (!f->other) {
        f->ranks[index] = factorise(f, factor, sums, x, f->rates[index], 0, 0);
        return;
    }
    for (pc_int i = 0; i < stride; i++) sums[i] = i < n ? x[i] - x[0] : 0;
    const double mean = sum_of(sums, stride) / n;
    for (pc_int i = 0; i < n; i++) sums[i] = fabs(sums[i] - mean);
    const double distance = sum_of(sums, stride) / n,
                 rate = f->rates ? f->rates[index] : M_LOG2E / (distance * distance);
    f->ranks[index] = 0;
    if (!(distance > 1e-100 && distance < 1e100)) return;

    const pc_int rank = factorise(f, factor, sums, x, rate, x[0] + mean, distance);
    if (!rank) return;
    multiply(rank, f->used, n, 1, (strided){factor, stride, 1}, row_major(f->other, f->columns),
             row_major(product, f->columns), 0);
    for (pc_int k = 0; k < rank; k++)
        for (pc_int c = 0; c < f->used; c++)
            f->squares[index * f->columns + c] += product[k * f->columns + c] * product[k * f->columns + c];
    f->ranks[index] = rank;
    if (!f->diagonals && !f->own_squares) return;

    /* The centred kernel's diagonal and its sum of squares follow from the kernel's row means. */
    memset(sums, 0, stride * sizeof(real));
    for (const real *column = factor; column < factor + rank * stride; column += stride) {
        const real share = sum_of(column, stride) / n;
        for (pc_int i = 0; i < stride; i += LANES) AT(sums + i) += share * AT(column + i);
    }
    const double total = sum_of(sums, stride);
    for (pc_int i = 0; i < n && f->diagonals; i++) f->diagonals[index * n + i] = 1 - 2 * sums[i] + total / n;
    if (!f->own_squares) return;
    double squares = total * total - 2 * n * sum_of_squares(sums, stride);
    f->ranks[index] = factorise(f, factor, sums, x, 2 * rate, x[0] + mean, distance);
    for (pc_int k = 0; k < f->ranks[index]; k++) {
        const double sum = sum_of(factor + k * stride, stride);
        squares += sum * sum;
    }
    f->own_squares[index] = squares;
}

static void factor_task(const void *job, pc_int wave, pc_int index, void *scratch) {
    const pc_factoring *f = job;
    const unsigned mode = flush_subnormals();
    for (pc_int k = index * f->chunk; k < chunk_end(index, f->chunk, f->count); k++)
        factor_sample(f, k, scratch);
    restore_subnormals(mode);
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
