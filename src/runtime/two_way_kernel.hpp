// The kernel of two stages at once, and each back end's schedule for it: see plan/two_way.hpp.
#pragma once

#include "formulas/pipeline.hpp"
#include "plan/two_way.hpp"
#include "runtime/kernel.hpp"

namespace kernfold::runtime {

class TwoWayKernel : public Kernel {
 public:
  using Kernel::Kernel;

  /// Null if the back end has no room for the program.
  const plan::TwoWaySchedule* schedule(Device::Kind kind) const;
  /// Null too if the stages are quicker apart.
  const plan::TwoWaySchedule* schedule_that_pays(const plan::Problem& problem,
                                                 const plan::Ways<const ir::Program*>& apart,
                                                 const plan::DeviceInfo& info) const;

 private:
  std::array<Lazy<std::unique_ptr<plan::TwoWaySchedule>>, 2> two_way_;  // by the kind of device
};

/// Whether this stage and the next sum over opposite indices, and neither needs the other.
bool goes_both_ways(const formulas::Pipeline& pipeline, size_t stage);

}  // namespace kernfold::runtime
