#include "runtime/memory.hpp"

#include <sys/mman.h>

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <cstring>
#include <fstream>

#include "base/arithmetic.hpp"
#include "base/format.hpp"
#include "cpu/launch/packing.hpp"
#include "runtime/call_shape.hpp"

namespace kernfold::runtime {
namespace {

std::byte* copy_from_axis(const ArrayView& view, const Shape& strides, size_t axis,
                          const std::byte* from, std::byte* to) {
  const auto size = static_cast<int64_t>(size_of(view.dtype));
  if (axis == view.shape.size()) return static_cast<std::byte*>(std::memcpy(to, from, size)) + size;
  for (int64_t k = 0; k < view.shape[axis]; ++k)
    to = copy_from_axis(view, strides, axis + 1, from + k * strides[axis] * size, to);
  return to;
}

Extent contiguous(const void* data, const Shape& shape, DType dtype) {
  auto bytes = static_cast<int64_t>(size_of(dtype));
  for (const int64_t size : shape) bytes *= size;
  const auto begin = reinterpret_cast<intptr_t>(data);
  return {begin, begin + bytes};
}

}  // namespace

bool Extent::overlaps(const Extent& other) const {
  return bytes() > 0 && other.bytes() > 0 && begin < other.end && other.begin < end;
}

size_t bytes_of(const ArrayType& type) {
  return static_cast<size_t>(type.elements()) * size_of(type.dtype);
}

Extent extent_of(const ArrayView& view) {
  if (view.is_numbers()) return {};
  if (view.strides.empty()) return contiguous(view.data, view.shape, view.dtype);
  const auto size = static_cast<int64_t>(size_of(view.dtype));
  Extent extent = contiguous(view.data, {}, view.dtype);
  for (size_t axis = 0; axis < view.strides.size(); ++axis) {
    if (view.shape[axis] == 0) return {};
    const int64_t reach = (view.shape[axis] - 1) * view.strides[axis] * size;
    (reach < 0 ? extent.begin : extent.end) += reach;
  }
  return extent;
}

Extent extent_of(const OutputView& view) { return contiguous(view.data, view.shape, view.dtype); }

std::vector<std::byte> packed_copy(const ArrayView& view) {
  std::vector<std::byte> copy(bytes_of({view.shape, view.dtype}));
  copy_from_axis(view, strides_of(view), 0, static_cast<const std::byte*>(view.data), copy.data());
  return copy;
}

std::vector<double> as_doubles(const ArrayView& view) {
  const std::vector<std::byte> packed = packed_copy(view);
  const int64_t count = ArrayType{view.shape}.elements();
  std::vector<double> values(count);
  // Each lands in its own 8 bytes, in the type of the arithmetic.
  if (count == 0) return values;
  cpu::pack({packed.data()}, view.dtype, 0, {.component = 1}, std::array<int64_t, 1>{}, count,
            {reinterpret_cast<std::byte*>(values.data()), 0, 8});
  for (double& value : values) {
    if (!is_floating(view.dtype)) {
      value = static_cast<double>(std::bit_cast<int64_t>(value));
    } else if (view.dtype != DType::Float64) {
      value = std::bit_cast<std::array<float, 2>>(value)[0];
    }
  }
  return values;
}

size_t most_bytes_on(Device device) {
  if (device.kind == Device::Kind::Cuda) return cuda::Gpu::get(device.index).info().memory_bytes;
  size_t bytes = SIZE_MAX;
  std::ifstream facts("/proc/meminfo");
  for (std::string word; facts >> word;) {
    if (size_t kilobytes = 0; word == "MemAvailable:" && facts >> kilobytes)
      bytes = kilobytes << 10;
  }
  if (size_t limit = 0; std::ifstream("/sys/fs/cgroup/memory.max") >> limit)
    bytes = std::min(bytes, limit);
  return bytes;
}

void ask_for_huge_pages(const Extent& extent) {
  constexpr int64_t huge_page = 2 << 20;
  const int64_t begin = round_up(extent.begin, huge_page);
  const int64_t bytes = (extent.end - begin) / huge_page * huge_page;
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  if (bytes > huge_page) madvise(reinterpret_cast<void*>(begin), bytes, MADV_HUGEPAGE);
}

void* Temporaries::allocate(size_t bytes) {
  if (bytes == 0) return nullptr;
  if (device_.kind == Device::Kind::Cuda) {
    if (allocate_ == nullptr || !*allocate_)
      return gpu_.emplace_back(cuda::Gpu::get(device_.index).allocate(bytes, stream_)).data();
    if (void* const memory = (*allocate_)(bytes)) return memory;
  } else {
    constexpr int64_t cache_line = 64;
    host_.emplace_back(
        std::aligned_alloc(cache_line, round_up(static_cast<int64_t>(bytes), cache_line)));
    if (host_.back()) {
      ask_for_huge_pages(
          contiguous(host_.back().get(), {static_cast<int64_t>(bytes)}, DType::UInt8));
      return host_.back().get();
    }
  }
  throw DeviceError(
      text("out of memory on {}: the call needs {} MB more; free some, or split the batch",
           device_name(device_), bytes >> 20));
}

}  // namespace kernfold::runtime
