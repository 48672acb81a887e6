#pragma once

#include <optional>
#include <string>

#include "kernfold/array.hpp"

namespace kernfold::cli {

/// Runs a small Gaussian sum on `device` itself, never on a substitute, and compares it with a
/// plain loop. Returns what went wrong, with a remedy.
std::optional<std::string> self_test(Device device);

}  // namespace kernfold::cli
