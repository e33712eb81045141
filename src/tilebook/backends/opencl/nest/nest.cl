// One loop nest, in the shape for a GPU. A work-group takes a patch of two loops:
// `across`, the destination's innermost, and `down`. Neighbouring work-items take
// neighbouring elements across, so that their accesses coalesce into whole cache lines.
//
// If a source has its neighbours along `down` instead, the program defines STAGED as its
// number. The group first copies that source's patch to local memory, with neighbouring
// work-items going down, and so both sides of the transpose are coalesced.

typedef struct {
    Loop across, down;
    long copies;                 // the rest of `across` is padding
    long log_width, log_height;  // of a patch
    long pitch;                  // of its columns in local memory, chosen to spread the banks
} Patches;

#define RUN (DST_WIDTH == 4 ? 2 : 1)  // a work-item writes at least a byte

kernel void nest(ARGUMENTS) {
    long group = first + get_group_id(0), corner[OPERANDS], at[OPERANDS];
    Patches p = *(global const Patches *)locate(table + entry, &group, corner);
    int log_width = p.log_width, width = 1 << log_width;
    int log_height = p.log_height, height = 1 << log_height;
    long patches_across = (p.across.extent + width - 1) >> log_width;
    long left = group % patches_across * width, top = group / patches_across * height;
    for (int k = 0; k < OPERANDS; k++)
        corner[k] += left * p.across.strides[k] + top * p.down.strides[k];
    // At the edges a patch is cut short. No work-item may leave before the barrier.
    int columns = min(p.across.extent - left, (long)width);
    int copies = clamp(p.copies - left, 0L, (long)width);
    int rows = min(p.down.extent - top, (long)height);
#define OFFSET(k) (corner[k] + x * p.across.strides[k] + y * p.down.strides[k])

#ifdef STAGED
    local staged_bits patch[LOCAL_ELEMENTS];
    int pitch = p.pitch;
    for (int i = get_local_id(0); i < copies * height; i += get_local_size(0)) {
        int x = i >> log_height, y = i & (height - 1);
        if (y < rows) patch[x * pitch + y] = STAGED_SOURCE(OFFSET(STAGED + 1));
    }
    barrier(CLK_LOCAL_MEM_FENCE);
#define READ(k) (k == STAGED ? (src##k##_bits)patch[x * pitch + y] : FROM_MEMORY(k))
#else
#define READ(k) FROM_MEMORY(k)
#endif

    for (int i = RUN * get_local_id(0); i < rows * width; i += RUN * get_local_size(0)) {
        for (int j = i; j < i + RUN; j++) {
            int y = j >> log_width, x = j & (width - 1);
            if (x >= columns || y >= rows) continue;
            for (int k = 0; k < OPERANDS; k++) at[k] = OFFSET(k);
            PUT(at[0], x < copies ? EPILOGUE(READ) : 0);
        }
    }
}
