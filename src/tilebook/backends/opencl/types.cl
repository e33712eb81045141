// For each type T: T_bits, what memory holds; load_T, from those bits to a value; and
// store_T, back again. A conversion is one type's load and another's store.
//
// The program defines `carrier`, the type that a value has when it reaches its store:
// long or ulong between integers (and then INTEGER_CARRIER), else float or double.

// ---- Integers ----------------------------------------------------------------------

#ifdef INTEGER_CARRIER
#define TO_INTEGER(type, x, low, high) clamp(convert_##type##_sat(x), low, high)
#else
// A float may round `high` up to a power of two, so it is compared and never cast back.
#define TO_INTEGER(type, x, low, high) \
    (isnan(x) ? 0 : x <= (carrier)low ? low : x >= (carrier)high ? high : (type)rint(x))
#endif

#define INTEGER(T, type, low, high)              \
    typedef type T##_bits;                       \
    type load_##T(type bits) { return bits; }    \
    type store_##T(carrier x) { return TO_INTEGER(type, x, (type)low, (type)high); }

INTEGER(s8, char, CHAR_MIN, CHAR_MAX)
INTEGER(u8, uchar, 0, UCHAR_MAX)
INTEGER(s16, short, SHRT_MIN, SHRT_MAX)
INTEGER(u16, ushort, 0, USHRT_MAX)
INTEGER(s32, int, INT_MIN, INT_MAX)
INTEGER(u32, uint, 0, UINT_MAX)
INTEGER(s64, long, LONG_MIN, LONG_MAX)
INTEGER(u64, ulong, 0, ULONG_MAX)
INTEGER(u4, uchar, 0, 15)

typedef uchar s4_bits;
char load_s4(uchar bits) { return (bits ^ 8) - 8; }
uchar store_s4(carrier x) { return TO_INTEGER(char, x, (char)-8, (char)7) & 0xF; }

typedef uchar boolean_bits;  // some compilers define `bool` as a macro
uchar load_boolean(uchar bits) { return bits != 0; }
uchar store_boolean(carrier x) { return x != 0; }

// ---- Floats that the device has ----------------------------------------------------

typedef float f32_bits;
float load_f32(float bits) { return bits; }
float store_f32(float x) { return x; }

#ifdef USES_F64
typedef double f64_bits;
double load_f64(double bits) { return bits; }
double store_f64(double x) { return x; }
#endif

// ---- Narrow floats, by integer arithmetic on the bits of an f32 --------------------

#define F32_INFINITY 0x7F800000u
#define F32_NAN 0x7FC00000u

uint magnitude_of(float x) { return as_uint(x) & 0x7FFFFFFF; }
uint sign_of(float x) { return as_uint(x) >> 31; }
float with_sign(uint sign, uint magnitude) { return as_float(sign << 31 | magnitude); }

// bits / 2^shift, rounded half to even: add just under a half, and one more if odd.
uint shift_rounding(uint bits, uint shift) {
    return (bits + (1u << (shift - 1)) - 1 + (bits >> shift & 1)) >> shift;
}

// The f32 bits of a finite magnitude with `digits` bits after the point.
uint widen(uint code, uint digits, uint bias) {
    if (code >> digits) return (code << (23 - digits)) + ((127 - bias) << 23);
    float smallest = as_float((128 - bias - digits) << 23);
    return as_uint(code * smallest);  // subnormal
}

// The nearest magnitude, as if the exponent had no upper limit. A mantissa that rounds
// up carries into the exponent, which is just what it should do.
uint narrow(float x, uint digits, uint bias) {
    uint bits = magnitude_of(x), exponent = bits >> 23, lowest_normal = 128 - bias;
    if (exponent >= lowest_normal)
        return shift_rounding(bits - ((127 - bias) << 23), 23 - digits);
    uint shift = 23 - digits + lowest_normal - exponent;
    return shift_rounding((bits & 0x7FFFFF) | 0x800000, min(shift, 31u));
}

typedef ushort bf16_bits;  // the upper half of an f32
float load_bf16(ushort bits) { return as_float((uint)bits << 16); }
ushort store_bf16(float x) {
    return sign_of(x) << 15 | (isnan(x) ? 0x7FC0 : shift_rounding(magnitude_of(x), 16));
}

typedef ushort f16_bits;
float load_f16(ushort bits) {
    uint code = bits & 0x7FFF, special = code == 0x7C00 ? F32_INFINITY : F32_NAN;
    return with_sign(bits >> 15, code < 0x7C00 ? widen(code, 10, 15) : special);
}
ushort store_f16(float x) {
    return sign_of(x) << 15 | (isnan(x) ? 0x7E00 : min(narrow(x, 10, 15), 0x7C00u));
}

typedef uchar f8_e5m2_bits;  // the upper half of an f16
float load_f8_e5m2(uchar bits) { return load_f16(bits << 8); }
uchar store_f8_e5m2(float x) {
    return sign_of(x) << 7 | (isnan(x) ? 0x7E : min(narrow(x, 2, 15), 0x7Cu));
}

typedef uchar f8_e4m3_bits;  // no infinity: the top code is NaN, and overflow gives it
float load_f8_e4m3(uchar bits) {
    uint code = bits & 0x7F;
    return with_sign(bits >> 7, code < 0x7F ? widen(code, 3, 7) : F32_NAN);
}
uchar store_f8_e4m3(float x) { return sign_of(x) << 7 | min(narrow(x, 3, 7), 0x7Fu); }

typedef uchar f4_e2m1_bits;  // no infinity and no NaN: overflow gives 6
float load_f4_e2m1(uchar bits) { return with_sign(bits >> 3, widen(bits & 7, 1, 1)); }
uchar store_f4_e2m1(float x) {
    if (isnan(x)) return !sign_of(x) << 3;  // ml_dtypes gives a zero of the other sign
    return sign_of(x) << 3 | min(narrow(x, 1, 1), 7u);
}

typedef uchar e8m0_bits;  // an f32's exponent alone: 2^(bits - 127), and 255 is NaN
float load_e8m0(uchar bits) {
    return as_float(bits == 255 ? F32_NAN : bits == 0 ? 0x400000u : (uint)bits << 23);
}
uchar store_e8m0(float x) {
    uint bits = as_uint(x);
    if (bits == 0 || bits >= F32_INFINITY) return 255;  // negative numbers too
    if (bits < 0x600000) return 0;   // nearer to 2^-127, an f32 subnormal, than to 2^-126
    return (bits + 0x400000) >> 23;  // ties go up
}
