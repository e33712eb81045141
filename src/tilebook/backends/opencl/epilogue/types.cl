// For each type T: T_bits, what memory holds; load_T, from those bits to a value; and
// store_T, back again. A conversion is one type's load and another's store.
//
// Each is written once, for scalars and for vectors: the program defines WIDE(float) as
// float, or as a vector such as float16. So there is no `if`, only `?:`, which chooses
// lane by lane. The program also defines `carrier`, the type that a value has when it
// reaches its store: long or ulong between integers (and then INTEGER_CARRIER), else
// float or double.

typedef WIDE(float) floats;
typedef WIDE(uint) uints;
#define TO(type, x) WIDE(convert_##type)(x)  // vectors have no casts
#define AS(type, x) WIDE(as_##type)(x)

#define STORED_AS(T, type) \
    typedef type T##_bits; \
    typedef WIDE(type) T##_lanes

// ---- Integers ----------------------------------------------------------------------

#ifdef INTEGER_CARRIER
#define TO_INTEGER(type, x, low, high) \
    clamp(SATURATED(convert_##type)(x), (WIDE(type))low, (WIDE(type))high)
#else
// Not fmin, fmax or clamp: devices differ in what those make of a NaN.
carrier limited(carrier x, carrier low, carrier high) {
    carrier number = x == x ? x : 0, raised = number > low ? number : low;
    return raised < high ? raised : high;
}

// A sum this large has no bits after the point, so the adder rounds x. That is quicker
// than rint, which must take any size. A wide type needs rint, and the device's clamp.
#define LARGE (sizeof(carrier) == sizeof(floats) ? 0x1.8p23f : 0x1.8p52f)
#define TO_INTEGER(type, x, low, high)                                  \
    (sizeof(type) < 4 ? TO(type, limited(x, low, high) + LARGE - LARGE) \
                      : SATURATED(convert_##type)(rint(x == x ? x : 0)))
#endif

#define INTEGER(T, type, low, high)                     \
    STORED_AS(T, type);                                 \
    T##_lanes load_##T(T##_lanes bits) { return bits; } \
    T##_lanes store_##T(carrier x) { return TO_INTEGER(type, x, (type)low, (type)high); }

INTEGER(s8, char, CHAR_MIN, CHAR_MAX)
INTEGER(u8, uchar, 0, UCHAR_MAX)
INTEGER(s16, short, SHRT_MIN, SHRT_MAX)
INTEGER(u16, ushort, 0, USHRT_MAX)
INTEGER(s32, int, INT_MIN, INT_MAX)
INTEGER(u32, uint, 0, UINT_MAX)
INTEGER(s64, long, LONG_MIN, LONG_MAX)
INTEGER(u64, ulong, 0, ULONG_MAX)
INTEGER(u4, uchar, 0, 15)

STORED_AS(s4, uchar);
WIDE(int) load_s4(s4_lanes bits) { return (TO(int, bits) ^ 8) - 8; }
s4_lanes store_s4(carrier x) {
    return TO(uchar, TO_INTEGER(char, x, (char)-8, (char)7) & (char)0xF);
}

STORED_AS(boolean, uchar);  // some compilers define `bool` as a macro
boolean_lanes load_boolean(boolean_lanes bits) { return min(bits, (boolean_lanes)1); }
boolean_lanes store_boolean(carrier x) { return TO(uchar, x != 0) & (uchar)1; }

// ---- Floats that the device has ----------------------------------------------------

STORED_AS(f32, float);
floats load_f32(floats bits) { return bits; }
floats store_f32(floats x) { return x; }

#ifdef USES_F64
STORED_AS(f64, double);
f64_lanes load_f64(f64_lanes bits) { return bits; }
f64_lanes store_f64(f64_lanes x) { return x; }
#endif

// ---- Narrow floats, by integer arithmetic on the bits of an f32 --------------------

#define F32_INFINITY 0x7F800000u
#define F32_NAN 0x7FC00000u

uints magnitude_of(floats x) { return AS(uint, x) & 0x7FFFFFFFu; }
uints sign_of(floats x) { return AS(uint, x) >> 31; }
floats with_sign(uints sign, uints magnitude) { return AS(float, sign << 31 | magnitude); }

// bits / 2^shift, rounded half to even: add just under a half, and one more if odd.
uints shift_rounding(uints bits, uints shift) {
    return (bits + ((uints)1 << (shift - 1)) - 1 + (bits >> shift & 1)) >> shift;
}

// The f32 bits of a finite magnitude with `digits` bits after the point.
uints widen(uints code, uint digits, uint bias) {
    float smallest = as_float((128 - bias - digits) << 23);
    uints subnormal = AS(uint, TO(float, AS(int, code)) * smallest);
    return code >> digits == 0 ? subnormal : (code << (23 - digits)) + ((127 - bias) << 23);
}

// The nearest magnitude, as if the exponent had no upper limit. A mantissa that rounds
// up carries into the exponent, which is just what it should do. A subnormal result is
// rounded by the adder, in a sum so large that its last bit is the smallest step.
uints narrow(floats x, uint digits, uint bias) {
    uint lowest_normal = (128 - bias) << 23, large = lowest_normal + ((23 - digits) << 23);
    uints bits = magnitude_of(x);
    uints subnormal = AS(uint, AS(float, bits) + as_float(large)) - large;
    uints normal = shift_rounding(bits - ((127 - bias) << 23), 23 - digits);
    return bits < lowest_normal ? subnormal : normal;
}

STORED_AS(bf16, ushort);  // the upper half of an f32
floats load_bf16(bf16_lanes bits) { return AS(float, TO(uint, bits) << 16); }
bf16_lanes store_bf16(floats x) {
    uints code = x != x ? 0x7FC0u : shift_rounding(magnitude_of(x), 16);
    return TO(ushort, sign_of(x) << 15 | code);
}

STORED_AS(f16, ushort);
floats load_f16(f16_lanes bits) {
    uints code = TO(uint, bits) & 0x7FFF;
    uints special = code == 0x7C00 ? (uints)F32_INFINITY : F32_NAN;
    return with_sign(TO(uint, bits) >> 15, code < 0x7C00 ? widen(code, 10, 15) : special);
}
f16_lanes store_f16(floats x) {
    uints code = x != x ? 0x7E00u : min(narrow(x, 10, 15), (uints)0x7C00);
    return TO(ushort, sign_of(x) << 15 | code);
}

STORED_AS(f8_e5m2, uchar);  // the upper half of an f16
floats load_f8_e5m2(f8_e5m2_lanes bits) { return load_f16(TO(ushort, bits) << 8); }
f8_e5m2_lanes store_f8_e5m2(floats x) {
    uints code = x != x ? 0x7Eu : min(narrow(x, 2, 15), (uints)0x7C);
    return TO(uchar, sign_of(x) << 7 | code);
}

STORED_AS(f8_e4m3, uchar);  // no infinity: the top code is NaN, and overflow gives it
floats load_f8_e4m3(f8_e4m3_lanes bits) {
    uints code = TO(uint, bits) & 0x7F;
    return with_sign(TO(uint, bits) >> 7, code < 0x7F ? widen(code, 3, 7) : F32_NAN);
}
f8_e4m3_lanes store_f8_e4m3(floats x) {
    return TO(uchar, sign_of(x) << 7 | min(narrow(x, 3, 7), (uints)0x7F));
}

STORED_AS(f4_e2m1, uchar);  // no infinity and no NaN: overflow gives 6
floats load_f4_e2m1(f4_e2m1_lanes bits) {
    return with_sign(TO(uint, bits) >> 3, widen(TO(uint, bits) & 7, 1, 1));
}
f4_e2m1_lanes store_f4_e2m1(floats x) {
    uints sign = sign_of(x) << 3;  // for a NaN, ml_dtypes gives a zero of the other sign
    return TO(uchar, x != x ? sign ^ 8 : sign | min(narrow(x, 1, 1), (uints)7));
}

STORED_AS(e8m0, uchar);  // an f32's exponent alone: 2^(bits - 127), and 255 is NaN
floats load_e8m0(e8m0_lanes bits) {
    uints code = TO(uint, bits);
    return AS(float, code == 255 ? F32_NAN : code == 0 ? 0x400000u : code << 23);
}
e8m0_lanes store_e8m0(floats x) {
    uints bits = AS(uint, x);
    // Ties go up. Below 0x600000, 2^-127 (an f32 subnormal) is nearer than 2^-126.
    uints code = bits < 0x600000 ? 0u : (bits + 0x400000) >> 23;
    return TO(uchar, bits == 0 || bits >= F32_INFINITY ? 255u : code);  // negatives too
}
