// The state behind the test double of libcuda.so.1. It plays other GPUs and failing drivers. It
// runs no kernel, so it never stands in for a result: device memory starts as NaNs.
//
//   FAKE_CUDA_GPUS     compute capabilities, such as "70,90"; CUDA_VISIBLE_DEVICES applies
//   FAKE_CUDA_VERSION  the driver's CUDA version, such as 12040
//   FAKE_CUDA_FAIL     "cuInit=34,cuLaunchKernel=701@2": every call, or only the second, fails so
//   FAKE_CUDA_FAULT    each kernel faults with this status, which every later call then returns
//   FAKE_CUDA_MEMORY   bytes on each GPU
//   FAKE_CUDA_NO_POOLS the GPUs have no memory pools
//   FAKE_CUDA_LOG      a file that gets a line for each call: its name, its status, any details
#pragma once

#include <sys/types.h>

#include <atomic>
#include <functional>
#include <list>
#include <map>
#include <mutex>
#include <string>
#include <vector>

#include "image.hpp"

namespace fake {

inline constexpr int invalid_value = 1;
inline constexpr int out_of_memory = 2;
inline constexpr int not_initialized = 3;
inline constexpr int deinitialized = 4;
inline constexpr int no_device = 100;
inline constexpr int invalid_device = 101;
inline constexpr int invalid_context = 201;
inline constexpr int invalid_handle = 400;
inline constexpr int not_found = 500;
inline constexpr int not_ready = 600;
inline constexpr int not_supported = 801;

/// A GPU, and the handle of its primary context.
struct Gpu {
  int capability = 0;
  size_t used = 0;
};

/// A module, and the handle of each of its functions.
struct Module {
  Gpu* gpu;
  Image image;
  unsigned most_shared_bytes = 48 * 1024;
};

struct Allocation {
  Gpu* gpu;
  std::vector<char> bytes;
};

/// A copy to or from page-locked memory, which lasts until its stream is waited for.
struct PinnedCopy {
  char* host;
  std::vector<char> bytes;
  bool is_download;
};

/// The log calls it by its number. It is kept once destroyed, so that a later use is refused.
struct Stream {
  size_t number = 0;
  bool is_destroyed = false;
  std::vector<PinnedCopy> copies;
};

struct Machine {
  Machine();

  /// Whether [address, address + bytes) lies within one allocation.
  bool holds(const void* address, size_t bytes) const;
  /// The same, for page-locked host memory.
  bool pins(const void* address, size_t bytes) const;

  int version;
  size_t memory;
  bool pools;
  int kernel_fault;
  std::vector<Gpu> gpus;

  std::mutex mutex;
  pid_t started_by = 0;
  std::atomic<bool> shut_down = false;
  int fault = 0;
  std::list<Module> modules;
  std::map<const char*, Allocation> allocations;
  std::map<const char*, Allocation> pinned;
  std::list<Stream> streams;
  std::list<bool> events;  ///< Whether each still exists.
  std::map<std::string, int> calls;
  std::string details;  ///< For the log line of the call in progress.
};

Machine& machine();

/// The calling thread's stack of current contexts.
std::vector<Gpu*>& contexts();

enum class Needs { Nothing, Start, Context };

/// Runs the body of an entry point, unless the call is set up to fail or a real driver would
/// refuse it now, and logs it.
int call(const char* name, Needs needs, const std::function<int(Machine&)>& body);

}  // namespace fake
