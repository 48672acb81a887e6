#include "cpu/schedules/picked/scattering.hpp"

#include <utility>

#include "cpu/schedules/picked/picks.hpp"

namespace kernfold::cpu {

Scattering::Scattering(const plan::Picking& picking, const Executable& kernel,
                       const Launcher& launcher, int threads)
    : picking_(picking),
      program_(kernel.program),
      launcher_(launcher),
      problem_(launcher.problem()),
      lanes_(kernel.layout.lanes),
      width_(program_.state_bytes() / 8),
      steps_(problem_.batches() * ceil_div(problem_.columns, lanes_) * picking.picks),
      // Each adder reads all the list's rows, and takes those in its own stretch.
      adders_(std::min(threads, 16)) {
  constexpr int64_t bytes_of_a_job = 32 << 10;
  steps_of_a_job_ = std::max<int64_t>(1, bytes_of_a_job / (8 * (1 + width_) * lanes_));
  jobs_of_a_round_ = std::min<int64_t>(int64_t{16} * threads, ceil_div(steps_, steps_of_a_job_));
}

template <typename Visit>
void Scattering::for_each_sum(const Worker& worker, int64_t chunk, Visit visit) const {
  int64_t component = 0;
  for (int id = 0; id < std::ssize(program_.arrays); ++id) {
    if (program_.arrays[id].role != ir::Role::State) continue;
    auto* const sums = worker.array<double>(id, chunk);
    for (int64_t k = 0; k < program_.arrays[id].length; ++k) visit(sums + k * lanes_, component++);
  }
}

void Scattering::list_terms(Worker& worker, int64_t first, int64_t begin, int64_t end,
                            const Memory& memory) const {
  const int64_t vectors = ceil_div(problem_.columns, lanes_);
  int64_t batch = 0;
  int64_t first_column = 0;
  int64_t place = begin % picking_.picks;
  for (int64_t step = begin; step < end; ++step, ++place) {
    if (step == begin || place == picking_.picks) {
      place %= picking_.picks;
      const int64_t vector = step / picking_.picks;
      batch = vector / vectors;
      first_column = vector % vectors * lanes_;
      if (step == begin || first_column == 0) worker.enter(batch);
      Lanes columns;
      for (int64_t lane = 0; lane < lanes_; ++lane)
        columns[lane] = std::min(first_column + lane, problem_.columns - 1);
      worker.load_column_lanes(std::span(columns).first(lanes_));
    }
    const Lanes rows = picked_at(worker, picking_, place, problem_.rows);
    const Lanes loaded = readable(rows, static_cast<int>(lanes_));
    worker.load_rows(worker.chunk(0), std::span(loaded).first(lanes_));
    worker.call(Entry::Start, worker.chunk(0));
    worker.call(Entry::ReduceTile, worker.chunk(0), 1);

    const int64_t listed = (step - first) * lanes_;
    for (int64_t lane = 0; lane < lanes_; ++lane) {
      const bool exists = rows[lane] >= 0 && first_column + lane < problem_.columns;
      memory.rows[listed + lane] = exists ? batch * problem_.rows + rows[lane] : -1;
    }
    for_each_sum(worker, 0, [&](const double* terms, int64_t component) {
      for (int64_t lane = 0; lane < lanes_; ++lane)
        memory.terms[(listed + lane) * width_ + component] = terms[lane];
    });
  }
}

void Scattering::run(const plan::Bindings& bindings, std::byte* workspace, std::byte* bytes) const {
  auto* const numbers = reinterpret_cast<double*>(bytes);
  auto* const listed_rows = reinterpret_cast<int64_t*>(numbers + sums() + listed() * width_);
  const Memory memory{numbers, numbers + sums(), listed_rows,
                      reinterpret_cast<bool*>(listed_rows + listed())};
  // Short sums are cleared at once, which spares each term a miss and an unpredictable branch.
  const bool are_short = width_ <= 16;
  std::fill_n(memory.has_sums, all_rows(), are_short);
  if (are_short) std::fill_n(memory.sums, sums(), 0);
  for (int64_t first = 0; first < steps_; first += jobs_of_a_round_ * steps_of_a_job_) {
    const int64_t end = std::min(steps_, first + jobs_of_a_round_ * steps_of_a_job_);
    const auto list = [&](Worker& worker, int64_t job) {
      const int64_t begin = first + job * steps_of_a_job_;
      list_terms(worker, first, begin, std::min(end, begin + steps_of_a_job_), memory);
    };
    launcher_.share_out(ceil_div(end - first, steps_of_a_job_), bindings, workspace,
                        std::cref(list));

    const auto add = [&](Worker& /*worker*/, int64_t adder) {
      const int64_t low = all_rows() * adder / adders_;
      const int64_t high = all_rows() * (adder + 1) / adders_;
      // Choosing without a branch leaves the misses of the sums free to overlap.
      std::array<int32_t, 256> own;
      for (int64_t next = 0; next < (end - first) * lanes_;) {
        const int64_t* const rows = memory.rows + next;
        const double* const terms = memory.terms + next * width_;
        const auto count =
            static_cast<int32_t>(std::min(std::ssize(own), (end - first) * lanes_ - next));
        size_t found = 0;
        for (int32_t k = 0; k < count; ++k) {
          own[found] = k;
          found += static_cast<uint64_t>(rows[k] - low) < static_cast<uint64_t>(high - low) ? 1 : 0;
        }
        for (const int32_t k : std::span(own).first(found))
          __builtin_prefetch(memory.sums + rows[k] * width_, 1);
        for (const int32_t k : std::span(own).first(found)) {
          double* const sums = memory.sums + rows[k] * width_;
          if (!are_short && !std::exchange(memory.has_sums[rows[k]], true))
            std::fill_n(sums, width_, 0);
          for (int64_t component = 0; component < width_; ++component)
            sums[component] += terms[k * width_ + component];
        }
        next += count;
      }
    };
    launcher_.share_out(adders_, bindings, workspace, std::cref(add));
  }

  const auto write = [&](Worker& worker, const Task& task) {
    worker.enter(task.batch);
    worker.call(Entry::Start, worker.chunk(0));
    const int64_t first = task.batch * problem_.rows + task.block.row_begin;
    for (int64_t lane = 0; lane < task.block.row_end - task.block.row_begin; ++lane) {
      if (!memory.has_sums[first + lane]) continue;
      const double* const own = memory.sums + (first + lane) * width_;
      for_each_sum(worker, 0,
                   [&](double* sums, int64_t component) { sums[lane] = own[component]; });
    }
    worker.finish(task);
  };
  launcher_.run(bindings, workspace, std::cref(write));
}

}  // namespace kernfold::cpu
