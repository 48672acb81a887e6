// Histograms with no weights: a block of threads counts in the bins of a few rows.
#pragma once

#include "cuda/schedules/tiled/schedule.hpp"

namespace kernfold::cuda {

std::unique_ptr<GatedSchedule> make_gated_counting(const plan::Lowered& kernel);
std::unique_ptr<plan::Schedule> make_counting(const plan::Lowered& kernel);

}  // namespace kernfold::cuda
