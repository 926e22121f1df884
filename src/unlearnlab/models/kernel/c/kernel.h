/* What the Python module asks of a path, which is the kernel compiled for one instruction set.
 *
 * Nothing in C checks a shape or an index. calls.py has done that.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Rows pass through a network this many at a time, so that a batch of any size stays in the cache. */
enum { CHUNK = 128 };

/* The floats in the widest vector. Every path pads to it, so that all of them add the same numbers. */
enum { WIDEST = 16 };

static inline size_t padded(size_t count) {
    return (count + WIDEST - 1) / WIDEST * WIDEST;
}

static inline size_t least(size_t one, size_t other) {
    return one < other ? one : other;
}

/* The floats from one line of a table to the next. It is an odd number of cache lines, since lines that lie a power
 * of two apart would compete for the same few places in the cache. */
static inline size_t stride_for(size_t columns) {
    return padded(columns) | WIDEST;
}

/* A perceptron's shape, and the memory in which one model at a time works.
 *
 * A model's weights are one flat row: for each layer its matrix [outputs][inputs], and then its biases.
 * Activations are tables [units][rows], so a vector holds one unit's values for several rows.
 */
struct workspace {
    size_t layers;
    size_t *widths;   /* [layers + 1], from the features to the classes */
    size_t *offsets;  /* [layers + 1]: where each layer's weights begin, and where the last one's end */
    size_t stride;    /* of the tables of activations and deltas */
    float **values;   /* [layers + 1] tables: each layer's input, and then the logits */
    float *deltas[2]; /* the loss's gradient at one layer's output, and at its input */
    float *by_row;    /* a table [rows][units] */

    /* `interrupted(caller)` is asked after every so much work. Once it says yes, the path returns early. */
    bool (*interrupted)(void *caller);
    void *caller;
    size_t work;
    bool stopped;
};

/* One model's optimiser. */
struct optimizer {
    bool adam;
    bool decoupled; /* whether the decay shrinks the weights themselves, as in AdamW, or is added to the gradient */
    double rate;
    double momentum;
    double weight_decay;
    int64_t step; /* counted from 1 */
    float *weights;
    float *first;             /* Adam's mean gradient, or SGD's velocity */
    float *second;            /* Adam's mean squared gradient */
    const uint8_t *trainable; /* 1 for each weight that may move; NULL if all may */
};

/* Encoded rows. A row's features are its numbers, followed by zeros with a one at each of its `hot` places. */
struct examples {
    const float *numeric;
    size_t numeric_columns;
    const int64_t *hot;
    size_t hot_columns;
};

/* The first layer, where it is computed from the examples as they are. See sparse.h. */
struct sparse {
    const struct examples *examples;
    const int64_t *chosen; /* [rows]: the examples of the chunk at hand */
    float *weights;        /* [features][padded units]; and so are the next three, which only training needs */
    float *first;
    float *second;
    float *gradient;
};

/* Some consecutive steps of one model's training. They begin with an epoch. */
struct epochs {
    const int64_t *index;  /* [rows]: the model's rows among the examples */
    const int64_t *labels; /* [rows] */
    const float *targets;  /* [rows], in place of the labels for a regression; otherwise NULL */
    const int64_t *orders; /* [epochs][rows]: each epoch's order of those rows */
    size_t rows;
    size_t batch_size;
    const double *rates; /* [steps]: the learning rates */
    size_t steps;
};

/* A row's loss is its cross-entropy, or its squared error if it has a target in place of a label. */
enum loss {
    MEAN_LOSS,
    SQUARED_PER_ROW, /* the sum of the squares of each row's own gradient */
    GIVEN_DELTAS,    /* any loss, whose gradient at the logits the caller has worked out */
};

/* One model's batch. */
struct batch {
    const float *x; /* [rows][features] */
    size_t rows;
    enum loss loss;
    const int64_t *labels; /* [rows] */
    const float *targets;  /* [rows], in place of the labels for a regression; otherwise NULL */
    const float *deltas;   /* [rows][classes], in place of either for GIVEN_DELTAS */
};

struct path {
    /* `gradient` is scratch memory with room for all the weights. `sparse` may be NULL. */
    void (*train)(struct workspace *, const struct examples *, const struct epochs *, struct optimizer, float *gradient,
                  struct sparse *sparse);
    /* Writes the values [rows][units] that leave the first `depth` layers. */
    void (*read)(struct workspace *, const float *weights, const struct batch *, size_t depth, float *out);
    /* As `read`, for the `rows` examples at `index`. `depth` is at least 1. */
    void (*read_sparse)(struct workspace *, const float *weights, struct sparse *, const int64_t *index, size_t rows,
                        size_t depth, float *out);
    /* Returns the mean loss, if the batch has labels or targets. */
    float (*differentiate)(struct workspace *, const float *weights, const struct batch *, float *gradient);
    void (*step)(const struct optimizer *, const float *gradient, size_t size);
    /* All three tables are [classes][rows]. */
    void (*softmax)(const float *logits, size_t classes, size_t rows, float *probabilities, float *logarithms);
};

extern const struct path avx512_path;
extern const struct path avx2_path;
extern const struct path portable_path;
