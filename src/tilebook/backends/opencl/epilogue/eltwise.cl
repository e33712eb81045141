// The eltwise algorithms; core/eltwise.py states their formulas and error bounds.
// The exact ones need the build option -cl-fp32-correctly-rounded-divide-sqrt.

// Not clamp, fmin or fmax: those drop a NaN, or leave it undefined.
floats eltwise_clip(floats v, float alpha, float beta) {
    floats raised = v < alpha ? alpha : v;
    return raised > beta ? beta : raised;
}

floats eltwise_clip_v2(floats v, float alpha, float beta) {
    return eltwise_clip(v, alpha, beta);
}

// Multiplying by an alpha of 0 would give -0, and NaN for -inf.
floats eltwise_relu(floats v, float alpha, float beta) {
    return v <= 0 ? (alpha == 0 ? (floats)0 : alpha * v) : v;
}

floats eltwise_linear(floats v, float alpha, float beta) { return alpha * v + beta; }

floats eltwise_round(floats v, float alpha, float beta) { return rint(v); }

floats eltwise_abs(floats v, float alpha, float beta) { return fabs(v); }

floats eltwise_square(floats v, float alpha, float beta) { return v * v; }

floats eltwise_sqrt(floats v, float alpha, float beta) { return sqrt(v); }

floats eltwise_hardsigmoid(floats v, float alpha, float beta) {
    return eltwise_clip(alpha * v + beta, 0.0f, 1.0f);
}

floats eltwise_hardswish(floats v, float alpha, float beta) {
    return v * eltwise_hardsigmoid(v, alpha, beta);
}

floats eltwise_exp(floats v, float alpha, float beta) { return exp(v); }

floats eltwise_log(floats v, float alpha, float beta) { return log(v); }

floats eltwise_tanh(floats v, float alpha, float beta) { return tanh(v); }

floats eltwise_elu(floats v, float alpha, float beta) {
    return v <= 0 ? alpha * expm1(v) : v;
}

// The size comes from |v|. A negative v needs a whole beta, whose parity gives the sign.
floats eltwise_pow(floats v, float alpha, float beta) {
    floats result = scaled_power(alpha, fabs(v), beta);
    if (rint(beta) != beta) result = v < 0 && v > -INFINITY ? NAN : result;
    else if (rint(beta / 2) != beta / 2) result *= copysign((floats)1, v);
    return v != v || (floats)beta != beta ? NAN : result;
}

// v / (1 + e^x): the shape that logistic, swish and gelu_tanh share.
floats gated(floats v, floats x) { return x > 87 ? 0.0f : v / (1 + close_exp(x)); }

// alpha * v, with 0 winning over infinity.
floats stretched(floats v, float alpha) {
    return alpha * (alpha == 0 ? (isinf(v) ? 0.0f : v) : v);
}

floats eltwise_logistic(floats v, float alpha, float beta) { return gated(1.0f, -v); }

floats eltwise_swish(floats v, float alpha, float beta) {
    return gated(v, -stretched(v, alpha));
}

// (1 + tanh(u)) / 2 is 1 / (1 + e^(-2u)), which does not cancel for negative u.
floats eltwise_gelu_tanh(floats v, float alpha, float beta) {
    const float slope = -1.5957691216f;  // -2 sqrt(2 / pi)
    const float bend = -0.0713548163f;   // 0.044715 times that
    return gated(v, v * (v * v * bend + slope));
}

// relu(v), less a bump that is the same on both sides: |v| times the normal tail. The tail
// falls too fast for a polynomial, but its logarithm is nearly a parabola.
floats eltwise_gelu_erf(floats v, float alpha, float beta) {
    floats size = fabs(v), log_tail = -1.1366723e-06f;
    HORNER(log_tail, size, 1.7164837e-05f);
    HORNER(log_tail, size, -7.988939e-05f);
    HORNER(log_tail, size, -0.00021612535f);
    HORNER(log_tail, size, 0.0050571263f);
    HORNER(log_tail, size, -0.03650017f);
    HORNER(log_tail, size, -0.3182621f);
    HORNER(log_tail, size, -0.79788935f);
    HORNER(log_tail, size, -M_LN2_F);
    return (v < 0 ? 0.0f : v) - (size > 6 ? 0.0f : size * close_exp(log_tail));
}

// log(1 + e^x) is max(x, 0) + log(1 + e^-|x|), which cannot overflow.
floats eltwise_soft_relu(floats v, float alpha, float beta) {
    floats x = stretched(v, alpha);
    return (x > 0 ? v : 0.0f) + log1p(close_exp(-fabs(x))) / alpha;
}

// tanh(log(y)) is (y^2 - 1) / (y^2 + 1), and here y is 1 + e^v.
floats eltwise_mish(floats v, float alpha, float beta) {
    floats e = close_exp(fmin(v, (floats)20)), rise = e * e + 2 * e;
    return v < -104 ? 0.0f : v * (rise / (rise + 2));
}
