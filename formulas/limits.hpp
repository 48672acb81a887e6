// Bounds that keep a refusal quick. docs/formulas.md lists them.
#pragma once

#include <cstdint>

namespace kernfold::formulas::limits {

constexpr int64_t formula_length = 1'000'000;
constexpr int64_t nesting = 200;
constexpr int64_t graph_nodes = 50'000;
// Component indices are computed in the formula's own type, and float32 is exact up to here.
constexpr int64_t dimension = int64_t{1} << 24;
// A CUDA kernel's launch parameters must fit in 4,096 bytes.
constexpr int64_t arguments = 64;
// GradMatrix, Divergence and Laplacian take one derivative for each component.
constexpr int64_t jacobian_rows = 1024;

}  // namespace kernfold::formulas::limits
