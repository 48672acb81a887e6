// The two sources of a far field. One holds all that evaluates the formula. The other depends only
// on its type and its numbers of axes, weights and fields, so that many formulas share it.
#pragma once

#include "cuda/codegen/footprint.hpp"
#include "plan/far_field.hpp"

namespace kernfold::cuda {

/// The kernels, in the order of the entry points of the two sources.
enum class FarEntry : uint8_t {
  Pairs,
  Search,
  Compare,
  Frame,
  Keys,
  Gather,
  Sample,
  Finish,
  Merge,

  Spread,
  Descend,
  Open,
  Tree,
  Measure,
  Grids,
  Draw,
  Collect,
  Judge,
};

/// The launches of a run, each of which has its own counters.
constexpr int most_far_passes = 80;

class FarKernel {
 public:
  FarKernel(ir::FarField code, const plan::Labels& labels);

  /// Whether the weights are few enough, and each group's columns fit in a warp's tile.
  static bool serves(const ir::FarField& far);

  const ir::FarField far;
  const Footprint footprint;  // of FarField::ends
  const int64_t real_bytes;
  const int highest_order;  // for which shared memory has room
  const int rows_per_lane;
  /// At least the sizes of the structs of far_layout.cuh.
  const int64_t node_bytes;
  const int64_t state_bytes;
  const plan::Code of_formula;
  const plan::Code of_trees;
};

}  // namespace kernfold::cuda
