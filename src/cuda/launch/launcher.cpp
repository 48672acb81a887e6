#include "cuda/launch/launcher.hpp"

#include <algorithm>
#include <cstring>

#include "base/arithmetic.hpp"
#include "cuda/prepare/index_kernels.hpp"
#include "cuda/prepare/live_tiles.hpp"

namespace kernfold::cuda {
namespace {

/// Some kernels save even a single part, which the merge then finishes.
bool needs_merge(const plan::Split& split) { return split.merges() || split.plane > 0; }

}  // namespace

int64_t count_row_tiles(const plan::Problem& problem, int64_t rows_per_tile) {
  return problem.blocks ? problem.blocks->count_tiles(problem.rows, rows_per_tile)
                        : ceil_div(problem.rows, rows_per_tile);
}

int64_t blocks_to_merge(const plan::Problem& problem, const plan::Split& split, int threads) {
  if (!needs_merge(split)) return 0;
  return ceil_div(plan::merge_groups(split.parts) * problem.elements, threads);
}

Launcher::Launcher(const ir::Program& program, const Footprint& footprint, plan::Problem problem,
                   int64_t rows_per_tile, const Grid& grid, int64_t scratch_bytes,
                   const plan::Planning& planning)
    : program_(program),
      footprint_(footprint),
      problem_(std::move(problem)),
      rows_per_tile_(rows_per_tile),
      grid_(grid),
      gpu_(Gpu::get(planning.info.device.index)),
      synchronizes_(planning.info.synchronizes),
      numbers_(program.inputs.size()) {
  if (problem_.blocks && problem_.rows > 0)
    set_tiles(prepare_tiles(problem_, rows_per_tile, planning));
  if ((problem_.pair_lists || problem_.live_pairs) && problem_.rows > 0)
    pairs_ = prepare_pairs(problem_, planning);
  for (const size_t input : problem_.numbers) {
    if (program.inputs[input].dim > 1) numbers_[input] = prepare_numbers(program, input, planning);
  }
  memory_ = planning.steps.allocate(grid.split.state_bytes + scratch_bytes);
}

std::shared_ptr<Launcher> unsplit_launcher(const ir::Program& program, const Footprint& footprint,
                                           const plan::Problem& problem, int threads,
                                           int64_t most_blocks, const plan::Planning& planning) {
  const int64_t block_bytes = threads * footprint.scratch_bytes;
  const int64_t affordable = block_bytes == 0 ? INT32_MAX : scratch_budget / block_bytes;
  const Grid grid{.row_runs = 1,
                  .most_blocks = std::max<int64_t>(1, std::min(most_blocks, affordable)),
                  .split = choose_split(program, problem, {}, 1)};
  return std::make_shared<Launcher>(program, footprint, problem, threads, grid,
                                    grid.most_blocks * block_bytes, planning);
}

void Launcher::set_gate(const Location& gate, int key) {
  gate_ = gate;
  key_ = key;
}

void Launcher::set_tiles(TileList tiles) {
  tiles_ = std::move(tiles);
  grid_.tasks = grid_.tasks / grid_.row_runs * tiles_.capacity;
  grid_.row_runs = tiles_.capacity;
}

std::vector<std::shared_ptr<const Launcher>> Launcher::ways_to_reduce(
    const plan::Planning& planning) const {
  if (!problem_.live_ranges || !problem_.blocks->is_joined()) return {shared_from_this()};
  const JoinedTiles live = prepare_joined_tiles(problem_, rows_per_tile_, gate_, planning);
  const auto joined = std::make_shared<Launcher>(*this);
  joined->set_tiles(live.tiles);
  joined->set_gate(live.way, JoinedTiles::Joined);
  const auto apart = std::make_shared<Launcher>(*this);
  apart->set_gate(live.way, JoinedTiles::Apart);
  // It is nearly always shut, and a block for each of its many tasks would still take time.
  apart->grid_.most_blocks =
      std::min(grid_.most_blocks, int64_t{16} * planning.info.multiprocessors);
  return {joined, apart};
}

std::vector<plan::Buffer> Launcher::buffers(std::initializer_list<plan::Buffer> others) const {
  std::vector<plan::Buffer> all(others);
  all.push_back(memory_);
  const auto add = [&](const Location& location) {
    if (location.buffer) all.push_back(*location.buffer);
  };
  for (const Location& location : {tiles_.tiles, tiles_.intervals, pairs_.lists[0], gate_})
    add(location);
  std::ranges::for_each(numbers_, add);
  return all;
}

void Launcher::write(LaunchWords& words, int64_t tasks, const plan::Bindings& bindings) const {
  const int batch_axes = footprint_.batch_axes;
  for (int unset = 0; unset < 2; ++unset) words.add(int64_t{0});  // of a merge pass
  words.add(int64_t{0});
  words.add(tasks);
  words.add_divisor(grid_.row_runs);
  words.add_divisor(grid_.split.splits);
  for (const int64_t size : {grid_.run_length, problem_.rows, problem_.columns, grid_.tile_columns,
                             problem_.elements, problem_.folds, grid_.split.plane}) {
    words.add(size);
  }
  words.add(tiles_.tiles.in(bindings));
  words.add(tiles_.intervals.in(bindings));
  words.add(tiles_.outlines.in(bindings));
  words.add(tiles_.stretches.in(bindings));
  for (const Location& list : pairs_.lists) words.add(list.in(bindings));
  words.add(bindings[memory_]);
  words.add(bindings[memory_] + grid_.split.state_bytes);
  words.add(gate_.in(bindings));
  words.add(int64_t{key_});
  words.add(int64_t{problem_.batch_rank});
  for (int axis = 0; axis < batch_axes; ++axis) words.add_divisor(problem_.batch[axis]);
  words.add(problem_.destination, batch_axes);

  const auto add_input = [&](const void* data, const plan::Strides& strides) {
    words.add(data);
    words.add(strides, batch_axes);
  };
  if (bindings.inputs.empty()) add_input(nullptr, {});
  for (size_t k = 0; k < bindings.inputs.size(); ++k) {
    const plan::InputData& input = bindings.inputs[k];
    if (input.numbers == nullptr) {
      plan::Strides strides = problem_.inputs[k];
      if (program_.inputs[k].has_any_width())
        strides.component = strides.component * 16 + static_cast<int64_t>(strides.integer);
      add_input(input.data, strides);
    } else if (numbers_[k].buffer) {
      add_input(numbers_[k].in(bindings), {.row = 1, .component = 1});
    } else {
      int64_t bits = 0;
      std::memcpy(&bits, input.numbers, sizeof bits);
      add_input(nullptr, {bits});
    }
  }
  for (const plan::OutputData& output : bindings.outputs) {
    words.add(output.data);
    words.add(2 * output.rows_per_total + int64_t{output.computed});
  }
}

void Launcher::launch_in_turns(KernelLaunch kernel, LaunchWords& words, int64_t tasks,
                               int64_t most_tasks, void* stream) const {
  if (tasks <= most_tasks) return launch(kernel, words, stream);
  for (int64_t first = 0; first < tasks; first += most_tasks) {
    const int64_t count = std::min(most_tasks, tasks - first);
    words.set_tasks(first, first + count);
    kernel.blocks = std::min(kernel.blocks, count);
    launch(kernel, words, stream);
  }
}

void Launcher::finish(const KernelLaunch& merge, const plan::Planning& planning) const {
  const auto merge_parts = [self = shared_from_this(), merge](const plan::Bindings& bindings) {
    LaunchWords words;
    self->write(words, 0, bindings);
    int64_t parts = self->grid_.split.parts;
    do {
      const int64_t groups = plan::merge_groups(parts);
      words.set_merge_pass(std::exchange(parts, groups), groups);
      const int64_t blocks = ceil_div(groups * self->problem_.elements, merge.threads);
      self->launch({merge.function, std::min(blocks, merge.blocks), merge.threads}, words,
                   bindings.stream);
    } while (parts != 1);
  };
  if (needs_merge(grid_.split)) planning.steps.add(merge_parts, buffers());

  for (const Faults& faults : {tiles_.faults, pairs_.faults}) {
    if (faults.count > 0) spoil_outputs_after(faults, program_, problem_, planning);
  }
  for (const auto& table : {tiles_.tiles.table, pairs_.lists[0].table}) {
    if (!table) continue;
    planning.steps.add(
        [table](const plan::Bindings& bindings) { table->note_use(bindings.stream); });
  }
}

}  // namespace kernfold::cuda
