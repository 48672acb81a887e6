// The host's twin of src/cuda/codegen/ptx.cuh, function for function.
#pragma once

#include "calls.hpp"

#define KERNFOLD_PTX
#define DEVICE inline

DEVICE float ex2_approx_ftz(float x) { return approximate(emulator::Function::Exp2, x, true); }
DEVICE float rcp_approx_ftz(float x) {
  return approximate(emulator::Function::Reciprocal, x, true);
}
DEVICE float sqrt_approx(float x) { return approximate(emulator::Function::Sqrt, x, false); }
DEVICE float sqrt_approx_ftz(float x) { return approximate(emulator::Function::Sqrt, x, true); }
DEVICE float rsqrt_approx(float x) { return approximate(emulator::Function::Rsqrt, x, false); }
DEVICE float rsqrt_approx_ftz(float x) { return approximate(emulator::Function::Rsqrt, x, true); }

DEVICE const long long* entry_of(const long long* table, int index) {
  return table + unsigned(index);
}

DEVICE float widen_half(unsigned short bits) { return emulator::widen(bits, false); }
DEVICE unsigned short round_to_half(float value) { return emulator::narrow(value, false); }
DEVICE void widen_two_halves(unsigned word, float& low, float& high) {
  low = widen_half(word);
  high = widen_half(word >> 16);
}
template <bool IS_BFLOAT>
DEVICE unsigned round_two(float low, float high) {
  return emulator::narrow(low, IS_BFLOAT) | unsigned(emulator::narrow(high, IS_BFLOAT)) << 16;
}

DEVICE void cp_async_16(unsigned to, const void* from) { emulator::copy_async(to, from, 16); }
DEVICE void cp_async_commit() { emulator::commit_copies(); }
template <int GROUPS_LEFT>
DEVICE void cp_async_wait() {
  emulator::wait_for_copies(GROUPS_LEFT);
}

DEVICE void ldmatrix_x4(unsigned (&words)[4], unsigned row_address) {
  emulator::load_matrices(words, row_address);
}
template <bool IS_BFLOAT>
DEVICE void mma_m16n8k16(float* sums, const unsigned (&left)[4], const unsigned* right) {
  emulator::multiply_in_warp(sums, left, right, IS_BFLOAT);
}
DEVICE void mma_m16n8k8(double* sums, const double (&left)[4], const double (&right)[2]) {
  emulator::multiply_doubles(sums, left[0], left[1], right[0]);
  emulator::multiply_doubles(sums, left[2], left[3], right[1]);
}

DEVICE bool elect_one() {
  const char on_own_stack = 0;
  const auto own = reinterpret_cast<emulator::Word>(&on_own_stack);
  return emulator::shuffle(~0u, own, 0) == own;
}

DEVICE void mbarrier_init(unsigned barrier, int arrivals) {
  emulator::init_barrier(barrier, arrivals);
}
DEVICE void mbarrier_arrive(unsigned barrier, int count = 1) {
  while (count-- > 0) emulator::arrive_at_barrier(barrier);
}
DEVICE void mbarrier_wait(unsigned barrier, int parity) {
  emulator::wait_at_barrier(barrier, parity);
}
DEVICE void fence_proxy_async() { emulator::fence_async_proxy(); }
DEVICE void cp_async_bulk(unsigned to, const void* from, int bytes, unsigned barrier) {
  emulator::copy_bulk(to, from, bytes, barrier);
}

DEVICE void wgmma_fence() { emulator::fence_warpgroup(); }
DEVICE void wgmma_commit() { emulator::commit_warpgroup(); }
DEVICE void wgmma_wait() { emulator::wait_for_warpgroup(); }
template <bool IS_BFLOAT, int COUNT>
DEVICE void wgmma(float (&sums)[COUNT], const unsigned (&left)[4], unsigned right, int adds) {
  emulator::multiply_in_warpgroup(sums, COUNT, left, 16ull << 32 | right, adds != 0, IS_BFLOAT);
}
#define KERNFOLD_WGMMA(...)

DEVICE void pin(float&) {}
DEVICE void pin(unsigned&) {}
