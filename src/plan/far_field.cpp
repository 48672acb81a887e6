#include "plan/far_field.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "base/format.hpp"

namespace kernfold::plan::far {

std::optional<ir::FarField> code_for(const Lowered& kernel, ir::Summing summing) {
  const double epsilon = kernel.program.stored == DType::Float64
                             ? std::numeric_limits<double>::epsilon()
                             : std::numeric_limits<float>::epsilon();
  if (kernel.spec.numerics.tolerance < 16 * epsilon) return std::nullopt;
  auto built = ir::build_far_field(kernel.spec, summing);
  auto* const far = std::get_if<ir::FarField>(&built);
  return far != nullptr ? std::optional(std::move(*far)) : std::nullopt;
}

bool fits(const Problem& problem) {
  return !problem.blocks && !problem.live_ranges && !problem.is_added_over_batch &&
         std::min(problem.rows, problem.columns) > 0 &&
         std::max(problem.rows, problem.columns) <= std::numeric_limits<int32_t>::max() / 2;
}

Explanation explained(Explanation exact, int order) {
  exact.schedule = text(
      "the far field interpolated at order {} or more, where that keeps the tolerance; else {}",
      order, exact.schedule);
  return exact;
}

// With fewer axes a grid is cheap, and finer ones let boxes be closer.
OrderRule::OrderRule(int coordinates)
    : of_1(coordinates == 3 ? 2 : 4 - coordinates), of_a_digit(coordinates == 3 ? 1 : 1.25) {}

int OrderRule::operator()(double relative_error) const {
  const double order = std::round(of_1 - of_a_digit * std::log10(relative_error));
  return static_cast<int>(std::clamp<double>(order, lowest_order, highest_order));
}

}  // namespace kernfold::plan::far
