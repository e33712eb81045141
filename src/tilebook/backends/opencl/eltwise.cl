// The eltwise algorithms; core/eltwise.py states their formulas and error bounds.
// The exact ones need the build option -cl-fp32-correctly-rounded-divide-sqrt.
#pragma OPENCL FP_CONTRACT OFF

// Not clamp, fmin or fmax: those drop a NaN, or leave it undefined.
float eltwise_clip(float v, float alpha, float beta) {
    float raised = v < alpha ? alpha : v;
    return raised > beta ? beta : raised;
}

float eltwise_clip_v2(float v, float alpha, float beta) {
    return eltwise_clip(v, alpha, beta);
}

// Multiplying by an alpha of 0 would give -0, and NaN for -inf.
float eltwise_relu(float v, float alpha, float beta) {
    return v <= 0 ? (alpha == 0 ? 0.0f : alpha * v) : v;
}

float eltwise_linear(float v, float alpha, float beta) { return alpha * v + beta; }

float eltwise_round(float v, float alpha, float beta) { return rint(v); }

float eltwise_abs(float v, float alpha, float beta) { return fabs(v); }

float eltwise_square(float v, float alpha, float beta) { return v * v; }

float eltwise_sqrt(float v, float alpha, float beta) { return sqrt(v); }

float eltwise_hardsigmoid(float v, float alpha, float beta) {
    return eltwise_clip(alpha * v + beta, 0.0f, 1.0f);
}

float eltwise_hardswish(float v, float alpha, float beta) {
    return v * eltwise_hardsigmoid(v, alpha, beta);
}

float eltwise_exp(float v, float alpha, float beta) { return exp(v); }

float eltwise_log(float v, float alpha, float beta) { return log(v); }

float eltwise_tanh(float v, float alpha, float beta) { return tanh(v); }

float eltwise_elu(float v, float alpha, float beta) {
    return v <= 0 ? alpha * expm1(v) : v;
}

float eltwise_pow(float v, float alpha, float beta) {
    float power = pow(v, beta);
    if (isnan(v) || isnan(power)) return NAN;  // pow(NaN, 0) is 1
    if (alpha == 0) return 0.0f;
    if (isnormal(power)) return alpha * power;
    // The power is out of range, but alpha may bring it back. Apply it in two halves.
    float root = pow(fabs(v), 0.5f * beta);
    return alpha * root * copysign(root, power);
}

// v / (1 + e^x): the shape that logistic, swish and gelu_tanh share.
float gated(float v, float x) { return x > 87 ? 0.0f : v / (1 + exp(x)); }

// alpha * v, with 0 winning over infinity.
float stretched(float v, float alpha) {
    return alpha == 0 && isinf(v) ? 0.0f : alpha * v;
}

float eltwise_logistic(float v, float alpha, float beta) { return gated(1.0f, -v); }

float eltwise_swish(float v, float alpha, float beta) {
    return gated(v, -stretched(v, alpha));
}

// (1 + tanh(u)) / 2 is 1 / (1 + e^(-2u)), which does not cancel for negative u.
float eltwise_gelu_tanh(float v, float alpha, float beta) {
    const float slope = -1.5957691216f;  // -2 sqrt(2 / pi)
    const float bend = -0.0713548163f;   // 0.044715 times that
    return gated(v, v * (v * v * bend + slope));
}

// 1 + erf(u) is erfc(-u), which does not cancel for negative u.
float eltwise_gelu_erf(float v, float alpha, float beta) {
    return v < -15 ? 0.0f : v * (0.5f * erfc(-v * M_SQRT1_2_F));
}

// log(1 + e^x) is max(x, 0) + log(1 + e^-|x|), which cannot overflow.
float eltwise_soft_relu(float v, float alpha, float beta) {
    float x = stretched(v, alpha);
    return (x > 0 ? v : 0.0f) + log1p(exp(-fabs(x))) / alpha;
}

// tanh(log(y)) is (y^2 - 1) / (y^2 + 1), and here y is 1 + e^v.
float eltwise_mish(float v, float alpha, float beta) {
    if (v < -104) return 0.0f;
    float e = exp(fmin(v, 20.0f)), rise = e * e + 2 * e;
    return v * (rise / (rise + 2));
}
