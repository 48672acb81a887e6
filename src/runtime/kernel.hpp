// One kernel's scalar code, and each back end's schedules for it.
#pragma once

#include <array>

#include "base/lazy.hpp"
#include "plan/fallback.hpp"

namespace kernfold::runtime {

/// Of either kind, in one kernel.
constexpr size_t most_operands = 128;

class Kernel {
 public:
  /// If it reduces, the spec's graph must outlive it.
  Kernel(const ir::KernelSpec& spec, plan::Labels labels, const plan::Overrides& overrides);

  const plan::Lowered& lowered() const { return lowered_; }
  const ir::KernelSpec& spec() const { return lowered_.spec; }
  const ir::Program& program() const { return lowered_.program; }
  /// In order of preference.
  const plan::Schedules& schedules(Device::Kind kind) const;
  const plan::Schedule& schedule_for(const plan::Problem& problem,
                                     const plan::DeviceInfo& info) const;
  /// Adds the steps that compute the problem, and compiles what they lack while it calls `poll`.
  /// The kernel must outlive their runs.
  void prepare(plan::Problem problem, Device device, plan::Steps& steps,
               const std::function<void()>& poll) const;

  /// The slots that are its inputs and outputs, in order.
  std::vector<int> input_slots;
  std::vector<int> output_slots;

 private:
  plan::Lowered lowered_;
  std::array<Lazy<plan::Schedules>, 2> schedules_;  // by the kind of device
};

/// For steps that belong to no kernel of a formula. `poll` must outlive it.
plan::Planning planning_for(Device device, plan::Steps& steps, const std::function<void()>& poll,
                            std::optional<int> x86_level = std::nullopt);

int cpu_threads();

}  // namespace kernfold::runtime
