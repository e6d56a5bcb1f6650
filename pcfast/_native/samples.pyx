"""From users' rows to panels, in the arithmetic that their spread and the bandwidth call for."""

from libc.math cimport M_LOG2E, fabs, frexp, ldexp, sqrt
from libc.stdint cimport uint32_t
from libc.string cimport memcmp, memcpy, memset

from .core cimport (
    PC_BLOCK, PC_COLUMN_ROWS, PC_PULL_STEP, PC_RUN_HEAD, PC_TOTALS, pc_int, pc_kernels, pc_packing, pc_radii,
    pc_rounding, pc_sample, pc_survey, pc_task,
)
from .runtime cimport (
    Memory, address, allocate, ceil_div, integer_products, kernels_for, prefers_pairs, round_up, run
)

import numpy as np

cdef object FLOAT32 = np.dtype(np.float32), FLOAT64 = np.dtype(np.float64), asarray = np.asarray
cdef double MOVE_COST = 40  # of reading or writing one number, in multiply-adds
cdef pc_int LEAST_PAIRED_FEATURES = 6, LEAST_PAIRED_ROWS = 64  # below these, measuring for it does not pay
# Features that share a scale. Shorter runs round more finely, and longer ones convert their sums less often.
cdef pc_int SHORT_RUN = 128, LONG_RUN = 256


class NotFiniteError(ValueError):
    """Packing met NaN or inf. The caller knows the argument's name, and finds the row."""


cdef object dtype_of(const pc_kernels* kernels):
    return FLOAT32 if kernels.itemsize == 4 else FLOAT64


cdef pc_int rows_per_task(pc_int d) noexcept:
    return max(16, 32768 // d)


cpdef pc_int count_runs(pc_int d, bint fine) noexcept:
    """Into how many runs a rounded row is cut."""
    return ceil_div(d, (LONG_RUN if d > 3 * LONG_RUN else SHORT_RUN) // (1 + fine))


cdef bint has_few_distinct(rows) except -1:
    """Whether a twentieth of the pairs among 16 probed rows are equal."""
    cdef const char* data = <const char*>address(rows)
    cdef pc_int n = len(rows), size = rows.nbytes // n, equal = 0, i, j
    cdef const char* probes[16]
    for i in range(16):
        probes[i] = data + i * n // 16 * size
        for j in range(i):
            equal += probes[i][0] == probes[j][0] and memcmp(probes[i], probes[j], size) == 0
    return equal >= 6


cdef class Spread:
    """The mean of pooled samples and their distances to it, in float64. NaN or inf shows in `mean_square`."""

    def __init__(self, tuple samples, int n_threads):
        cdef pc_int d = samples[0].shape[1], n = 0, before = 0, c, k
        cdef Memory sums, total = allocate(16 * d)
        cdef double* part
        cdef pc_radii* radii
        cdef double* shift = <double*>total.at
        cdef double* earlier = shift + d
        cdef double gap
        cdef const void* first = address(samples[0])
        cdef bint single = samples[0].itemsize == 4
        self.n_features, self.centre = d, allocate(8 * d)
        cdef double* centre = <double*>self.centre.at
        for c in range(d):  # summing from the first row loses nothing to a large offset
            centre[c] = (<const float*>first)[c] if single else (<const double*>first)[c]
            shift[c] = 0
        for rows in samples:
            before = n
            n += len(rows)
            memcpy(earlier, shift, 8 * d)
            self.few_count |= has_few_distinct(rows)
            sums = self.survey(kernels_for(rows.itemsize, 0), False, rows, n_threads)
            for k in range(sums.count):
                part = <double*>(sums.at + k * sums.stride)
                for c in range(d):
                    shift[c] += part[c]
        for c in range(d if before else 0):
            gap = earlier[c] / before - (shift[c] - earlier[c]) / (n - before)
            self.square_gap += gap * gap
        for c in range(d):
            centre[c] += shift[c] / n
            self.extent = max(self.extent, fabs(centre[c]))
        self.may_pair = prefers_pairs() and d >= LEAST_PAIRED_FEATURES and n >= LEAST_PAIRED_ROWS
        for rows in samples:
            sums = self.survey(kernels_for(rows.itemsize, 0), True, rows, n_threads)
            for k in range(sums.count):
                radii = <pc_radii*>(sums.at + k * sums.stride)
                self.mean_distance += radii.distances / n
                self.max_square = max(self.max_square, radii.largest)
                for c in range(2):
                    self.products[c] += radii.squares[c] / n
                    self.peak[c] = max(self.peak[c], radii.peak[c])
        self.mean_square = self.products[0]
        self.extent += sqrt(self.max_square)

    cdef bint affords(self, bint paired, double rate, bint statistic) noexcept:
        """Whether float32 dot products keep 2^(-rate |a - b|²) within the budget."""
        cdef pc_int d = self.n_features
        cdef double error = rate * self.peak[paired] * (4 + sqrt(min(d, 100)))
        if not statistic:
            return error <= 90
        return error <= 120 and rate * self.products[paired] <= (3 if d <= 128 else 1.95)

    cdef Memory survey(self, const pc_kernels* kernels, bint radii, rows, int n_threads):
        cdef pc_int n = len(rows), d = self.n_features
        cdef pc_int chunk = max(rows_per_task(d), ceil_div(n, 512))
        cdef Memory sums = allocate(8 * round_up(d, PC_TOTALS), ceil_div(n, chunk))
        cdef pc_survey job = pc_survey(
            address(rows), <double*>self.centre.at, <double*>sums.at, n, d, chunk, self.may_pair
        )
        task = kernels.radii if radii else kernels.column_sums
        run(kernels, task, &job, 1, sums.count, MOVE_COST * min(n, chunk) * d, n_threads)
        return sums


cdef class Frame:
    """How one Gaussian kernel, or a sum of several, is computed on rows with a given spread.

    Expanding |a - b|² into dot products halves the work, but loses digits as gamma |a|² grows. Beyond the
    error budget, the kernels subtract first instead. A row far outside the spread needs no such care: its
    kernel values with the rows inside are 0. Frames that work together must get the same `features`.

    `goal` is "statistic", "entries", "distances", which are exactly 0 between equal rows, or "integers",
    for `pack_rounded`, whose caller answers for the error.
    """

    def __init__(self, Spread spread, tuple gammas, pc_int itemsize, pc_int features=0, str goal="statistic"):
        cdef double gamma = max(gammas), rate = gamma * M_LOG2E, unit = sqrt(rate), centre, unevenness
        cdef pc_int d = spread.n_features, k
        cdef int exponent
        if not spread.extent * unit < 1e149:
            raise ValueError(f"gamma = {gamma:g} is too large for values of size {spread.extent:g}.")
        # A statistic's budget is tighter than an entry's. It counts on many pairs' errors averaging out.
        cdef bint statistic = goal == "statistic", unaveraged = statistic and spread.few_count
        if spread.extent * unit > 1e14 or not 1e-15 < unit < 1e15 or (unaveraged and d > 32):
            itemsize = 8
        self.kernels = kernels_for(itemsize, max(d, features))
        self.dtype = dtype_of(self.kernels)

        cdef double strain = rate if itemsize == 4 else rate / 16
        cdef bint expands = goal != "distances" and not unaveraged
        expands &= spread.affords(False, strain, statistic)
        self.template.paired = expands and spread.may_pair and spread.affords(True, strain, statistic)
        if goal == "integers":
            expands, self.template.paired, self.template.integers = True, prefers_pairs(), integer_products()
        if expands:
            self.scale = sqrt(2 * rate)
            self.centre = allocate(itemsize * d)
            # Equal features would all round the same way, and faint ones would all be lost beside a strong
            # one. A slightly uneven centre makes their products differ, and lifts them above the last digit.
            unevenness = sqrt(spread.max_square * min(2e-5, 0.05 / d))
            for k in range(d):
                centre = (<double*>spread.centre.at)[k] + (k * 633 % 1024 / 512.0 - 1) * unevenness
                if itemsize == 4:
                    (<float*>self.centre.at)[k] = centre
                else:
                    (<double*>self.centre.at)[k] = centre
        else:
            frexp(unit, &exponent)
            self.scale = ldexp(1, exponent - 1)  # a power of two changes no digit
        self.gradient_scale = 2 * (gamma / self.scale)
        self.template.d, self.template.differences = d, not expands
        self.template.scale = rate / self.scale / self.scale
        self.template.n_ratios = len(gammas)
        if len(gammas) > 1:
            self.ratios = allocate(8 * len(gammas))
            for k in range(len(gammas)):
                (<double*>self.ratios.at)[k] = gammas[k] / gamma
            self.template.ratios = <double*>self.ratios.at

    cdef pc_packing packing(self) noexcept:
        cdef pc_packing job
        memset(&job, 0, sizeof(job))
        job.d, job.scale, job.differences = self.template.d, self.scale, self.template.differences
        job.paired = self.template.paired
        if self.centre is not None:
            job.centre = self.centre.at
        return job

    def pack(self, rows, weights, int n_threads):
        cdef Sample sample = Sample.__new__(Sample)
        cdef pc_packing job = self.packing()
        sample.frame, sample.kernels, sample.c = self, self.kernels, self.template
        if weights is not None:
            sample.weights = padded_vector(self.kernels, weights)
            sample.c.weights = address(sample.weights)
        sample.fill(&job, rows, n_threads)
        return sample

    def pack_rounded(self, rows, weights, bint pulls_others, uint32_t seed, int n_threads, bint fine=False):
        """Finite rows as 16-bit integers. With `pulls_others`, gradients may be gathered against them.

        Samples that meet need seeds that are further apart than their rows are many, and the same `fine`,
        which gives up a third of the speed for shorter runs and a bit more range.
        """
        cdef Sample sample = Sample.__new__(Sample)
        cdef pc_sample* c = &sample.c
        if not self.template.integers or self.kernels.round == NULL:
            raise ValueError("This frame does not round its rows.")
        sample.frame, sample.kernels, sample.c = self, self.kernels, self.template
        c.paired, sample.fine = c.paired and not fine, fine
        sample.rows, c.n = asarray(rows, FLOAT32, "C"), len(rows)
        if weights is not None:
            sample.weights = padded_vector(self.kernels, weights)
            c.weights = address(sample.weights)
        cdef pc_int padded = round_up(c.n, self.kernels.width), blocks = ceil_div(c.n, PC_BLOCK)
        c.run = round_up(ceil_div(c.d, count_runs(c.d, fine)), 16) // 2
        c.panel_rows = ceil_div(c.d, 2) + PC_RUN_HEAD * ceil_div(c.d, 2 * c.run)
        sample.memory = allocate(4 * padded * (c.panel_rows + 1))
        c.panels, c.bias = sample.memory.at, sample.memory.at + 4 * padded * c.panel_rows
        if pulls_others:
            sample.columns = allocate(4 * blocks * round_up(c.d, self.kernels.width) * PC_COLUMN_ROWS)
            c.columns = sample.columns.at
        measured = np.empty((5, padded))
        cdef double* at = <double*>address(measured)
        cdef pc_rounding job = pc_rounding(
            self.packing(), c, seed, at, at + padded, at + 2 * padded, at + 3 * padded, at + 4 * padded
        )
        job.rows.rows, job.rows.n = address(sample.rows), c.n
        cdef Memory scratch = allocate(8 * c.run * (PC_BLOCK + 16), n_threads)
        run(self.kernels, self.kernels.round, &job, 1, blocks, MOVE_COST * PC_BLOCK * c.d, n_threads, scratch)
        sample.squares, blurs, sample.steps, sample.peaks = measured[:4, :c.n]
        sample.column_step, sample.column_norm = measured[4, :2 * blocks].reshape(-1, 2).max(0)
        sample.mean_blur = blurs.sum() / c.n
        return sample

    def pack_values(self, rows, int n_threads):
        """Plain numbers, to multiply this frame's kernel matrix by."""
        return plain_panels(self.kernels, rows, 1, n_threads)


cdef int move_rows(const pc_kernels* kernels, pc_task task, pc_packing* job, int n_threads) except -1:
    job.chunk = round_up(rows_per_task(job.d), kernels.width)
    return run(kernels, task, job, 1, ceil_div(job.n, job.chunk), MOVE_COST * job.chunk * job.d, n_threads)


cdef class Panels:
    """A matrix in the core's layout."""

    cdef int fill(self, pc_packing* job, rows, int n_threads) except -1:
        cdef const pc_kernels* kernels = self.kernels
        cdef int not_finite = 0
        rows = asarray(rows, dtype_of(kernels), "C")
        self.c.n, self.c.d = rows.shape
        cdef pc_int column_bytes = round_up(self.c.n, kernels.width) * kernels.itemsize
        self.memory = allocate(column_bytes * (self.c.d + 1))
        self.c.panels = self.memory.at
        if isinstance(self, Sample):
            self.c.bias = self.memory.at + column_bytes * self.c.d
        job.rows, job.panels, job.bias = address(rows), self.c.panels, self.c.bias
        job.n, job.d, job.not_finite = self.c.n, self.c.d, &not_finite
        move_rows(kernels, kernels.pack, job, n_threads)
        if not_finite:
            raise NotFiniteError("The rows contain NaN or inf.")
        return 0


cdef class Sample(Panels):
    """Rows packed by a frame. Rounded ones hold what `pc_rounding` measures, in the frame's units."""


cdef Panels plain_panels(const pc_kernels* kernels, rows, double scale, int n_threads):
    cdef Panels panels = Panels.__new__(Panels)
    cdef pc_packing job
    memset(&job, 0, sizeof(job))
    panels.kernels, job.scale = kernels, scale
    panels.fill(&job, rows, n_threads)
    return panels


cdef pc_int pull_rows(Sample sample) noexcept:
    return round_up(sample.c.d, PC_PULL_STEP) if sample.c.integers else sample.c.d


cdef int unpack(
    const pc_kernels* kernels, Memory lanes, Sample own, out, double scale, int n_threads
) except -1:
    """out = scale * the sum of the lanes' first rows. If they are `own`'s pulls, less its multiples."""
    cdef pc_packing job
    memset(&job, 0, sizeof(job))
    job.n, job.d = out.shape
    job.rows, job.panels, job.scale = address(out), lanes.at, scale
    job.lanes, job.lane_bytes = lanes.count, lanes.stride
    job.panel_rows = job.d if own is None else pull_rows(own)
    if own is not None and not own.c.differences:
        job.multiples_at = round_up(own.c.n, kernels.width) * job.panel_rows
        if own.c.integers:
            job.own_rows, job.centre, job.own_scale = address(own.rows), own.frame.centre.at, own.frame.scale
        else:
            job.own = own.c.panels
    return move_rows(kernels, kernels.unpack, &job, n_threads)


cdef object padded_vector(const pc_kernels* kernels, values):
    """One number a row, with zeros for the rows that fill the last panel."""
    padded = np.zeros(round_up(len(values), kernels.width), dtype_of(kernels))
    padded[:len(values)] = values
    return padded


cdef object column_panels(const pc_kernels* kernels, matrix, pc_int skipped=0):
    """`matrix`, after `skipped` columns of zeros, as [panel][row][column]."""
    cdef pc_int n = matrix.shape[0], m = matrix.shape[1], width = kernels.width, panel, first
    cdef Memory memory = allocate(n * round_up(skipped + m, width) * kernels.itemsize, 1, True)
    panels = memory.view(dtype_of(kernels))[0, :n * round_up(skipped + m, width)].reshape(-1, n, width)
    for panel in range(len(panels)):
        first = panel * width - skipped
        panels[panel, :, max(0, -first):m - first] = matrix[:, max(0, first):first + width]
    return panels
