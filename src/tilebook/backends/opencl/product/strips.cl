// The tables that both tiled kernels follow. With them, every product is
//
//     dst[batch, row, column] = the sum over k of a[batch, row, k] * b[batch, k, column]
//
// and an operand's offset is the sum of one entry for each index, whatever its layout.
// For a conv, a row is a pixel of the result, and k counts taps and channels. So only
// a tile of the im2col matrix ever exists.

#define STRIP 16  // indices

// If the entries rise evenly, `step` is their distance; a vector load can take 0 and 1.
typedef struct { long at[STRIP], step; } Offsets;

// A row's bits are the taps that fall in the padding, and those of a k are its own taps.
// If the two share a bit, that element of `a` counts as 0 and must not be read.
typedef struct { long bits[STRIP], any; } Masks;
#define FILLER 1      // a k that only fills its strip; every row has this bit
#define ENDS_GROUP 2  // a k after which the scales change; no row has it

typedef struct { Offsets of[OPERANDS]; Masks masks; } Strip;

// The Strips of the four indices follow. The last entry of each repeats to fill a strip.
typedef struct {
    long batches, rows, columns, depth, resume;
    long a_along_rows, b_along_columns, dst_along_rows;  // where neighbours in memory are
} Gemm;

typedef struct {
    global const Strip *rows, *columns, *depth;
    int height, width;  // less than a whole block at the edges
} Block;

long strips_for(long count) { return (count + STRIP - 1) / STRIP; }

#define MASK(strips, i) (strips)[(i) / STRIP].masks.bits[(i) % STRIP]

// at = from + the entries of index i.
void advance(long *at, const long *from, global const Strip *strips, int i) {
    UNROLL for (int k = 0; k < OPERANDS; k++)
        at[k] = from[k] + strips[i / STRIP].of[k].at[i % STRIP];
}

// The block of the result that a work-group computes. Its tables start at the block's
// corner, and `at` moves to its matrix of the batch.
Block find_block(global const Gemm *g, long group, long *at) {
    long down = (g->rows + BLOCK_ROWS - 1) / BLOCK_ROWS;
    long across = (g->columns + BLOCK_COLUMNS - 1) / BLOCK_COLUMNS;
    long top = group % down * BLOCK_ROWS, left = group / down % across * BLOCK_COLUMNS;
    long batch = group / down / across;
    global const Strip *batches = (global const Strip *)(g + 1);
    global const Strip *rows = batches + strips_for(g->batches);
    global const Strip *columns = rows + strips_for(g->rows);
    advance(at, at, batches + batch / STRIP, batch % STRIP);
    Block block = {
        rows + top / STRIP,
        columns + left / STRIP,
        columns + strips_for(g->columns),
        min(g->rows - top, (long)BLOCK_ROWS),
        min(g->columns - left, (long)BLOCK_COLUMNS),
    };
    return block;
}
