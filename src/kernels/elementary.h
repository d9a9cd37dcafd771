/* Elementary functions over a vector layer, in C that OpenCL also builds. The polynomials are
 * minimax fits, within 4e-7 of the true value. */
#ifndef NK_KERNELS_ELEMENTARY_H
#define NK_KERNELS_ELEMENTARY_H

NK_INLINE vf vf_neg(vf a) { return vf_mul(a, vf_set(-1)); }
NK_INLINE vf vf_clamp(vf a, vf low, vf high) { return vf_at_most(vf_at_least(a, low), high); }
NK_INLINE vf vf_truth(vmask m) { return vf_select(m, vf_set(1), vf_set(0)); }

/* A NaN in either argument gives NaN. */
NK_INLINE vf vf_max(vf a, vf b) { return vf_select(vf_equal(a, a), vf_at_least(b, a), a); }
NK_INLINE vf vf_min(vf a, vf b) { return vf_select(vf_equal(a, a), vf_at_most(b, a), a); }

NK_INLINE vf vf_lane_numbers(void) {
    NK_TABLE float lanes[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    return vf_load(lanes);
}

NK_INLINE vmask vf_lanes_below(int n) { return vf_less(vf_lane_numbers(), vf_set((float)n)); }

/* Coefficients run from the highest power down. */
NK_INLINE vf vf_polynomial(vf x, const float *coefficients, const int count) {
    vf sum = vf_set(coefficients[0]);
    NK_UNROLL
    for (int i = 1; i < count; i++) sum = vf_fma(sum, x, vf_set(coefficients[i]));
    return sum;
}

NK_INLINE vf vf_exp(vf x) {
    NK_TABLE float fit[] = {8.290308271e-03f, 4.189796619e-02f, 1.666763650e-01f,
                            4.999914926e-01f, 9.999997070e-01f, 1};
    x = vf_clamp(x, vf_set(-110), vf_set(89));
    vf n = vf_round(vf_mul(x, vf_set(1.44269504f)));
    // ln 2 in two parts, the first short enough to multiply exactly.
    vf rest = vf_fma(n, vf_set(-1.42860682e-6f), vf_fma(n, vf_set(-0.693145751953125f), x));
    return vf_scale(vf_polynomial(rest, fit, 6), n);
}

NK_INLINE vf vf_log(vf x) {
    NK_TABLE float series[] = {2.0f / 9, 2.0f / 7, 2.0f / 5, 2.0f / 3, 2};
    vf normal = vf_clamp(x, vf_set(0x1p-126f), vf_set(0x1p127f));
    vf n = vf_exponent(vf_mul(normal, vf_set(1.41421356f)));
    vf mantissa = vf_scale(x, vf_neg(n));
    vf s = vf_div(vf_sub(mantissa, vf_set(1)), vf_add(mantissa, vf_set(1)));
    vf result = vf_fma(n, vf_set(0.693147181f), vf_mul(s, vf_polynomial(vf_mul(s, s), series, 5)));
    result = vf_select(vf_less(x, vf_set(INFINITY)), result, x);
    vf not_positive = vf_select(vf_equal(x, vf_set(0)), vf_set(-INFINITY), vf_set(NAN));
    return vf_select(vf_less(vf_set(0), x), result, not_positive);
}

/* x p(x^2) / q(x^2), which just passes 1 at `limit`, so that large inputs give exactly 1. */
NK_INLINE vf vf_saturating_ratio(vf x, float limit, const float *p, const float *q, int count) {
    x = vf_clamp(x, vf_set(-limit), vf_set(limit));
    vf square = vf_mul(x, x);
    vf ratio = vf_div(vf_mul(x, vf_polynomial(square, p, count)), vf_polynomial(square, q, count));
    return vf_clamp(ratio, vf_set(-1), vf_set(1));
}

NK_INLINE vf vf_tanh(vf x) {
    NK_TABLE float p[] = {1.426922959e-08f, 2.125104462e-05f, 3.534026857e-03f, 1.341324692e-01f,
                          1};
    NK_TABLE float q[] = {8.145123801e-07f, 3.348864813e-04f, 2.602275134e-02f, 4.674656966e-01f,
                          1};
    return vf_saturating_ratio(x, 9.5f, p, q, 5);
}

NK_INLINE vf vf_erf(vf x) {
    NK_TABLE float p[] = {2.151037926e-06f, 2.865095471e-04f, 3.615084105e-03f,
                          5.231075539e-02f, 1.862497674e-01f, 1.128379154e+00f};
    NK_TABLE float q[] = {3.921356078e-05f, 1.135103667e-03f, 1.466728582e-02f,
                          1.124920347e-01f, 4.983925137e-01f, 1};
    return vf_saturating_ratio(x, 4.1f, p, q, 6);
}

NK_INLINE vf vf_sigmoid(vf x) { return vf_div(vf_set(1), vf_add(vf_set(1), vf_exp(vf_neg(x)))); }

/* 2^x, for x between -250 and 250. */
NK_INLINE vf vf_exp2(vf x) {
    NK_TABLE float fit[] = {1.326471689e-03f, 9.671521156e-03f, 5.550733845e-02f,
                            2.402224196e-01f, 6.931469775e-01f, 1};
    vf n = vf_round(x);
    return vf_scale(vf_polynomial(vf_sub(x, n), fit, 6), n);
}

/* a / (1 + 2^power). Rounding the power loses digits only where the result is tiny beside `a`. */
NK_INLINE vf vf_gate(vf a, vf power) {
    return vf_div(a, vf_add(vf_set(1), vf_exp2(vf_clamp(power, vf_set(-200), vf_set(200)))));
}

NK_INLINE vf vf_silu(vf x) { return vf_gate(x, vf_mul(x, vf_set(-1.44269504f))); }

/* max(x, 0) - |x| P(X > |x|), since 1 + erf would cancel for negative x. */
NK_INLINE vf vf_gelu(vf x) {
    NK_TABLE float log2_tail[] = {
        9.664547948e-07f, 4.421495684e-05f,  8.041202650e-04f, 8.089621426e-03f,
        5.330305626e-02f, -4.589238524e-01f, 1.151136958e+00f, -1};
    vf minus_size = vf_at_least(vf_sub(vf_set(0), vf_abs(x)), vf_set(-15));
    return vf_fma(minus_size, vf_exp2(vf_polynomial(minus_size, log2_tail, 8)),
                  vf_at_least(x, vf_set(0)));
}

NK_INLINE vf vf_gelu_tanh(vf x) {
    return vf_gate(x, vf_mul(x, vf_fma(vf_mul(x, x), vf_set(-0.102943240f), vf_set(-2.30220820f))));
}

NK_INLINE vf vf_leaky(vf x, vf slope) {
    return vf_select(vf_less(x, vf_set(0)), vf_mul(x, slope), x);
}

NK_INLINE vf vf_hard_swish(vf x) {
    return vf_mul(x, vf_clamp(vf_fma(x, vf_set(1.0f / 6), vf_set(0.5f)), vf_set(0), vf_set(1)));
}

/* For a finite x above -1. The correction restores what rounding 1 + x lost. */
NK_INLINE vf vf_log1p(vf x) {
    vf sum = vf_add(vf_set(1), x);
    return vf_add(vf_log(sum), vf_div(vf_sub(x, vf_sub(sum, vf_set(1))), sum));
}

NK_INLINE vf vf_softplus(vf x) {
    return vf_add(vf_at_least(x, vf_set(0)), vf_log1p(vf_exp(vf_neg(vf_abs(x)))));
}

/* sin(x + phase pi). Pi is in parts short enough to multiply exactly, up to the limit. */
enum { NK_NEAR_WAVES = 4096 };
NK_INLINE vf vf_near_wave(vf x, float phase) {
    NK_TABLE float fit[] = {2.605393595e-06f, -1.980943728e-04f, 8.333064130e-03f,
                            -1.666665947e-01f};
    vf turns = vf_round(vf_fma(x, vf_set(0.318309886f), vf_set(phase))),
       n = vf_sub(turns, vf_set(phase));
    vf r = vf_fma(n, vf_set(-0x1.fb4p-11f), vf_fma(n, vf_set(-0x1.92p1f), x));
    r = vf_fma(n, vf_set(-0x1.68c234p-38f), vf_fma(n, vf_set(-0x1.444p-23f), r));
    vf halved = vf_mul(turns, vf_set(0.5f)), square = vf_mul(r, r);
    r = vf_select(vf_equal(halved, vf_floor(halved)), r, vf_neg(r));
    return vf_fma(vf_mul(r, square), vf_polynomial(square, fit, 4), r);
}

#endif
