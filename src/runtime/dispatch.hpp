// A whole call: it checks the memory it is given, chooses where to run, and allocates around a
// plan.
#pragma once

#include "kernfold/reduction.hpp"

namespace kernfold::runtime {

void dispatch(const Reduction& reduction, const std::vector<ArrayView>& arguments,
              const std::vector<OutputView>& outputs, const CallOptions& options);

/// Throws ArgumentError if an array with elements has a null or misaligned address.
void require_address(const void* data, size_t alignment, bool is_empty, std::string_view what,
                     const std::string& name);

}  // namespace kernfold::runtime
