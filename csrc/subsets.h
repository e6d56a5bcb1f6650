/* The kernel's sum within each of many subsets of the rows, which is all that a shuffle changes in MMD. */

typedef BY_PRECISION(uint32_t, uint64_t) tally;
typedef tally tallies __attribute__((vector_size(VECTOR_BYTES), aligned(sizeof(tally)), may_alias));

/* Whole numbers add up exactly, in any order. Two halves with room for carries hold a long sum. */
INLINE void add_halves(uint64_t *sum, uint64_t term) { sum[0] += (uint32_t)term, sum[1] += term >> 32; }

INLINE uint64_t lane_total(tallies x) {
    typedef uint64_t sums __attribute__((vector_size(VECTOR_BYTES)));
    const sums widened = BY_PRECISION(((sums)x & 0xFFFFFFFF) + ((sums)x >> 32), (sums)x);
#ifdef __AVX512F__
    return _mm512_reduce_add_epi64((__m512i)widened); /* GCC would take the lanes out one at a time */
#else
    uint64_t total = 0;
    UNROLLED(int i = 0; i < VECTOR_BYTES / 8; i++) total += widened[i];
    return total;
#endif
}

/* Rounds a strip to whole multiples of 1 / unit, in place, and adds `copies` of it to both sides' sums. */
static void round_strip(real *strip, real unit, pc_int rows, int copies, uint64_t *along, uint64_t *across) {
    tallies columns[SPAN] = {0};
    for (pc_int j = 0; j < rows; j++, strip += WIDTH) {
        tallies row = {0};
        UNROLLED(int v = 0; v < SPAN; v++) {
            const tallies x =
                (tallies) __builtin_convertvector(AT(strip + v * LANES) * unit + (real)0.5, bits);
            *(tallies *)(strip + v * LANES) = x;
            row += x, columns[v] += x;
        }
        add_halves(across + 2 * j, copies * lane_total(row));
    }
    for (int i = 0; i < STRIP; i++)
        add_halves(along + 2 * i, (uint64_t)copies * columns[i / LANES][i % LANES]);
}

/* The sum of a strip's listed rows, in the flagged columns. */
INLINE uint64_t listed_sum(const real *strip, const uint8_t *list, int count, const int8_t *flags) {
    tallies even[SPAN] = {0}, odd[SPAN] = {0}, total = {0};
    for (; count >= 2; count -= 2, list += 2)
        UNROLLED(int v = 0; v < SPAN; v++) {
            even[v] += ((const tallies *)(strip + (size_t)list[0] * WIDTH))[v];
            odd[v] += ((const tallies *)(strip + (size_t)list[1] * WIDTH))[v];
        }
    if (count)
        UNROLLED(int v = 0; v < SPAN; v++) even[v] += ((const tallies *)(strip + (size_t)list[0] * WIDTH))[v];
    UNROLLED(int v = 0; v < SPAN; v++) total += (even[v] + odd[v]) & (tallies)widen_bytes(flags + v * LANES);
    return lane_total(total);
}

/* After its tiles, the scratch holds the halves of each subset's sum, then of twice each row's. */
static void subsets_tile(const pc_sweep *s, tile t, const workspace *w) {
    const pc_subsets *subsets = s->extra;
    const pc_int count = subsets->count, listed = t.j / PC_BLOCK * count, flagged = t.i / PC_BLOCK * count;
    const int copies = 1 + is_mirrored(s, t);
    uint64_t *sums = (uint64_t *)(w->buffer[2].at + s->tile * s->tile), *rows = sums + 2 * count;
    kernel_tile(w->buffer[0], w->buffer[1], s->a, s->b, t);
    for (pc_int i = 0; i < t.ni; i += STRIP) {
        real *strip = entry(w->buffer[0], 0, i);
        round_strip(strip, subsets->unit, t.nj, copies, rows + 2 * (t.i + i), rows + 2 * t.j);
        const uint8_t *list = subsets->lists + listed * PC_BLOCK, *sizes = subsets->sizes + listed;
        const int8_t *flags = subsets->flags + flagged * PC_BLOCK + i;
        for (pc_int p = 0; p < count; p++, list += PC_BLOCK, flags += PC_BLOCK)
            add_halves(sums + 2 * p, copies * listed_sum(strip, list, sizes[p], flags));
    }
}
SWEEP_TASK(subset_sweep_task, subsets_tile)

/* One subset, packed and summed by itself. Scratch: three tiles, then padded size x (2 d + 1). */
static void subset_alone_task(const void *job, pc_int wave, pc_int index, void *scratch) {
    const pc_gathering *g = job;
    const pc_int n = g->size, d = g->rows.d, padded = round_up(n, WIDTH);
    real *panels = (real *)scratch + 3 * g->tile * g->tile, *bias = panels + padded * d,
         *rows = bias + padded;
    for (pc_int i = 0; i < n; i++)
        memcpy(rows + i * d, (const real *)g->rows.rows + g->members[index * n + i] * d, d * sizeof(real));
    pc_packing packing = g->rows;
    packing.rows = rows, packing.n = n;
    pack_rows(&packing, 0, n, panels, bias);
    pc_sample sample = g->sample;
    sample.panels = panels, sample.bias = bias, sample.n = n;
    double totals[PC_TOTALS] = {0};
    const pc_sweep whole = {.a = &sample,
                            .b = &sample,
                            .symmetric = 1,
                            .edge = n,
                            .tile = g->tile,
                            .steps = 1,
                            .slots = 1,
                            .depth = 1,
                            .span = 1,
                            .lanes = 1,
                            .totals = totals};
    kernel_sum_task(&whole, 0, 0, scratch);
    g->sums[index] = totals[0];
}
