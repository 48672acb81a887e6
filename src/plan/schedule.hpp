// A way to compute a kernel on one kind of device. Each back end lists its schedules in order of
// preference, and a call, `explain` and `precompile` all ask that list.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "ir/kernel_spec.hpp"
#include "kernfold/array.hpp"
#include "plan/problem.hpp"
#include "plan/steps.hpp"

namespace kernfold::plan {

/// Overrides of the planner's choices, with which tests reach every schedule. Not public.
struct Overrides {
  std::optional<int64_t> unroll_limit;
  std::optional<bool> many_rows_per_thread;
  std::optional<int64_t> splits;
  std::optional<bool> contracts;
  /// Compile contractions as for an earlier GPU: 80 has no wgmma, and 70 no tensor cores.
  std::optional<int> newest_capability;
  std::optional<int> x86_level;
  /// If true, tiles are skipped wherever the formula has bounds, whether or not that pays.
  std::optional<bool> skips;
  /// The far field is tried wherever there is a tolerance, whether or not that pays.
  bool interpolates = false;
  /// With 0, no two stages share a pass. Otherwise they do wherever they can, and so many tiles of
  /// rows share one copy of the columns' sums.
  std::optional<int64_t> turns;
  /// The most that a gradient takes before it is summed over the axes that it lacks.
  std::optional<int64_t> slab_bytes;
};

/// A kernel in scalar code. It outlives the schedules that are made for it.
struct Lowered {
  ir::KernelSpec spec;
  /// With every sum an ordinary loop.
  ir::Program program;
  Labels labels;
  Overrides overrides;
  /// Hears why a schedule is left out of the list, or what it makes of the data.
  std::function<void(const std::string&)> inform;
};

struct DeviceInfo {
  Device device;
  int threads = 0;  // of a CPU

  // Of a GPU.
  int capability = 0;
  int multiprocessors = 0;
  size_t memory_bytes = 0;
  /// Wait for each kernel, so that a fault inside it is reported by the call that launched it.
  bool synchronizes = false;
  int64_t shared_bytes = 163 << 10;  // the most that a block can ask for; by default an A100's
  int float64_ratio = 2;             // how many times slower than float32
  bool has_watchdog = false;         // it drives a display, and the driver ends long kernels

  bool may_skip = true;
};

/// What a schedule adds its steps to.
struct Planning {
  DeviceInfo info;
  Steps& steps;
  /// Finds each code loaded or on disk, and compiles the others at the same time.
  std::function<std::vector<std::shared_ptr<const Module>>(const std::vector<const Code*>&)> loader;

  const Module& load(const Code& code) const { return steps.hold(loader({&code}).front()); }
};

/// In words, for people.
struct Explanation {
  std::string schedule;
  std::vector<std::string> contractions;  // that are computed apart, and `pair_cost` leaves out
  double pair_cost = 0;                   // a rough count of instructions
  std::string source;
};

class Schedule {
 public:
  virtual ~Schedule() = default;
  /// The last schedule of a list accepts every problem.
  virtual bool accepts(const Problem& problem, const DeviceInfo& info) const = 0;
  /// Whether it would lose by Problem::mask.
  virtual bool sorts() const { return false; }
  /// How long it usually takes, beside a visit to every pair.
  virtual double share_of_dense(const Problem& /*problem*/) const { return 1; }
  /// All that `prepare` may load, whatever the problem and the device.
  virtual std::vector<Source> sources() const = 0;
  /// Adds the steps that compute the problem. The schedule must outlive their runs.
  virtual void prepare(Problem problem, const Planning& planning) const = 0;
  virtual Explanation explain(const Problem& problem, const DeviceInfo& info) const = 0;
};

/// A line of a back end's list. It gives null for a kernel that the schedule can never serve.
using MakeSchedule = std::unique_ptr<Schedule> (*)(const Lowered&);

}  // namespace kernfold::plan
