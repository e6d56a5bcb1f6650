/* Kernel sums and their gradients for a few features, where a pair's whole work fits in registers. */

enum { REGISTER_FEATURES = 4 };
enum sides { NO_SIDE, ONE_SIDE, BOTH_SIDES };

/* One strip of a against `count` rows of b. `reaction` gathers b's pulls, one vector for each feature and row. */
INLINE void register_strip(const int d, const enum sides sides, const real *a, const real *a_bias, const real *b,
                           pc_int count, real scale, real factor, real *pulls, vec reaction[][STRIP], wide *total) {
    enum { CHAIN = 8 }; /* rows summed in the working precision */
    vec pull[REGISTER_FEATURES][SPAN];
    UNROLL for (int c = 0; c < d; c++) UNROLL for (int v = 0; v < SPAN; v++) pull[c][v] = (vec){0};
    for (pc_int first = 0; first < count; first += CHAIN) {
        vec sum = {0};
        for (pc_int j = first; j < MIN(count, first + CHAIN); j++) {
            vec row_sum = {0}, back[REGISTER_FEATURES];
            UNROLL for (int c = 0; c < d; c++) back[c] = sides == BOTH_SIDES ? reaction[c][j] : (vec){0};
            UNROLL for (int v = 0; v < SPAN; v++) {
                vec gap[REGISTER_FEATURES], square = {0};
                UNROLL for (int c = 0; c < d; c++) {
                    gap[c] = splat(b[c * WIDTH + j]) - AT(a + c * WIDTH + v * LANES);
                    square = c ? square + gap[c] * gap[c] : gap[c] * gap[c];
                }
                vec k = power_of_two(AT(a_bias + v * LANES) - scale * square);
                row_sum = v ? row_sum + k : k;
                UNROLL for (int c = 0; c < d; c++) pull[c][v] += k * gap[c], back[c] += k * gap[c];
            }
            sum += row_sum;
            if (sides == BOTH_SIDES) UNROLL for (int c = 0; c < d; c++) reaction[c][j] = back[c];
        }
        add_wide(total, sum);
    }
    if (sides != NO_SIDE)
        UNROLL for (int c = 0; c < d; c++)
            UNROLL for (int v = 0; v < SPAN; v++) AT(pulls + c * WIDTH + v * LANES) += factor * pull[c][v];
}

INLINE double register_tile_of(const int d, const pc_sweep *s, tile t, real *pulls) {
    const real *a = s->a->panels, *a_bias = s->a->bias, scale = s->a->scale, factor = s->factor;
    wide once = {0}, twice = {0};
    for (pc_int j = t.j; j < t.j + t.nj; j += STRIP) {
        const real *b = (const real *)s->b->panels + panel_offset(j, d);
        const pc_int count = MIN(STRIP, t.j + t.nj - j);
        vec reaction[REGISTER_FEATURES][STRIP];
        if (pulls && s->symmetric) memset(reaction, 0, d * sizeof *reaction);
        for (pc_int i = t.diagonal ? j : t.i; i < t.i + t.ni; i += STRIP) {
            const pc_int at = panel_offset(i, d);
            const int mirrored = s->symmetric && i != j;
            wide sum = {0};
            if (!pulls)
                register_strip(d, NO_SIDE, a + at, a_bias + i, b, count, scale, factor, NULL, NULL, &sum);
            else if (!mirrored)
                register_strip(d, ONE_SIDE, a + at, a_bias + i, b, count, scale, factor, pulls + at, NULL, &sum);
            else
                register_strip(d, BOTH_SIDES, a + at, a_bias + i, b, count, scale, factor, pulls + at, reaction, &sum);
            add_to(mirrored ? &twice : &once, sum);
        }
        if (pulls && s->symmetric)
            for (int c = 0; c < d; c++)
                for (int first = 0; first < STRIP; first += LANES) {
                    vec rows[LANES];
                    UNROLL for (int r = 0; r < LANES; r++) rows[r] = reaction[c][first + r];
                    AT(pulls + panel_offset(j, d) + c * WIDTH + first) -= factor * sum_each(rows);
                }
    }
    return total_of(once) + 2 * total_of(twice) - (t.diagonal ? t.ni : 0);
}

/* The tile's share of the kernel sum, mirror image included. The samples are in difference form. */
static double register_tile(const pc_sweep *s, tile t, real *pulls) {
    switch (s->a->d) {
    case 1: return register_tile_of(1, s, t, pulls);
    case 2: return register_tile_of(2, s, t, pulls);
    case 3: return register_tile_of(3, s, t, pulls);
    default: return register_tile_of(4, s, t, pulls);
    }
}
