#include <string.h>
#ifdef __x86_64__
#include <cpuid.h>
#endif

#include "pcfast.h"

void *pc_gemm[2];

#define OFFER(name, supported)                                                                               \
    do {                                                                                                     \
        extern const pc_kernels pc_##name##_32, pc_##name##_64;                                              \
        if (strcmp(target, #name) == 0 && (supported))                                                       \
            return itemsize == 4 ? &pc_##name##_32 : &pc_##name##_64;                                        \
    } while (0)

const pc_kernels *pc_find_kernels(const char *target, pc_int itemsize) {
#ifdef PC_WIDE_TARGETS
    /* These also ask whether the operating system saves the wide registers. */
    int avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
    OFFER(avx512, avx2 && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
                      __builtin_cpu_supports("avx512vl"));
    OFFER(avx2, avx2);
#endif
    OFFER(baseline, 1);
    OFFER(blas, 1);
    return NULL;
}

int pc_has_spare_adders(void) {
#ifdef __x86_64__
    return __builtin_cpu_is("amd");
#else
    return 0;
#endif
}

int pc_integer_products(const char *target) {
#ifdef __x86_64__
    unsigned a, b, c, d;
    if (strcmp(target, "avx512") == 0) return __builtin_cpu_supports("avx512vnni") ? PC_VNNI : 0;
    if (strcmp(target, "avx2") == 0)
        return PC_KNOWS_AVX_VNNI && __get_cpuid_count(7, 1, &a, &b, &c, &d) && a >> 4 & 1 ? PC_VNNI : PC_MADD;
#endif
    return 0;
}
