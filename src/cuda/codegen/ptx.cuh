// All the inline PTX. Whoever defines KERNFOLD_PTX supplies these functions instead, as the tests
// do in tests/emulator/device/ptx.hpp.
#ifndef KERNFOLD_PTX
#define KERNFOLD_PTX

#define DEVICE __device__ __forceinline__

// The special function unit. With "ftz", denormal arguments and results count as 0.

DEVICE float ex2_approx_ftz(float x) {
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}
DEVICE float rcp_approx_ftz(float x) {
  asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}
DEVICE float sqrt_approx(float x) {
  asm("sqrt.approx.f32 %0, %0;" : "+f"(x));
  return x;
}
DEVICE float sqrt_approx_ftz(float x) {
  asm("sqrt.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}
DEVICE float rsqrt_approx(float x) {
  asm("rsqrt.approx.f32 %0, %0;" : "+f"(x));
  return x;
}
DEVICE float rsqrt_approx_ftz(float x) {
  asm("rsqrt.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

// table + index. Left to itself, the compiler takes twice the instructions.
DEVICE const long long* entry_of(const long long* table, int index) {
  const long long* entry;
  asm("mad.wide.u32 %0, %1, 8, %2;" : "=l"(entry) : "r"(index), "l"(table));
  return entry;
}

DEVICE float widen_half(unsigned short bits) {
  float value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
  return value;
}
DEVICE unsigned short round_to_half(float value) {
  unsigned short bits;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
  return bits;
}

// Kernels that multiply no matrices are spared the time to parse the rest.
#ifdef KERNFOLD_TENSOR_CORES

DEVICE void widen_two_halves(unsigned word, float& low, float& high) {
  asm("{.reg .b16 a, b; mov.b32 {a, b}, %2; cvt.f32.f16 %0, a; cvt.f32.f16 %1, b;}"
      : "=f"(low), "=f"(high)
      : "r"(word));
}

// From sm_80. Addresses in shared memory have 32 bits.

template <bool IS_BFLOAT>
DEVICE unsigned round_two(float low, float high) {
  unsigned word = 0;
#if __CUDA_ARCH__ >= 800
  if constexpr (IS_BFLOAT) {
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(word) : "f"(high), "f"(low));
  } else {
    asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(word) : "f"(high), "f"(low));
  }
#endif
  return word;
}

DEVICE void cp_async_16(unsigned to, const void* from) {
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(to), "l"(from) : "memory");
}
DEVICE void cp_async_commit() { asm volatile("cp.async.commit_group;" ::: "memory"); }
template <int GROUPS_LEFT>
DEVICE void cp_async_wait() {
  asm volatile("cp.async.wait_group %0;" ::"n"(GROUPS_LEFT) : "memory");
}

DEVICE void ldmatrix_x4(unsigned (&words)[4], unsigned row_address) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])
               : "r"(row_address));
}

#define KERNFOLD_MMA(TYPE)                                                   \
  asm("mma.sync.aligned.m16n8k16.row.col.f32." TYPE "." TYPE                 \
      ".f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])           \
      : "r"(left[0]), "r"(left[1]), "r"(left[2]), "r"(left[3]), "r"(right[0]), "r"(right[1]))

template <bool IS_BFLOAT>
DEVICE void mma_m16n8k16(float* sums, const unsigned (&left)[4], const unsigned* right) {
  if constexpr (IS_BFLOAT) {
    KERNFOLD_MMA("bf16");
  } else {
    KERNFOLD_MMA("f16");
  }
}

// Lane 4 g + q has rows g and g + 8 by component q, the same by component q + 4, and those two
// components of point g.
DEVICE void mma_m16n8k8(double* sums, const double (&left)[4], const double (&right)[2]) {
#if __CUDA_ARCH__ >= 900
  asm("mma.sync.aligned.m16n8k8.row.col.f64.f64.f64.f64 {%0, %1, %2, %3}, {%4, %5, %6, %7}, "
      "{%8, %9}, {%0, %1, %2, %3};"
      : "+d"(sums[0]), "+d"(sums[1]), "+d"(sums[2]), "+d"(sums[3])
      : "d"(left[0]), "d"(left[1]), "d"(left[2]), "d"(left[3]), "d"(right[0]), "d"(right[1]));
#elif __CUDA_ARCH__ >= 800
#pragma unroll
  for (int k = 0; k < 4; ++k) {
    asm("mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {%0, %1}, {%2}, {%3}, {%0, %1};"
        : "+d"(sums[k % 2 * 2]), "+d"(sums[k % 2 * 2 + 1])
        : "d"(left[k]), "d"(right[k / 2]));
  }
#endif
}

// Only on sm_90a.

// True in one lane. Unlike a test of the lane's number, it lets the compiler use uniform registers.
DEVICE bool elect_one() {
  int is_elected;
  asm volatile("{.reg .pred own; elect.sync _|own, 0xffffffff; selp.b32 %0, 1, 0, own;}"
               : "=r"(is_elected));
  return is_elected;
}

DEVICE void mbarrier_init(unsigned barrier, int arrivals) {
  asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(barrier), "r"(arrivals) : "memory");
}
DEVICE void mbarrier_arrive(unsigned barrier, int count = 1) {
  asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0], %1;" ::"r"(barrier), "r"(count)
               : "memory");
}
DEVICE void mbarrier_wait(unsigned barrier, int parity) {
  asm volatile(
      "{.reg .pred over; AGAIN: mbarrier.try_wait.parity.shared::cta.b64 over, [%0], %1; @!over "
      "bra AGAIN;}" ::"r"(barrier),
      "r"(parity)
      : "memory");
}
DEVICE void fence_proxy_async() { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }

// By the TMA. The barrier's phase does not end before the bytes have arrived.
DEVICE void cp_async_bulk(unsigned to, const void* from, int bytes, unsigned barrier) {
  asm volatile(
      "mbarrier.expect_tx.relaxed.cta.shared::cta.b64 [%3], %2;"
      "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, "
      "[%3];" ::"r"(to),
      "l"(from), "r"(bytes), "r"(barrier)
      : "memory");
}

DEVICE void wgmma_fence() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
DEVICE void wgmma_commit() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }
DEVICE void wgmma_wait() { asm volatile("wgmma.wait_group.sync.aligned 0;" ::: "memory"); }

// 64 rows by 2 * COUNT points by 16 components. `right` is the low half of a descriptor, and the
// high half says that the next 8 points are 256 bytes on.
template <bool IS_BFLOAT, int COUNT>
DEVICE void wgmma(float (&sums)[COUNT], const unsigned (&left)[4], unsigned right, int adds);

// An instruction names all its registers, so the generator uses this once for each shape.
#define KERNFOLD_WGMMA(IS_BFLOAT, COUNT, SHAPE, REGISTERS, RIGHT, ADDS, ...)                       \
  template <>                                                                                      \
  DEVICE void wgmma<IS_BFLOAT, COUNT>(float(&sums)[COUNT], const unsigned(&left)[4],               \
                                      unsigned right, int adds) {                                  \
    asm volatile(                                                                                  \
        "{.reg .pred adds; setp.ne.b32 adds, " ADDS ", 0; .reg .b64 right; mov.b64 right, {" RIGHT \
        ", 16}; wgmma.mma_async.sync.aligned." SHAPE " " REGISTERS ", right, adds, 1, 1, 0;}"      \
        : __VA_ARGS__                                                                              \
        : "r"(left[0]), "r"(left[1]), "r"(left[2]), "r"(left[3]), "r"(right), "r"(adds));          \
  }

// Keeps the compiler from moving uses of a register across this point.
DEVICE void pin(float& value) { asm volatile("" : "+f"(value)::"memory"); }
DEVICE void pin(unsigned& value) { asm volatile("" : "+r"(value)::"memory"); }

#endif  // KERNFOLD_TENSOR_CORES
#endif  // KERNFOLD_PTX
