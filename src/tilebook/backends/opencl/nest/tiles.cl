// One loop nest, in the shape for a CPU. A work-item is a thread: it takes a panel of
// tiles that fits the cache, and moves each tile through vectors of 16 lanes.
//
// vectors.py writes two statements for the shape of the tile. FETCH loads each source's
// lines, and rearranges them into the VECTORS vectors of `in0`, `in1` and so on, in the
// destination's order. STORE writes `out` as rows, with zeros for their padding.

typedef struct { long at[OPERANDS]; } TileStart;  // where it starts within its panel
typedef struct { long tiles, lines[LINES]; } Panel;  // the Tiles follow

#define FROM_VECTORS(k) in##k[v]

kernel void tiles(ARGUMENTS) {
    long group = first + get_group_id(0), corner[OPERANDS], at[OPERANDS];
    global const Panel *panel = locate(table + entry, &group, corner);
    global const TileStart *tiles = (global const TileStart *)(panel + 1);
    global const long *lines = panel->lines;  // where each load and store starts in a tile

    for (int t = 0; t < panel->tiles; t++) {
        for (int k = 0; k < OPERANDS; k++) at[k] = corner[k] + tiles[t].at[k];
        FETCH;
        dst_lanes out[VECTORS];
        UNROLLED for (int v = 0; v < VECTORS; v++) out[v] = EPILOGUE(FROM_VECTORS);
        STORE;
    }
}
