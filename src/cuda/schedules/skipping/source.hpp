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
  FindCuts,
  Try
};

/// Whether the kernel that walks the tree has its scratch memory there.
bool walks_in_shared_memory(const Footprint& footprint);

plan::Source skipping_source(const ir::SkippingProgram& skipping, const Footprint& footprint,
                             plan::Labels labels);

}  // namespace kernfold::cuda
