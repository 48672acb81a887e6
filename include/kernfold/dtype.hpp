#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

namespace kernfold {

/// The 16-bit types are for storage: their arithmetic is done in float32. Int64 is for indices.
enum class DType : uint8_t { Float32, Float64, Float16, BFloat16, Int64 };

constexpr size_t size_of(DType dtype) {
  if (dtype == DType::Float16 || dtype == DType::BFloat16) return 2;
  return dtype == DType::Float32 ? 4 : 8;
}

constexpr std::string_view name_of(DType dtype) {
  switch (dtype) {
    case DType::Float32: return "float32";
    case DType::Float64: return "float64";
    case DType::Float16: return "float16";
    case DType::BFloat16: return "bfloat16";
    case DType::Int64: return "int64";
  }
  return "unknown";
}

/// How the terms of a sum are added.
enum class SumScheme : uint8_t {
  Auto,    ///< Block, for the reductions that add
  Direct,  ///< one running sum for each stretch of the reduced axis
  Block,   ///< a sum for each tile, then a sum of those
  Kahan,   ///< a compensated running sum
};

/// What tensor cores multiply: see docs/high-dimensions.md.
enum class Precision : uint8_t {
  Full,  ///< enough pieces of each number for the accuracy of the dtype
  Fast,  ///< each number rounded to 16 bits
};

}  // namespace kernfold
