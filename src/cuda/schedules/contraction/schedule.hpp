// Long sums as matrix products, on tensor cores or in register tiles.
#pragma once

#include "cuda/schedules/tiled/schedule.hpp"

namespace kernfold::cuda {

/// Null if the kernel has no contraction. The operands are packed whatever the gate holds.
std::unique_ptr<GatedSchedule> make_gated_contraction(const plan::Lowered& kernel);
std::unique_ptr<plan::Schedule> make_contraction(const plan::Lowered& kernel);

}  // namespace kernfold::cuda
