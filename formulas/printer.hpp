// Graph to text, for people to read.
#pragma once

#include <string>
#include <vector>

#include "formulas/graph.hpp"

namespace kernfold::formulas {

/// The formula in primitives, with `names` for the slots. Shared nodes come first, one a line, so
/// the text grows only as the graph does.
std::string to_text(const Graph& graph, NodeId root, const std::vector<std::string>& names);

}  // namespace kernfold::formulas
