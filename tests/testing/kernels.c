/* Kernels for check_gemm and check_quantize to judge. Each takes a set of faults. */
#include <math.h>
#include <stddef.h>
#include <stdint.h>
#include <unistd.h>

#define HAS(fault) (faults >> fault & 1)
#define MIN(x, y) ((x) < (y) ? (x) : (y))

enum { /* the tests read these names, in this order */
    K_TAIL, M_TAIL, N_TAIL, N_TAIL_OVERWRITES, OVERWRITES, WRITES_PAST_C,
    WRITES_BEFORE_C, WRITES_WHOLE_TILE, READS_PAST_B, READS_BEFORE_A, READS_PAST_C,
    NO_LDA, NO_LDB, NO_LDC, NEVER_ZEROES, ZERO_TIMES_C, NO_ALPHA, NO_BETA,
    BETA_EACH_BLOCK, ALPHA_ON_C, NO_TRANS_A, NO_TRANS_B, CLEARS_GAPS, CRASHES, HANGS,
    NEEDS_ALIGNMENT,
    SWAPS_NIBBLES, FIRST_GROUP_ONLY, NO_ZERO_POINT, ADDS_ZERO_POINT, READS_PAST_SCALES,
    SIGNED_ZERO_POINT, TRUNCATES, TIES_AWAY, WRAPS,
    DIVIDES, NO_ZERO_CHECK, WHOLE_GROUPS_ONLY, READS_WHOLE_GROUP, NO_FABS, READS_PAST_X,
};
enum { MR = 4, NR = 8, KC = 256, UNROLL = 8 };
volatile float sink;

void gemm(uint64_t faults, int trans_a, int trans_b, int m, int n, int k, float alpha,
          const float *a, int lda, const float *b, int ldb, float beta, float *c, int ldc)
{
    if (HAS(NO_TRANS_A)) trans_a = 0;
    if (HAS(NO_TRANS_B)) trans_b = 0;
    if (HAS(NO_LDA)) lda = trans_a ? m : k;
    if (HAS(NO_LDB)) ldb = trans_b ? k : n;
    if (HAS(NO_LDC)) ldc = n;
    if (HAS(NO_ALPHA)) alpha = 1;
    if (HAS(NO_BETA)) beta = 0;
    if (HAS(NEVER_ZEROES) && beta == 0) beta = 1;
    if (HAS(ALPHA_ON_C)) beta *= alpha;
    if (HAS(CRASHES) && m > 4 && k > 8) *(volatile int *)(uintptr_t)8 = 0;
    if (HAS(NEEDS_ALIGNMENT) && (uintptr_t)b % 32) *(volatile int *)(uintptr_t)8 = 0;
    while (HAS(HANGS) && n > 1) sleep(1);
    if (HAS(READS_BEFORE_A)) sink = a[-1];
    int rows = HAS(M_TAIL) ? m / MR * MR : m, columns = HAS(N_TAIL) ? n / NR * NR : n;
    for (int p0 = 0; p0 < k; p0 += KC) {
        int depth = MIN(KC, k - p0);
        if (HAS(K_TAIL)) depth -= depth % UNROLL;
        for (int i0 = 0; i0 < rows; i0 += MR)
            for (int j0 = 0; j0 < columns; j0 += NR) {
                int mr = MIN(MR, m - i0), nr = MIN(NR, n - j0);
                float sums[MR][NR] = {{0}};
                for (int p = p0; p < p0 + depth; p++)
                    for (int j = 0; j < (HAS(READS_PAST_B) ? NR : nr); j++) {
                        float y = trans_b ? b[(j0 + j) * ldb + p] : b[p * ldb + j0 + j];
                        for (int i = 0; i < mr; i++)
                            sums[i][j] += y * (trans_a ? a[p * lda + i0 + i]
                                                       : a[(i0 + i) * lda + p]);
                    }
                float keep = p0 && !HAS(BETA_EACH_BLOCK) ? 1 : beta;
                if (HAS(BETA_EACH_BLOCK) && p0 && beta == 0) keep = 1;
                if (p0 && (HAS(OVERWRITES) || (HAS(N_TAIL_OVERWRITES) && nr < NR))) keep = 0;
                for (int i = 0; i < (HAS(WRITES_WHOLE_TILE) ? MR : mr); i++) {
                    float *row = c + (i0 + i) * ldc + j0;
                    if (HAS(READS_PAST_C)) sink = row[NR - 1];
                    for (int j = 0; j < nr; j++)
                        row[j] = alpha * sums[i][j]
                                 + (keep != 0 || HAS(ZERO_TIMES_C) ? keep * row[j] : 0);
                }
            }
    }
    if (HAS(WRITES_PAST_C)) c[(m - 1) * ldc + n] = 0;
    if (HAS(WRITES_BEFORE_C)) c[-1] = 0;
    for (int i = 0; HAS(CLEARS_GAPS) && i < m - 1; i++)
        for (int j = n; j < ldc; j++) c[i * ldc + j] = 0;
}

/* With sizes of two widths, some of them on the stack. */
void sgemm(size_t m, int n, int k, float alpha, const float *a, size_t lda,
           const float *b, size_t ldb, float *c, size_t ldc)
{
    gemm(0, 0, 0, m, n, k, alpha, a, lda, b, ldb, 0, c, ldc);
}

/* s8 with a scale for each row, times u4 weights that are stored N x K, with a scale and
   a zero point for each 32 along K. */
void w4a8(uint64_t faults, int m, int n, int k, const int8_t *a, const float *a_scale,
          const uint8_t *b, const float *b_scale, const uint8_t *b_zero, float *c)
{
    int groups = (k + 31) / 32, pitch = (k + 1) / 2;
    if (HAS(READS_PAST_SCALES)) sink = b_scale[n * groups];
    for (int i = 0; i < m; i++)
        for (int j = 0; j < n; j++) {
            float total = 0;
            for (int g = 0; g < (HAS(WHOLE_GROUPS_ONLY) ? k / 32 : groups); g++) {
                int sum = 0, zero = HAS(NO_ZERO_POINT) ? 0 : b_zero[j * groups + g];
                for (int p = 32 * g; p < MIN(32 * g + 32, k); p++) {
                    int q = b[j * pitch + p / 2] >> 4 * (p % 2 ^ HAS(SWAPS_NIBBLES)) & 15;
                    sum += a[i * k + p] * (HAS(ADDS_ZERO_POINT) ? q + zero : q - zero);
                }
                total += sum * b_scale[j * groups + (HAS(FIRST_GROUP_ONLY) ? 0 : g)];
            }
            c[i * n + j] = total * a_scale[i];
        }
}

static int to_integer(uint64_t faults, float x, int low, int high)
{
    if (x != x) return low; /* as x86 converts NaN */
    x = HAS(TRUNCATES) ? truncf(x) : HAS(TIES_AWAY) ? roundf(x) : nearbyintf(x);
    return HAS(WRAPS) ? (int)fmaxf(-1e9f, fminf(1e9f, x)) : (int)fmaxf(low, fminf(high, x));
}

/* u8 times s8 into s8, with one scale and zero point for each matrix that has them. */
void requantizing(uint64_t faults, int m, int n, int k, const uint8_t *a, int a_zero,
                  const int8_t *b, int8_t *c, float c_scale, int c_zero)
{
    if (HAS(SIGNED_ZERO_POINT)) a_zero = (int8_t)a_zero;
    for (int i = 0; i < m; i++)
        for (int j = 0; j < n; j++) {
            int sum = 0;
            for (int p = 0; p < k; p++) sum += (a[i * k + p] - a_zero) * b[p * n + j];
            c[i * n + j] = (int8_t)to_integer(faults, sum / c_scale + c_zero, -128, 127);
        }
}

/* Symmetric s4, in groups of 32 along each row. */
void quantize_s4(uint64_t faults, int rows, int columns, const float *x, uint8_t *out,
                 float *scales)
{
    int groups = (columns + 31) / 32, pitch = (columns + 1) / 2;
    if (HAS(READS_PAST_X)) sink = x[rows * columns];
    for (int i = 0; i < rows; i++)
        for (int g = 0; g < (HAS(WHOLE_GROUPS_ONLY) ? columns / 32 : groups); g++) {
            const float *group = x + i * columns + 32 * g;
            int count = MIN(32, columns - 32 * g);
            float top = 0;
            for (int j = 0; j < (HAS(READS_WHOLE_GROUP) ? 32 : count); j++)
                top = fmaxf(top, HAS(NO_FABS) ? group[j] : fabsf(group[j]));
            float scale = top == 0 && !HAS(NO_ZERO_CHECK) ? 1 : top / 7, inverse = 1 / scale;
            scales[i * groups + g] = scale;
            for (int j = 0; j < count; j++) {
                float steps = HAS(DIVIDES) ? group[j] / scale : group[j] * inverse;
                int nibble = to_integer(faults, steps, -8, 7) & 15;
                uint8_t *byte = out + i * pitch + 16 * g + j / 2;
                *byte = (j % 2 ? *byte : 0) | nibble << 4 * (j % 2 ^ HAS(SWAPS_NIBBLES));
            }
        }
}
