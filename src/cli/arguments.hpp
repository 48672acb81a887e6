// Values that several subcommands take. A wrong one throws UsageError.
#pragma once

#include <string>
#include <vector>

#include "cli/commands.hpp"
#include "runtime/recipe.hpp"

namespace kernfold::cli {

/// The items of all the lists, each of which may be written as "7.0;8.0", "7.0,8.0" or "7.0 8.0".
std::vector<std::string> list_items(const std::vector<std::string>& lists);

/// From "sm_70", "70" or "7.0". The "+PTX" of TORCH_CUDA_ARCH_LIST is allowed and means nothing.
int capability_argument(const std::string& written);

/// The CUDA version of a driver given as "12.4" or "550".
int driver_argument(const std::string& written);

/// The recipe of the reduction, or of its gradient for `gradients`. Throws FormulaError.
runtime::TypedRecipe recipe_argument(const FormulaOptions& options,
                                     const std::vector<std::string>& gradients = {});

}  // namespace kernfold::cli
