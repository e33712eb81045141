// The binary operations. Not fmin or fmax: those drop a NaN.

// A true comparison is 1 for scalars, but -1 for vectors.
#define TRUTH(test) ((test) ? (floats)1 : 0)

floats binary_add(floats a, floats b) { return a + b; }
floats binary_sub(floats a, floats b) { return a - b; }
floats binary_mul(floats a, floats b) { return a * b; }
floats binary_div(floats a, floats b) { return a / b; }
floats binary_mul_inverse(floats a, floats b) { return a * (1 / b); }
floats binary_min(floats a, floats b) { return a < b || a != a ? a : b; }
floats binary_max(floats a, floats b) { return a > b || a != a ? a : b; }
floats binary_ge(floats a, floats b) { return TRUTH(a >= b); }
floats binary_gt(floats a, floats b) { return TRUTH(a > b); }
floats binary_le(floats a, floats b) { return TRUTH(a <= b); }
floats binary_lt(floats a, floats b) { return TRUTH(a < b); }
floats binary_eq(floats a, floats b) { return TRUTH(a == b); }
floats binary_ne(floats a, floats b) { return TRUTH(a != b); }
floats binary_prelu(floats a, floats b) { return a > 0 ? a : a * b; }

floats saturated(floats v, float largest) {
    return v > largest ? largest : v < -largest ? -largest : v;
}

floats sum_post_op(floats v, floats old, float scale, float zero_point) {
    return scale == 0 ? v : v + scale * (old - zero_point);
}
