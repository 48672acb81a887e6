#include "recent_plans.hpp"

#include <algorithm>

namespace kernfold::python {
namespace {

bool plan_alike(const ArrayView& a, const ArrayView& b) {
  return a.number.has_value() == b.number.has_value() && a.dtype == b.dtype &&
         a.device == b.device && a.shape == b.shape && a.strides == b.strides;
}

}  // namespace

std::optional<Plan> RecentPlans::find(const std::vector<ArrayView>& arguments) const {
  for (const auto& [planned, plan] : plans_) {
    if (std::ranges::equal(planned, arguments, plan_alike)) return plan;
  }
  return std::nullopt;
}

void RecentPlans::add(std::vector<ArrayView> arguments, Plan plan) {
  constexpr size_t most_plans = 8;
  plans_.emplace_front(std::move(arguments), std::move(plan));
  if (plans_.size() > most_plans) plans_.pop_back();
}

}  // namespace kernfold::python
