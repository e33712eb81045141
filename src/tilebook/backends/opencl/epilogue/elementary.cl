// e^x and x^y from operations that every device must round correctly.
//
// OpenCL lets a device's own exp be off by 3 ulp, and its pow and erfc by 16. That is more
// than the bounds of the algorithms built on them can spare.

// The unevaluated sum of two floats, which holds about 48 bits. Many GPUs have no double.
typedef struct { floats high, low; } Twofold;

Twofold twofold(floats high, floats low) {
    floats sum = high + low;
    Twofold result = {sum, low - (sum - high)};
    return result;
}

Twofold twofold_sum(Twofold a, Twofold b) {
    floats sum = a.high + b.high, from_b = sum - a.high;
    floats lost = (a.high - (sum - from_b)) + (b.high - from_b);
    return twofold(sum, lost + (a.low + b.low));
}

Twofold twofold_product(Twofold a, Twofold b) {
    floats product = a.high * b.high, lost = fma(a.high, b.high, -product);
    return twofold(product, lost + (a.high * b.low + a.low * b.high));
}

#define TWOFOLD_LN2 twofold(0x1.62e430p-1f, -0x1.05c610p-29f)
#define HORNER(sum, x, coefficient) sum = fma(sum, x, (floats)(coefficient))

// x * 2^n for an x near 1. The power is applied in halves, which a float can hold.
floats times_power_of_2(floats x, floats n) {
    WIDE(int) all = TO(int, fmin(fmax(n, -252.0f), 254.0f)), first = all >> 1;
    return x * AS(float, (first + 127) << 23) * AS(float, (all - first + 127) << 23);
}

// (e^r - 1 - r) / r^2 for |r| <= log(2) / 2, by Taylor's series.
floats exp_rest(floats r) {
    floats sum = 1 / 5040.0f;
    HORNER(sum, r, 1 / 720.0f);
    HORNER(sum, r, 1 / 120.0f);
    HORNER(sum, r, 1 / 24.0f);
    HORNER(sum, r, 1 / 6.0f);
    HORNER(sum, r, 1 / 2.0f);
    return sum;
}

// e^x is 2^n * e^r, with the whole number n that leaves the smallest r. Within 1 ulp.
floats close_exp(floats x) {
    x = x < -200 ? -200.0f : x > 200 ? 200.0f : x;
    floats n = x * M_LOG2E_F + 0x1.8p23f - 0x1.8p23f;  // the adder rounds it
    floats r = fma(-n, TWOFOLD_LN2.low, fma(-n, TWOFOLD_LN2.high, x));
    return times_power_of_2(1 + fma(r * r, exp_rest(r), r), n);
}

// log(m * 2^n) is n log(2) + 2 (s + s^3 / 3 + s^5 / 5 + ...), where s = (m - 1) / (m + 1).
Twofold twofold_log(floats x) {
    WIDE(int) exponent;
    floats m = frexp(x, &exponent), n = TO(float, exponent);
    n = m < M_SQRT1_2_F ? n - 1 : n;
    m = m < M_SQRT1_2_F ? m + m : m;  // now as near 1 as can be, so that s is small
    Twofold below = twofold(2, m - 1);
    floats quotient = (m - 1) / below.high;
    floats remainder = fma(-quotient, below.high, m - 1) - quotient * below.low;
    Twofold s = twofold(quotient, remainder / below.high);
    Twofold square = twofold_product(s, s);
    floats tail = 2 / 13.0f;  // these terms are so small that one float will do
    HORNER(tail, square.high, 2 / 11.0f);
    HORNER(tail, square.high, 2 / 9.0f);
    HORNER(tail, square.high, 2 / 7.0f);
    HORNER(tail, square.high, 2 / 5.0f);
    Twofold two_thirds = twofold(0x1.555556p-1f, -0x1.555556p-26f);
    Twofold series = twofold_sum(two_thirds, twofold(tail * square.high, 0));
    series = twofold_sum(twofold(2, 0), twofold_product(square, series));
    Twofold whole = twofold_product(twofold(n, 0), TWOFOLD_LN2);
    return twofold_sum(whole, twofold_product(s, series));
}

// factor * x^y for x >= 0, even where x^y alone is out of range.
//
// It is exp(y log x), and exp multiplies the relative error of its argument by the
// argument's size, a hundred or so. That is why one float is not enough.
floats scaled_power(float factor, floats x, float y) {
    Twofold logarithm = twofold_log(x), z = twofold_product(logarithm, twofold(y, 0));
    floats rough = y * (x == 0 ? -INFINITY : isinf(x) ? INFINITY : logarithm.high);
    // Past 300 no factor brings the power back. 0 times infinity is 0^0 or the like: 1.
    floats extreme = rough != rough ? 0.0f : copysign((floats)300, rough);
    z.high = fabs(rough) < 300 ? z.high : extreme;
    z.low = fabs(rough) < 300 ? z.low : 0.0f;
    floats n = rint(z.high * M_LOG2E_F);
    Twofold r = twofold_sum(z, twofold_product(twofold(-n, 0), TWOFOLD_LN2));
    Twofold rest = twofold(r.high * r.high * exp_rest(r.high), 0);
    floats power = twofold_sum(twofold_sum(twofold(1, 0), r), rest).high;
    int exponent;
    float fraction = frexp(factor, &exponent);
    return times_power_of_2(fraction * power, n + (float)exponent);
}
