/* Kernel sums and their gradients for a few features, where a pair's whole work fits in registers. */

enum { REGISTER_FEATURES = 4 };
enum sides { NO_SIDE, ONE_SIDE, BOTH_SIDES, OWN_ROWS /* one side, without the diagonal */ };

/* A strip of a against `count` rows of b. */
typedef struct {
    const real *a, *a_bias, *b, *b_bias;
    pc_int count;
    real scale, factor;
    real *pulls, *row_sums;
    vec (*reaction)[STRIP]; /* b's pulls and then its row sums, each still spread over a vector */
} strip_pair;

INLINE void register_exponents(vec t[SPAN], const int d, const enum form form, const strip_pair *p,
                               pc_int j) {
    if (form == DOT)
        UNROLLED(int v = 0; v < SPAN; v++) t[v] = AT(p->a_bias + v * LANES) + p->b_bias[j];
    UNROLLED(int c = 0; c < d; c++)
        UNROLLED(int v = 0; v < SPAN; v++) {
            const vec x = AT(p->a + c * WIDTH + v * LANES), y = splat(p->b[c * WIDTH + j]);
            if (form == DOT) t[v] += x * y;
            if (form == DISTANCE && c == 0) t[v] = (y - x) * (y - x);
            if (form == DISTANCE && c > 0) t[v] += (y - x) * (y - x);
        }
    if (form == DISTANCE)
        UNROLLED(int v = 0; v < SPAN; v++) t[v] = AT(p->a_bias + v * LANES) - p->scale * t[v];
}

/* Returns the strip's sum. A row's exponents are computed one turn early, which hides their latency. */
INLINE double register_strip(const int d, const enum form form, const enum sides sides, const strip_pair p) {
    enum { CHAIN = 12 }; /* rows summed in the working precision */
#define LANE_INDEX(unused, i) i
    const bits lane = {EACH_LANE(LANE_INDEX, 0)};
    vec pull[REGISTER_FEATURES + 1][SPAN] = {0}, next[SPAN];
    vec(*restrict reaction)[STRIP] = p.reaction;
    wide total = {0};
    register_exponents(next, d, form, &p, 0);
    for (pc_int first = 0; first < p.count; first += CHAIN) {
        vec sum[SPAN] = {0};
        for (pc_int j = first; j < MIN(p.count, first + CHAIN); j++) {
            vec k[SPAN] = {next[0], next[1], next[2]};
            register_exponents(next, d, form, &p, MIN(j + 1, STRIP - 1));
            powers_of_two(k, SPAN);
            UNROLLED(int v = 0; v < SPAN; v++) {
                if (sides == OWN_ROWS) k[v] = (vec)((bits)k[v] & (lane != (real_bits)(j - v * LANES)));
                sum[v] += k[v];
            }
            UNROLLED(int c = 0; c < d; c++)
                UNROLLED(int v = 0; v < SPAN; v++) {
                    const vec x = AT(p.a + c * WIDTH + v * LANES), y = splat(p.b[c * WIDTH + j]);
                    pull[c][v] += k[v] * (form == DOT ? y : y - x);
                    if (sides == BOTH_SIDES) reaction[c][j] += k[v] * (form == DOT ? x : x - y);
                }
            if (sides == BOTH_SIDES && form == DOT) reaction[d][j] += k[0] + k[1] + k[2];
        }
        UNROLLED(int v = 0; v < SPAN; v++) pull[d][v] += sum[v];
        add_wide(&total, sum[0] + sum[1] + sum[2]);
    }
    if (sides != NO_SIDE && p.pulls)
        UNROLLED(int v = 0; v < SPAN; v++) {
            UNROLLED(int c = 0; c < d; c++) AT(p.pulls + c * WIDTH + v * LANES) += p.factor * pull[c][v];
            if (form == DOT) AT(p.row_sums + v * LANES) += p.factor * pull[d][v];
        }
    return total_of(total);
}

#define EACH_SIDES(f, d, form)                                                                               \
    f(d, form, NO_SIDE) f(d, form, ONE_SIDE) f(d, form, BOTH_SIDES) f(d, form, OWN_ROWS)
#define EACH_STRIP_OF(f, d) EACH_SIDES(f, d, DOT) EACH_SIDES(f, d, DISTANCE)
#define EACH_STRIP(f) EACH_STRIP_OF(f, 1) EACH_STRIP_OF(f, 2) EACH_STRIP_OF(f, 3) EACH_STRIP_OF(f, 4)
#define DEFINE_STRIP(d, form, sides)                                                                         \
    APART double strip_##d##form##sides(const strip_pair *p) { return register_strip(d, form, sides, *p); }
#define LIST_STRIP(d, form, sides) [d - 1][form][sides] = strip_##d##form##sides,
EACH_STRIP(DEFINE_STRIP)
static double (*const register_strips[REGISTER_FEATURES][2][4])(const strip_pair *) = {
    EACH_STRIP(LIST_STRIP)};

/* The tile's share of the kernel sum, mirror image included. */
static double register_tile(const pc_sweep *s, tile t, real *pulls) {
    const pc_int d = s->a->d, gathered = pulls && s->symmetric ? d + !s->a->differences : 0;
    vec reaction[REGISTER_FEATURES + 1][STRIP];
    strip_pair p = {.scale = s->a->scale, .factor = s->factor, .reaction = reaction};
    double total = 0;
    for (pc_int j = t.j; j < t.j + t.nj; j += STRIP) {
        p.b = panels_from(s->b->panels, j, d).at, p.b_bias = (const real *)s->b->bias + j;
        p.count = MIN(STRIP, t.j + t.nj - j);
        memset(reaction, 0, gathered * sizeof *reaction);
        for (pc_int i = t.diagonal ? j : t.i; i < t.i + t.ni; i += STRIP) {
            const int mirrored = s->symmetric && i != j;
            const enum sides sides = s->symmetric && i == j ? OWN_ROWS
                                     : !pulls               ? NO_SIDE
                                     : mirrored             ? BOTH_SIDES
                                                            : ONE_SIDE;
            p.a = panels_from(s->a->panels, i, d).at, p.a_bias = (const real *)s->a->bias + i;
            if (pulls) p.pulls = panels_from(pulls, i, d).at, p.row_sums = row_sums_of(pulls, s->a) + i;
            total += (1 + mirrored) * register_strips[d - 1][s->a->differences ? DISTANCE : DOT][sides](&p);
        }
        for (pc_int c = 0; c < gathered; c++)
            for (int first = 0; first < STRIP; first += LANES) {
                vec rows[LANES];
                UNROLLED(int r = 0; r < LANES; r++) rows[r] = reaction[c][first + r];
                real *to = c < d ? entry(panels_from(pulls, j, d), c, 0) : row_sums_of(pulls, s->a) + j;
                AT(to + first) += p.factor * sum_each(rows);
            }
    }
    return total;
}
