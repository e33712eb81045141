// One loop nest. A row is the innermost loop: `copies` elements, then `zeros` of
// padding. Each work-item takes up to `batch` steps of one row.

typedef struct { long extent, strides[OPERANDS]; } Loop;

typedef struct {
    long items, batch, copies, zeros;
    long origins[OPERANDS], steps[OPERANDS];  // where the loops start; the row's strides
    long depth;                               // this many outer Loops follow, innermost first
} Nest;

kernel void nest(ARGUMENTS) {
    global const Nest *n = (global const Nest *)(table + entry);
    global const Loop *loops = (global const Loop *)(n + 1);
    long item = first + get_global_id(0);
    if (item >= n->items) return;

    // The item's number, read as mixed-radix digits, is its place in every loop.
    long length = n->copies + n->zeros, batches = (length + n->batch - 1) / n->batch;
    long i = item % batches * n->batch, stop = min(i + n->batch, length);
    long row = item / batches, at[OPERANDS], steps[OPERANDS];
    for (int k = 0; k < OPERANDS; k++) {
        steps[k] = n->steps[k];
        at[k] = n->origins[k] + i * steps[k];
    }
    for (int level = 0; level < n->depth; level++) {
        long step = row % loops[level].extent;
        row /= loops[level].extent;
        for (int k = 0; k < OPERANDS; k++) at[k] += step * loops[level].strides[k];
    }

    for (long copies = min(stop, n->copies); i < copies; i++) {
        PUT(at[0], EPILOGUE(at));
        for (int k = 0; k < OPERANDS; k++) at[k] += steps[k];
    }
    for (; i < stop; i++, at[0] += steps[0]) {
        PUT(at[0], 0);
    }
}
