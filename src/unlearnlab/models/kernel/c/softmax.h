/* The softmax and the cross-entropy, on tables [classes][rows]. */
#pragma once

#include "elementary.h"

/* The softmax of `count` ≤ LANES rows is exp(logit − peak) / total. */
struct normalizer {
    vector peak;
    vector total;
};

INLINE struct normalizer softmax_of(const float *logits, size_t classes, size_t stride, size_t count, float *out) {
    vector peak = load_first(logits, count);
    for (size_t class = 1; class < classes; class++)
        peak = greater(load_first(logits + class * stride, count), peak);
    vector total = {0};
    for (size_t class = 0; class < classes; class++) {
        vector odds = exponential(load_first(logits + class * stride, count) - peak);
        store_first(out + class * stride, odds, count);
        total += odds;
    }
    for (size_t class = 0; class < classes; class++)
        store_first(out + class * stride, load_first(out + class * stride, count) / total, count);
    return (struct normalizer){peak, total};
}

INLINE void both_softmaxes(const float *logits, size_t classes, size_t stride, size_t count, float *probabilities,
                           float *logarithms) {
    struct normalizer by = softmax_of(logits, classes, stride, count, probabilities);
    vector log_total = logarithm(by.total);
    for (size_t class = 0; class < classes; class++) {
        vector logit = load_first(logits + class * stride, count);
        store_first(logarithms + class * stride, logit - by.peak - log_total, count);
    }
}

FUNCTION void softmax(const float *logits, size_t classes, size_t rows, float *probabilities, float *logarithms) {
    size_t row = 0;
    for (; row + LANES <= rows; row += LANES)
        both_softmaxes(logits + row, classes, rows, LANES, probabilities + row, logarithms + row);
    if (row < rows)
        both_softmaxes(logits + row, classes, rows, rows - row, probabilities + row, logarithms + row);
}

/* Writes `scale` times each row's gradient at the logits into the first table of deltas, and zeros for the padding.
 * Adds the rows' losses to `loss`, unless that is NULL. */
FUNCTION void cross_entropy(struct workspace *space, const int64_t *labels, size_t rows, float scale, double *loss) {
    size_t classes = space->widths[space->layers];
    size_t stride = space->stride;
    for (size_t row = 0; row < padded(rows); row += LANES) {
        const float *logits = space->values[space->layers] + row;
        float *deltas = space->deltas[0] + row;
        struct normalizer by = softmax_of(logits, classes, stride, LANES, deltas);
        int32_t own[LANES];
        for (size_t lane = 0; lane < LANES; lane++)
            own[lane] = row + lane < rows ? (int32_t)labels[row + lane] : -1;
        integers label;
        memcpy(&label, own, sizeof label);
        for (size_t class = 0; class < classes; class++) {
            vector error = load(deltas + class * stride) - choose(label == (int32_t)class, splat(1), splat(0));
            store(deltas + class * stride, choose(label < 0, splat(0), error * scale));
        }
        if (!loss)
            continue;
        vector log_total = logarithm(by.total);
        for (size_t lane = 0; lane < LANES && own[lane] >= 0; lane++)
            *loss += log_total[lane] - (logits[(size_t)own[lane] * stride + lane] - by.peak[lane]);
    }
}
