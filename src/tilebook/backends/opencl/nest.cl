// One loop nest. A row is the innermost loop: `copies` elements, then `zeros` of
// padding. Each work-item takes up to `batch` steps of one row.

typedef struct { long extent, src, dst; } Loop;

typedef struct {
    long items, batch;
    long src, dst;  // where the loops start
    long copies, zeros, src_step, dst_step;
    long depth;  // this many outer Loops follow, innermost first
} Nest;

kernel void nest(ARGUMENTS) {
    global const Nest *n = (global const Nest *)(table + entry);
    global const Loop *loops = (global const Loop *)(n + 1);
    long item = first + get_global_id(0);
    if (item >= n->items) return;

    // The item's number, read as mixed-radix digits, is its place in every loop.
    long length = n->copies + n->zeros, batches = (length + n->batch - 1) / n->batch;
    long i = item % batches * n->batch, stop = min(i + n->batch, length);
    long row = item / batches, from = src_at + n->src, to = dst_at + n->dst;
    for (int level = 0; level < n->depth; level++) {
        long step = row % loops[level].extent;
        row /= loops[level].extent;
        from += step * loops[level].src;
        to += step * loops[level].dst;
    }

    long copies = min(stop, n->copies), src_step = n->src_step, dst_step = n->dst_step;
    for (; i < copies; i++)
        put(dst, to + i * dst_step, fetch(src, from + i * src_step), nibble);
    for (; i < stop; i++)
        put(dst, to + i * dst_step, 0, nibble);
}
