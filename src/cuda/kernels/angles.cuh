// Included only where it is used, since it takes longer to compile than a small kernel.

__device__ __noinline__ float principal_angle(float x) { return atan2f(sinf(x), cosf(x)); }

template <bool HOPES>
DEVICE float small_angle(Guard<HOPES>& guard, float x) {
  guard.angle = fmaxf(guard.angle, fabsf(x));
  return !HOPES && __builtin_expect(fabsf(x) > LARGEST_SMALL_ANGLE, false) ? principal_angle(x) : x;
}

// The unit's error is absolute, so small angles take a minimax polynomial.
DEVICE float rough_sine(float x) {
  const float square = x * x;
  const float ratio = fmaf(fmaf(0.00826429669f, square, -0.166661304f), square, 1);
  return square < 0.25f ? x * ratio : __sinf(x);
}
