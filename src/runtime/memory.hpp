// The bytes that views cover, and temporary memory on either kind of device.
#pragma once

#include <cstdlib>
#include <memory>
#include <vector>

#include "cuda/driver/gpu.hpp"
#include "kernfold/reduction.hpp"

namespace kernfold::runtime {

/// From the lowest byte of an array to just past its highest.
struct Extent {
  intptr_t begin = 0;
  intptr_t end = 0;

  size_t bytes() const { return static_cast<size_t>(end - begin); }
  bool overlaps(const Extent& other) const;
};

Extent extent_of(const ArrayView& view);
Extent extent_of(const OutputView& view);
size_t bytes_of(const ArrayType& type);
/// A host array's elements in row-major order.
std::vector<std::byte> packed_copy(const ArrayView& view);
std::vector<double> as_doubles(const ArrayView& view);

/// What the host could still give, or all that a GPU has: frameworks hold on to its free memory.
size_t most_bytes_on(Device device);

/// For host memory that is about to be written. If it is fresh, small pages take longer to fault in
/// than most kernels take to fill them.
void ask_for_huge_pages(const Extent& extent);

/// Memory for the length of one call. On a GPU it stays valid for the work that the call queued.
class Temporaries {
 public:
  using Allocate = std::function<void*(size_t)>;

  /// A GPU's comes from `allocate` if that is set, and else from the pool.
  Temporaries(Device device, void* stream, const Allocate* allocate)
      : device_(device), stream_(stream), allocate_(allocate) {}
  /// Throws DeviceError if there is not enough.
  void* allocate(size_t bytes);

 private:
  struct Free {
    void operator()(void* memory) const { std::free(memory); }
  };

  Device device_;
  void* stream_;
  const Allocate* allocate_;
  std::vector<std::unique_ptr<void, Free>> host_;
  std::vector<cuda::DeviceBuffer> gpu_;
};

}  // namespace kernfold::runtime
