// A product in the shape for a CPU. A work-item is a thread, and its local memory is a
// scratch area that stays in the L2 cache. It computes a block of the result: for each
// stretch of K it packs a panel of `a` and one of `b`, whatever their types and layouts,
// as dense `number`s. The micro-kernel then sees nothing else.

#define BLOCK_STRIPS (BLOCK_COLUMNS / STRIP)
#define PANEL_STRIPS (PANEL_DEPTH / STRIP)

// ---- A strip of an operand, as one vector ------------------------------------------

uchar16 nibbles_at(global const uchar *bytes, long at) {
    uchar8 low = UNALIGNED(uchar8, bytes + (at >> 1));
    uchar8 high = UNALIGNED(uchar8, bytes + ((at + 1) >> 1));
    uchar16 halves = at & 1 ? (uchar16)(low >> 4, high) : (uchar16)(low, high >> 4);
    return halves.s08192a3b4c5d6e7f & (uchar)0xF;
}

#define ONE_WHOLE(at) src[at]
#define ONE_NIBBLE(at) nibble_at(src, at)
#define RUN_WHOLE(T, at) UNALIGNED(T##_lanes, src + at)
#define RUN_NIBBLE(T, at) nibbles_at(src, at)

// fetch_k reads source k with one load if it can, and else lane by lane. It leaves out
// the lanes whose bits are set in `hidden`.
#define DEFINE_FETCH(k, T, WIDTH)                                                          \
    T##_lanes fetch_##k(global const T##_bits *src, long at, global const Offsets *o,      \
                        int hidden) {                                                      \
        if (!hidden && o->step == 1) return RUN_##WIDTH(T, at + o->at[0]);                 \
        if (!hidden && o->step == 0) return (T##_lanes)ONE_##WIDTH(at + o->at[0]);         \
        union { T##_lanes all; T##_bits each[STRIP]; } lanes;                              \
        for (int i = 0; i < STRIP; i++)                                                    \
            lanes.each[i] = hidden >> i & 1 ? 0 : ONE_##WIDTH(at + o->at[i]);              \
        return lanes.all;                                                                  \
    }
EACH_SOURCE(DEFINE_FETCH)

#define FETCH(k, hidden) \
    fetch_##k(src##k, src##k##_at + at[k + 1], &strip->of[k + 1], hidden)
#define WHOLE_STRIP(k) FETCH(k, 0)
#define ALL_BUT_PADDING(k) FETCH(k, hidden)

#define LANE_NUMBERS (int16)(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15)

int hidden_lanes(global const Masks *masks, long padding) {
    int hidden = 0;
    if (masks->any & padding)
        for (int i = 0; i < STRIP; i++) hidden |= !!(masks->bits[i] & padding) << i;
    return hidden;
}

// ---- The micro-kernel --------------------------------------------------------------

// TILE_ROWS x 16 sums stay in registers. Each step loads one vector of b, and multiplies
// it by one number from each row of a.
void multiply(local const number *a, local const numbers *b, local numbers *sums,
              int depth) {
#pragma OPENCL FP_CONTRACT ON
    numbers tile[TILE_ROWS];
    UNROLL for (int i = 0; i < TILE_ROWS; i++) tile[i] = sums[i];
    for (int first = 0; first < depth; first += 4, a += 4, b += 4)
        UNROLL for (int k = 0; k < 4; k++)
            UNROLL for (int i = 0; i < TILE_ROWS; i++)
                tile[i] += a[i * PANEL_DEPTH + k] * b[k];
    UNROLL for (int i = 0; i < TILE_ROWS; i++) sums[i] = tile[i];
}

// ---- The loops around it -----------------------------------------------------------

// Runs the next statement for each row and each strip of columns, with `at` and `strip`.
#define EACH_VECTOR(from)                                     \
    for (int row = 0; row < block.height; row++)              \
        for (int v = (advance(at, from, block.rows, row), 0); \
             strip = block.columns + v, v < vectors; v++)

kernel void vector_tiles(ARGUMENTS) {
    local numbers a_panel[BLOCK_ROWS][PANEL_STRIPS], b_panel[BLOCK_STRIPS][PANEL_DEPTH];
    local totals total[BLOCK_STRIPS][BLOCK_ROWS];
#if GROUPED
    local numbers sum[BLOCK_STRIPS][BLOCK_ROWS];
#else
#define sum total
#endif
#if ADDS_OFFSETS
    number sum_of_a[BLOCK_ROWS] = {0};
#endif
    long group = first + get_group_id(0), corner[OPERANDS], at[OPERANDS];
    global const Gemm *g = locate(table + entry, &group, corner);
    Block block = find_block(g, group, corner);
    int vectors = strips_for(block.width);
    int height = (block.height + TILE_ROWS - 1) / TILE_ROWS * TILE_ROWS;  // in whole tiles
    global const Strip *strip, *end = block.depth + g->depth / STRIP;

    for (int row = 0; row < height; row++) {
        for (int v = 0; v < vectors; v++) sum[v][row] = 0, total[v][row] = NOTHING;
        if (row >= block.height)
            for (int s = 0; s < PANEL_STRIPS; s++) a_panel[row][s] = 0;
    }
    if (g->resume) EACH_VECTOR(corner) total[v][row] = FROM_SCRATCH(WHOLE_STRIP);

    for (global const Strip *panel = block.depth; panel < end;) {
        int strips = 1;
        while (strips < PANEL_STRIPS && panel + strips < end &&
               !(panel[strips - 1].masks.any & ENDS_GROUP))
            strips++;
        int depth = strips * STRIP;

        for (int row = 0; row < block.height; row++) {
            long padding = MASK(block.rows, row);
            advance(at, corner, block.rows, row);
            for (int s = 0; strip = panel + s, s < strips; s++) {
                int hidden = hidden_lanes(&strip->masks, padding);
                numbers a = FACTOR_A(ALL_BUT_PADDING);
                a_panel[row][s] = ((int16)hidden >> LANE_NUMBERS & 1) != 0 ? (numbers)0 : a;
            }
        }
        for (int k = 0; k < depth; k++) {
            bool filler = MASK(panel, k) & FILLER;
            advance(at, corner, panel, k);
            for (int v = 0; strip = block.columns + v, v < vectors; v++)
                b_panel[v][k] = filler ? (numbers)0 : FACTOR_B(WHOLE_STRIP);
        }

        // One strip of b stays in the L1 cache while the rows of a go by.
        for (int v = 0; v < vectors; v++)
            for (int row = 0; row < height; row += TILE_ROWS)
                multiply((local number *)a_panel[row], b_panel[v], &sum[v][row], depth);

#if ADDS_OFFSETS
        for (int row = 0; row < block.height; row++)
            for (int k = 0; k < depth; k++) sum_of_a[row] += ((local number *)a_panel[row])[k];
#endif

        panel += strips;
#if GROUPED
        if (panel[-1].masks.any & ENDS_GROUP) {
            long scales[OPERANDS];
            advance(scales, corner, panel - 1, 0);
            EACH_VECTOR(scales) CLOSE_GROUP(total[v][row], sum[v][row], WHOLE_STRIP);
#if ADDS_OFFSETS
            EACH_VECTOR(scales) ADD_OFFSET(total[v][row], (numbers)sum_of_a[row], WHOLE_STRIP);
            for (int row = 0; row < block.height; row++) sum_of_a[row] = 0;
#endif
        }
#endif
    }

#define FINISHED(k) FINISHED_##k(WHOLE_STRIP, total[v][row])
    EACH_VECTOR(corner) {
        union { dst_lanes all; dst_bits each[STRIP]; } lanes = {EPILOGUE(FINISHED)};
        global const Offsets *o = &strip->of[0];
        global dst_bits *line = dst + dst_at + at[0];
        if (o->step == 1)
            UNALIGNED(dst_lanes, line + o->at[0]) = lanes.all;
        else
            for (int i = 0; i < min(STRIP, block.width - v * STRIP); i++)
                line[o->at[i]] = lanes.each[i];
    }
}
