// What the kernels of all moves share. Offsets count elements, in 64 bits; `at` holds
// one for each operand, the destination's first.
//
// The program defines OPERANDS, their number; dst_bits and its width DST_WIDTH; INPUTS,
// the declarations of the sources and the parameters; SOURCE_k(at), the bits of source
// k at an offset; and EPILOGUE(READ), an expression that gives the destination's bits,
// in which READ(k) stands for those of source k.

#define ARGUMENTS                                                           \
    global const long *restrict table, long entry, long first, long nibble, \
    global dst_bits *dst, long dst_at INPUTS

// ---- Finding a work-group's share --------------------------------------------------

// One launch does a list of jobs, which starts at `entry` in the table. A job takes
// `groups` work-groups. Its Loops follow it, innermost first, and then whatever else
// its kernel needs to know: `length` numbers in all.
typedef struct { long groups, length, origins[OPERANDS], depth; } Job;
typedef struct { long extent, strides[OPERANDS]; } Loop;

// Sets `at` to where this work-group starts. Its number, read as mixed-radix digits, is
// its place in every loop; what is left over after the last one stays in `group`.
global const void *locate(global const long *jobs, long *group, long *at) {
    global const Job *job;
    while (job = (global const Job *)jobs, *group >= job->groups) {
        *group -= job->groups;
        jobs += job->length;
    }
    global const Loop *loop = (global const Loop *)(job + 1);
    for (int k = 0; k < OPERANDS; k++) at[k] = job->origins[k];
    for (int level = 0; level < job->depth; level++, loop++) {
        long step = *group % loop->extent;
        *group /= loop->extent;
        for (int k = 0; k < OPERANDS; k++) at[k] += step * loop->strides[k];
    }
    return loop;
}

// ---- Reading and writing elements --------------------------------------------------

#define FROM_MEMORY(k) SOURCE_##k(at[k + 1])

// A plain cast to a vector would need an address that is a multiple of its size. vloadn
// and vstoren do not, but PoCL carries those out a byte at a time for narrow types.
#define UNALIGNED(type, pointer) \
    (((global struct __attribute__((packed)) { type lanes; } *)(pointer))->lanes)

uchar nibble_at(global const uchar *bytes, long at) {
    return bytes[at >> 1] >> (at & 1) * 4 & 0xF;
}

// Two work-items must never write one byte. So unless each takes BOTH halves of its
// bytes, a kernel that writes a four-bit type is launched twice: for the low `nibble`
// of every byte, and then for the high one. `bits` is evaluated only by the byte's
// owner, since it may read the destination.
#if DST_WIDTH == 4
#define BOTH 2
#define PUT(at, bits)                                      \
    if (nibble == BOTH || nibble == ((dst_at + (at)) & 1)) \
    put_nibble(dst, dst_at + (at), bits)

void put_nibble(global uchar *bytes, long at, uchar bits) {
    uchar old = bytes[at >> 1];
    bytes[at >> 1] = at & 1 ? (old & 0x0F) | bits << 4 : (old & 0xF0) | bits;
}
#else
#define PUT(at, bits) dst[dst_at + (at)] = bits
#endif

// A store of a whole cache line that need not read it first. OpenCL C has no word for
// that, but Clang has; the driver's own locks order it before the kernel's end. Unless
// one of the two stores is volatile, LLVM merges them into a plain one.
#ifdef __clang__
typedef volatile dst_lanes __attribute__((aligned(1))) anywhere;
#define STREAM(place, value)                                              \
    if ((size_t)(dst + dst_at) % 64) *(global anywhere *)&place = value;  \
    else __builtin_nontemporal_store(value, (global dst_lanes *)(size_t)&place)
#else
#define STREAM(place, value) place = value
#endif
