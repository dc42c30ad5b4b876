/* The instructions on which AMD's maths library is built. A card's results are within about one ulp of these. */
#include "emulator.h"
#include <math.h>

/* The reciprocal, that of the square root, and the root. The known-good model tries these. */
float emulated_rcp_f32(int site, float x) { return 1 / x; }
float emulated_rsq_f32(int site, float x) { return 1 / sqrt(x); }
float emulated_sqrt_f32(int site, float x) { return sqrtf(x); }

/* It does not try the others, so a kernel that needs one of them is not plain. */
static double untried(double result) {
    note_use("a rare maths instruction");
    return result;
}

_Float16 emulated_rcp_f16(int site, _Float16 x) { return untried(1 / (float)x); }
double emulated_rcp_f64(int site, double x) { return untried(1 / x); }
_Float16 emulated_rsq_f16(int site, _Float16 x) { return untried(1 / sqrt(x)); }
double emulated_rsq_f64(int site, double x) { return untried(1 / sqrt(x)); }

/* The card's exponential and logarithm are to the base 2. */
float emulated_exp2_f32(int site, float x) { return untried(exp2f(x)); }
float emulated_log_f32(int site, float x) { return untried(log2f(x)); }

/* The median of three. If one is NaN, it is the least of the others. */
float emulated_fmed3_f32(int site, float a, float b, float c) {
    if (isnan(a) || isnan(b) || isnan(c)) return untried(fminf(fminf(a, b), c));
    return untried(fmaxf(fminf(a, b), fminf(fmaxf(a, b), c)));
}

uint16_t to_bfloat16(float x) {
    enum { QUIET_NAN = 0x7fc0, JUST_UNDER_HALF = 0x7fff };
    uint32_t bits;
    memcpy(&bits, &x, sizeof bits);
    uint32_t is_odd = bits >> 16 & 1;
    return isnan(x) ? QUIET_NAN : (bits + JUST_UNDER_HALF + is_odd) >> 16;
}

/* LLVM calls these to round to bfloat16, and GCC's library has them only from 13 on. The bits return as a half's do. */
_Float16 __truncsfbf2(float x) {
    uint16_t bits = to_bfloat16(x);
    _Float16 carrier;
    memcpy(&carrier, &bits, sizeof bits);
    return carrier;
}

_Float16 __truncdfbf2(double x) { return __truncsfbf2(x); }
