// The eltwise algorithms; core/eltwise.py states their formulas and error bounds.
// The exact ones need the build option -cl-fp32-correctly-rounded-divide-sqrt.

#define ANY(test) any((test) ? (WIDE(int))-1 : 0)  // any() looks only at the top bit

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

floats eltwise_pow(floats v, float alpha, float beta) {
    floats power = pow(v, (floats)beta), scaled = alpha * power;
    if (ANY(!isnormal(power))) {
        // The power is out of range, but alpha may bring it back. Apply it in two halves.
        floats root = pow(fabs(v), (floats)(0.5f * beta));
        scaled = isnormal(power) ? scaled : alpha * root * copysign(root, power);
    }
    if (alpha == 0) scaled = 0;
    return v != v || power != power ? NAN : scaled;  // pow(NaN, 0) is 1
}

// v / (1 + e^x): the shape that logistic, swish and gelu_tanh share.
floats gated(floats v, floats x) { return x > 87 ? 0.0f : v / (1 + exp(x)); }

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

// 1 + erf(u) is erfc(-u), which does not cancel for negative u.
floats eltwise_gelu_erf(floats v, float alpha, float beta) {
    return v < -15 ? 0.0f : v * (0.5f * erfc(-v * M_SQRT1_2_F));
}

// log(1 + e^x) is max(x, 0) + log(1 + e^-|x|), which cannot overflow.
floats eltwise_soft_relu(floats v, float alpha, float beta) {
    floats x = stretched(v, alpha);
    return (x > 0 ? v : 0.0f) + log1p(exp(-fabs(x))) / alpha;
}

// tanh(log(y)) is (y^2 - 1) / (y^2 + 1), and here y is 1 + e^v.
floats eltwise_mish(floats v, float alpha, float beta) {
    floats e = exp(fmin(v, (floats)20)), rise = e * e + 2 * e;
    return v < -104 ? 0.0f : v * (rise / (rise + 2));
}
