#include "plan/two_way.hpp"

#include <utility>

namespace kernfold::plan {

bool is_open(Gate gate, const Bindings& bindings) {
  return !gate || *reinterpret_cast<const int*>(bindings[*gate]) == 0;
}

void set_open(Gate gate, bool is_open, const Bindings& bindings) {
  if (gate) *reinterpret_cast<int*>(bindings[*gate]) = is_open ? 0 : 1;
}

bool defer(Problem& problem, Gate gate,
           std::function<void(Problem, Gate, const Planning&)> prepare) {
  const std::shared_ptr<Deferral> deferral = std::exchange(problem.deferral, nullptr);
  if (!deferral) return false;
  *deferral = {[problem, prepare = std::move(prepare)](Gate later, const Planning& planning) {
                 prepare(problem, later, planning);
               },
               gate};
  return true;
}

Ways<Gate> gates_of_each_alone(const Ways<Gate>& gates, Steps& steps) {
  Ways<Gate> alone;
  for (const size_t way : {0, 1}) {
    if (gates[1 - way]) alone[way] = steps.allocate(sizeof(int));
  }
  return alone;
}

std::vector<Buffer> buffers_of(std::initializer_list<Gate> gates) {
  std::vector<Buffer> buffers;
  for (const Gate& gate : gates) {
    if (gate) buffers.push_back(*gate);
  }
  return buffers;
}

}  // namespace kernfold::plan
