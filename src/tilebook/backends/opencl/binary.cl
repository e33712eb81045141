// The binary operations. Not fmin or fmax: those drop a NaN.

float binary_add(float a, float b) { return a + b; }
float binary_sub(float a, float b) { return a - b; }
float binary_mul(float a, float b) { return a * b; }
float binary_div(float a, float b) { return a / b; }
float binary_min(float a, float b) { return a < b || isnan(a) ? a : b; }
float binary_max(float a, float b) { return a > b || isnan(a) ? a : b; }
float binary_ge(float a, float b) { return a >= b; }
float binary_gt(float a, float b) { return a > b; }
float binary_le(float a, float b) { return a <= b; }
float binary_lt(float a, float b) { return a < b; }
float binary_eq(float a, float b) { return a == b; }
float binary_ne(float a, float b) { return a != b; }
float binary_prelu(float a, float b) { return a > 0 ? a : a * b; }

float sum_post_op(float v, float old, float scale, float zero_point) {
    return scale == 0 ? v : v + scale * (old - zero_point);
}
