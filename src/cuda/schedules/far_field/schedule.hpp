// Sums with a tolerance, whose far field is interpolated: docs/far-field.md.
#pragma once

#include "cuda/schedules/tiled/schedule.hpp"

namespace kernfold::cuda {

/// Null if the kernel has no tolerance, or does not suit one.
std::unique_ptr<GatedSchedule> make_gated_far_field(const plan::Lowered& kernel);
std::unique_ptr<plan::Schedule> make_far_field(const plan::Lowered& kernel);

}  // namespace kernfold::cuda
