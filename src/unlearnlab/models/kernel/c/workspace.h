/* Allocating and freeing a workspace. */
#pragma once

#include <stdlib.h>
#include <string.h>

#include "kernel.h"

/* Zeros that begin on a cache line. */
static float *new_floats(size_t count) {
    size_t bytes = padded(count) * sizeof(float);
    void *memory = NULL;
    return posix_memalign(&memory, WIDEST * sizeof(float), bytes) ? NULL : memset(memory, 0, bytes);
}

/* For batches of at most `rows`. Returns false if memory ran out. Either way, `close_workspace` must follow. */
static bool open_workspace(struct workspace *space, const int64_t *widths, size_t layers, size_t rows) {
    *space = (struct workspace){.layers = layers, .stride = stride_for(least(rows, CHUNK))};
    space->widths = calloc(layers + 1, sizeof(size_t));
    space->offsets = calloc(layers + 1, sizeof(size_t));
    space->values = calloc(layers + 1, sizeof(float *));
    if (!space->widths || !space->offsets || !space->values)
        return false;
    size_t widest = 0;
    for (size_t layer = 0; layer <= layers; layer++) {
        size_t width = (size_t)widths[layer];
        space->widths[layer] = width;
        if (layer)
            space->offsets[layer] = space->offsets[layer - 1] + (space->widths[layer - 1] + 1) * width;
        if (width > widest)
            widest = width;
        space->values[layer] = new_floats(padded(width) * space->stride);
        if (!space->values[layer])
            return false;
    }
    space->deltas[0] = new_floats(padded(widest) * space->stride);
    space->deltas[1] = new_floats(padded(widest) * space->stride);
    space->by_row = new_floats(space->stride * stride_for(widest));
    return space->deltas[0] && space->deltas[1] && space->by_row;
}

/* Gives a sparse first layer its tables, in one block that begins at `weights`. Returns false if memory ran out. */
static bool open_sparse(struct sparse *sparse, const struct workspace *space, bool training) {
    size_t size = space->widths[0] * padded(space->widths[1]);
    sparse->weights = new_floats(training ? 4 * size : size);
    if (sparse->weights && training) {
        sparse->first = sparse->weights + size;
        sparse->second = sparse->first + size;
        sparse->gradient = sparse->second + size;
    }
    return sparse->weights != NULL;
}

static void close_workspace(struct workspace *space) {
    for (size_t layer = 0; space->values && layer <= space->layers; layer++)
        free(space->values[layer]);
    free(space->values);
    free(space->widths);
    free(space->offsets);
    free(space->deltas[0]);
    free(space->deltas[1]);
    free(space->by_row);
}
