/* Passes over all pairs of rows: the order of their tiles, and what each statistic does with one. */

/* What a task hands to each of its tiles. */
typedef struct {
    paneled buffer[3];
    void *out;
    double *totals;
} workspace;

typedef void (*visitor)(const pc_sweep *, tile, const workspace *);

/* The tiles of one pair of blocks. In a step of a symmetric sweep, the two blocks of each slot add up to the
 * step, modulo their count. So no two slots share a block, and sums have a fixed order without locks. */
INLINE void visit_block(visitor visit, const pc_sweep *s, pc_int step, pc_int slot, const workspace *w) {
    pc_int i_block = slot, j_block = step;
    if (s->symmetric) {
        pc_int reach = s->slots - 1 - slot; /* the half-size diagonal blocks come last */
        if (2 * reach + step % 2 > s->steps) return;
        i_block = ((step + 1) / 2 + reach) % s->steps;
        j_block = (step / 2 - reach + s->steps) % s->steps;
    }
    const pc_int i_end = chunk_end(i_block, s->edge, s->a->n), j_end = chunk_end(j_block, s->edge, s->b->n);
    for (pc_int i = i_block * s->edge; i < i_end; i += s->tile)
        for (pc_int j = j_block * s->edge; j < j_end; j += s->tile) {
            tile t = {i, MIN(s->tile, i_end - i), j, MIN(s->tile, j_end - j), s->symmetric && i == j};
            if (!s->split || (MIN(i, j) < s->split && MAX(i + t.ni, j + t.nj) > s->split)) visit(s, t, w);
            if (t.diagonal) break;
        }
}

INLINE void sweep(visitor visit, const pc_sweep *s, pc_int wave, pc_int index, real *scratch) {
    const pc_int groups = (s->slots + s->span - 1) / s->span, lane = index / groups, group = index % groups;
    const pc_int run = wave * s->lanes + lane;
    workspace w = {.out = s->out ? (char *)s->out + lane * s->lane_bytes : NULL,
                   .totals = s->totals + index * PC_TOTALS};
    for (int k = 0; k < 3; k++)
        w.buffer[k] = (paneled){scratch + k * s->tile * s->tile, WIDTH, s->tile * WIDTH};
    const unsigned mode = flush_subnormals();
    for (pc_int step = run * s->depth; step < chunk_end(run, s->depth, s->steps); step++)
        for (pc_int slot = group * s->span; slot < chunk_end(group, s->span, s->slots); slot++)
            visit_block(visit, s, step, slot, &w);
    restore_subnormals(mode);
}

INLINE int is_mirrored(const pc_sweep *s, tile t) { return s->symmetric && !t.diagonal; }

/* Pulls the rows of a, and in a symmetric sweep those of both sides. Returns the sum of x. */
static double pull_sides(const pc_sweep *s, tile t, real *pulls, paneled x, paneled spare) {
    if (is_mirrored(s, t)) pull_tile(pulls, s->factor, spare, s->a, s->a, mirror_tile(spare, x, t));
    return pull_tile(pulls, s->factor, x, s->a, s->b, t);
}

/* totals[0] += sum of w_i w_j k_ij;  out_i += factor * sum of w_i w_j k'_ij (b_j - a_i). */
static void sum_tile(const pc_sweep *s, tile t, const workspace *w) {
    if (s->a->d <= REGISTER_FEATURES && s->a->n_ratios == 1 && !s->a->weights) {
        w->totals[0] += register_tile(s, t, w->out);
        return;
    }
    paneled k = w->buffer[0], slope = kernel_tile(k, w->buffer[2], s->a, s->b, t);
    double sum = 0;
    if (w->out) sum = pull_sides(s, t, w->out, weigh_tile(slope, slope, s->a, s->b, t), w->buffer[1]);
    if (!w->out || slope.at != k.at) sum = tile_sum(weigh_tile(k, k, s->a, s->b, t), t);
    w->totals[0] += (1 + is_mirrored(s, t)) * sum;
}

/* out = k(a, b) @ values. */
static void product_tile(const pc_sweep *s, tile t, const workspace *w) {
    kernel_tile(w->buffer[0], w->buffer[1], s->a, s->b, t);
    const pc_int d = s->values->d;
    apply_tile(panels_from(w->out, t.i, d), 1, w->buffer[0], panels_from(s->values->panels, t.j, d), d, NULL,
               t);
}

/* Rounding can lift the value of two equal rows just above `ceiling`. */
static void store_rows(real *out, pc_int stride, paneled x, tile t, real ceiling) {
    for (pc_int j = 0; j < t.nj; j++) {
        real *row = out + (t.j + j) * stride + t.i;
        pc_int i = 0;
        for (; i + STRIP <= t.ni; i += STRIP)
            UNROLLED(int v = 0; v < STRIP; v += LANES)
                AT(row + i + v) = smaller(AT(entry(x, j, i) + v), splat(ceiling));
        for (const real *rest = entry(x, j, i); i < t.ni; i++, rest++) row[i] = MIN(*rest, ceiling);
    }
}

/* out = k(b, a), row-major. */
static void store_tile(const pc_sweep *s, tile t, const workspace *w) {
    const paneled k = w->buffer[0], mirror = w->buffer[1];
    const real ceiling = s->exponents ? 0 : s->a->n_ratios;
    if (s->exponents) gaussian_tile(k, s->a, s->b, t, s->a->d, 1);
    if (!s->exponents) kernel_tile(k, mirror, s->a, s->b, t);
    for (pc_int j = 0; j < t.nj && t.diagonal; j++) {
        *entry(k, j, j) = ceiling;
        for (pc_int i = 0; i < j; i++) *entry(k, j, i) = *entry(k, i, j);
    }
    store_rows(s->out, s->out_stride, k, t, ceiling);
    if (is_mirrored(s, t)) store_rows(s->out, s->out_stride, mirror, mirror_tile(mirror, k, t), ceiling);
}

/* kernel_tile of a sample with itself, from or into its cache if that has room. */
static paneled own_tile(paneled out, paneled spare, const pc_sample *a, tile t, pc_int size) {
    const pc_int far = MAX(t.i, t.j) / size, index = far * (far + 1) / 2 + MIN(t.i, t.j) / size;
    real *kept = index < a->cached_tiles ? (real *)a->cache + index * size * size : NULL;
    if (kept && a->cache_filled) {
        memcpy(out.at, kept, size * size * sizeof(real));
        return out;
    }
    const paneled slope = kernel_tile(out, spare, a, a, t);
    if (kept) memcpy(kept, out.at, size * size * sizeof(real));
    return slope;
}

/* x(j, i) -= offsets_i + offsets_j, off the diagonal. */
static void shift_tile(paneled x, const real *offsets, tile t) {
    EACH_VECTOR(t) AT(entry(x, j, i)) -= AT(offsets + t.i + i) + offsets[t.j + j];
    for (pc_int j = 0; j < t.nj && t.diagonal; j++) *entry(x, j, j) = 0;
}

/* Weighs x as `weigh_tile` does, and blanks the pairs that lie on one side of the split. */
static paneled counted_pairs(paneled out, paneled x, const pc_sweep *s, tile t) {
    x = weigh_tile(out, x, s->a, s->a, t);
    if (!s->split) return x;
    const pc_int before = MAX(0, MIN(t.ni, s->split - t.i));
    for (pc_int j = 0; j < t.nj; j++) {
        const int is_before = t.j + j < s->split;
        for (pc_int i = is_before ? 0 : before; i < (is_before ? before : t.ni); i++) *entry(x, j, i) = 0;
    }
    return x;
}

/* With K on a and L on `values`, both shifted and weighted: totals += <K, L>, <K, K> and <L, L>, and
 * out += the row sums of K and of L. Offsets need weights, whose zeros blank the padding.
 * Without `values`, only K's row sums. */
static void moments_tile(const pc_sweep *s, tile t, const workspace *w) {
    const pc_sample *samples[2] = {s->a, s->values};
    for (int side = 0; side < 2 && samples[side]; side++) {
        const paneled own = w->buffer[side];
        own_tile(own, w->buffer[2], samples[side], t, s->tile);
        if (s->offsets[side]) shift_tile(own, s->offsets[side], t);
        const paneled weighted = counted_pairs(w->buffer[2], own, s, t);
        const int copies = 1 + is_mirrored(s, t);
        add_margins((double *)w->out + side * round_up(s->a->n, WIDTH), weighted, t);
        if (s->values) w->totals[1 + side] += copies * tile_dot(weighted, own, t);
        if (side == 1) w->totals[0] += copies * tile_dot(weighted, w->buffer[0], t);
    }
}

/* out += each sample's row sums, then for each block of rows and each sample, its dot products with the held
 * samples and with itself. The held tiles follow the usual three in the scratch. */
static void list_tile(const pc_sweep *s, tile t, const workspace *w) {
    const pc_sample_list *list = s->extra;
    const pc_int padded = round_up(s->a->n, WIDTH), held = list->held, size = s->tile * s->tile;
    const int copies = 1 + is_mirrored(s, t);
    double *margins = w->out, *dots = margins + list->count * (padded + t.i / s->edge * (held + 1));
    for (pc_int k = 0; k < list->count; k++, margins += padded, dots += held + 1) {
        paneled own = w->buffer[0], other = own;
        own.at += k < held ? (3 + k) * size : 0;
        kernel_tile(own, w->buffer[1], list->samples + k, list->samples + k, t);
        add_margins(margins, own, t);
        dots[held] += copies * tile_dot(own, own, t);
        for (pc_int m = 0; m < (k >= held ? held : list->among_held ? k : 0); m++) {
            other.at = w->buffer[0].at + (3 + m) * size;
            dots[m] += copies * tile_dot(own, other, t);
        }
    }
}

/* With M = mix[0] K + mix[1] L - offsets_i - offsets_j, weighted: totals[0] += <K, M>, and
 * out_i += the sum of k'_ij M_ij (a_j - a_i). */
static void dependence_tile(const pc_sweep *s, tile t, const workspace *w) {
    const paneled k = w->buffer[0], m = w->buffer[1];
    const real *offsets = s->offsets[0], k_share = s->mix[0], l_share = s->mix[1];
    own_tile(m, w->buffer[2], s->values, t, s->tile);
    const paneled slope = own_tile(k, w->buffer[2], s->a, t, s->tile);
    const int single = slope.at == k.at;
    for (pc_int i = 0; i < t.ni; i += STRIP) {
        const real *along = offsets + t.i + i, *restrict from = entry(k, 0, i);
        const vec own[SPAN] = {AT(along), AT(along + LANES), AT(along + 2 * LANES)};
        real *restrict to = entry(m, 0, i);
        for (pc_int j = 0; j < round_up(t.nj, LANES); j++, from += WIDTH, to += WIDTH) {
            const real other = offsets[t.j + j];
            UNROLLED(int v = 0; v < SPAN; v++) {
                const vec value = AT(from + v * LANES);
                const vec centred = l_share * AT(to + v * LANES) + (k_share * value - (own[v] + other));
                AT(to + v * LANES) = centred * (single ? value : splat(1));
            }
        }
    }
    counted_pairs(m, m, s, t);
    double mixed = single ? 0 : tile_dot(k, m, t);
    if (!single)
        EACH_VECTOR(t) AT(entry(m, j, i)) *= AT(entry(slope, j, i));
    double pulled = pull_sides(s, t, w->out, m, k);
    w->totals[0] += (1 + is_mirrored(s, t)) * (single ? pulled : mixed);
}

#define SWEEP_TASK(name, visit)                                                                              \
    static void name(const void *job, pc_int wave, pc_int index, void *scratch) {                            \
        sweep(visit, job, wave, index, scratch);                                                             \
    }
SWEEP_TASK(kernel_sum_task, sum_tile)
SWEEP_TASK(kernel_apply_task, product_tile)
SWEEP_TASK(kernel_store_task, store_tile)
SWEEP_TASK(hsic_moments_task, moments_tile)
SWEEP_TASK(list_moments_task, list_tile)
SWEEP_TASK(hsic_pull_task, dependence_tile)
