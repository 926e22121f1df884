/* Vectors of LANES floats.
 *
 * Every operation here rounds as IEEE 754 prescribes, and none adds across lanes. So a lane's result is the same
 * whatever the width of the vector, which is why all paths give the same bits.
 */
#pragma once

#include <string.h>

#include "kernel.h"

#define INLINE static inline __attribute__((always_inline)) TARGET
#define FUNCTION static __attribute__((noinline)) TARGET
#define UNROLLED _Pragma("GCC unroll 16")

typedef float vector __attribute__((vector_size(4 * LANES)));
typedef int32_t integers __attribute__((vector_size(4 * LANES))); /* comparisons give these: -1 for true, 0 for false */
typedef uint32_t bits __attribute__((vector_size(4 * LANES)));

/* Subtracting zero keeps the sign of a zero, so the compiler may leave the subtraction out. */
INLINE vector splat(float value) {
    return value - (vector){0};
}

/* The first `count` lanes come from memory, and the others are zero. */
INLINE vector load_first(const float *from, size_t count) {
    vector value = {0};
    memcpy(&value, from, count * sizeof(float));
    return value;
}

INLINE void store_first(float *to, vector value, size_t count) {
    memcpy(to, &value, count * sizeof(float));
}

INLINE vector load(const float *from) {
    return load_first(from, LANES);
}

INLINE void store(float *to, vector value) {
    store_first(to, value, LANES);
}

/* a × b + c, rounded once. The compiler is told never to fuse the two by itself. */
INLINE vector multiply_add(vector a, vector b, vector c) {
#ifdef FUSED_MULTIPLY_ADD
    return FUSED_MULTIPLY_ADD(a, b, c);
#else
    for (int lane = 0; lane < LANES; lane++)
        c[lane] = __builtin_fmaf(a[lane], b[lane], c[lane]);
    return c;
#endif
}

INLINE vector choose(integers condition, vector if_true, vector if_false) {
    return (vector)((condition & (integers)if_true) | (~condition & (integers)if_false));
}

/* If either is not a number, the result is `other`. */
INLINE vector greater(vector one, vector other) {
#ifdef GREATER
    return GREATER(one, other);
#else
    return choose(one > other, one, other);
#endif
}

/* Interleaving the first half of a square's lines with the second half, log2(LANES) times over, transposes it.
 * These are the lanes that a round takes from two lines. AVX2 is slow to move single floats between the halves of a
 * vector, so there the first round swaps whole halves, and the others stay within them. */
#if LANES == 16
#define LOW 0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23
#define HIGH 8, 24, 9, 25, 10, 26, 11, 27, 12, 28, 13, 29, 14, 30, 15, 31
#elif LANES == 8
#define FIRST_LOW 0, 1, 2, 3, 8, 9, 10, 11
#define FIRST_HIGH 4, 5, 6, 7, 12, 13, 14, 15
#define LOW 0, 8, 1, 9, 4, 12, 5, 13
#define HIGH 2, 10, 3, 11, 6, 14, 7, 15
#else
#define LOW 0, 4, 1, 5
#define HIGH 2, 6, 3, 7
#endif

#ifndef FIRST_LOW
#define FIRST_LOW LOW
#define FIRST_HIGH HIGH
#endif

#ifdef __clang__
#define SHUFFLED(one, other, lanes) __builtin_shufflevector(one, other, lanes)
#else
#define SHUFFLED(one, other, lanes) __builtin_shuffle(one, other, (integers){lanes})
#endif

INLINE void transpose_square(vector lines[LANES]) {
    UNROLLED for (int round = 0; round < __builtin_ctz(LANES); round++) {
        vector mixed[LANES];
        UNROLLED for (int line = 0; line < LANES / 2; line++) {
            vector one = lines[line];
            vector other = lines[line + LANES / 2];
            mixed[2 * line] = round ? SHUFFLED(one, other, LOW) : SHUFFLED(one, other, FIRST_LOW);
            mixed[2 * line + 1] = round ? SHUFFLED(one, other, HIGH) : SHUFFLED(one, other, FIRST_HIGH);
        }
        UNROLLED for (int line = 0; line < LANES; line++)
            lines[line] = mixed[line];
    }
}

/* Both tables must be padded, since whole squares are moved. */
FUNCTION void transpose(const float *from, size_t from_stride, size_t lines, size_t columns, float *to,
                        size_t to_stride) {
    for (size_t line = 0; line < lines; line += LANES)
        for (size_t column = 0; column < columns; column += LANES) {
            vector square[LANES];
            UNROLLED for (size_t i = 0; i < LANES; i++)
                square[i] = load(from + (line + i) * from_stride + column);
            transpose_square(square);
            UNROLLED for (size_t i = 0; i < LANES; i++)
                store(to + (column + i) * to_stride + line, square[i]);
        }
}
