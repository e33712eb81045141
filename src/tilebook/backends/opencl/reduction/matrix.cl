// The source as a matrix. A row's number and a term's number are each read as
// mixed-radix digits, and each digit is a step along one Dim.

#define UNROLL _Pragma("unroll")
#define EACH_OPERAND UNROLL for (int k = 0; k < OPERANDS; k++)
#define MAX_WINDOWS 12  // a block of scales may have one on every axis

// Step i has the offset i * stride. At the end of a block of a layout or of scales that
// line has a Bend, which adds i / period * jump. There is none within a `run` of steps.
typedef struct { long size, run, first_bend, bends, strides[OPERANDS]; } Dim;
typedef struct { long period, jumps[OPERANDS]; } Bend;

// Output o and tap t read step o * stride + t * dilation - before, if there is one.
typedef struct { long taps, stride, dilation, before, after; } Window;

// The Windows follow; then the lead, which is the Dim whose rows a work-item takes
// several of; the other Dims of the rows; those of the terms; and all the Bends.
// Window w slides along term Dim w, and row Dim `first_window + w` counts its outputs.
typedef struct {
    long row_dims, term_dims, windows, first_window, length, counts_padding;
} Matrix;

#define WINDOWS(m) ((global const Window *)((m) + 1))
#define LEAD(m) ((global const Dim *)(WINDOWS(m) + (m)->windows))
#define ROW_DIMS(m) (LEAD(m) + 1)
#define TERM_DIMS(m) (ROW_DIMS(m) + (m)->row_dims)
#define BENDS(m) ((global const Bend *)(TERM_DIMS(m) + (m)->term_dims))

// Rows that follow each other along the lead, and so have the same window.
typedef struct {
    long at[OPERANDS], length;
    long first[MAX_WINDOWS], count[MAX_WINDOWS];  // the steps that each window reads
    float divisor;
    int rows;
} Block;

void advance(long *at, global const Matrix *m, global const Dim *dim, long steps) {
    EACH_OPERAND at[k] += steps * dim->strides[k];
    for (int b = 0; b < dim->bends; b++) {
        global const Bend *bend = BENDS(m) + dim->first_bend + b;
        EACH_OPERAND at[k] += steps / bend->period * bend->jumps[k];
    }
}

// Takes the lowest digit off a number. A division is slow, and often not needed.
long next_digit(long *number, long base) {
    long rest = *number < base ? 0 : *number / base, digit = *number - rest * base;
    *number = rest;
    return digit;
}

// How many of a window's taps lie less than `distance` from its first.
long taps_within(global const Window *window, long distance) {
    if (distance > (window->taps - 1) * window->dilation) return window->taps;
    return distance > 0 ? (distance + window->dilation - 1) / window->dilation : 0;
}

// A run of the lead is cut into blocks of `height` rows. Some at its end may have none.
Block find_block(global const Matrix *m, const long *origins, long number, long height) {
    Block block = {.length = m->windows ? 1 : m->length};
    block.divisor = block.length;
    EACH_OPERAND block.at[k] = origins[k];

    global const Dim *lead = LEAD(m);
    long in_run = next_digit(&number, (lead->run + height - 1) / height) * height;
    long row = next_digit(&number, (lead->size + lead->run - 1) / lead->run) * lead->run;
    block.rows = clamp(min(lead->run, lead->size - row) - in_run, 0L, height);
    advance(block.at, m, lead, row + in_run);

    for (int d = 0; d < m->row_dims; d++) {
        long step = next_digit(&number, ROW_DIMS(m)[d].size), w = d - m->first_window;
        advance(block.at, m, ROW_DIMS(m) + d, step);
        if (w < 0 || w >= m->windows) continue;
        global const Window *window = WINDOWS(m) + w;
        long start = step * window->stride - window->before, size = TERM_DIMS(m)[w].size;
        long skipped = taps_within(window, -start);
        block.first[w] = start + skipped * window->dilation;
        block.count[w] = taps_within(window, size - start) - skipped;
        block.length *= block.count[w];
        long padded = taps_within(window, size + window->after - start);
        block.divisor *= m->counts_padding ? padded : block.count[w];
    }
    if (number) block.rows = 0;  // the last work-group has more teams than there are blocks
    return block;
}

// Sets `at` to a term of the block's first row. Returns how many terms from there on
// lie at one stride.
long find_term(global const Matrix *m, const Block *block, long number, long *at) {
    long straight = 0;
    EACH_OPERAND at[k] = block->at[k];
    for (int d = 0; d < m->term_dims; d++) {
        global const Dim *dim = TERM_DIMS(m) + d;
        long count = m->windows ? block->count[d] : dim->size;
        long apart = m->windows ? WINDOWS(m)[d].dilation : 1;
        long digit = next_digit(&number, count);
        long step = (m->windows ? block->first[d] : 0) + digit * apart;
        advance(at, m, dim, step);
        if (d > 0) continue;
        straight = count - digit;
        if (dim->bends) straight = min(straight, (dim->run - 1 - step % dim->run) / apart + 1);
    }
    return straight;
}
