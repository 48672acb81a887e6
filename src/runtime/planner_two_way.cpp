#include <utility>

#include "runtime/planner.hpp"
#include "runtime/sparsity/sparsity.hpp"

namespace kernfold::runtime {

bool Planner::goes_two_ways(size_t stage) const {
  if (route_.kind == Route::Kind::Streamed || Sparsity::of(call_.options) != nullptr) return false;
  const TwoWayKernel* const kernel = computation_.two_way_kernel(stage, shape_.dtype);
  if (kernel == nullptr || takes_slabs(stage) || takes_slabs(stage + 1)) return false;
  plan::Problem problem = problem_of(call_, shape_, pipeline_.stages[stage]);
  bind(inputs_of(*kernel), shape_.outer, Geometry::packed(shape_.outer, problem.rows, 1), problem);
  return kernel->schedule_that_pays(problem,
                                    {&computation_.stage_kernel(stage, shape_.dtype).program(),
                                     &computation_.stage_kernel(stage + 1, shape_.dtype).program()},
                                    planning().info) != nullptr;
}

void Planner::add_two_stages(size_t first) {
  plan::Ways<std::shared_ptr<plan::Deferral>> deferred;
  plan::Ways<Execution::Pass> passes;
  for (const size_t way : {0, 1}) {
    add_stage(first + way, deferred[way] = std::make_shared<plan::Deferral>());
    passes[way] = execution_.passes_.back();
    if (deferred[way]->resume) execution_.work_ -= std::exchange(execution_.passes_.back().work, 0);
  }
  plan::Ways<plan::Gate> gates{deferred[0]->gate, deferred[1]->gate};
  const bool are_joined = deferred[0]->resume && deferred[1]->resume;
  if (are_joined) {
    const TwoWayKernel& kernel = *computation_.two_way_kernel(first, shape_.dtype);
    plan::Problem problem = problem_of(call_, shape_, pipeline_.stages[first]);
    std::vector<Place> reads = bind(inputs_of(kernel), shape_.outer,
                                    Geometry::packed(shape_.outer, problem.rows, 1), problem);
    std::vector<Place> writes = passes[0].writes;
    writes.insert(writes.end(), passes[1].writes.begin(), passes[1].writes.end());
    gates = kernel.schedule(execution_.device().kind)->prepare(problem, gates, planning());
    end_pass(std::move(reads), std::move(writes), passes[0].work + passes[1].work);
  }
  for (const size_t way : {0, 1}) {
    if (!deferred[way]->resume || (are_joined && !gates[way])) continue;
    deferred[way]->resume(gates[way], planning());
    end_pass(passes[way].reads, passes[way].writes, are_joined ? 0 : passes[way].work);
  }
}

}  // namespace kernfold::runtime
