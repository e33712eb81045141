// Reading and writing one element. Offsets count elements, in 64 bits; `at` holds one
// for each operand, the destination's first.
//
// The program defines OPERANDS, their number; dst_bits and its width DST_WIDTH; INPUTS,
// the declarations of the sources and the parameters; and EPILOGUE(at), an expression
// that reads the sources and gives the destination's bits.

// What every kernel is given. Its loops are described by the numbers in `table` from
// `entry` on, and the work-item `first + get_global_id(0)` does its share of them.
#define ARGUMENTS                                                  \
    global const long *table, long entry, long first, long nibble, \
    global dst_bits *dst, long dst_at INPUTS

uchar nibble_at(global const uchar *bytes, long at) {
    return bytes[at / 2] >> (at % 2 * 4) & 0xF;
}

// Two work-items must never write one byte. So a kernel that writes a four-bit type is
// launched twice: for the low `nibble` of every byte, and then for the high one.
// `bits` is evaluated only by the byte's owner, since it may read the destination.
#if DST_WIDTH == 4
#define PUT(at, bits) \
    if ((dst_at + (at)) % 2 == nibble) put_nibble(dst + (dst_at + (at)) / 2, bits, nibble)

void put_nibble(global uchar *byte, uchar bits, long high) {
    *byte = high ? (*byte & 0x0F) | bits << 4 : (*byte & 0xF0) | bits;
}
#else
#define PUT(at, bits) dst[dst_at + (at)] = bits
#endif
