/* A path's entry points, which take batches and epochs apart into chunks.
 *
 * The file that includes this one defines:
 *   PATH                the name of its `struct path`
 *   TARGET              the attribute that lets a function use its instructions
 *   LANES               the floats in a vector
 *   TILE_VECTORS        the width of a product's tile: six times as many sums must fit in its registers
 *   FUSED_MULTIPLY_ADD  and GREATER, if it has instructions for these
 */
#pragma once

#include "passes.h"
#include "softmax.h"
#include "squared_error.h"

INLINE void clear(float *table, size_t lines, size_t stride) {
    memset(table, 0, lines * stride * sizeof(float));
}

/* Turns `from` [rows][units] into a table [units][rows] whose padding is zero. */
INLINE void lay_out(const float *from, size_t rows, size_t units, float *table, size_t stride) {
    for (size_t unit = 0; unit < units; unit += WIDEST) {
        size_t end = least(unit + WIDEST, units);
        for (size_t each = unit; each < end; each++)
            memset(table + each * stride + padded(rows) - WIDEST, 0, WIDEST * sizeof(float));
        for (size_t row = 0; row < rows; row++)
            for (size_t each = unit; each < end; each++)
                table[each * stride + row] = from[row * units + each];
    }
}

/* Puts the features of the `chosen` examples into `values[0]`. */
INLINE void gather(struct workspace *space, const struct examples *examples, const int64_t *chosen, size_t rows) {
    size_t features = space->widths[0];
    size_t stride = stride_for(features);
    size_t whole = examples->numeric_columns / LANES * LANES;
    clear(space->by_row, padded(rows), stride);
    for (size_t row = 0; row < rows; row++) {
        size_t example = (size_t)chosen[row];
        const float *numbers = examples->numeric + example * examples->numeric_columns;
        float *x = space->by_row + row * stride;
        for (size_t column = 0; column < whole; column += LANES)
            store(x + column, load(numbers + column));
        memcpy(x + whole, numbers + whole, (examples->numeric_columns - whole) * sizeof(float));
        for (size_t column = 0; column < examples->hot_columns; column++)
            x[examples->hot[example * examples->hot_columns + column]] = 1;
    }
    transpose(space->by_row, stride, padded(rows), features, space->values[0], space->stride);
}

INLINE size_t frozen_layers(const struct workspace *space, const uint8_t *trainable) {
    size_t layer = 0;
    while (trainable && layer < space->layers &&
           !memchr(trainable + space->offsets[layer], 1, space->offsets[layer + 1] - space->offsets[layer]))
        layer++;
    return layer;
}

FUNCTION void train(struct workspace *space, const struct examples *examples, const struct epochs *epochs,
                    struct optimizer optimizer, float *gradient, struct sparse *sparse) {
    size_t frozen = frozen_layers(space, optimizer.trainable);
    int64_t chosen[CHUNK];
    if (sparse) {
        sparse->chosen = chosen;
        by_feature(space, optimizer.weights, sparse->weights);
        by_feature(space, optimizer.first, sparse->first);
        by_feature(space, optimizer.second, sparse->second);
    }
    const int64_t *places = epochs->orders;
    for (size_t step = 0; step < epochs->steps && !space->stopped; step++) {
        size_t left_in_epoch = epochs->rows - (size_t)(places - epochs->orders) % epochs->rows;
        size_t batch_rows = least(epochs->batch_size, left_in_epoch);
        optimizer.rate = epochs->rates[step];
        struct update update = update_of(&optimizer);
        for (size_t done = 0; done < batch_rows && !space->stopped; done += CHUNK) {
            size_t rows = least(CHUNK, batch_rows - done);
            int64_t labels[CHUNK];
            float targets[CHUNK];
            for (size_t row = 0; row < rows; row++) {
                int64_t place = places[done + row];
                chosen[row] = epochs->index[place];
                if (epochs->targets)
                    targets[row] = epochs->targets[place];
                else
                    labels[row] = epochs->labels[place];
            }
            if (!sparse)
                gather(space, examples, chosen, rows);
            forward(space, optimizer.weights, rows, space->layers, sparse);
            if (epochs->targets)
                squared_error(space, targets, rows, 1 / (float)batch_rows, NULL);
            else
                cross_entropy(space, labels, rows, 1 / (float)batch_rows, NULL);
            struct backward how = {
                .gradient = gradient,
                .accumulate = done > 0,
                .update = done + rows == batch_rows ? &update : NULL,
                .frozen = frozen,
                .sparse = sparse,
            };
            backward(space, optimizer.weights, rows, &how);
        }
        places += batch_rows;
        optimizer.step++;
    }
    if (sparse) {
        sparse->chosen = NULL;
        by_unit(space, sparse->weights, optimizer.weights);
        by_unit(space, sparse->first, optimizer.first);
        by_unit(space, sparse->second, optimizer.second);
    }
}

/* Writes the values that have left `depth` layers as [rows][units]. */
INLINE void hand_over(const struct workspace *space, size_t rows, size_t depth, float *out) {
    size_t units = space->widths[depth];
    for (size_t unit = 0; unit < units; unit++)
        for (size_t row = 0; row < rows; row++)
            out[row * units + unit] = space->values[depth][unit * space->stride + row];
}

FUNCTION void read_sparse(struct workspace *space, const float *weights, struct sparse *sparse, const int64_t *index,
                          size_t count, size_t depth, float *out) {
    by_feature(space, weights, sparse->weights);
    for (size_t done = 0; done < count && !space->stopped; done += CHUNK) {
        size_t rows = least(CHUNK, count - done);
        sparse->chosen = index + done;
        forward(space, weights, rows, depth, sparse);
        hand_over(space, rows, depth, out + done * space->widths[depth]);
    }
}

FUNCTION void read_values(struct workspace *space, const float *weights, const struct batch *batch, size_t depth,
                          float *out) {
    size_t features = space->widths[0];
    for (size_t done = 0; done < batch->rows && !space->stopped; done += CHUNK) {
        size_t rows = least(CHUNK, batch->rows - done);
        lay_out(batch->x + done * features, rows, features, space->values[0], space->stride);
        forward(space, weights, rows, depth, NULL);
        hand_over(space, rows, depth, out + done * space->widths[depth]);
    }
}

FUNCTION float differentiate(struct workspace *space, const float *weights, const struct batch *batch,
                             float *gradient) {
    size_t features = space->widths[0];
    size_t classes = space->widths[space->layers];
    bool squared = batch->loss == SQUARED_PER_ROW;
    double loss = 0;
    for (size_t done = 0; done < batch->rows && !space->stopped; done += CHUNK) {
        size_t rows = least(CHUNK, batch->rows - done);
        lay_out(batch->x + done * features, rows, features, space->values[0], space->stride);
        if (batch->loss == GIVEN_DELTAS) {
            forward(space, weights, rows, space->layers - 1, NULL);
            lay_out(batch->deltas + done * classes, rows, classes, space->deltas[0], space->stride);
        } else {
            forward(space, weights, rows, space->layers, NULL);
            float scale = squared ? 1 : 1 / (float)batch->rows;
            if (batch->targets)
                squared_error(space, batch->targets + done, rows, scale, &loss);
            else
                cross_entropy(space, batch->labels + done, rows, scale, &loss);
        }
        backward(space, weights, rows, &(struct backward){.gradient = gradient, .accumulate = done > 0, .squared = squared});
    }
    return (float)(loss / (double)batch->rows);
}

const struct path PATH = {
    .train = train,
    .read = read_values,
    .read_sparse = read_sparse,
    .differentiate = differentiate,
    .step = step,
    .softmax = softmax,
};
