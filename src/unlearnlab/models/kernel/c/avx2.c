/* The path for x86 processors with AVX2 and fused multiply-add. */
#include "kernel.h"

#ifdef __x86_64__
#include <immintrin.h>

#define PATH avx2_path
#define TARGET __attribute__((target("avx2,fma")))
#define LANES 8
#define TILE_VECTORS 2
#define FUSED_MULTIPLY_ADD _mm256_fmadd_ps
#define GREATER _mm256_max_ps

#include "path.h"
#endif
