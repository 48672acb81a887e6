// Two stages that sum over opposite indices, in one pass that evaluates what they share once.
//
// Each stage first takes its own schedule. Where that ends in a visit to every pair, always or only
// if the data does not repay skipping, the visit is deferred. Two deferred visits become one.
#pragma once

#include "plan/schedule.hpp"

namespace kernfold::plan {

/// An int that is 0 in the runs in which some work is due. With no buffer, it is due in all.
using Gate = std::optional<Buffer>;

/// For steps on the CPU. Setting a gate that has no buffer does nothing.
bool is_open(Gate gate, const Bindings& bindings);
void set_open(Gate gate, bool is_open, const Bindings& bindings);

struct Deferral {
  /// Adds the steps that the tiled schedule would have. Empty if the problem never came to it.
  std::function<void(Gate, const Planning&)> resume;
  Gate gate;
};

/// For a tiled schedule, which adds no step if this returns true.
bool defer(Problem& problem, Gate gate,
           std::function<void(Problem, Gate, const Planning&)> prepare);

/// Of the stage that keeps the rows, and of the one that keeps the columns.
template <typename T>
using Ways = std::array<T, 2>;

/// Its kernel's outputs are those of the rows, and then those of the columns.
class TwoWaySchedule {
 public:
  virtual ~TwoWaySchedule() = default;
  /// Beside the two programs that would run apart.
  virtual bool pays(const Problem& problem, const Ways<const ir::Program*>& apart,
                    const DeviceInfo& info) const = 0;
  virtual Source source() const = 0;
  /// Adds steps that work where both stages are due. For a stage that may be due alone, it returns
  /// the gate that is open then.
  virtual Ways<Gate> prepare(Problem problem, const Ways<Gate>& gates,
                             const Planning& planning) const = 0;
  virtual std::string explain(const Problem& problem, const DeviceInfo& info) const = 0;
};

/// The most sums of tiles that are added in turn: see longest_part.
constexpr int64_t most_tiles_in_a_sum = 2048;

/// The gates that TwoWaySchedule::prepare returns, in new buffers.
Ways<Gate> gates_of_each_alone(const Ways<Gate>& gates, Steps& steps);

/// The buffers of those that have one.
std::vector<Buffer> buffers_of(std::initializer_list<Gate> gates);

}  // namespace kernfold::plan
