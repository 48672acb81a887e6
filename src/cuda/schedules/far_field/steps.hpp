// The launches of a far field. The host cannot wait for a verdict, so it launches every attempt,
// and those that are not needed return at once.
#pragma once

#include "cuda/schedules/far_field/model.hpp"

namespace kernfold::cuda {

/// Adds the steps of the exact sum. They must do their work in the runs in which `gate`, an int, is
/// 0 and `is_exact`, an int64, is not. In the others, what they write is replaced.
using AddExactSum = std::function<void(plan::Buffer gate, plan::Buffer is_exact)>;

/// `gate` is that of GatedSchedule::prepare_gated.
void add_far_field(const FarKernel& kernel, const FarModel& model, const plan::Lowered& lowered,
                   const plan::Problem& problem, std::optional<plan::Buffer> gate,
                   const plan::Planning& planning, const AddExactSum& add_exact_sum);

}  // namespace kernfold::cuda
