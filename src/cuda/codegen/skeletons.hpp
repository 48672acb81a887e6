// The source that every schedule's kernels share. The same program always gives the same bytes,
// and none of them comes from a name that the user chose.
#pragma once

#include <string>

#include "cuda/codegen/footprint.hpp"

namespace kernfold::cuda {

enum class Image : uint8_t { Reduce, Others };

/// Hides the code from the compile of the other one of the `Images`.
std::string only_in(Image image, std::string_view code);

/// Defines `deliver`, after the program's routines.
std::string_view delivery_code();

/// masks.cuh and PRESUMES_MASKS, for after the program's routines.
std::string masks_code(const ir::Program& program);

/// points.cuh, for after the program's routines.
std::string_view points_code();

/// Adds what every skeleton needs before `kernels`, and the merge after them.
std::string surround(const ir::Program& program, const Footprint& footprint,
                     std::string_view constants, std::string kernels);

}  // namespace kernfold::cuda
