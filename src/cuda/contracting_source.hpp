// The CUDA source of a program with contractions.
#pragma once

#include "cuda/tiling.hpp"
#include "cuda/toolchain.hpp"

namespace kernfold::cuda {

/// The entry points are the reduction, the merge, the centring and the packing. No instruction is
/// used that came after `newest_capability`.
KernelSource generate_source(const ContractingKernel& kernel, std::optional<int> newest_capability,
                             cache::Labels labels);

}  // namespace kernfold::cuda
