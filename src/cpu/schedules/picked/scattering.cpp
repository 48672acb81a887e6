#include "cpu/schedules/picked/scattering.hpp"

#include <numeric>

#include "cpu/schedules/picked/picks.hpp"

namespace kernfold::cpu {
namespace {

/// Up to this, clearing all sums costs less than a look-up and an unpredictable branch for a term.
constexpr int64_t widest_without_slots = 16;

}  // namespace

Scattering::Scattering(const plan::Picking& picking, const Executable& kernel,
                       const Launcher& launcher, int threads)
    : picking_(picking),
      launcher_(launcher),
      problem_(launcher.problem()),
      lanes_(kernel.layout.lanes),
      steps_(problem_.batches() * ceil_div(problem_.columns, lanes_) * picking.picks),
      adders_(std::min(threads, 16)) {
  for (int id = 0; id < std::ssize(kernel.program.arrays); ++id) {
    const ir::Array& array = kernel.program.arrays[id];
    if (array.role != ir::Role::State) continue;
    sums_.push_back({id, array.length, width_});
    width_ += array.length;
  }
  // A job loads its first columns anew, so it takes whole vectors where those fit.
  constexpr int64_t bytes_of_a_job = 192 << 10;
  steps_of_a_job_ = std::max<int64_t>(2, bytes_of_a_job / (8 * (1 + width_) * lanes_));
  if (steps_of_a_job_ > picking.picks) steps_of_a_job_ -= steps_of_a_job_ % picking.picks;
  steps_of_a_job_ = std::min(steps_of_a_job_, steps_);
  jobs_of_a_round_ = std::min<int64_t>(int64_t{4} * threads, ceil_div(steps_, steps_of_a_job_));
}

int64_t Scattering::bytes() const {
  const int64_t slots = width_ > widest_without_slots ? all_rows() : 0;
  return 8 * ((all_rows() + 1) * width_ + listed() * (width_ + 1) + adders_ + slots);
}

Packed Scattering::lanes_of(const Sums& sums, const Worker& worker) const {
  return {worker.array<std::byte>(sums.array), 8, 8 * lanes_};
}

void Scattering::clear(int64_t adder, const Memory& memory) const {
  const int64_t first = first_row_of(adder);
  const int64_t count = first_row_of(adder + 1) - first;
  if (memory.slots != nullptr) {
    std::fill_n(memory.slots + first, count, all_rows());
    memory.free_slots[adder] = first;
    return;
  }
  for (const Sums& sums : sums_)
    std::fill_n(sums_of(sums, memory) + first * sums.length, count * sums.length, 0);
}

void Scattering::list_terms(Worker& worker, int64_t first, int64_t begin, int64_t end,
                            const Memory& memory) const {
  const int64_t lanes = lanes_;
  const int64_t vectors = ceil_div(problem_.columns, lanes);
  int64_t first_row = 0;
  int64_t columns = 0;  // in the vector
  int64_t place = begin % picking_.picks;
  Lanes rows;
  Lanes numbers;
  std::iota(numbers.begin(), numbers.end(), 0);
  for (int64_t step = begin; step < end; ++step, ++place) {
    if (step == begin || place == picking_.picks) {
      place %= picking_.picks;
      const int64_t vector = step / picking_.picks;
      const int64_t first_column = vector % vectors * lanes;
      first_row = vector / vectors * problem_.rows;
      columns = std::min(lanes, problem_.columns - first_column);
      if (step == begin || first_column == 0) worker.enter(vector / vectors);
      Lanes loaded;
      for (int64_t lane = 0; lane < lanes; ++lane)
        loaded[lane] = first_column + std::min(lane, columns - 1);
      worker.load_column_lanes(std::span(loaded).first(lanes));
    }
    const int64_t listed = (step - first) * lanes;
    int64_t* const listed_rows = memory.rows + listed;
    read_picks(worker, picking_, place, problem_.rows, rows);
    for (int64_t lane = 0; lane < lanes; ++lane) {
      listed_rows[lane] = rows[lane] >= 0 && lane < columns ? first_row + rows[lane] : -1;
      rows[lane] = readable(rows[lane]);
    }
    worker.load_rows(worker.chunk(0), std::span(rows).first(lanes));
    worker.call(Entry::Start, worker.chunk(0));
    worker.call(Entry::ReduceTile, worker.chunk(0), 1);
    for (const Sums& sums : sums_) {
      unpack(lanes_of(sums, worker), sums.length, terms_of(sums, memory) + listed * sums.length,
             DType::Float64, std::span(numbers).first(lanes));
    }
  }
}

void Scattering::add_terms(int64_t adder, int64_t count, const Memory& memory) const {
  const int64_t low = first_row_of(adder);
  const auto own_rows = static_cast<uint64_t>(first_row_of(adder + 1) - low);
  constexpr int64_t at_once = 256;
  std::array<int64_t, at_once> terms;
  std::array<int64_t, at_once> slots;
  for (int64_t next = 0; next < count; next += at_once) {
    // Choosing without a branch leaves the misses of the sums free to overlap.
    int64_t found = 0;
    for (int64_t term = next; term < std::min(count, next + at_once); ++term) {
      terms[found] = term;
      slots[found] = memory.rows[term];
      const auto place = static_cast<uint64_t>(slots[found] - low);
      found += place < own_rows ? 1 : 0;
    }
    for (int64_t k = 0; k < found && memory.slots != nullptr; ++k) {
      int64_t& slot = memory.slots[slots[k]];
      if (slot == all_rows()) {
        slot = memory.free_slots[adder]++;
        for (const Sums& sums : sums_)
          std::fill_n(sums_of(sums, memory) + slot * sums.length, sums.length, 0);
      }
      slots[k] = slot;
    }
    for (const Sums& sums : sums_) {
      double* const to = sums_of(sums, memory);
      const double* const from = terms_of(sums, memory);
      const auto add = [&](auto length) {
        for (int64_t k = 0; k < found; ++k) __builtin_prefetch(to + slots[k] * length, 1);
        for (int64_t k = 0; k < found; ++k) {
          double* __restrict const sum = to + slots[k] * length;
          const double* __restrict const term = from + terms[k] * length;
          for (int64_t component = 0; component < length; ++component)
            sum[component] += term[component];
        }
      };
      with_short_length(sums.length, add);
    }
  }
}

void Scattering::write(Worker& worker, const Task& task, const Memory& memory) const {
  const int64_t first = task.batch * problem_.rows + task.block.row_begin;
  const int64_t last = first + task.block.row_end - task.block.row_begin - 1;
  Lanes slots;
  for (int64_t lane = 0; lane < lanes_; ++lane) {
    const int64_t row = std::min(first + lane, last);
    slots[lane] = memory.slots != nullptr ? memory.slots[row] : row;
  }
  worker.enter(task.batch);
  for (const Sums& sums : sums_) {
    pack({sums_of(sums, memory)}, DType::Float64, 0, {.row = sums.length, .component = 1},
         std::span(slots).first(lanes_), sums.length, lanes_of(sums, worker));
  }
  worker.finish(task);
}

void Scattering::run(const plan::Bindings& bindings, std::byte* workspace, std::byte* bytes) const {
  auto* const sums = reinterpret_cast<double*>(bytes);
  double* const terms = sums + (all_rows() + 1) * width_;
  auto* const rows = reinterpret_cast<int64_t*>(terms + listed() * width_);
  int64_t* const free_slots = rows + listed();
  const Memory memory{sums, terms, rows,
                      width_ > widest_without_slots ? free_slots + adders_ : nullptr, free_slots};
  for (const Sums& each : sums_)
    std::fill_n(sums_of(each, memory) + all_rows() * each.length, each.length, 0);

  for (int64_t first = 0; first < steps_; first += jobs_of_a_round_ * steps_of_a_job_) {
    const int64_t end = std::min(steps_, first + jobs_of_a_round_ * steps_of_a_job_);
    const auto list = [&](Worker& worker, int64_t job) {
      const int64_t begin = first + job * steps_of_a_job_;
      list_terms(worker, first, begin, std::min(end, begin + steps_of_a_job_), memory);
    };
    launcher_.share_out(ceil_div(end - first, steps_of_a_job_), bindings, workspace,
                        std::cref(list));
    const auto add = [&](Worker& /*worker*/, int64_t adder) {
      if (first == 0) clear(adder, memory);
      add_terms(adder, (end - first) * lanes_, memory);
    };
    launcher_.share_out(adders_, bindings, workspace, std::cref(add));
  }
  const auto write_task = [&](Worker& worker, const Task& task) { write(worker, task, memory); };
  launcher_.run(bindings, workspace, std::cref(write_task));
}

}  // namespace kernfold::cpu
