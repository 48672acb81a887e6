// The source of the kernels that skip tiles.
#pragma once

#include "cuda/codegen/footprint.hpp"
#include "ir/bounds/skipping.hpp"
#include "plan/code.hpp"

namespace kernfold::cuda {

enum class SkippingEntry : uint8_t {
  Walk,
  Merge,
  Sample,
  Frame,
  Keys,
  Pack,
  Enclose,
  ClearCuts,
  FindCuts
};

/// A block of the kernel that walks the tree.
struct Walkers {
  explicit Walkers(const Footprint& footprint);

  int threads = warp;
  bool shares_scratch = false;  // it is in shared memory
};

plan::Source skipping_source(const ir::SkippingProgram& skipping, const Footprint& footprint,
                             plan::Labels labels);

}  // namespace kernfold::cuda
