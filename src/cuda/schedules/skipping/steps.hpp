// The launches of a stage that skips tiles.
#pragma once

#include "cuda/schedules/skipping/source.hpp"
#include "plan/schedule.hpp"

namespace kernfold::cuda {

struct SkippingKernel {
  SkippingKernel(const ir::SkippingProgram& skipping, const plan::Labels& labels);

  const ir::SkippingProgram& skipping;
  Footprint footprint;
  plan::Code code;
};

/// Adds the step that fills the returned gate, an int: 1 if at most `most_needed` of a sample of
/// pairs can change their row's result, and else 0.
plan::Buffer add_sampling(const SkippingKernel& kernel, const plan::Problem& problem,
                          double most_needed, const plan::Planning& planning);

/// Adds the steps that compute the problem, unless there is a gate and that is 0. With
/// `most_visited`, a trial sets it to 0 if a larger share of the leaves would be visited.
void add_skipping(const SkippingKernel& kernel, const plan::Problem& problem,
                  std::optional<plan::Buffer> gate, std::optional<double> most_visited,
                  const plan::Planning& planning);

}  // namespace kernfold::cuda
