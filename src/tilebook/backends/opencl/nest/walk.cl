// The general path. A work-item takes one place in the destination, finds the index
// that belongs there, and finds where each source keeps that index.

#define MAX_AXES 13  // twelve, and one for the words of a wide element

typedef struct { long extent, axis, place, stride; } Wheel;
typedef struct { long place, extent, stride; } Digit;
typedef struct { long start, shuffled, digits; } Source;
typedef struct { long first, start, size, padding, groups; Source of[OPERANDS - 1]; } Axis;

// The Wheels follow, innermost first; then the Axes; then their sources' Digits.
typedef struct { long items, wheels, axes; } Walk;

kernel void walk(ARGUMENTS) {
    long group = first + get_group_id(0), at[OPERANDS];
    global const Walk *w = locate(table + entry, &group, at);
    global const Wheel *wheels = (global const Wheel *)(w + 1);
    global const Axis *axes = (global const Axis *)(wheels + w->wheels);
    global const Digit *digit = (global const Digit *)(axes + w->axes);
    long item = group * get_local_size(0) + get_local_id(0);
    if (item >= w->items) return;

    long index[MAX_AXES];
    for (int a = 0; a < w->axes; a++) index[a] = axes[a].first - axes[a].start;
    for (int k = 0; k < w->wheels; k++) {
        long turns = item % wheels[k].extent;
        item /= wheels[k].extent;
        index[wheels[k].axis] += turns * wheels[k].place;
        at[0] += turns * wheels[k].stride;
    }

    bool padding = false;
    for (int a = 0; a < w->axes; a++) {
        long i = index[a], size = axes[a].size, groups = axes[a].groups;
        if (i < 0 || i >= size + axes[a].padding) return;  // another input's place
        padding |= i >= size;
        long shuffled = groups > 1 ? i % groups * (size / groups) + i / groups : i;
        for (int k = 1; k < OPERANDS; k++) {
            Source source = axes[a].of[k - 1];
            long j = source.start + (source.shuffled ? shuffled : i);
            for (int d = 0; d < source.digits; d++, digit++)
                at[k] += j / digit->place % digit->extent * digit->stride;
        }
    }
    PUT(at[0], padding ? 0 : EPILOGUE(FROM_MEMORY));
}
