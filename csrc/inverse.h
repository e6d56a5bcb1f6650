/* The inverse of a positive definite matrix, by Beaton's sweep operator on panels of rows. A Gaussian process
 * needs hundreds of small ones, where LAPACK's three triangular passes are slow. */

enum { SWEPT = PC_FACTOR_STEP };

/* Replaces the panel's block of the upper triangle by its Cholesky factor, with reciprocals on the diagonal.
 * Returns the block's log determinant. */
static double factor_block(real block[SWEPT][SWEPT]) {
    double log_determinant = 0;
    for (int p = 0; p < SWEPT; p++) {
        log_determinant += log(block[p][p]);
        const real scale = block[p][p] = 1 / sqrt(block[p][p]);
        for (int j = p + 1; j < SWEPT; j++) block[p][j] *= scale;
        for (int i = p + 1; i < SWEPT; i++)
            for (int j = i; j < SWEPT; j++) block[i][j] -= block[p][i] * block[p][j];
    }
    return log_determinant;
}

/* Solves factor' X = panel in place. */
static void solve_panel(real *panel, pc_int size, real factor[SWEPT][SWEPT]) {
    for (pc_int j = 0; j < size; j += SWEPT)
        for (int p = 0; p < SWEPT; p++) {
            vec t[SWEPT / LANES];
            UNROLLED(int v = 0; v < SWEPT / LANES; v++) t[v] = AT(panel + p * size + j + v * LANES);
            for (int q = 0; q < p; q++)
                UNROLLED(int v = 0; v < SWEPT / LANES; v++)
                    t[v] -= factor[q][p] * AT(panel + q * size + j + v * LANES);
            UNROLLED(int v = 0; v < SWEPT / LANES; v++)
                AT(panel + p * size + j + v * LANES) = t[v] * factor[p][p];
        }
}

/* Takes panel' panel off the tiles of the upper triangle. */
APART void subtract_square(real *a, const real *panel, pc_int size) {
    for (pc_int j = 0; j < size; j += STRIP)
        for (pc_int i = 0; i < j + STRIP; i += ROWS) {
            real *tile = a + i * size + j;
            vec t[ROWS][SPAN];
            UNROLLED(int r = 0; r < ROWS; r++)
                UNROLLED(int v = 0; v < SPAN; v++) t[r][v] = AT(tile + r * size + v * LANES);
            for (const real *row = panel; row < panel + SWEPT * size; row += size)
                UNROLLED(int r = 0; r < ROWS; r++)
                    UNROLLED(int v = 0; v < SPAN; v++) t[r][v] -= row[i + r] * AT(row + j + v * LANES);
            UNROLLED(int r = 0; r < ROWS; r++)
                UNROLLED(int v = 0; v < SPAN; v++) AT(tile + r * size + v * LANES) = t[r][v];
        }
}

static double invert(double *matrix, pc_int n, double *scratch) {
    const pc_int size = round_up(n, SWEPT);
    real *a = scratch, *panel = scratch + size * size, block[SWEPT][SWEPT];
    for (pc_int i = 0; i < size; i++) {
        const pc_int given = i < n ? n : 0;
        memcpy(a + i * size, matrix + i * given, given * sizeof(real));
        for (pc_int j = given; j < size; j++) a[i * size + j] = i == j;
    }
    double log_determinant = 0;
    for (pc_int k = 0; k < size; k += SWEPT) {
        /* With the panel's rows moved out, and -I for its own block, one update does all of the sweep. */
        for (pc_int i = 0; i < k; i++)
            for (int p = 0; p < SWEPT; p++) panel[p * size + i] = a[i * size + k + p], a[i * size + k + p] = 0;
        for (int p = 0; p < SWEPT; p++) {
            real *row = a + (k + p) * size + k, *moved = panel + p * size + k;
            memcpy(moved, row, (size - k) * sizeof(real)), memset(row, 0, (size - k) * sizeof(real));
            for (int j = 0; j < SWEPT; j++) block[p][j] = moved[j], moved[j] = -(j == p);
        }
        log_determinant += factor_block(block);
        solve_panel(panel, size, block);
        subtract_square(a, panel, size);
    }
    for (pc_int i = 0; i < n; i++)
        for (pc_int j = i; j < n; j++) matrix[i * n + j] = matrix[j * n + i] = -a[i * size + j];
    return log_determinant;
}
