#include "cuda/schedules/skipping/model.hpp"

#include <algorithm>
#include <bit>

#include "base/arithmetic.hpp"

namespace kernfold::cuda {
namespace {

// Fitted on an H100. Rates are for one multiprocessor.
constexpr double instructions_per_second = 2e11;
constexpr double instructions_to_sort_a_point = 4700;
constexpr double seconds_for_the_launches = 110e-6;
// A call that declines still pays for the sample and for launches that do nothing.
constexpr double seconds_to_decline = 50e-6;
constexpr double seconds_to_decline_with_ranges = 150e-6;  // which list their tiles twice
constexpr double most_wasted = 0.03;  // of the dense time, by a call that declines
constexpr double slowdown_of_a_pair = 2;
constexpr double slowdown_with_bins = 8;  // they leave room for few warps

// With 64 weights. The walk keeps its sums in memory, and a call that declines has sampled long
// vectors.
constexpr double slowdown_with_long_weights = 5;
constexpr double seconds_to_decline_with_long_weights = 600e-6;

/// Of the plain kernel's time.
double share_on_tensor_cores(const ir::KernelSpec& spec) {
  return size_of(spec.numerics.stored) == 2 ? 0.15 : 0.5;
}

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

/// A sum has its sample. A selection's bounds are spoilt by waves, and by a column's own term
/// beside the distance.
bool has_tight_bounds(const ir::KernelSpec& spec, const ir::SkippingProgram& skipping) {
  const auto is_wave = [&](formulas::NodeId id) {
    using enum formulas::IntervalRule::Trend;
    const formulas::Node& node = (*spec.graph)[id];
    const auto trend = formulas::describe(node.fn).intervals.trend;
    return node.op == formulas::Op::Map && (trend == Wave || trend == Unknown);
  };
  const auto is_real_value = [&](int id) { return is_real(skipping.program.arrays[id].type); };
  return skipping.selected == 0 ||
         (std::ranges::none_of(spec.nodes(), is_wave) &&
          std::ranges::count_if(skipping.boxed, is_real_value) <= std::ssize(skipping.coordinates));
}

}  // namespace

SkippingCosts::SkippingCosts(const plan::Lowered& kernel, const plan::Problem& problem,
                             const plan::DeviceInfo& info)
    : spec_(kernel.spec), problem_(problem) {
  const ir::Program& dense = kernel.program;
  const double rate = instructions_per_second * info.multiprocessors;
  const double slowdown = dense.stored == DType::Float64 ? info.float64_ratio : 1;
  const auto rows = static_cast<double>(problem.batches() * problem.rows);
  const auto columns = static_cast<double>(problem.batches() * problem.columns);
  constexpr double most_instructions_to_insert = 40;
  const double warming_up =
      std::min(rows * dense.part_cost, problem.pairs() * most_instructions_to_insert);
  dense_seconds_ = (problem.pairs() * dense.pair_cost + warming_up) * slowdown / rate;
  if (spec_.has_long_vectors()) dense_seconds_ *= share_on_tensor_cores(spec_);
  sorting_seconds_ =
      seconds_for_the_launches + (rows + columns) * instructions_to_sort_a_point / rate;
}

bool SkippingCosts::may_pay() const {
  // A selection needs no sample, so it never declines.
  const bool selects = spec_.terms.front().family == formulas::Family::Extreme;
  const double wasted = spec_.has_long_vectors() ? seconds_to_decline_with_long_weights
                        : problem_.blocks        ? seconds_to_decline_with_ranges
                                                 : seconds_to_decline;
  return (selects || wasted < most_wasted * dense_seconds_) &&
         sorting_seconds_ < 0.6 * dense_seconds_;
}

bool SkippingCosts::pays(const ir::SkippingProgram& skipping) const {
  return (has_tight_bounds(spec_, skipping) || sorting_seconds_ < most_wasted * dense_seconds_) &&
         plan::selected_share(skipping, problem_) <= most_needed(skipping);
}

double SkippingCosts::affordable(const ir::SkippingProgram& skipping) const {
  const bool has_bins = std::ranges::any_of(skipping.program.arrays, &ir::Array::is_binned);
  double slowdown = has_bins ? slowdown_with_bins : slowdown_of_a_pair;
  if (spec_.has_long_vectors())
    slowdown = slowdown_with_long_weights / share_on_tensor_cores(spec_);
  return (0.9 - sorting_seconds_ / dense_seconds_) / slowdown;
}

double SkippingCosts::most_needed(const ir::SkippingProgram& skipping) const {
  constexpr double least_tried = 1e-9;
  const plan::Problem sorted = sorted_together(problem_);
  // A warp has the rows of one block.
  const double idleness =
      problem_.blocks ? problem_.pairs(leaf) / std::max(1.0, problem_.pairs()) : 1;
  const double share = affordable(skipping) / idleness;
  double needed = 1;
  while (needed > least_tried && plan::expected_share(skipping, sorted, needed, leaf) > share)
    needed *= 0.9;
  return needed > least_tried ? needed : -1;
}

std::optional<double> SkippingCosts::most_visited(const ir::SkippingProgram& skipping) const {
  // The trial reduces too few columns for a longer list, and knows no ranges.
  constexpr int64_t longest_list = 32;
  if (problem_.blocks || skipping.selected > longest_list ||
      sorting_seconds_ >= most_wasted * dense_seconds_ ||
      (skipping.selected > 0 && has_tight_bounds(spec_, skipping)))
    return std::nullopt;
  return affordable(skipping);
}

int64_t rows_of_a_warp(const ir::SkippingProgram& skipping, const plan::Problem& problem,
                       const plan::DeviceInfo& info) {
  constexpr int64_t warps_of_a_multiprocessor = 12;
  int64_t rows =
      problem.batches() * problem.rows / (warps_of_a_multiprocessor * info.multiprocessors);
  // With more columns than this for each row, rows have no neighbours in common.
  constexpr int64_t columns_between_rows = 256;
  if (skipping.selected > 0) {
    rows = std::min(rows, columns_between_rows * problem.rows / problem.columns);
  }
  // A long list in memory is as slow for one row as for a warp's.
  if (skipping.selected > leaf) rows = leaf;
  return static_cast<int64_t>(
      std::bit_floor(static_cast<uint64_t>(std::clamp<int64_t>(rows, 1, leaf))));
}

}  // namespace kernfold::cuda
