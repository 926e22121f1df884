/* The path for x86 processors with AVX-512. */
#include "kernel.h"

#ifdef __x86_64__
#include <immintrin.h>

#define PATH avx512_path
#define TARGET __attribute__((target("avx512f,avx2,fma")))
#define LANES 16
#define TILE_VECTORS 4
#define FUSED_MULTIPLY_ADD _mm512_fmadd_ps
#define GREATER _mm512_max_ps

#include "path.h"
#endif
