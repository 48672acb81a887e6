// What a kernel that was compiled for the host asks of the emulator. It includes nothing, since
// each kernel's compile would pay for that.
#pragma once

#pragma GCC visibility push(default)
namespace emulator {

using Word = unsigned long long;

/// A module exports one under each kernel's name.
struct Kernel {
  void (*run)(const void* argument);
  unsigned long argument_bytes;
  int most_threads;
  const char* module_begin;
  char* static_shared_begin;
  char* module_end;
};

/// Blocks run one at a time, so all have their dynamic shared memory here.
extern char dynamic_shared[];  // NOLINT(modernize-avoid-c-arrays): kernels include nothing
unsigned shared_address(const void* pointer);

/// Lets other threads run first.
void check_atomic(void* address, unsigned long bytes);
/// For __ldg, which reads only global memory.
void check_global(const void* address);

struct Votes {
  int yes, all;
};
/// `line` tells one barrier from another.
Votes sync_block(bool vote, int line);

void sync_warp(unsigned mask);
unsigned ballot(unsigned mask, bool vote);
Word shuffle(unsigned mask, Word value, int source_lane);
/// The lanes whose value equals this one's.
unsigned match(unsigned mask, Word value);

enum class Function { Exp2, Reciprocal, Sqrt, Rsqrt };
float approximate(Function function, float x, bool flushes);
float approximate_sine(float x, bool is_cosine);
float widen(unsigned short bits, bool is_bfloat);
unsigned short narrow(float value, bool is_bfloat);

void copy_async(unsigned to, const void* from, int bytes);
void commit_copies();
void wait_for_copies(int groups_left);

void init_barrier(unsigned barrier, int arrivals);
void arrive_at_barrier(unsigned barrier);
void wait_at_barrier(unsigned barrier, int parity);
void fence_async_proxy();
void copy_bulk(unsigned to, const void* from, int bytes, unsigned barrier);

void load_matrices(unsigned* words, unsigned row_address);
void multiply_in_warp(float* sums, const unsigned* left, const unsigned* right, bool is_bfloat);
void multiply_doubles(double* sums, double upper, double lower, double right);
void fence_warpgroup();
void multiply_in_warpgroup(float* sums, int count, const unsigned* left, Word descriptor, bool adds,
                           bool is_bfloat);
void commit_warpgroup();
void wait_for_warpgroup();

}  // namespace emulator
#pragma GCC visibility pop
