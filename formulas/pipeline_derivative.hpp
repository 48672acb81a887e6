// Derivatives of whole pipelines. Each is again a pipeline, so they nest to any order, and each is
// a total derivative: it follows the paths through the results that earlier stages saved.
#pragma once

#include <vector>

#include "formulas/pipeline.hpp"

namespace kernfold::formulas {

/// Takes one more input for each of `outputs`, its cotangent, and returns the gradient of each of
/// `inputs`. Both are positions in the pipeline's lists.
Pipeline reverse_mode(Pipeline pipeline, const std::vector<int>& inputs,
                      const std::vector<int>& outputs);

/// Takes one more input for each of `inputs`, its tangent, and returns the tangent of each of
/// `outputs`.
Pipeline forward_mode(Pipeline pipeline, const std::vector<int>& inputs,
                      const std::vector<int>& outputs);

}  // namespace kernfold::formulas
