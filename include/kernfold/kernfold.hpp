// The whole public API.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "kernfold/reduction.hpp"

namespace kernfold {

KERNFOLD_API std::string_view version();

struct KernelInfo {
  std::string formula;
  std::string device;        ///< "NVIDIA H100 80GB HBM3", or "CPU"
  std::string architecture;  ///< "sm_90", "cpu-znver4"
  bool compiled = false;     ///< false if it was found in the disk cache
  double seconds = 0;        ///< to compile or find it, and load it
};

/// The kernels that this process has loaded, oldest first.
KERNFOLD_API std::vector<KernelInfo> loaded_kernels();

}  // namespace kernfold
