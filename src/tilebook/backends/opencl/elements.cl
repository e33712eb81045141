// Reading and writing one element. The program defines src_bits and dst_bits, their
// widths SRC_WIDTH and DST_WIDTH, and EPILOGUE, which leads from the one to the other.
// Offsets count elements, in 64 bits.

// What every kernel is given. Its loops are described by the numbers in `table` from
// `entry` on, and the work-item `first + get_global_id(0)` does its share of them.
#define ARGUMENTS                                                          \
    global dst_bits *dst, long dst_at, global const src_bits *src, long src_at, \
    global const long *table, long entry, long first, long nibble

dst_bits fetch(global const src_bits *src, long at) {
#if SRC_WIDTH == 4
    return EPILOGUE(src[at / 2] >> (at % 2 * 4) & 0xF);
#else
    return EPILOGUE(src[at]);
#endif
}

// Two work-items must never write one byte. So a kernel that writes a four-bit type is
// launched twice: for the low `nibble` of every byte, and then for the high one.
void put(global dst_bits *dst, long at, dst_bits bits, long nibble) {
#if DST_WIDTH == 4
    if (at % 2 != nibble) return;
    uchar byte = dst[at / 2];
    dst[at / 2] = nibble ? (byte & 0x0F) | bits << 4 : (byte & 0xF0) | bits;
#else
    dst[at] = bits;
#endif
}
