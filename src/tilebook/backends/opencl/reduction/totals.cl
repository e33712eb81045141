// How terms become a total: within a work-item, across lanes, and across a team.
//
// The program defines NUMBER, the type of a term; and for each statistic s of a row,
// START(s), COMBINE(s), TERM(s) and FINISH(s), which formula.py describes.

#define WIDENED(type) WIDE(type)  // so that NUMBER is replaced first
typedef WIDENED(NUMBER) totals;

totals combine(int s, totals a, totals b) { return COMBINE(s); }

// The error of a running sum grows with its length. So a work-item keeps that short, and
// adds the sums of its pieces IN_PAIRS, as a binary counter carries: level k holds the
// sum of 2^k pieces, or nothing. Any other kind of total needs only level 0.
#define LEVELS 48

void add_piece(int s, totals levels[][HELD], int h, long pieces_before, totals piece) {
    int k = 0;
    long full = IN_PAIRS(s) ? pieces_before : pieces_before > 0;
    for (; full >> k & 1; k++) piece = combine(s, levels[k][h], piece);
    levels[IN_PAIRS(s) ? k : 0][h] = piece;
}

totals all_pieces(int s, totals levels[][HELD], int h, long pieces) {
    totals total = START(s);
    long full = IN_PAIRS(s) ? pieces : pieces > 0;
    for (int k = 0; full >> k; k++)
        if (full >> k & 1) total = combine(s, levels[k][h], total);
    return total;
}

// Each lane gets the total of them all, if they lie ALONG one row.
totals all_lanes(int s, totals v) {
#if ALONG
    v = combine(s, v, v.s89abcdef01234567);
    v = combine(s, v, v.s45670123cdef89ab);
    v = combine(s, v, v.s23016745ab89efcd);
    v = combine(s, v, v.s1032547698badcfe);
#endif
    return v;
}

// The members of a team are `apart` in their work-group. Both numbers are powers of two.
typedef struct { int size, member, apart; } Team;

#if MAX_TEAM > 1
// Each member gets the total of them all, just as the lanes do: in each round it swaps
// with a partner half as far away as the last. Every work-item of the group must come
// here, even one with no row.
totals all_members(int s, totals mine, Team team, local totals *shared) {
    int me = get_local_id(0);
    for (int away = team.size / 2; away > 0; away /= 2) {
        shared[me] = mine;
        barrier(CLK_LOCAL_MEM_FENCE);
        mine = combine(s, mine, shared[me ^ away * team.apart]);
        barrier(CLK_LOCAL_MEM_FENCE);  // all have read, before the next round overwrites
    }
    return mine;
}
#else
#define all_members(s, mine, team, shared) (mine)
#endif
