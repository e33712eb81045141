// A shuffle of a blocked axis, in the shape for a GPU. No stride walks the sources, so
// a table says where each lane of a block comes from. A work-group writes one block of
// the axis at many places, and neighbouring work-items take neighbouring lanes.

typedef struct { long at[OPERANDS]; } Offsets;
// The Offsets of each place follow, and then those of each lane that is not padding.
typedef struct { long places, block, copies; } Gather;

kernel void gather(ARGUMENTS) {
    long group = first + get_group_id(0), corner[OPERANDS], at[OPERANDS];
    global const Gather *g = locate(table + entry, &group, corner);
    global const Offsets *places = (global const Offsets *)(g + 1);
    global const Offsets *lanes = places + g->places;
    int block = g->block, copies = g->copies, count = g->places * block;

    for (int i = get_local_id(0); i < count; i += get_local_size(0)) {
        int place = i / block, lane = i % block;
        for (int k = 0; k < OPERANDS; k++)
            at[k] = corner[k] + places[place].at[k] + lanes[min(lane, copies - 1)].at[k];
        PUT(corner[0] + places[place].at[0] + lane, lane < copies ? EPILOGUE(FROM_MEMORY) : 0);
    }
}
