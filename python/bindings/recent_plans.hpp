// The plans of a reduction's latest calls, so that a warm call on a GPU checks and schedules
// nothing.
#pragma once

#include <deque>
#include <optional>
#include <vector>

#include "kernfold/reduction.hpp"

namespace kernfold::python {

/// Use it with the interpreter's lock held.
class RecentPlans {
 public:
  /// One made for the same shapes, strides, dtypes and device.
  std::optional<Plan> find(const std::vector<ArrayView>& arguments) const;
  void add(std::vector<ArrayView> arguments, Plan plan);

 private:
  std::deque<std::pair<std::vector<ArrayView>, Plan>> plans_;  // the newest first
};

}  // namespace kernfold::python
