/* The path for any processor, in vectors of four floats. On Arm those are Neon's. */
#include "kernel.h"

#define PATH portable_path
#define TARGET
#define LANES 4

#ifdef __aarch64__
#include <arm_neon.h>
#define TILE_VECTORS 4
#define FUSED_MULTIPLY_ADD(a, b, c) vfmaq_f32(c, a, b)
#else
#define TILE_VECTORS 2
#endif

#include "path.h"
