// A work-item takes one query, and up to VECTORS vectors of its result. It goes through
// the keys a block at a time, and keeps the three things of the online softmax: the
// highest score so far, the sum of exp(score - top), and the values with those weights.
//
// The program defines LANES, VECTORS and BLOCK; for each operand X, X_bits, X_lanes and
// X_convert; and MASKED, k_SCALED and v_SCALED. Offsets and strides count elements.

// As in lowering/attention.py. The table has a Job, an Access for each operand, and an
// Axis for each digit of a head's number.
enum { OUT, Q, K, V, MASK, K_SCALES, V_SCALES, OPERANDS };
typedef struct { long items, queries, keys, features, width, sharing, causal, depth; } Job;
typedef struct { long origin, member, position, feature, group; } Access;
typedef struct { long extent, strides[OPERANDS]; } Axis;

#define UNALIGNED(type, pointer) \
    (((global struct __attribute__((packed)) { type lanes; } *)(pointer))->lanes)

// read_X gives a vector of a line as f32. Lanes past the `left` elements hold zeros.
#define READER(X)                                                          \
    floats read_##X(global const X##_bits *at, long left) {                \
        if (left >= LANES) return X##_convert(UNALIGNED(X##_lanes, at));   \
        X##_bits some[LANES];                                              \
        for (int n = 0; n < LANES; n++) some[n] = n < left ? at[n] : 0;    \
        return X##_convert(WIDE(vload)(0, some));                          \
    }
READER(q)
READER(k)
READER(v)

#define SCALED(X, WHICH, x, key, d)                                           \
    (X##_SCALED ? (x) * X##_scales[at[WHICH] + (key) * access[WHICH].position \
        + (d) / (int)access[WHICH].group * access[WHICH].feature] : (x))

float sum_of(floats x) {
    float8 eight = x.lo + x.hi;
    float4 four = eight.lo + eight.hi;
    return (four.x + four.z) + (four.y + four.w);
}

kernel void flash(
    global const long *restrict table, long first, float scale,
    global out_bits *out, long out_at,
    global const q_bits *q, long q_at,
    global const k_bits *k, long k_at,
    global const v_bits *v, long v_at,
    global const mask_bits *mask, long mask_at,
    global const float *k_scales, long k_scales_at,
    global const float *v_scales, long v_scales_at
) {
    Job job = *(global const Job *)table;
    global const Access *access = (global const Access *)((global const Job *)table + 1);
    global const Axis *axes = (global const Axis *)(access + OPERANDS);
    long item = first + get_global_id(0);
    if (item >= job.items) return;

    // The item's number, read as mixed-radix digits, says which query is its own.
    int stretches = (job.width + VECTORS * LANES - 1) / (VECTORS * LANES);
    int start = item % stretches * VECTORS * LANES;
    int width = min(job.width - start, (long)VECTORS * LANES), features = job.features;
    item /= stretches;
    long member = item % job.sharing, position = item / job.sharing % job.queries;
    long head = item / job.sharing / job.queries;
    long at[OPERANDS] = {out_at, q_at, k_at, v_at, mask_at, k_scales_at, v_scales_at};
    for (int x = 0; x < OPERANDS; x++) {
        at[x] += access[x].origin;
        if (x == OUT || x == Q || x == MASK)
            at[x] += member * access[x].member + position * access[x].position;
    }
    for (int axis = 0; axis < job.depth; head /= axes[axis++].extent)
        for (int x = 0; x < OPERANDS; x++)
            at[x] += head % axes[axis].extent * axes[axis].strides[x];

    // Not -inf, or a hidden key would give exp(-inf + inf), which is NaN.
    float top = -FLT_MAX, total = 0;
    floats mixed[VECTORS];
    for (int n = 0; n < VECTORS; n++) mixed[n] = 0;
    long seen = job.keys - job.causal * (job.queries - 1 - position);
    for (long key = 0; key < seen; key += BLOCK) {
        int count = min(seen - key, (long)BLOCK);
        float weights[BLOCK], before = top;
        for (int j = 0; j < count; j++) {
            global const k_bits *line = k + at[K] + (key + j) * access[K].position;
            floats products = 0;
            for (int d = 0; d < features; d += LANES) {
                floats x = SCALED(k, K_SCALES, read_k(line + d, features - d), key + j, d);
                products = fma(read_q(q + at[Q] + d, features - d) * scale, x, products);
            }
            float score = sum_of(products);
#if MASKED
            mask_bits bits = mask[at[MASK] + (key + j) * access[MASK].feature];
            float bias = mask_convert((mask_lanes)bits).s0;
            score = bias == -INFINITY ? bias : score + bias;
#endif
            weights[j] = score;
            top = score > top ? score : top;
        }

        for (int j = count; j < BLOCK; j++) weights[j] = -INFINITY;
        floats sums = 0;
        for (int n = 0; n < BLOCK / LANES; n++) {
            floats some = exp(WIDE(vload)(n, weights) - top);
            WIDE(vstore)(some, n, weights);
            sums += some;
        }
        float fade = exp(before - top);
        total = total * fade + sum_of(sums);

        for (int d = 0; d < width; d += LANES) {
            global const v_bits *line = v + at[V] + key * access[V].position + start + d;
            floats sum = 0;
            for (int j = 0; j < count; j++) {
                floats x = read_v(line + j * access[V].position, width - d);
                sum = fma((floats)weights[j], SCALED(v, V_SCALES, x, key + j, start + d), sum);
            }
            mixed[d / LANES] = mixed[d / LANES] * fade + sum;
        }
    }

    for (int d = 0; d < width; d += LANES) {
        out_bits some[LANES];
        WIDE(vstore)(out_convert(total == 0 ? (floats)0 : mixed[d / LANES] / total), 0, some);
        for (int n = 0; n < min(width - d, LANES); n++) out[at[OUT] + start + d + n] = some[n];
    }
}
