// The plans of a reduction's latest calls, so that a warm call on a GPU checks and schedules
// nothing.
#pragma once

#include <nanobind/nanobind.h>

#include <deque>
#include <memory>
#include <vector>

#include "kernfold/reduction.hpp"

namespace kernfold::python {

struct RecentPlan {
  std::vector<ArrayView> arguments;
  Plan plan;
  /// The allocator's arguments for each output, and for the workspace if there is one.
  std::vector<nanobind::tuple> outputs;
  nanobind::tuple workspace;
};

/// Use it with the interpreter's lock held.
class RecentPlans {
 public:
  /// One made for the same shapes, strides, dtypes and device, or null.
  std::shared_ptr<const RecentPlan> find(const std::vector<ArrayView>& arguments) const;
  void add(std::shared_ptr<const RecentPlan> plan);

 private:
  std::deque<std::shared_ptr<const RecentPlan>> plans_;  // the newest first
};

}  // namespace kernfold::python
