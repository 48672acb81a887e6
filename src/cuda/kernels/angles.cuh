// Included only where it is used, since it takes longer to compile than a small kernel.

__device__ __noinline__ float principal_angle(float x) { return atan2f(sinf(x), cosf(x)); }

DEVICE float small_angle(float x, float largest) {
  return __builtin_expect(fabsf(x) > largest, false) ? principal_angle(x) : x;
}
