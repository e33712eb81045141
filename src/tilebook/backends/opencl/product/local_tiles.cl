// A product in the shape for a GPU. A work-group of SIDE x SIDE items computes a block
// of the result. For each strip of K it copies a slice of `a` and one of `b` to local
// memory, so each element is read from global memory once for a whole line of the block.
// Each item then keeps TILE x TILE sums in registers, so each read of local memory feeds
// TILE multiplications.

#define ITEMS (SIDE * SIDE)
#define BLOCK (SIDE * TILE)  // BLOCK_ROWS and BLOCK_COLUMNS
#define EACH(i) UNROLL for (int i = 0; i < TILE; i++)

// Sets `at` to an item's element (i, j), if there is one. An item's rows and columns lie
// SIDE apart, so that neighbouring items use neighbouring banks and addresses.
#define AT_ELEMENT(from, i, j)                                          \
    (y + i * SIDE < block.height && x + j * SIDE < block.width &&       \
     (advance(at, from, block.rows, y + i * SIDE),                      \
      advance(at, at, block.columns, x + j * SIDE), true))

kernel void local_tiles(ARGUMENTS) {
    // The spare column spreads the banks when neighbouring items go along K.
    local number a_slice[STRIP][BLOCK + 1], b_slice[STRIP][BLOCK + 1];
    long group = first + get_group_id(0), corner[OPERANDS], at[OPERANDS];
    global const Gemm *g = locate(table + entry, &group, corner);
    Block block = find_block(g, group, corner);
    int item = get_local_id(0), near = item % SIDE, far = item / SIDE;
    int y = g->dst_along_rows ? near : far, x = g->dst_along_rows ? far : near;
    bool a_along_rows = g->a_along_rows, b_along_columns = g->b_along_columns;

    totals total[TILE][TILE];
    EACH(i) EACH(j) total[i][j] = NOTHING;
    EACH(i) EACH(j) if (g->resume && AT_ELEMENT(corner, i, j))
        total[i][j] = FROM_SCRATCH(FROM_MEMORY);
#if GROUPED
    number sum[TILE][TILE] = {{0}}, sum_of_a[TILE] = {0};
#else
#define sum total
#endif

    // Every item goes round as often, so all of them reach each barrier.
    global const Strip *end = block.depth + g->depth / STRIP;
    for (global const Strip *strip = block.depth; strip < end; strip++) {
        // Neighbouring items copy neighbours in memory, whichever way those lie.
        for (int n = item; n < BLOCK * STRIP; n += ITEMS) {
            int row = a_along_rows ? n % BLOCK : n / STRIP;
            int k = a_along_rows ? n / BLOCK : n % STRIP;
            number value = 0;
            if (row < block.height && !(MASK(block.rows, row) & MASK(strip, k))) {
                advance(at, corner, block.rows, row);
                advance(at, at, strip, k);
                value = FACTOR_A(FROM_MEMORY);
            }
            a_slice[k][row] = value;
        }
        for (int n = item; n < BLOCK * STRIP; n += ITEMS) {
            int column = b_along_columns ? n % BLOCK : n / STRIP;
            int k = b_along_columns ? n / BLOCK : n % STRIP;
            number value = 0;
            if (column < block.width && !(MASK(strip, k) & FILLER)) {
                advance(at, corner, block.columns, column);
                advance(at, at, strip, k);
                value = FACTOR_B(FROM_MEMORY);
            }
            b_slice[k][column] = value;
        }
        barrier(CLK_LOCAL_MEM_FENCE);

        for (int k = 0; k < STRIP; k++) {
#pragma OPENCL FP_CONTRACT ON
            number a[TILE], b[TILE];
            EACH(i) a[i] = a_slice[k][y + i * SIDE];
            EACH(j) b[j] = b_slice[k][x + j * SIDE];
            EACH(i) EACH(j) sum[i][j] += a[i] * b[j];
#if ADDS_OFFSETS
            EACH(i) sum_of_a[i] += a[i];
#endif
        }
#if GROUPED
        if (strip->masks.any & ENDS_GROUP) {
            long scales[OPERANDS];
            advance(scales, corner, strip, 0);
            EACH(i) EACH(j) if (AT_ELEMENT(scales, i, j)) {
                CLOSE_GROUP(total[i][j], sum[i][j], FROM_MEMORY);
                if (ADDS_OFFSETS) ADD_OFFSET(total[i][j], sum_of_a[i], FROM_MEMORY);
            }
            EACH(i) sum_of_a[i] = 0;
        }
#endif
        barrier(CLK_LOCAL_MEM_FENCE);  // before the slices are overwritten
    }

    // Registers cannot be indexed. A copy lets the epilogue be a loop, and compiled once.
    totals finished[TILE * TILE];
    EACH(i) EACH(j) finished[i * TILE + j] = total[i][j];
#define FINISHED(k) FINISHED_##k(FROM_MEMORY, finished[n])
    for (int n = 0; n < TILE * TILE; n++) {
        int i = n / TILE, j = n % TILE;
        if (AT_ELEMENT(corner, i, j)) {
            PUT(at[0], EPILOGUE(FINISHED));
        }
    }
}
