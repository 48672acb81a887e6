#include "runtime/kernel.hpp"

#include "base/format.hpp"
#include "cpu/schedules/list.hpp"
#include "cpu/threads.hpp"
#include "cuda/driver/gpu.hpp"
#include "cuda/schedules/list.hpp"
#include "kernfold/error.hpp"
#include "plan/masking.hpp"
#include "runtime/kernel_table.hpp"
#include "runtime/log.hpp"
#include "runtime/settings.hpp"

namespace kernfold::runtime {
namespace {

plan::DeviceInfo info_of(Device device) {
  if (device.kind == Device::Kind::Cpu)
    return {.device = device, .threads = cpu_threads(), .may_skip = settings().skip};
  const cuda::GpuInfo& gpu = cuda::Gpu::get(device.index).info();
  return {device,           0,
          gpu.capability,   gpu.multiprocessors,
          gpu.memory_bytes, settings().sync,
          gpu.shared_bytes, gpu.float64_ratio,
          gpu.has_watchdog, settings().skip};
}

/// The host can wait for the flag, and so has steps for the mask and steps for all pairs.
void prepare_both_ways(const Kernel& kernel, plan::Problem problem, plan::Steps& steps,
                       const std::function<void()>& poll) {
  const plan::Buffer flag = std::exchange(problem.lifts_mask, {}).value_or(plan::Buffer());
  const auto ways = std::make_shared<std::array<plan::Steps, 2>>();
  for (plan::Steps& way : *ways) {
    kernel.prepare(problem, Device::cpu(), way, poll);
    way.lay_out();
    problem.blocks = problem.mask = nullptr;
  }
  const plan::Buffer memory =
      steps.allocate(std::max(ways->front().workspace_bytes(), ways->back().workspace_bytes()));
  steps.add(
      [=](plan::Bindings bindings) {
        const bool is_lifted = *reinterpret_cast<const int64_t*>(bindings[flag]) != 0;
        bindings.workspace = bindings[memory];
        (is_lifted ? ways->back() : ways->front()).run(bindings);
      },
      {flag});
}

}  // namespace

plan::Planning planning_for(Device device, plan::Steps& steps, const std::function<void()>& poll,
                            std::optional<int> x86_level) {
  return {info_of(device), steps, [=, &poll](const std::vector<const plan::Code*>& codes) {
            return load(codes, device, x86_level, poll);
          }};
}

int cpu_threads() {
  const std::optional<int> chosen = settings().threads;
  return chosen ? *chosen : cpu::available_threads();
}

Kernel::Kernel(const ir::KernelSpec& spec, plan::Labels labels, const plan::Overrides& overrides)
    : input_slots(spec.inputs.size()),
      lowered_{spec, build_program(spec), std::move(labels), overrides,
               [](const std::string& message) { log(Level::Info, message); }} {
  for (const auto& [slot, input] : spec.input_of_slot) input_slots[input] = static_cast<int>(slot);
  for (const formulas::Term& term : spec.terms) {
    for (const formulas::Term::Target& target : term.targets) output_slots.push_back(target.slot);
  }
  if (std::max(input_slots.size(), output_slots.size()) > most_operands) {
    throw FormulaError(
        text("a kernel is past the limit of {} arrays; ask for fewer derivatives at once",
             most_operands));
  }
}

const plan::Schedules& Kernel::schedules(Device::Kind kind) const {
  return schedules_[static_cast<size_t>(kind)].get([&] {
    return plan::make_schedules(kind == Device::Kind::Cuda ? cuda::schedules() : cpu::schedules(),
                                lowered_);
  });
}

const plan::Schedule& Kernel::schedule_for(const plan::Problem& problem,
                                           const plan::DeviceInfo& info) const {
  return plan::first_to_accept(schedules(info.device.kind), problem, info);
}

void Kernel::prepare(plan::Problem problem, Device device, plan::Steps& steps,
                     const std::function<void()>& poll) const {
  if (problem.lifts_mask && device.kind == Device::Kind::Cpu)
    return prepare_both_ways(*this, std::move(problem), steps, poll);
  const plan::Planning planning = planning_for(device, steps, poll, lowered_.overrides.x86_level);
  if (problem.mask && schedule_for(problem, planning.info).sorts()) {
    problem.lifts_mask.reset();
  } else {
    problem = plan::masked(std::move(problem));
  }
  const plan::Schedule& schedule = schedule_for(problem, planning.info);
  schedule.prepare(std::move(problem), planning);
}

}  // namespace kernfold::runtime
