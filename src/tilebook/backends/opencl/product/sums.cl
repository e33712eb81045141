// What the kernels of matmul, brgemm and conv share: the types that they sum in.
//
// Beside the epilogue, the program defines FACTOR_A(READ) and FACTOR_B(READ), the two
// numbers to multiply; and SCALED(v, READ), which applies their scales to a group's sum.
// If it ADDS_OFFSETS, TIMES_OFFSET(v, READ) applies a's scale and b's offset to a sum of a.
// The operands from FIRST_A on are a and its tables, and those from FIRST_B on are b's.
//
// An argument list cannot hold a thousand blocks, so each term of a brgemm is a launch.
// All but the last leave their totals in a scratch buffer, which is source 0.

#if INTEGER_SUMS
typedef uint number;  // unlike int, it wraps
typedef uints numbers;
#else
typedef float number;
typedef floats numbers;
#endif

// Integer sums become f32 at the end of each group; without groups, a sum is the total.
#if GROUPED
typedef floats totals;
#define NOTHING ((totals)-0.0f)  // adding to +0 would lose the sign of a zero
#define CLOSE_GROUP(total, sum, READ) \
    (total += SCALED(TO(float, AS(int, sum)), READ), sum = 0)
#define ADD_OFFSET(total, sum_of_a, READ) \
    (total += TIMES_OFFSET(TO(float, AS(int, sum_of_a)), READ))
#else
typedef numbers totals;
#define NOTHING ((totals)0)
#endif

#if INTEGER_SUMS && !GROUPED
#define FROM_SCRATCH(READ) AS(uint, READ(0))
#define AS_SOURCE(total) AS(int, total)
#else
#define FROM_SCRATCH(READ) READ(0)
#define AS_SOURCE(total) (total)
#endif

#define UNROLL _Pragma("unroll")
