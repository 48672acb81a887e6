#include "cuda/schedules/skipping/model.hpp"

#include <algorithm>

#include "base/arithmetic.hpp"

namespace kernfold::cuda {
namespace {

// Estimates from counts of instructions and launches. Rates are for one multiprocessor.
constexpr double instructions_per_second = 2e11;
constexpr double instructions_to_sort_a_point = 8000;
constexpr double seconds_for_the_launches = 150e-6;
// A call that declines still pays for the sample and for launches that do nothing.
constexpr double seconds_to_decline = 50e-6;
constexpr double slowdown_of_a_pair = 2;
constexpr double slowdown_with_bins = 8;  // they leave room for few warps

/// Ranges keep the points in their blocks and pieces, each of which may be spread over all space.
plan::Problem sorted_together(const plan::Problem& problem) {
  if (!problem.blocks) return problem;
  std::vector<int64_t> cuts;
  const std::vector<plan::Interval>& intervals = problem.blocks->intervals;
  for (size_t k = 0; k + 1 < intervals.size(); ++k) {
    cuts.push_back(intervals[k].column);
    cuts.push_back(intervals[k].column + intervals[k + 1].position - intervals[k].position);
  }
  std::ranges::sort(cuts);
  const int64_t pieces = std::ranges::unique(cuts).begin() - cuts.begin();
  return {.rows = ceil_div(problem.rows, std::max<int64_t>(1, std::ssize(problem.blocks->blocks))),
          .columns = std::min(problem.columns_per_row(),
                              problem.columns / std::max<int64_t>(1, pieces - 1))};
}

}  // namespace

SkippingCosts::SkippingCosts(const ir::Program& dense, const plan::Problem& problem,
                             const plan::DeviceInfo& info)
    : problem_(problem) {
  const double rate = instructions_per_second * info.multiprocessors;
  const double slowdown = dense.stored == DType::Float64 ? info.float64_ratio : 1;
  const auto points = static_cast<double>(problem.batches() * (problem.rows + problem.columns));
  dense_seconds_ = problem.pairs() * dense.pair_cost * slowdown / rate;
  sorting_seconds_ = seconds_for_the_launches + points * instructions_to_sort_a_point / rate;
}

bool SkippingCosts::may_pay() const {
  return seconds_to_decline < 0.03 * dense_seconds_ && sorting_seconds_ < 0.6 * dense_seconds_;
}

double SkippingCosts::most_needed(const ir::SkippingProgram& skipping) const {
  const bool has_bins = std::ranges::any_of(skipping.program.arrays, &ir::Array::is_binned);
  const double affordable = (0.9 - sorting_seconds_ / dense_seconds_) /
                            (has_bins ? slowdown_with_bins : slowdown_of_a_pair);
  constexpr double least_tried = 1e-9;
  const plan::Problem sorted = sorted_together(problem_);
  // A warp has the rows of one block.
  const double idleness =
      problem_.blocks ? problem_.pairs(leaf) / std::max(1.0, problem_.pairs()) : 1;
  double needed = 1;
  while (needed > least_tried &&
         idleness * plan::expected_share(skipping, sorted, needed, leaf) > affordable)
    needed *= 0.9;
  return needed > least_tried ? needed : -1;
}

}  // namespace kernfold::cuda
