#include "cpu/launch/launcher.hpp"

#include <atomic>
#include <bit>
#include <chrono>

#include "base/default_arithmetic.hpp"
#include "cpu/threads.hpp"
#include "plan/joining.hpp"

namespace kernfold::cpu {

/// Carries a request to stop, such as Ctrl-C, from the calling thread to the others.
class Launcher::Interruption {
 public:
  explicit Interruption(const std::function<void()>* poll) : poll_(poll) {}

  /// Only worker 0 polls, and seldom: Python's poll waits for the interpreter's lock.
  bool proceed(int worker) {
    if (worker == 0 && poll_ != nullptr && !is_stopped_ && Clock::now() >= next_poll_) {
      try {
        (*poll_)();
      } catch (...) {
        stop();
      }
      next_poll_ = Clock::now() + period;
    }
    return !is_stopped_.load(std::memory_order_relaxed);
  }

  /// In a handler. The first exception is kept.
  void stop() {
    if (!is_stopped_.exchange(true)) reason_ = std::current_exception();
  }

  void throw_if_stopped() const {
    if (reason_) std::rethrow_exception(reason_);
  }

 private:
  using Clock = std::chrono::steady_clock;
  static constexpr std::chrono::milliseconds period{100};

  const std::function<void()>* poll_;
  Clock::time_point next_poll_ = Clock::now() + period;
  std::exception_ptr reason_;
  std::atomic<bool> is_stopped_ = false;
};

plan::Problem with_blocks_joined(plan::Problem problem, const Layout& layout) {
  // A stretch is a tile of its own, which is padded, and whose states are copied.
  constexpr double columns_of_a_stretch = 16;
  return plan::joined(std::move(problem), {layout.lanes, columns_of_a_stretch});
}

Launcher::Launcher(const Executable& kernel, plan::Problem problem, const Blocking& blocking,
                   int threads, std::optional<int64_t> forced_splits)
    : work_{kernel, std::move(problem), blocking},
      rows_per_tile_(blocking.chunks * kernel.layout.lanes) {
  const plan::Problem& held = work_.problem;
  if (held.blocks) {
    work_.blocking.copies_chunks = held.blocks->is_joined();
    constexpr int64_t on_the_host = -1;
    tiles_ = std::static_pointer_cast<const Tiles>(held.blocks->derived(
        {on_the_host, held.rows, rows_per_tile_},
        [&] { return std::make_shared<Tiles>(held.blocks->tiles(held.rows, rows_per_tile_)); }));
  }
  row_tiles_ = tiles_ ? std::ssize(*tiles_) : ceil_div(held.rows, rows_per_tile_);
  // Fixed numbers of tasks, not multiples of the threads, keep the order of every sum fixed.
  work_.split = choose_split(kernel.program, held,
                             {.tasks = row_tiles_ * held.batches(),
                              .enough = enough_tasks,
                              .task_cost = 1000,
                              .least_work = 4000},
                             forced_splits);
  tasks_ = row_tiles_ * held.batches() * work_.split.splits;

  constexpr double seconds_worth_a_thread = 50e-6;
  const double rows_as_pairs = 8.0 * static_cast<double>(held.rows * held.batches());
  const double seconds =
      estimated_seconds(kernel.program, held.pairs(kernel.layout.lanes) + rows_as_pairs);
  const double useful = std::min(seconds / seconds_worth_a_thread, static_cast<double>(tasks_));
  workers_ = static_cast<int>(std::clamp<double>(useful, 1, threads));
}

int64_t Launcher::workspace_bytes() const {
  return cache_line + work_.split.state_bytes +
         workers_ * work_.blocking.worker_bytes(work_.kernel.layout);
}

Task Launcher::task(int64_t number) const {
  const plan::Problem& problem = work_.problem;
  const int64_t splits = work_.split.splits;
  const int64_t tile = number / splits % row_tiles_;
  const plan::RowBlock block =
      tiles_ ? (*tiles_)[tile]
             : plan::RowBlock{tile * rows_per_tile_,
                              std::min(problem.rows, (tile + 1) * rows_per_tile_)};
  const int64_t first =
      problem.blocks ? problem.blocks->intervals[block.first_interval].position : 0;
  const int64_t columns = problem.blocks ? problem.blocks->columns_of(block) : problem.columns;
  const int64_t share = ceil_div(columns, splits);
  const int64_t split = number % splits;
  return {.batch = number / splits / row_tiles_,
          .block = block,
          .chunks = ceil_div(block.row_end - block.row_begin, work_.kernel.layout.lanes),
          .split = split,
          .begin = first + std::min(columns, split * share),
          .end = first + std::min(columns, (split + 1) * share)};
}

// The callbacks go by reference, which std::function holds without allocating.
void Launcher::run(const plan::Bindings& bindings, std::byte* memory, const Reduce& reduce) const {
  Interruption interruption(bindings.poll);
  const auto reduce_task = [&](Worker& worker, int64_t number) {
    if (bindings.share_done != nullptr)
      *bindings.share_done = static_cast<double>(number) / static_cast<double>(tasks_);
    reduce(worker, task(number));
  };
  share_out(tasks_, bindings, memory, interruption, std::cref(reduce_task));
  const int64_t lanes = work_.kernel.layout.lanes;
  for (int64_t parts = work_.split.parts; parts != 1; parts = plan::merge_groups(parts)) {
    const auto merge = [&](Worker& worker, int64_t number) { worker.merge(parts, number * lanes); };
    share_out(ceil_div(plan::merge_groups(parts) * work_.problem.elements, lanes), bindings, memory,
              interruption, std::cref(merge));
  }
}

void Launcher::share_out(int64_t jobs, const plan::Bindings& bindings, std::byte* memory,
                         const Job& job) const {
  Interruption interruption(bindings.poll);
  share_out(jobs, bindings, memory, interruption, job);
}

void Launcher::share_out(int64_t jobs, const plan::Bindings& bindings, std::byte* memory,
                         Interruption& interruption, const Job& job) const {
  memory += -std::bit_cast<uintptr_t>(memory) % cache_line;
  std::atomic<int64_t> next = 0;
  const auto work = [&](int number) {
    const DefaultArithmetic arithmetic;
    const auto may_go_on = [&] { return interruption.proceed(number); };
    const std::function<bool()> proceed = std::cref(may_go_on);
    Worker worker(work_, bindings, memory, number, proceed);
    try {
      for (int64_t taken = next++; taken < jobs && proceed(); taken = next++) job(worker, taken);
    } catch (...) {
      interruption.stop();
    }
  };
  const auto idle = [&] { interruption.proceed(0); };
  run_on_threads(static_cast<int>(std::min<int64_t>(workers_, jobs)), std::cref(work),
                 std::cref(idle));
  interruption.throw_if_stopped();
}

}  // namespace kernfold::cpu
