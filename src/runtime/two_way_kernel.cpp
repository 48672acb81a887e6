#include "runtime/two_way_kernel.hpp"

#include <algorithm>

#include "cpu/schedules/two_way/schedule.hpp"
#include "cuda/schedules/two_way/schedule.hpp"

namespace kernfold::runtime {

const plan::TwoWaySchedule* TwoWayKernel::schedule(Device::Kind kind) const {
  const auto make = kind == Device::Kind::Cuda ? cuda::make_two_way : cpu::make_two_way;
  return two_way_[static_cast<size_t>(kind)].get([&] { return make(lowered()); }).get();
}

const plan::TwoWaySchedule* TwoWayKernel::schedule_that_pays(
    const plan::Problem& problem, const plan::Ways<const ir::Program*>& apart,
    const plan::DeviceInfo& info) const {
  if (problem.elements == 0 || problem.columns == 0) return nullptr;
  const plan::TwoWaySchedule* const found = schedule(info.device.kind);
  return found != nullptr && found->pays(problem, apart, info) ? found : nullptr;
}

bool goes_both_ways(const formulas::Pipeline& pipeline, size_t stage) {
  if (pipeline.layout != formulas::Layout::Reduced || stage + 1 >= pipeline.stages.size())
    return false;
  const formulas::Stage& first = pipeline.stages[stage];
  const formulas::Stage& second = pipeline.stages[stage + 1];
  std::vector<int> results;
  for (const formulas::Term& term : first.terms) {
    for (const formulas::Term::Target& target : term.targets) results.push_back(target.slot);
  }
  const auto needs_first = [&](const formulas::Term& term) {
    return std::ranges::find_first_of(results, pipeline.slots_read(term)) != results.end();
  };
  return first.kept != second.kept && std::ranges::none_of(second.terms, needs_first);
}

}  // namespace kernfold::runtime
