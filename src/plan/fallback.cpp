#include "plan/fallback.hpp"

#include <algorithm>

#include "kernfold/error.hpp"
#include "plan/masking.hpp"
#include "plan/two_way.hpp"

namespace kernfold::plan {

Schedules make_schedules(std::span<const MakeSchedule> list, const Lowered& kernel) {
  Schedules schedules;
  for (const MakeSchedule make : list) {
    if (std::unique_ptr<Schedule> schedule = make(kernel)) schedules.push_back(std::move(schedule));
  }
  return schedules;
}

const Schedule& first_to_accept(const Schedules& schedules, const Problem& problem,
                                const DeviceInfo& info) {
  for (const auto& schedule : schedules) {
    if (schedule->accepts(problem, info)) return *schedule;
  }
  throw InternalError("no schedule accepts the problem");
}

std::span<const MakeSchedule> after(MakeSchedule own, std::span<const MakeSchedule> list) {
  return {std::ranges::find(list, own) + 1, list.end()};
}

const Schedule& Fallback::schedule_for(const Problem& problem, const DeviceInfo& info) const {
  return first_to_accept(schedules_.get([&] { return make_schedules(list_, kernel_); }), problem,
                         info);
}

void Fallback::add_after(Attempt attempt, int64_t workspace_bytes, const Problem& problem,
                         const Planning& planning) const {
  const auto own = std::make_shared<Steps>();
  const Problem dense = masked(problem);
  schedule_for(dense, planning.info).prepare(dense, {planning.info, *own, planning.loader});
  own->lay_out();
  const Buffer memory = planning.steps.allocate(std::max(workspace_bytes, own->workspace_bytes()));
  Gate gate;
  if (problem.deferral && problem.deferral->resume)
    gate = problem.deferral->gate = planning.steps.allocate(sizeof(int));
  planning.steps.add([attempt = std::move(attempt), own, memory, gate](Bindings bindings) {
    const bool is_done = attempt(bindings, bindings[memory]);
    set_open(gate, !is_done, bindings);
    if (is_done) return;
    bindings.workspace = bindings[memory];
    own->run(bindings);
  });
}

}  // namespace kernfold::plan
