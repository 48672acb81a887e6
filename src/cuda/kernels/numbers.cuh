// Number types and the approximate operations of the scalar code. No CUDA header is needed.

#define DEVICE __device__ __forceinline__

using i64 = long long;

struct Half {
  unsigned short bits;
};
struct BFloat {
  unsigned short bits;
};

DEVICE float fetch(const float* from) { return __ldg(from); }
DEVICE double fetch(const double* from) { return __ldg(from); }
DEVICE i64 fetch(const i64* from) { return __ldg(from); }
DEVICE float fetch(const BFloat* from) {
  return __uint_as_float(unsigned(__ldg(&from->bits)) << 16);
}
DEVICE float fetch(const Half* from) {
  float value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(__ldg(&from->bits)));
  return value;
}

template <typename T>
DEVICE void put(T* to, T value) {
  *to = value;
}
DEVICE void put(Half* to, float value) {
  unsigned short bits;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
  to->bits = bits;
}
// Rounded to nearest even in integer code, since the instruction needs sm_80.
DEVICE void put(BFloat* to, float value) {
  const unsigned bits = __float_as_uint(value);
  to->bits = value != value ? 0x7fc0 : (bits + 0x7fff + ((bits >> 16) & 1)) >> 16;
}

DEVICE float quick_exp2(float x) {
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

DEVICE double quick_exp2(double x) {
  // A Chebyshev fit of (2^r - 1)/r on [-1/2, 1/2], highest degree first.
  constexpr double series[] = {
      4.4549605981865186e-10, 7.072585949269223e-09, 1.0178062445845774e-07, 1.321544258792169e-06,
      1.525273382983612e-05,  0.0001540353044173605, 0.0013333558146416936,  0.009618129107606888,
      0.0555041086648216,     0.24022650695910097,   0.6931471805599453};
  const double shifted = x + 0x1.8p52;  // the nearest integer is now in the low word
  const double rest = x - (shifted - 0x1.8p52);
  double fraction = series[0];
#pragma unroll
  for (int k = 1; k < 11; ++k) fraction = fma(fraction, rest, series[k]);
  fraction = fma(fraction, rest, 1.0);
  // The rest is integer and float32 work, which leaves the float64 unit to the next pair.
  const int whole = __double2loint(shifted);
  const int high = __double2hiint(x);
  constexpr int high_of_1022 = 0x408ff000;
  if (__builtin_expect((high & 0x7fffffff) < high_of_1022, true)) {
    return __hiloint2double(__double2hiint(fraction) + whole * (1 << 20), __double2loint(fraction));
  }
  if (fabs(x) < 1100)
    return fraction * (high < 0 ? 0x1p-1000 : 0x1p1000) *
           __hiloint2double((whole + (high < 0 ? 2023 : 23)) << 20, 0);
  return x < 0 ? 0 : x * 0x1p1023;
}

DEVICE float quick_sqrt(float x) {
  asm("sqrt.approx.f32 %0, %0;" : "+f"(x));
  return x;
}

DEVICE float quick_rsqrt(float x) {
  asm("rsqrt.approx.f32 %0, %0;" : "+f"(x));
  return x;
}

DEVICE float quick_inverse(float x) {
  asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}
