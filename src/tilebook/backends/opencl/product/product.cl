// The general path of matmul, brgemm and conv. A work-item sums one element of the
// result, and works out every offset from its index.

#define MAX_DIMS 13

// An operand's offset along an axis: a stride, and for blocks and groups some Digits.
typedef struct { long stride, first, digits; } Along;
typedef struct { long place, extent, stride; } Digit;

// For the result's index i and tap t, a's index is i * stride + t * dilation - before,
// which is padding unless it is below `limit`. That of b is i * b_stride + t.
typedef struct {
    long size, taps, stride, dilation, before, limit, b_stride;
    Along of[OPERANDS];
} Dim;

// The Dims of the result follow, innermost first; then that of K; then all the Digits.
typedef struct {
    long items, dims, taps, resume;
    long column_dim, columns;  // which Dim counts columns, and how many a conv's group has
    long a_group, b_group;     // how far along K a scale reaches
} Product;

long offset(global const Along *along, global const Digit *digits, long i) {
    long at = i * along->stride;
    global const Digit *d = digits + along->first, *end = d + along->digits;
    for (; d < end; d++) at += i / d->place % d->extent * d->stride;
    return at;
}

kernel void product(ARGUMENTS) {
    long group = first + get_group_id(0), corner[OPERANDS], line[OPERANDS], at[OPERANDS];
    global const Product *p = locate(table + entry, &group, corner);
    global const Dim *dims = (global const Dim *)(p + 1), *depth = dims + p->dims;
    global const Digit *digits = (global const Digit *)(depth + 1);
    long item = group * get_local_size(0) + get_local_id(0), index[MAX_DIMS];
    if (item >= p->items) return;

    UNROLL for (int k = 0; k < FIRST_A; k++) at[k] = corner[k];
    for (int d = 0; d < p->dims; d++) {
        index[d] = item % dims[d].size;
        item /= dims[d].size;
        UNROLL for (int k = 0; k < FIRST_A; k++)
            at[k] += offset(&dims[d].of[k], digits, index[d]);
    }
    long first_channel = index[p->column_dim] / p->columns * depth->size;

    totals total = p->resume ? FROM_SCRATCH(FROM_MEMORY) : NOTHING;
    for (long tap = 0; tap < p->taps; tap++) {
        bool padding = false;
        long rest = tap;
        UNROLL for (int k = FIRST_A; k < OPERANDS; k++) line[k] = corner[k];
        for (int d = 0; d < p->dims && !padding; d++) {
            global const Dim *dim = dims + d;
            long t = 0;
            if (dim->taps > 1) t = rest % dim->taps, rest /= dim->taps;
            long i = index[d] * dim->stride + t * dim->dilation - dim->before;
            long j = index[d] * dim->b_stride + t;
            padding = i < 0 || i >= dim->limit;
            UNROLL for (int k = FIRST_A; k < OPERANDS; k++)
                line[k] += offset(&dim->of[k], digits, k < FIRST_B ? i : j);
        }
        if (padding) continue;

        number sum = 0, sum_of_a = 0;
        for (long c = 0; c < depth->size; c++) {
            long channel = first_channel + c;
            UNROLL for (int k = FIRST_A; k < OPERANDS; k++)
                at[k] = line[k] + offset(&depth->of[k], digits, k < FIRST_B ? channel : c);
            number a = FACTOR_A(FROM_MEMORY);
            sum += a * FACTOR_B(FROM_MEMORY);
            if (ADDS_OFFSETS) sum_of_a += a;
#if GROUPED
            long next = c + 1;
            if (next == depth->size || next % p->a_group == 0 || next % p->b_group == 0) {
                CLOSE_GROUP(total, sum, FROM_MEMORY);
                if (ADDS_OFFSETS) ADD_OFFSET(total, sum_of_a, FROM_MEMORY), sum_of_a = 0;
            }
#endif
        }
#if !GROUPED
        total += sum;
#endif
    }

#define FINISHED(k) FINISHED_##k(FROM_MEMORY, total)
    PUT(at[0], EPILOGUE(FINISHED));
}
