// The choices that shape the tiled kernel. They come from a model and never from a search, and
// those that are compiled in depend on the program alone, so a node with no GPU can list them all.
#pragma once

#include <vector>

#include "cuda/launch/launcher.hpp"

namespace kernfold::cuda {

/// What is compiled into a kernel.
struct Variant {
  int rows_per_thread = 1;
  int unroll = 1;
  bool takes_joined_blocks = false;
};

/// One row a thread first; then, as far as the formula leaves registers for them, more. The last
/// is for joined blocks, whose loop would add a quarter to every first compile.
std::vector<Variant> variants(const ir::Program& program, const Footprint& footprint);

/// Whether the reducing kernel keeps its scratch memory beside the tile. A warp's lanes add to
/// scattered bins, which in global memory would take a transaction each.
bool shares_scratch(const ir::Program& program, const Footprint& footprint);

struct TiledChoice {
  size_t variant = 0;
  int threads = 0;
  int64_t rows_per_tile = 0;
  Grid grid;
};

TiledChoice choose_tiles(const ir::Program& program, const Footprint& footprint,
                         const std::vector<Variant>& variants, const plan::Problem& problem,
                         const plan::DeviceInfo& gpu, const plan::Overrides& forced);

}  // namespace kernfold::cuda
