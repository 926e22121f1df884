/* The matrix product behind the forward pass and both gradients.
 *
 * Each result is one chain of fused multiply-adds, over the terms in order. The size of a tile only decides how many
 * chains advance together, so it has no effect on any bit.
 */
#pragma once

#include "vector.h"

enum { TILE_LINES = 6 };

/* A wide model does not fit in a core's cache. So while it computes, a product of more than LARGE multiply-adds
 * fetches the regions of memory that the next piece of work will read, a few floats with each term. */
enum { LARGE = 500000, FETCHED_PER_TERM = LANES / 2 };

struct region {
    const float *start;
    size_t size;
};

/* out[line][column] = start + the sum over terms of left[line][term] × right[term][column] */
struct product {
    size_t lines;
    size_t columns;
    size_t terms;
    const float *left; /* read one number at a time, so it may as well be a transpose */
    size_t left_line_stride;
    size_t left_term_stride;
    const float *right; /* padded */
    size_t right_stride;
    float *out;
    size_t out_stride;

    const float *biases; /* the start of each line's sums, if not NULL */
    bool accumulate;     /* whether the sums start at what `out` holds */
    bool relu;
    const float *gate; /* a table like `out`, or NULL. Where it is not positive, the result is zero. */

    struct region ahead[2]; /* to be fetched; the product uses them up */
};

/* The arguments from `lines` on are constants at nearly every call, so the sums stay in registers.
 * `ahead` is the address at which fetching starts, or 0. It is a number since it may run past its region's end. */
INLINE void tile(const struct product *p, size_t line, size_t column, int lines, int vectors, size_t lanes,
                 uintptr_t ahead) {
    vector sums[TILE_LINES][TILE_VECTORS];
    const size_t out_stride = p->out_stride;
    float *out = p->out + line * out_stride + column;
#define EACH_SUM UNROLLED for (int i = 0; i < lines; i++) UNROLLED for (int j = 0; j < vectors; j++)
    if (p->biases) {
        EACH_SUM sums[i][j] = splat(p->biases[line + i]);
    } else if (p->accumulate) {
        EACH_SUM sums[i][j] = load_first(out + i * out_stride + j * LANES, lanes);
    } else {
        EACH_SUM sums[i][j] = splat(0);
    }

    const size_t line_stride = p->left_line_stride;
    const size_t term_stride = p->left_term_stride;
    const size_t right_stride = p->right_stride;
    const float *left = p->left + line * line_stride;
    const float *right = p->right + column;
    for (size_t terms = p->terms, term = 0; term < terms; term++) {
        if (ahead)
            __builtin_prefetch((const void *)(ahead + term * FETCHED_PER_TERM * sizeof(float)), 0, 2);
        const float *factors = left + term * term_stride;
        const float *row = right + term * right_stride;
        EACH_SUM sums[i][j] = multiply_add(splat(factors[i * line_stride]), load(row + j * LANES), sums[i][j]);
    }

    if (p->relu) {
        EACH_SUM sums[i][j] = greater(splat(0), sums[i][j]);
    } else if (p->gate) {
        const float *gate = p->gate + line * out_stride + column;
        EACH_SUM sums[i][j] = choose(load(gate + i * out_stride + j * LANES) <= 0, splat(0), sums[i][j]);
    }
    EACH_SUM store_first(out + i * out_stride + j * LANES, sums[i][j], lanes);
#undef EACH_SUM
}

/* A whole tile, which also fetches the next part of the first region that is left. */
FUNCTION void fetching_tile(struct product *p, size_t line, size_t column) {
    struct region *region = &p->ahead[p->ahead[0].size ? 0 : 1];
    uintptr_t start = (uintptr_t)region->start;
    size_t taken = least(region->size, p->terms * FETCHED_PER_TERM);
    *region = (struct region){region->start + taken, region->size - taken};
    if (!start) /* knowing this, the compiler takes the test of `ahead` out of the tile's loop */
        __builtin_unreachable();
    tile(p, line, column, TILE_LINES, TILE_VECTORS, LANES, start);
}

/* All the lines of a few columns. Low tiles are slow, so eight lines go as four and four, not as six and two. */
INLINE void panel(struct product *p, size_t column, int vectors, size_t lanes) {
    size_t line = 0;
    if (vectors == TILE_VECTORS && p->lines * p->columns * p->terms > LARGE)
        for (; p->lines - line > 8 && (p->ahead[0].size || p->ahead[1].size); line += TILE_LINES)
            fetching_tile(p, line, column);
    for (; p->lines - line >= TILE_LINES && p->lines - line != 8; line += TILE_LINES)
        tile(p, line, column, TILE_LINES, vectors, lanes, 0);
    for (; p->lines - line >= 4; line += 4)
        tile(p, line, column, 4, vectors, lanes, 0);
    if (p->lines - line == 3)
        tile(p, line, column, 3, vectors, lanes, 0);
    else if (p->lines - line == 2)
        tile(p, line, column, 2, vectors, lanes, 0);
    else if (p->lines - line == 1)
        tile(p, line, column, 1, vectors, lanes, 0);
}

FUNCTION void multiply(struct product *p) {
    size_t column = 0;
    for (; p->columns - column >= TILE_VECTORS * LANES; column += TILE_VECTORS * LANES)
        panel(p, column, TILE_VECTORS, LANES);
    if (TILE_VECTORS > 2 && p->columns - column >= 2 * LANES) {
        panel(p, column, 2, LANES);
        column += 2 * LANES;
    }
    if (p->columns - column >= LANES) {
        panel(p, column, 1, LANES);
        column += LANES;
    }
    if (column < p->columns)
        panel(p, column, 1, p->columns - column);
}
