#include "runtime/memory.hpp"

#include <algorithm>
#include <cstdlib>
#include <cstring>

#include "base/arithmetic.hpp"
#include "base/format.hpp"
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

}  // namespace

bool Extent::overlaps(const Extent& other) const {
  return bytes() > 0 && other.bytes() > 0 && std::less()(begin, other.end) &&
         std::less()(other.begin, end);
}

size_t bytes_of(const ArrayType& type) {
  return static_cast<size_t>(type.elements()) * size_of(type.dtype);
}

Extent extent_of(const ArrayView& view) {
  if (view.number || std::ranges::count(view.shape, 0) > 0) return {};
  const auto size = static_cast<int64_t>(size_of(view.dtype));
  const auto* const origin = static_cast<const std::byte*>(view.data);
  Extent extent{origin, origin + size};
  const Shape strides = strides_of(view);
  for (size_t axis = 0; axis < strides.size(); ++axis) {
    (strides[axis] < 0 ? extent.begin : extent.end) +=
        (view.shape[axis] - 1) * strides[axis] * size;
  }
  return extent;
}

std::vector<std::byte> packed_copy(const ArrayView& view) {
  std::vector<std::byte> copy(bytes_of({view.shape, view.dtype}));
  copy_from_axis(view, strides_of(view), 0, static_cast<const std::byte*>(view.data), copy.data());
  return copy;
}

void* Temporaries::allocate(size_t bytes) {
  if (bytes == 0) return nullptr;
  if (device_.kind == Device::Kind::Cuda) {
    if (!options_.allocate)
      return gpu_.emplace_back(cuda::Gpu::get(device_.index).allocate(bytes, options_.stream))
          .data();
    if (void* const memory = options_.allocate(bytes)) return memory;
  } else {
    constexpr int64_t cache_line = 64;
    host_.emplace_back(
        std::aligned_alloc(cache_line, round_up(static_cast<int64_t>(bytes), cache_line)));
    if (host_.back()) return host_.back().get();
  }
  throw DeviceError(
      text("out of memory on {}: the call needs {} MB more; free some, or split the batch",
           device_name(device_), bytes >> 20));
}

}  // namespace kernfold::runtime
