/* The vector type of this target and precision, and the few operations that C's operators lack. */
#include <math.h>
#include <stdint.h>
#include <string.h>
#ifdef __x86_64__
#include <immintrin.h>
#endif

#include "pcfast.h"

#define INLINE static inline __attribute__((always_inline))
/* A loop that fills the register file needs a function of its own: inlined, it is crowded by constants that
 * the compiler hoists from around it. */
#define APART static __attribute__((noinline))
#ifdef __clang__
#define UNROLLED(...) _Pragma("clang loop unroll(full)") for (__VA_ARGS__)
#else
#define UNROLLED(...) _Pragma("GCC unroll 16") for (__VA_ARGS__)
#endif
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))

/* ROWS x SPAN accumulators, SPAN operands and one broadcast fill the register file. */
#define SPAN 3
#if defined(__AVX512F__)
#define VECTOR_BYTES 64
#define ROWS 8
#elif defined(__AVX2__)
#define VECTOR_BYTES 32
#define ROWS 4
#elif defined(__aarch64__)
#define VECTOR_BYTES 16
#define ROWS 6
#else
#define VECTOR_BYTES 16
#define ROWS 3
#endif

#if PC_BITS == 32
typedef float real;
typedef int32_t real_bits;
#define BY_PRECISION(single, double_) single
#else
typedef double real;
typedef int64_t real_bits;
#define BY_PRECISION(single, double_) double_
#endif

#define LANES (VECTOR_BYTES * 8 / PC_BITS)
#define STRIP (SPAN * LANES)
#ifdef PC_BLAS
#define WIDTH 192 /* a GEMM call needs wide panels to pay for itself */
#else
#define WIDTH STRIP
#endif

#if PC_BITS == 32 && defined(__AVX2__) && !defined(PC_BLAS)
#define HAS_INTEGERS 1
#else
#define HAS_INTEGERS 0
#endif

#define FARTHEST BY_PRECISION(1e15f, 1e150) /* its square stays finite */
#define PADDING_BIAS BY_PRECISION(-1e36f, -1e305)

typedef real vec __attribute__((vector_size(VECTOR_BYTES)));
typedef real stored_vec __attribute__((vector_size(VECTOR_BYTES), aligned(sizeof(real)), may_alias));
typedef real_bits bits __attribute__((vector_size(VECTOR_BYTES)));
typedef real_bits stored_word __attribute__((may_alias));
typedef real_bits stored_bits __attribute__((vector_size(VECTOR_BYTES), aligned(sizeof(real)), may_alias));
typedef uint32_t words __attribute__((vector_size(VECTOR_BYTES)));
typedef double dvec __attribute__((vector_size(VECTOR_BYTES), aligned(8), may_alias));
#define AT(pointer) (*(stored_vec *)(pointer))

#define LANES_2(f, a, i) f(a, i), f(a, i + 1)
#define LANES_4(f, a, i) LANES_2(f, a, i), LANES_2(f, a, i + 2)
#define LANES_8(f, a, i) LANES_4(f, a, i), LANES_4(f, a, i + 4)
#define LANES_16(f, a, i) LANES_8(f, a, i), LANES_8(f, a, i + 8)
#if LANES == 16
#define EACH_LANE(f, a) LANES_16(f, a, 0)
#elif LANES == 8
#define EACH_LANE(f, a) LANES_8(f, a, 0)
#elif LANES == 4
#define EACH_LANE(f, a) LANES_4(f, a, 0)
#else
#define EACH_LANE(f, a) LANES_2(f, a, 0)
#endif
#ifdef __clang__
#define SHUFFLE(x, y, f, a) __builtin_shufflevector(x, y, EACH_LANE(f, a))
#else
#define SHUFFLE(x, y, f, a) __builtin_shuffle(x, y, (bits){EACH_LANE(f, a)})
#endif
#ifdef __AVX512F__
#define X86(name) BY_PRECISION(_mm512_##name##_ps, _mm512_##name##_pd)
#elif defined(__AVX2__)
#define X86(name) BY_PRECISION(_mm256_##name##_ps, _mm256_##name##_pd)
#elif defined(__x86_64__)
#define X86(name) BY_PRECISION(_mm_##name##_ps, _mm_##name##_pd)
#endif

INLINE pc_int round_up(pc_int n, pc_int step) { return (n + step - 1) / step * step; }

INLINE vec splat(real x) { return x - (vec){0}; }

INLINE vec larger(vec a, vec b) {
#ifdef X86
    return X86(max)(a, b);
#else
    bits first = a > b;
    return (vec)(((bits)a & first) | ((bits)b & ~first));
#endif
}

INLINE vec smaller(vec a, vec b) {
#ifdef X86
    return X86(min)(a, b);
#else
    return -larger(-a, -b);
#endif
}

/* LANES bytes, each extended by its sign. GCC would convert them one at a time. */
INLINE bits widen_bytes(const int8_t *at) {
#ifdef __AVX512F__
    return (bits)BY_PRECISION(_mm512_cvtepi8_epi32(_mm_loadu_si128((const void *)at)),
                              _mm512_cvtepi8_epi64(_mm_loadl_epi64((const void *)at)));
#elif defined(__AVX2__) && PC_BITS == 32
    return (bits)_mm256_cvtepi8_epi32(_mm_loadl_epi64((const void *)at));
#else
    bits x;
    UNROLLED(int i = 0; i < LANES; i++) x[i] = at[i];
    return x;
#endif
}

/* Minimax polynomials for 2^x, with relative error 9e-8 or 2e-16. AVX-512 splits its exponents by rounding
 * down, so its fit is on [0, 1]. The others round to nearest, and theirs is on [-1/2, 1/2]. */
static const real POWER_TERMS[] = {
#if PC_BITS == 32 && defined(__AVX512F__)
    0.00186713233f, 0.00901702402f, 0.0557999193f, 0.240164448f, 0.693151312f, 1
#elif PC_BITS == 32
    0.00132647084f, 0.00967151393f, 0.0555073381f, 0.240222421f, 0.693146978f, 1
#elif defined(__AVX512F__)
    9.935331765572027e-09,
    9.469648679228236e-08,
    1.3310801552804858e-06,
    1.5244895682656124e-05,
    1.5403939747253413e-04,
    0.0013333544569568974,
    0.009618129384473647,
    0.05550410863258416,
    0.24022650696094683,
    0.693147180559909,
    1
#else
    7.038183143195745e-09,
    1.0208323763886486e-07,
    1.3215653580480713e-06,
    1.5252659423228013e-05,
    1.5403529994254832e-04,
    0.0013333558225809045,
    0.009618129107983157,
    0.05550410866448176,
    0.240226506959091,
    0.6931471805599492,
    1
#endif
};

/* Replaces up to SPAN vectors t <= 0 (or just above) by 2^t: exactly 1 at 0, exactly 0 below the normal
 * range. The polynomial's steps wait for one another, so the vectors take turns. */
INLINE void powers_of_two(vec *t, const int count) {
    vec fraction[SPAN], power[SPAN];
    UNROLLED(int i = 0; i < count; i++) {
#ifdef __AVX512F__
        fraction[i] = X86(reduce)(t[i], _MM_FROUND_TO_NEG_INF | _MM_FROUND_NO_EXC);
#else
        /* Adding `shift` rounds to a whole number and leaves the biased exponent in the low bits. */
        typedef BY_PRECISION(uint32_t, uint64_t) unsigned_bits __attribute__((vector_size(VECTOR_BYTES)));
        const real bias = BY_PRECISION(127, 1023), shift = BY_PRECISION(0x1.8p23f, 0x1.8p52) + bias;
        const vec bounded = larger(t[i], splat(-bias)), shifted = bounded + shift;
        fraction[i] = bounded - (shifted - shift);
        t[i] = (vec)((unsigned_bits)shifted << BY_PRECISION(23, 52));
#endif
        power[i] = splat(POWER_TERMS[0]);
    }
    UNROLLED(size_t k = 1; k < sizeof POWER_TERMS / sizeof(real); k++)
        UNROLLED(int i = 0; i < count; i++) power[i] = power[i] * fraction[i] + POWER_TERMS[k];
    UNROLLED(int i = 0; i < count; i++) {
#ifdef __AVX512F__
        t[i] = X86(scalef)(power[i], t[i]); /* underflow is flushed: see flush_subnormals */
#else
        t[i] *= power[i];
#endif
    }
}

/* Subnormal results cost some x86 cores a hundred cycles each. A task restores the mode before it ends. */
INLINE unsigned flush_subnormals(void) {
#ifdef X86
    unsigned mode = _mm_getcsr();
    _mm_setcsr(mode | _MM_FLUSH_ZERO_ON);
    return mode;
#else
    return 0;
#endif
}

INLINE void restore_subnormals(unsigned mode) {
#ifdef X86
    _mm_setcsr(mode);
#else
    (void)mode;
#endif
}

/* Shuffles are cheapest within a 128-bit part, or of whole parts. ZIP interleaves the low or high half of
 * each part of x and y. UNZIP takes the even or odd parts of x, then of y. */
#define PART (128 / PC_BITS)
#define PARTS (LANES / PART)
#define ZIP(high, i) ((i) % 2 * LANES + (i) / PART * PART + (high)*PART / 2 + (i) % PART / 2)
#define UNZIP(odd, i) ((2 * ((i) / PART) + (odd)) * PART + (i) % PART)

INLINE void transpose(vec v[LANES]) {
    vec old[LANES];
    UNROLLED(int round = 1; round < PART; round *= 2) {
        UNROLLED(int i = 0; i < LANES; i++) old[i] = v[i];
        UNROLLED(int i = 0; i < LANES; i += 2) {
            const int x = i / PART * PART + i % PART / 2, y = x + PART / 2;
            v[i] = SHUFFLE(old[x], old[y], ZIP, 0), v[i + 1] = SHUFFLE(old[x], old[y], ZIP, 1);
        }
    }
    UNROLLED(int round = 1; round < PARTS; round *= 2) {
        UNROLLED(int i = 0; i < LANES; i++) old[i] = v[i];
        UNROLLED(int i = 0; i < LANES / 2; i++) {
            const int x = i / PART * 2 * PART + i % PART, y = (x + PART) % LANES;
            v[i] = SHUFFLE(old[x], old[y], UNZIP, 0), v[i + LANES / 2] = SHUFFLE(old[x], old[y], UNZIP, 1);
        }
    }
}

/* Lane i of the result is the sum of v[i]'s lanes: a transposition that adds as it goes. v is overwritten. */
INLINE vec sum_each(vec v[LANES]) {
    UNROLLED(int size = PART; size > 1; size /= 2)
        UNROLLED(int i = 0; i < LANES; i++) {
            if (i % PART >= size / 2) continue;
            const vec x = v[i], y = v[(i + size / 2) % LANES];
            v[i] = SHUFFLE(x, y, ZIP, 0) + SHUFFLE(x, y, ZIP, 1);
        }
    UNROLLED(int count = PARTS; count > 1; count /= 2)
        UNROLLED(int k = 0; k < PARTS / 2; k++) {
            if (k >= count / 2) continue;
            const vec x = v[2 * k * PART], y = v[(2 * k + 1) * PART % LANES];
            v[k * PART] = SHUFFLE(x, y, UNZIP, 0) + SHUFFLE(x, y, UNZIP, 1);
        }
    return v[0];
}

/* A vector's lanes in float64, for sums that run long. */
typedef struct {
    dvec part[64 / PC_BITS];
} wide;

INLINE void add_wide(wide *sum, vec x) {
#if PC_BITS == 32
    typedef double doubled __attribute__((vector_size(2 * VECTOR_BYTES)));
    union {
        doubled all;
        dvec part[2];
    } converted = {__builtin_convertvector(x, doubled)};
    sum->part[0] += converted.part[0];
    sum->part[1] += converted.part[1];
#else
    sum->part[0] += x;
#endif
}

INLINE vec narrow(wide sum) {
    double lanes[LANES];
    vec x = {0};
    memcpy(lanes, &sum, sizeof lanes);
    UNROLLED(int i = 0; i < LANES; i++) x[i] = (real)lanes[i];
    return x;
}

INLINE double total_of(wide sum) {
    dvec folded = BY_PRECISION(sum.part[0] + sum.part[1], sum.part[0]);
    double total = 0;
    UNROLLED(int i = 0; i < VECTOR_BYTES / 8; i++) total += folded[i];
    return total;
}

/* Where row i's first feature lies in panels of d features. */
INLINE pc_int panel_offset(pc_int i, pc_int d) { return i / WIDTH * d * WIDTH + i % WIDTH; }
