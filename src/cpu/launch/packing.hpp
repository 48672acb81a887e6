// Copies between the caller's arrays and a worker's regions, converting the element type.
#pragma once

#include <cstddef>
#include <type_traits>

#include "kernfold/dtype.hpp"
#include "plan/problem.hpp"
#include "plan/steps.hpp"

namespace kernfold::cpu {

/// A matrix in a worker's memory, with steps in bytes.
struct Packed {
  std::byte* data = nullptr;
  int64_t row_step = 0;
  int64_t component_step = 0;
};

/// Calls work(length), with a constant if it is that of a point in space. A loop over so few
/// components would cost more than they do.
template <typename Work>
void with_short_length(int64_t length, Work work) {
  switch (length) {
    case 0: return;
    case 1: return work(std::integral_constant<int64_t, 1>());
    case 2: return work(std::integral_constant<int64_t, 2>());
    case 3: return work(std::integral_constant<int64_t, 3>());
    default: return work(length);
  }
}

/// Copies the `dim` components of each of `rows`. `offset` is in elements.
void pack(const plan::InputData& source, DType dtype, int64_t offset, const plan::Strides& strides,
          std::span<const int64_t> rows, int64_t dim, const Packed& to);

/// Writes the packed rows to `rows` of the contiguous array `target`.
void unpack(const Packed& from, int64_t dim, void* target, DType dtype,
            std::span<const int64_t> rows);

}  // namespace kernfold::cpu
