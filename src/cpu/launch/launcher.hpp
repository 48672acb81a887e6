// A problem shared out among the CPU's threads.
#pragma once

#include "cpu/launch/worker.hpp"

namespace kernfold::cpu {

constexpr int64_t enough_tasks = 64;

/// The tasks do not depend on `threads`, so neither do the results, to the bit.
/// For schedules that reduce by Worker::for_each_tile, and keep nothing of a tile but the states.
plan::Problem with_blocks_joined(plan::Problem problem, const Layout& layout);

class Launcher {
 public:
  using Reduce = std::function<void(Worker&, const Task&)>;
  using Job = std::function<void(Worker&, int64_t number)>;

  Launcher(const Executable& kernel, plan::Problem problem, const Blocking& blocking, int threads,
           std::optional<int64_t> forced_splits);

  const plan::Problem& problem() const { return work_.problem; }
  int64_t tasks() const { return tasks_; }
  Task task(int64_t number) const;
  /// What `memory` must hold.
  int64_t workspace_bytes() const;
  /// Calls `reduce` on every task, and merges the parts.
  void run(const plan::Bindings& bindings, std::byte* memory, const Reduce& reduce) const;
  /// For a schedule's preparations.
  void share_out(int64_t jobs, const plan::Bindings& bindings, std::byte* memory,
                 const Job& job) const;

 private:
  class Interruption;
  using Tiles = std::vector<plan::RowBlock>;
  static constexpr int64_t cache_line = 64;

  void share_out(int64_t jobs, const plan::Bindings& bindings, std::byte* memory,
                 Interruption& interruption, const Job& job) const;

  Work work_;
  int64_t rows_per_tile_;
  std::shared_ptr<const Tiles> tiles_;
  int64_t row_tiles_ = 0;
  int64_t tasks_ = 0;
  int workers_ = 1;
};

}  // namespace kernfold::cpu
