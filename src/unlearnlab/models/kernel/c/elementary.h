/* The exponential, the logarithm and the square root. The C library's differ from one system to the next. */
#pragma once

#include <float.h>

#include "vector.h"

/* ln 2 in two parts. The first has so few bits that its product with an exponent is exact. */
#define LN2_HIGH 0.693359375f
#define LN2_LOW -2.12194440e-4f

/* For x ≤ 0. With x = n ln 2 + r, it is 2^n times Taylor's series at the small remainder r. */
INLINE vector exponential(vector x) {
    const float rounder = 0x1.8p23f; /* adding it leaves the nearest whole number in a float's last bits */
    vector shifted = multiply_add(x, splat(1.44269504f), splat(rounder));
    vector n = shifted - rounder;
    vector r = multiply_add(n, splat(-LN2_LOW), multiply_add(n, splat(-LN2_HIGH), x));
    const float terms[] = {1.0f / 720, 1.0f / 120, 1.0f / 24, 1.0f / 6, 1.0f / 2, 1, 1};
    vector series = splat(1.0f / 5040);
    UNROLLED for (int term = 0; term < 7; term++)
        series = multiply_add(series, r, splat(terms[term]));
    vector power = (vector)(((bits)shifted + 127) << 23);
    return choose(x < -87.0f, splat(0), series * power);
}

/* For x ≥ 1. With x = 2^n m and m near 1, it is n ln 2 + 2 artanh((m − 1) / (m + 1)). */
INLINE vector logarithm(vector x) {
    bits exponent = ((bits)x - (bits)splat(0.70710678f)) >> 23;
    vector m = (vector)((bits)x - (exponent << 23));
    vector n = __builtin_convertvector((integers)exponent, vector);
    vector s = (m - 1) / (m + 1);
    const float terms[] = {2.0f / 7, 2.0f / 5, 2.0f / 3, 2};
    vector series = splat(2.0f / 9);
    UNROLLED for (int term = 0; term < 4; term++)
        series = multiply_add(series, s * s, splat(terms[term]));
    vector result = multiply_add(n, splat(LN2_HIGH), multiply_add(n, splat(LN2_LOW), series * s));
    return choose(x == x, result, x);
}

/* For x ≥ 0, to within two units in the last place. The processor's own root would queue with Adam's division for
 * the one divider, and take three times as long. Halving the exponent's bits guesses 1 / √x to within 4%, and each
 * round of Goldschmidt's iteration squares the error. */
INLINE vector square_root(vector x) {
    vector guess = (vector)(0x5f3759dfu - ((bits)x >> 1));
    vector root = x * guess;
    vector minus_half_inverse = guess * -0.5f;
    UNROLLED for (int round = 0; round < 3; round++) {
        vector error = multiply_add(root, minus_half_inverse, splat(0.5f));
        root = multiply_add(root, error, root);
        minus_half_inverse = multiply_add(minus_half_inverse, error, minus_half_inverse);
    }
    return choose(x > FLT_MAX, x, root);
}
