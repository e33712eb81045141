// The first step in finding scales: a reduction of one loop nest. The destination is the
// blocks' ranges, so it has stride 0 along each loop that stays within a block.
//
// A work-group takes a patch of two loops; `across` is the source's innermost. On a GPU,
// each row is shared by `team` neighbouring work-items. On a CPU the group is one
// work-item, which reads vectors of LANES.

typedef struct {
    Loop across, down;
    long width, height;  // of a patch
    long team;           // a power of two that divides the group's size
    long owned;          // each row of a patch is a whole block
} Patches;

#if LANES == 1
#define READ(k) SOURCE_0(from)
uint largest(uint x) { return x; }
#else
#define READ(k) UNALIGNED(src0_lanes, src0 + src0_at + from)
uint largest(uint16 x) {
    uint8 eight = max(x.lo, x.hi);
    uint4 four = max(eight.lo, eight.hi);
    uint2 two = max(four.lo, four.hi);
    return max(two.lo, two.hi);
}
#endif

kernel void ranges(ARGUMENTS) {
    long group = first + get_group_id(0), corner[OPERANDS];
    Patches p = *(global const Patches *)locate(table + entry, &group, corner);
    long patches_across = (p.across.extent + p.width - 1) / p.width;
    long left = group % patches_across * p.width, top = group / patches_across * p.height;
    long right = min(left + p.width, p.across.extent);
    long bottom = min(top + p.height, p.down.extent);
    int me = get_local_id(0), team = LANES > 1 ? 1 : p.team;
    int teams = get_local_size(0) / team;
    long start = left + me % team * LANES, step = team * LANES;
// The last vector of a row steps back, so that it ends at the edge.
#define OFFSET(k, x, y) \
    (corner[k] + min(x, p.across.extent - LANES) * p.across.strides[k] + (y) * p.down.strides[k])
#define INCLUDE(range, x, y)                                                  \
    {                                                                         \
        long from = OFFSET(1, x, y);                                          \
        floats value = EPILOGUE(READ);                                        \
        EACH_SIDE range[side] = max(range[side], reach(value, side));         \
    }

#if ALONG_ROWS  // a row lies in one block: its team folds their ranges in a tree
    local uint shared[MAX_GROUP][SIDES];
    for (long first_row = top; first_row < bottom; first_row += teams) {  // alike for all
        long y = first_row + me / team;
        uints range[SIDES] = {0};
        for (long x = start; x < right && y < bottom; x += step) INCLUDE(range, x, y);
        EACH_SIDE shared[me][side] = largest(range[side]);
        for (int apart = team / 2; apart > 0; apart /= 2) {
            barrier(CLK_LOCAL_MEM_FENCE);
            if (me % team < apart)
                EACH_SIDE shared[me][side] = max(shared[me][side], shared[me + apart][side]);
        }
        if (me % team == 0 && y < bottom) EACH_SIDE {
            if (p.owned) *RANGE(OFFSET(0, left, y)) = shared[me][side];
            else atomic_max(RANGE(OFFSET(0, left, y)), shared[me][side]);
        }
        barrier(CLK_LOCAL_MEM_FENCE);  // all have read, before the next rows overwrite
    }
#else  // a column lies in one block: each work-item keeps the ranges of up to HELD vectors
    uints held[HELD][SIDES];
    int count = (right - start + step - 1) / step;
    for (int h = 0; h < count; h++) EACH_SIDE held[h][side] = 0;
    for (long y = top + me / team; y < bottom; y += teams)
        for (int h = 0; h < count; h++) INCLUDE(held[h], start + h * step, y);
    for (int h = 0; h < count; h++)
        for (int lane = 0; lane < LANES; lane++) EACH_SIDE {
            long at = OFFSET(0, start + h * step, 0) + lane * p.across.strides[0];
            atomic_max(RANGE(at), ((uint *)&held[h][side])[lane]);
        }
#endif
}
