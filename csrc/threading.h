/* What the Cython driver needs of OpenMP and of atomics, also where there is no OpenMP. */
#include <sched.h>

#include "pcfast.h"

#ifdef _OPENMP
#include <omp.h>
#define PC_OPENMP 1
#else
#define PC_OPENMP 0
#define omp_get_max_threads() 1
#define omp_get_thread_limit() 1
#define omp_get_wtime() 0.0
#endif

static inline pc_int pc_take_next(pc_int *counter) {
    return __atomic_fetch_add(counter, 1, __ATOMIC_ACQ_REL);
}

/* OpenMP's barriers spin, which starves the awaited thread if it shares the core. This gives way. */
static inline void pc_wait_for(pc_int *counter, pc_int count) {
    for (int tries = 0; __atomic_load_n(counter, __ATOMIC_ACQUIRE) < count; tries += tries < 4096)
        if (tries == 4096) sched_yield();
}
