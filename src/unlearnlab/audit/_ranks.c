/* The counts of ranks.py, several times faster than numpy and equal to its results in every bit.
 *
 * It trusts its caller, ranks.py, and _ranks.pyi describes its functions.
 */
#define PY_SSIZE_T_CLEAN
#include <Python.h>
#include <stdint.h>
#include <string.h>

/* Scores are dealt into groups that fit in the cache, by the high bits of their order, which are called their cell. */
enum { CELL_SHIFT = 18, CELLS = 1 << (32 - CELL_SHIFT), GROUP_SIZE = 4096 };
enum { DIGIT_BITS = 11, DIGITS = 1 << DIGIT_BITS };
enum { LANES = 8 };

/* A score's order in the high half, and its position in the low half. */
typedef uint64_t entry;

/* A whole number that is ordered as the floats are, with −0 equal to 0. */
static uint32_t order_of(float score) {
    uint32_t bits;
    score += 0.0f;
    memcpy(&bits, &score, sizeof bits);
    return bits ^ (-(bits >> 31) | 0x80000000u);
}

/* Turns the sizes of consecutive parts into their starts. */
static void accumulate(uint32_t *sizes, size_t parts) {
    for (uint32_t part = 0, start = 0; part < parts; part++) {
        uint32_t size = sizes[part];
        sizes[part] = start;
        start += size;
    }
}

static uint32_t digit_of(entry each, uint32_t low, int place) {
    return ((uint32_t)(each >> 32) - low) >> (place * DIGIT_BITS) & (DIGITS - 1);
}

static inline void deal(const entry *from, entry *to, uint32_t count, uint32_t low, int place, uint32_t *next) {
    accumulate(next, DIGITS);
    for (uint32_t i = 0; i < count; i++) {
        entry each = from[i];
        to[next[digit_of(each, low, place)]++] = each;
    }
}

/* A radix sort of entries whose orders lie from `low` to `high`. It ends in `entries` or in `spare`, and says which. */
static const entry *sorted_group(entry *entries, entry *spare, uint32_t count, uint32_t low, uint32_t high) {
    uint32_t sizes[3][DIGITS] = {{0}};
    for (uint32_t i = 0; i < count; i++) {
        sizes[0][digit_of(entries[i], low, 0)]++;
        sizes[1][digit_of(entries[i], low, 1)]++;
    }
    deal(entries, spare, count, low, 0, sizes[0]);
    deal(spare, entries, count, low, 1, sizes[1]);
    if ((high - low) >> 2 * DIGIT_BITS == 0)
        return entries;
    for (uint32_t i = 0; i < count; i++)
        sizes[2][digit_of(entries[i], low, 2)]++;
    deal(entries, spare, count, low, 2, sizes[2]);
    return spare;
}

/* Positions below `side` are the first side's. Each score beats the other side's lower ones, and half of its equals.
 *
 * Earlier groups hold `lower` scores, of which `firsts` are the first side's. Returns that count after this group.
 */
static uint32_t count_wins(const entry *sorted, uint32_t count, uint32_t lower, uint32_t firsts, uint32_t side,
                           float *wins) {
    for (uint32_t start = 0, end; start < count; start = end) {
        uint32_t seconds = lower + start - firsts;
        uint32_t is_first = (uint32_t)sorted[start] < side;
        end = start + 1;
        if (end == count || sorted[end] >> 32 != sorted[start] >> 32) {
            wins[(uint32_t)sorted[start]] = (float)(firsts + (-is_first & (seconds - firsts))); /* with no branch */
            firsts += is_first;
            continue;
        }
        uint32_t tied = is_first;
        for (; end < count && sorted[end] >> 32 == sorted[start] >> 32; end++)
            tied += (uint32_t)sorted[end] < side;
        float beaten[2] = {(float)(2 * firsts + tied) / 2, (float)(2 * seconds + end - start - tied) / 2};
        for (uint32_t i = start; i < end; i++)
            wins[(uint32_t)sorted[i]] = beaten[(uint32_t)sorted[i] < side];
        firsts += tied;
    }
    return firsts;
}

static void all_wins(const float *scores, uint32_t count, entry *entries, entry *spare, float *wins) {
    uint32_t next[CELLS] = {0};
    for (uint32_t i = 0; i < count; i++)
        next[order_of(scores[i]) >> CELL_SHIFT]++;
    accumulate(next, CELLS);
    /* A group is named by its first cell, and its cells share that cell's place in `next`. */
    uint16_t group_of[CELLS];
    for (uint32_t cell = 0, group = 0; cell < CELLS; cell++) {
        group = next[cell] - next[group] < GROUP_SIZE ? group : cell;
        group_of[cell] = (uint16_t)group;
    }
    for (uint32_t i = 0; i < count; i++) {
        uint32_t order = order_of(scores[i]);
        entries[next[group_of[order >> CELL_SHIFT]]++] = (entry)order << 32 | i;
    }
    for (uint32_t cell = 0, start = 0, firsts = 0; cell < CELLS; cell++) {
        uint32_t group = group_of[cell];
        if (cell + 1 < CELLS && group_of[cell + 1] == group)
            continue;
        uint32_t size = next[group] - start;
        uint32_t high = ((cell + 1) << CELL_SHIFT) - 1;
        const entry *sorted = sorted_group(entries + start, spare, size, group << CELL_SHIFT, high);
        firsts = count_wins(sorted, size, start, firsts, count / 2, wins);
        start += size;
    }
}

/* Binary searches without branches, several at a time so that their reads overlap. There is at least one bar. */
static void search(const float *values, size_t count, const float *bars, size_t size, int32_t *below) {
    for (size_t start = 0; start < count; start += LANES) {
        float value[LANES];
        const float *low[LANES];
#pragma GCC unroll 8
        for (size_t lane = 0; lane < LANES; lane++) {
            value[lane] = values[start + lane < count ? start + lane : start];
            low[lane] = bars;
        }
        for (size_t left = size; left > 1; left -= left / 2)
#pragma GCC unroll 8
            for (size_t lane = 0; lane < LANES; lane++)
                low[lane] = low[lane][left / 2] < value[lane] ? low[lane] + left / 2 : low[lane];
#pragma GCC unroll 8
        for (size_t lane = 0; lane < LANES; lane++)
            if (start + lane < count)
                below[start + lane] = (int32_t)(low[lane] - bars) + (*low[lane] < value[lane]);
    }
}

static PyObject *released(Py_buffer *first, Py_buffer *second, Py_buffer *third) {
    PyBuffer_Release(first);
    PyBuffer_Release(second);
    PyBuffer_Release(third);
    Py_RETURN_NONE;
}

static PyObject *wins(PyObject *Py_UNUSED(module), PyObject *args) {
    Py_buffer scores, space, out;
    if (!PyArg_ParseTuple(args, "y*w*w*", &scores, &space, &out))
        return NULL;
    uint32_t count = (uint32_t)((size_t)scores.len / sizeof(float));
    entry *entries = space.buf;
    Py_BEGIN_ALLOW_THREADS
    all_wins(scores.buf, count, entries, entries + count, out.buf);
    Py_END_ALLOW_THREADS
    return released(&scores, &space, &out);
}

static PyObject *count_below(PyObject *Py_UNUSED(module), PyObject *args) {
    Py_buffer values, bars, out;
    if (!PyArg_ParseTuple(args, "y*y*w*", &values, &bars, &out))
        return NULL;
    search(values.buf, (size_t)values.len / sizeof(float), bars.buf, (size_t)bars.len / sizeof(float), out.buf);
    return released(&values, &bars, &out);
}

static PyMethodDef functions[] = {
    {"wins", wins, METH_VARARGS, NULL},
    {"count_below", count_below, METH_VARARGS, NULL},
    {NULL, NULL, 0, NULL},
};

static struct PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "_ranks", .m_methods = functions};

PyMODINIT_FUNC PyInit__ranks(void) {
    return PyModuleDef_Init(&definition);
}
