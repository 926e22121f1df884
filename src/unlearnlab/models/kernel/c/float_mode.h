/* The processor's floating-point mode.
 *
 * The kernel rounds to nearest, and treats denormal numbers as zero. Adam's moments of a dead unit decay through the
 * denormals, on which many processors are a hundred times slower.
 */
#pragma once

#include <stdint.h>

#if defined(__x86_64__)
#include <xmmintrin.h>

enum { KERNEL_FLOAT_MODE = 0x9fc0 }; /* MXCSR: flush to zero, denormals are zero, and no exception traps */

/* Returns the mode that it replaces. */
static inline uint64_t swap_float_mode(uint64_t mode) {
    uint64_t before = _mm_getcsr();
    _mm_setcsr((unsigned)mode);
    return before;
}

#elif defined(__aarch64__)

enum { KERNEL_FLOAT_MODE = 1 << 24 }; /* FPCR: flush to zero, which here covers inputs too */

static inline uint64_t swap_float_mode(uint64_t mode) {
    uint64_t before;
    __asm__ volatile("mrs %0, fpcr" : "=r"(before));
    __asm__ volatile("msr fpcr, %0" : : "r"(mode) : "memory");
    return before;
}

#else
#error "The kernel cannot flush denormals on this processor, so its results would differ from those of others."
#endif
