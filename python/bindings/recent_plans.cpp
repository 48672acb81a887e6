#include "recent_plans.hpp"

#include <algorithm>

namespace kernfold::python {
namespace {

bool plan_alike(const ArrayView& a, const ArrayView& b) {
  return a.number.has_value() == b.number.has_value() && a.dtype == b.dtype &&
         a.device == b.device && a.shape == b.shape && a.strides == b.strides;
}

}  // namespace

std::shared_ptr<const RecentPlan> RecentPlans::find(const std::vector<ArrayView>& arguments) const {
  for (const auto& plan : plans_) {
    if (std::ranges::equal(plan->arguments, arguments, plan_alike)) return plan;
  }
  return nullptr;
}

void RecentPlans::add(std::shared_ptr<const RecentPlan> plan) {
  constexpr size_t most_plans = 8;
  plans_.push_front(std::move(plan));
  if (plans_.size() > most_plans) plans_.pop_back();
}

}  // namespace kernfold::python
