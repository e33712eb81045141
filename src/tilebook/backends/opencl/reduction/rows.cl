// Reduce, pooling, softmax and the norms. A team of work-items finds the statistics of
// a block of rows. It then writes one result for each row, or, if the formula MAPS, one
// for each term.
//
// On a GPU a block is one row, and a value is a scalar. On a CPU the team is a single
// work-item, which holds up to HELD vectors. Their LANES lie ALONG a row, or across rows.

// As in shares.py. Rows that are cut into slices take a launch for each `phase`: phase s
// leaves each slice's total of statistic s in source 0, and the last phase writes.
typedef struct { long along, height, blocks, team, piece, slices, phase, eps, p; } Shares;
#define ALL_PHASES -1

#define TERMS_IN_VECTOR (ALONG ? LANES : 1)
#define ROWS_IN_VECTOR (ALONG ? 1 : LANES)

// ---- A vector has `live` lanes, from offset `at` on ----------------------------------

#if LANES == 1
#define READ(k) FROM_MEMORY(k)
#define WRITE(lanes) PUT(at[0], lanes)
#else
// Lanes that are not all there, or not neighbours, are moved one by one.
#define LOADER(k)                                                                       \
    src##k##_lanes load_source_##k(                                                     \
        global const src##k##_bits *src##k, long src##k##_at, long stride, int live     \
    ) {                                                                                 \
        if (stride == 1 && live == LANES && !IS_PACKED_##k)                             \
            return UNALIGNED(src##k##_lanes, src##k + src##k##_at);                     \
        if (stride == 0) return (src##k##_lanes)SOURCE_##k(0);                          \
        src##k##_lanes v = 0;                                                           \
        for (int i = 0; i < live; i++) ((src##k##_bits *)&v)[i] = SOURCE_##k(i * stride); \
        return v;                                                                       \
    }
EACH_SOURCE(LOADER)

void store_lanes(global dst_bits *to, long stride, int live, dst_lanes v) {
    if (stride == 1 && live == LANES) UNALIGNED(dst_lanes, to) = v;
    else for (int i = 0; i < live; i++) to[i * stride] = ((dst_bits *)&v)[i];
}

#define LANE_STRIDE(k) (ALONG ? term_strides[k] : row_strides[k])
#define READ(k) load_source_##k(src##k, src##k##_at + at[k + 1], LANE_STRIDE(k + 1), live)
#define WRITE(lanes) store_lanes(dst + dst_at + at[0], LANE_STRIDE(0), live, lanes)
#endif

// ---- The loops over a team's slice ---------------------------------------------------

// A piece is `count` terms at one stride, from offset `start` on.
#define EACH_PIECE                                                             \
    for (long done = begin, count, start[OPERANDS];                            \
         done < end &&                                                         \
         (count = min(find_term(m, &block, done, start), min(end - done, shares.piece))); \
         done += count)
#define EACH_HELD for (int h = 0; h < held; h++)
#define LIVE_ROWS min(block.rows - h * ROWS_IN_VECTOR, ROWS_IN_VECTOR)
#define WITH_VECTOR(start, t, lanes, statement)                                   \
    {                                                                             \
        long at[OPERANDS];                                                        \
        int live = lanes;                                                         \
        EACH_OPERAND at[k] =                                                      \
            start[k] + h * ROWS_IN_VECTOR * row_strides[k] + t * term_strides[k]; \
        statement;                                                                \
    }
// Whole vectors have a loop of their own, which the compiler rids of all tests of `live`.
#define EACH_VECTOR(statement)                                                         \
    {                                                                                  \
        long t = team.member * TERMS_IN_VECTOR, step = team.size * TERMS_IN_VECTOR;    \
        if (ALONG || LIVE_ROWS == LANES)                                               \
            for (; t + TERMS_IN_VECTOR <= count; t += step)                            \
                WITH_VECTOR(start, t, LANES, statement)                                \
        if (LANES > 1)                                                                 \
            for (; t < count; t += step)                                               \
                WITH_VECTOR(start, t, ALONG ? count - t : LIVE_ROWS, statement)        \
    }

totals term(int s, totals v, totals centre, float p, int live) {
#if ALONG  // the lanes past the end of a piece must not count
    if (live < LANES)
        return (int16)(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15) < live
            ? TERM(s) : START(s);
#endif
    return TERM(s);
}

totals element(totals v, totals centre, totals last) { return ELEMENT; }

kernel void rows(ARGUMENTS) {
    long group = first + get_group_id(0), origins[OPERANDS];
    global const Shares *header = locate(table + entry, &group, origins);
    global const Matrix *m = (global const Matrix *)(header + 1);
    Shares shares = *header;
    float eps = as_float((int)shares.eps), p = as_float((int)shares.p);

    // Neighbouring work-items take neighbours in memory: terms of a row, or else rows.
    int me = get_local_id(0), size = MAX_TEAM > 1 ? shares.team : 1;
    int teams = MAX_TEAM > 1 ? get_local_size(0) / size : 1;
    Team team = {size, shares.along ? me % size : me / teams, shares.along ? 1 : teams};
    long number = next_digit(&group, (shares.blocks + teams - 1) / teams) * teams
        + (shares.along ? me / size : me % teams);
    Block block = find_block(m, origins, number, shares.height);
    int held = (block.rows + ROWS_IN_VECTOR - 1) / ROWS_IN_VECTOR;

    long slice = group, length = (block.length + shares.slices - 1) / shares.slices;
    long begin = slice * length, end = held ? min(begin + length, block.length) : 0;
    long row_strides[OPERANDS], term_strides[OPERANDS];
    EACH_OPERAND {
        row_strides[k] = LEAD(m)->strides[k];
        term_strides[k] = TERM_DIMS(m)->strides[k] * (m->windows ? WINDOWS(m)->dilation : 1);
    }

#if MAX_TEAM > 1
    local totals shared[MAX_TEAM];
#endif
    totals levels[LEVELS][HELD], found[STATISTICS][HELD];
    long most_held = (shares.height + ROWS_IN_VECTOR - 1) / ROWS_IN_VECTOR;
#define SLICE_TOTAL(i) \
    ((global totals *)src0)[((number * STATISTICS + s) * most_held + h) * shares.slices + i]

    UNROLL for (int s = 0; s < STATISTICS; s++) {
        long pieces = 0;
        if (shares.phase == ALL_PHASES || shares.phase == s) EACH_PIECE {
            EACH_HELD {
                totals running = START(s), centre = s ? found[0][h] : running;
                EACH_VECTOR(running = combine(s, running, term(s, VALUE(READ), centre, p, live)));
                add_piece(s, levels, h, pieces, running);
            }
            pieces++;
        }
        // On a GPU this loop has barriers, so it is as long for every work-item.
        for (int h = 0; h < (MAX_TEAM > 1 ? 1 : held); h++) {
            totals total = all_lanes(s, all_pieces(s, levels, h, pieces));
            if (shares.phase > s && held)
                for (int i = team.member; i < shares.slices; i += team.size)
                    total = combine(s, total, SLICE_TOTAL(i));
            total = all_members(s, total, team, shared);
            if (shares.phase == s && held && team.member == 0) SLICE_TOTAL(slice) = total;
            float divisor = block.divisor;
            found[s][h] = FINISH(s);
        }
    }
    if (shares.phase != ALL_PHASES && shares.phase < STATISTICS) return;

#if MAPS
#define FINISHED(k) FINISHED_##k(READ, element(VALUE(READ), centre, last))
    EACH_PIECE EACH_HELD {
        totals centre = found[0][h], last = found[STATISTICS - 1][h];
        EACH_VECTOR(WRITE(EPILOGUE(FINISHED)));
    }
#else
#define FINISHED(k) FINISHED_##k(READ, found[STATISTICS - 1][h])
    if (team.member == 0) EACH_HELD WITH_VECTOR(block.at, 0, LIVE_ROWS, WRITE(EPILOGUE(FINISHED)));
#endif
}
