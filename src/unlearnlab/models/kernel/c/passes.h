/* A ReLU perceptron's forward and backward pass over one chunk of rows. */
#pragma once

#include "optimizer.h"
#include "product.h"
#include "sparse.h"

/* A layer's gradient is worked out for this many of its units at a time, and used while it is still in the cache. */
enum { STRIP = 48 };

/* Multiply-adds between two looks for Ctrl-C: a few hundredths of a second. */
enum { WORK_BETWEEN_LOOKS = 1 << 29 };

/* Counts one product of a layer as done, and says whether to go on. */
INLINE bool goes_on(struct workspace *space, size_t layer, size_t rows) {
    space->work += padded(space->widths[layer]) * padded(space->widths[layer + 1]) * padded(rows);
    if (space->work > WORK_BETWEEN_LOOKS && !space->stopped) {
        space->work = 0;
        space->stopped = space->interrupted(space->caller);
    }
    return !space->stopped;
}

INLINE struct region weights_of(const struct workspace *space, const float *weights, size_t layer) {
    return (struct region){weights + space->offsets[layer], space->offsets[layer + 1] - space->offsets[layer]};
}

/* From the features in `values[0]`, or from the examples of a `sparse` first layer, through `depth` layers. */
FUNCTION void forward(struct workspace *space, const float *weights, size_t rows, size_t depth,
                      const struct sparse *sparse) {
    for (size_t layer = 0; layer < depth && goes_on(space, layer, rows); layer++) {
        if (sparse && !layer) {
            sparse_forward(space, sparse, weights, rows);
            continue;
        }
        size_t inputs = space->widths[layer];
        size_t outputs = space->widths[layer + 1];
        const float *matrix = weights + space->offsets[layer];
        multiply(&(struct product){
            .lines = outputs,
            .columns = padded(rows),
            .terms = inputs,
            .left = matrix,
            .left_line_stride = inputs,
            .left_term_stride = 1,
            .right = space->values[layer],
            .right_stride = space->stride,
            .out = space->values[layer + 1],
            .out_stride = space->stride,
            .biases = matrix + outputs * inputs,
            .relu = layer + 1 < space->layers,
            .ahead = {layer + 1 < depth ? weights_of(space, weights, layer + 1) : (struct region){0}},
        });
    }
}

/* What becomes of a chunk's gradient. */
struct backward {
    float *gradient;
    bool accumulate;             /* whether `gradient` holds that of the batch's earlier chunks */
    bool squared;                /* whether each row's gradient is squared before the rows are summed */
    const struct update *update; /* if not NULL, it moves the weights, and `gradient` is left as scratch */
    size_t frozen;               /* so many of the first layers need no gradient */
    const struct sparse *sparse; /* the first layer, or NULL if it is like the others */
};

/* Where the gradient of the weights from place `at` on is written. One that is used at once needs no place of its own. */
INLINE float *gradient_at(const struct backward *how, size_t at) {
    return how->update && !how->accumulate ? how->gradient : how->gradient + at;
}

INLINE void input_gradient(struct workspace *space, const float *weights, size_t layer, size_t rows,
                           const float *deltas, float *out) {
    multiply(&(struct product){
        .lines = space->widths[layer],
        .columns = padded(rows),
        .terms = space->widths[layer + 1],
        .left = weights + space->offsets[layer],
        .left_line_stride = 1,
        .left_term_stride = space->widths[layer],
        .right = deltas,
        .right_stride = space->stride,
        .out = out,
        .out_stride = space->stride,
        .gate = space->values[layer],
        .ahead = {weights_of(space, weights, layer - 1)},
    });
}

INLINE void matrix_gradient(struct workspace *space, size_t layer, size_t rows, const float *deltas,
                            const struct backward *how) {
    size_t inputs = space->widths[layer];
    size_t outputs = space->widths[layer + 1];
    transpose(space->values[layer], space->stride, inputs, rows, space->by_row, stride_for(inputs));
    for (size_t unit = 0; unit < outputs; unit += STRIP) {
        size_t units = least(STRIP, outputs - unit);
        size_t at = space->offsets[layer] + unit * inputs;
        struct product strip = {
            .lines = units,
            .columns = inputs,
            .terms = rows,
            .left = deltas + unit * space->stride,
            .left_line_stride = space->stride,
            .left_term_stride = 1,
            .right = space->by_row,
            .right_stride = stride_for(inputs),
            .out = gradient_at(how, at),
            .out_stride = inputs,
            .accumulate = how->accumulate,
        };
        if (how->update) {
            strip.ahead[0] = (struct region){how->update->of.first + at, units * inputs};
            strip.ahead[1] = (struct region){how->update->of.second + at, how->update->of.adam ? units * inputs : 0};
        }
        multiply(&strip);
        if (how->update)
            move(how->update, at, gradient_at(how, at), units * inputs);
    }
}

/* A bias's gradient is the sum of its unit's deltas. Every path first sums the rows that lie WIDEST apart, and then
 * those sums in order. Transposing them lets LANES units do the second part together. */
FUNCTION void bias_gradient(struct workspace *space, size_t layer, size_t rows, const float *deltas,
                            const struct backward *how) {
    size_t outputs = space->widths[layer + 1];
    size_t at = space->offsets[layer + 1] - outputs;
    float *gradient = gradient_at(how, at);
    for (size_t unit = 0; unit < outputs; unit += LANES) {
        size_t count = least(LANES, outputs - unit);
        vector total = how->accumulate ? load_first(gradient + unit, count) : splat(0);
        for (size_t first_row = 0; first_row < WIDEST; first_row += LANES) {
            vector sums[LANES];
            UNROLLED for (size_t i = 0; i < LANES; i++)
                sums[i] = splat(0);
            for (size_t row = first_row; row < padded(rows); row += WIDEST)
                UNROLLED for (size_t i = 0; i < LANES; i++)
                    sums[i] += load(deltas + (unit + i) * space->stride + row);
            transpose_square(sums);
            UNROLLED for (size_t i = 0; i < LANES; i++)
                total += sums[i];
        }
        store_first(gradient + unit, total, count);
    }
    if (how->update)
        move(how->update, at, gradient, outputs);
}

INLINE void square_table(float *table, size_t size) {
    for (size_t at = 0; at < size; at += LANES)
        store(table + at, load(table + at) * load(table + at));
}

/* From the gradient at the logits, in the first table of deltas, back to the first layer that is not frozen. */
FUNCTION void backward(struct workspace *space, const float *weights, size_t rows, const struct backward *how) {
    float *deltas = space->deltas[0];
    float *next = space->deltas[1];
    for (size_t layer = space->layers; layer-- > how->frozen && goes_on(space, layer, rows);) {
        if (layer > how->frozen) /* this comes first, since it needs the weights as they were */
            input_gradient(space, weights, layer, rows, deltas, next);
        if (how->squared) { /* a row's gradient is the outer product of these two, so its square is that of theirs */
            square_table(deltas, space->widths[layer + 1] * space->stride);
            square_table(space->values[layer], space->widths[layer] * space->stride);
        }
        if (how->sparse && !layer)
            sparse_gradient(space, how->sparse, rows, deltas, how->update);
        else
            matrix_gradient(space, layer, rows, deltas, how);
        bias_gradient(space, layer, rows, deltas, how);
        float *used = deltas;
        deltas = next;
        next = used;
    }
}
