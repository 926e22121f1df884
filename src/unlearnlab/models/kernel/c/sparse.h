/* The first layer, for rows that are mostly zeros, as one-hot columns make them.
 *
 * A term that is zero changes no sum. So taking a row's numbers and then its ones, in rising order, gives the dense
 * product's results, at a cost that does not grow with the number of categories. The layer's matrix is kept
 * transposed, [features][padded units], so that one feature's weights lie together.
 */
#pragma once

#include "optimizer.h"

/* `matrix` is [units][features], as among a model's weights. */
FUNCTION void by_feature(const struct workspace *space, const float *matrix, float *table) {
    size_t features = space->widths[0];
    for (size_t unit = 0; unit < space->widths[1]; unit++)
        for (size_t feature = 0; feature < features; feature++)
            table[feature * padded(space->widths[1]) + unit] = matrix[unit * features + feature];
}

FUNCTION void by_unit(const struct workspace *space, const float *table, float *matrix) {
    size_t features = space->widths[0];
    for (size_t unit = 0; unit < space->widths[1]; unit++)
        for (size_t feature = 0; feature < features; feature++)
            matrix[unit * features + feature] = table[feature * padded(space->widths[1]) + unit];
}

/* From the chosen examples to the first hidden layer, in `values[1]`. */
FUNCTION void sparse_forward(struct workspace *space, const struct sparse *layer, const float *weights, size_t rows) {
    const struct examples *examples = layer->examples;
    size_t units = space->widths[1];
    size_t stride = padded(units);
    const float *biases = weights + units * space->widths[0];
    for (size_t row = 0; row < rows; row++) {
        const float *numbers = examples->numeric + (size_t)layer->chosen[row] * examples->numeric_columns;
        const int64_t *hot = examples->hot + (size_t)layer->chosen[row] * examples->hot_columns;
        for (size_t unit = 0; unit < stride; unit += LANES) {
            const float *table = layer->weights + unit;
            vector sum = unit + LANES <= units ? load(biases + unit)
                         : unit < units        ? load_first(biases + unit, units - unit)
                                               : splat(0);
            for (size_t column = 0; column < examples->numeric_columns; column++)
                sum = multiply_add(load(table + column * stride), splat(numbers[column]), sum);
            for (size_t column = 0; column < examples->hot_columns; column++)
                sum += load(table + (size_t)hot[column] * stride);
            store(space->by_row + row * stride + unit, greater(splat(0), sum));
        }
    }
    memset(space->by_row + rows * stride, 0, (padded(rows) - rows) * stride * sizeof(float));
    transpose(space->by_row, stride, padded(rows), units, space->values[1], space->stride);
}

/* Adds the chunk's gradient to that of the batch. With an `update`, it then moves the matrix, and begins anew. */
FUNCTION void sparse_gradient(struct workspace *space, const struct sparse *layer, size_t rows, const float *deltas,
                              const struct update *update) {
    const struct examples *examples = layer->examples;
    size_t stride = padded(space->widths[1]);
    transpose(deltas, space->stride, stride, rows, space->by_row, stride);
    for (size_t row = 0; row < rows; row++) {
        const float *numbers = examples->numeric + (size_t)layer->chosen[row] * examples->numeric_columns;
        const int64_t *hot = examples->hot + (size_t)layer->chosen[row] * examples->hot_columns;
        for (size_t unit = 0; unit < space->widths[1]; unit += LANES) {
            vector delta = load(space->by_row + row * stride + unit);
            for (size_t column = 0; column < examples->numeric_columns; column++) {
                float *sum = layer->gradient + column * stride + unit;
                store(sum, multiply_add(delta, splat(numbers[column]), load(sum)));
            }
            for (size_t column = 0; column < examples->hot_columns; column++) {
                float *sum = layer->gradient + (size_t)hot[column] * stride + unit;
                store(sum, load(sum) + delta);
            }
        }
    }
    if (!update)
        return;
    struct update own = *update;
    own.of.weights = layer->weights;
    own.of.first = layer->first;
    own.of.second = layer->second;
    move(&own, 0, layer->gradient, space->widths[0] * stride);
    memset(layer->gradient, 0, space->widths[0] * stride * sizeof(float));
}
