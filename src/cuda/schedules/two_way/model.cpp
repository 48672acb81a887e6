#include "cuda/schedules/two_way/model.hpp"

#include <algorithm>
#include <bit>
#include <cmath>

#include "base/arithmetic.hpp"
#include "cuda/launch/duration.hpp"

namespace kernfold::cuda {
namespace {

constexpr int most_warps = 4;
constexpr int schedulers_per_multiprocessor = 4;

/// These two are in instructions of one thread.
double step_cost(const ir::Program& program, const TwoWayShape& shape,
                 const plan::DeviceInfo& gpu) {
  const int64_t moves = shape.column_bytes / 8 + shape.sum_bytes / 4;
  return shape.rows_per_thread * program.pair_cost * float64_slowdown(program, gpu) +
         static_cast<double>(moves);
}

double task_cost(const ir::Program& program, const TwoWayShape& shape) {
  constexpr double to_find_its_place = 600;
  return to_find_its_place + shape.rows_per_thread * program.part_cost;
}

}  // namespace

TwoWayShape::TwoWayShape(const ir::Program& program, const Footprint& footprint)
    : column_bytes(footprint.column_bytes), sum_bytes(program.column_sum_bytes()) {
  // A column's sums move on after each step, so a thread takes as many rows as it has registers
  // for.
  constexpr int64_t row_register_bytes = 640;
  constexpr double step_instructions = 640;
  const int64_t row_bytes = std::max<int64_t>(1, hoisted_bytes(program, ir::Scope::Row));
  rows_per_thread = static_cast<int>(
      std::min({int64_t{8}, (row_register_bytes - column_bytes - sum_bytes) / row_bytes,
                static_cast<int64_t>(step_instructions / program.pair_cost)}));
  // Left alone, the compiler takes far more registers than the loop needs. Four blocks are slower.
  constexpr int64_t for_a_pair = 16;
  const int64_t registers =
      (rows_per_thread * row_bytes + column_bytes + sum_bytes) / 4 + for_a_pair;
  min_blocks = registers <= 168 ? 3 : 2;
  constexpr double loop_instructions = 800;
  const double copies = loop_instructions / (program.step_size * std::max(1, rows_per_thread));
  unroll = static_cast<int>(std::bit_floor(static_cast<unsigned>(std::clamp(copies, 1.0, 8.0))));
  constexpr int64_t most_shared_bytes = 40 << 10;
  const int64_t fitting = most_shared_bytes / (2 * column_bytes + most_warps * sum_bytes);
  tile_columns = std::min(plan::most_tile_columns, fitting / warp * warp);
}

TwoWayGrid choose_turns(const ir::Program& program, const TwoWayShape& shape,
                        const plan::Problem& problem, const plan::DeviceInfo& gpu,
                        const plan::Overrides& forced) {
  const int64_t rows_per_warp = int64_t{warp} * shape.rows_per_thread;
  const int64_t warps = ceil_div(problem.rows, rows_per_warp);
  TwoWayGrid grid{.row_tiles = ceil_div(warps, most_warps)};
  grid.warps = static_cast<int>(ceil_div(warps, grid.row_tiles));

  const int64_t batches = problem.batches();
  const int64_t tiles = batches * grid.row_tiles;
  const int64_t resident =
      int64_t{gpu.multiprocessors} * shape.min_blocks * most_warps / grid.warps;
  // Each task has its set-up, and the device idles for about a third of the last one.
  const double step = step_cost(program, shape, gpu);
  const double work_of_a_block =
      static_cast<double>(tiles * problem.columns) * step / static_cast<double>(resident);
  constexpr double shortest_share = 64;
  constexpr double longest_share = 1 << 14;
  const double share = std::clamp(std::sqrt(3 * task_cost(program, shape) * work_of_a_block) / step,
                                  shortest_share, longest_share);
  const int64_t shares =
      std::max<int64_t>(1, std::llround(static_cast<double>(problem.columns) / share));

  const int64_t state_bytes = batches * problem.rows * program.state_bytes();
  const int64_t sum_bytes = batches * problem.columns * shape.sum_bytes;
  const int64_t budget =
      std::max(problem.most_state_bytes / 2, state_bytes + sum_bytes);  // for each
  // With three times the tasks in a turn that run at once, one seldom has to wait.
  grid.splits = forced.splits.value_or(
      std::min({ceil_div(3 * resident, tiles), budget / state_bytes, shares}));
  grid.turns = forced.turns.value_or(
      std::min(std::max(shares / grid.splits, ceil_div(grid.row_tiles, budget / sum_bytes)),
               plan::most_tiles_in_a_sum));
  grid.groups = ceil_div(grid.row_tiles, grid.turns);
  grid.tasks_of_a_turn = tiles * grid.splits;
  // More blocks would delay a call in which the gate is shut.
  grid.tasks_of_a_block = ceil_div(grid.tasks_of_a_turn * grid.turns, 16 * resident);
  return grid;
}

bool beats_two_passes(const ir::Program& program, const TwoWayShape& shape, const TwoWayGrid& grid,
                      const plan::Problem& problem, const plan::Ways<const ir::Program*>& apart,
                      const plan::DeviceInfo& gpu) {
  // All in instructions of one scheduler.
  const double schedulers = schedulers_per_multiprocessor * gpu.multiprocessors;
  const auto turns = static_cast<double>(grid.turns);
  // A warp with spare rows or columns takes branches, and holds up its block.
  constexpr double ragged_penalty = 0.8;
  const auto with_penalty = [](int64_t count, int64_t multiple, int64_t parts) {
    return 1 + (count % multiple == 0 ? 0 : ragged_penalty / static_cast<double>(parts));
  };
  const double steps =
      static_cast<double>(round_up(problem.columns, warp)) *
      with_penalty(problem.columns, warp, ceil_div(problem.columns, warp)) *
      with_penalty(problem.rows, int64_t{warp} * shape.rows_per_thread, grid.row_tiles) /
      static_cast<double>(grid.splits) / turns;
  const double task = step_cost(program, shape, gpu) * steps + task_cost(program, shape);
  // A single warp leaves a third of a scheduler's cycles idle.
  const double warps_each = static_cast<double>(grid.tasks_of_a_turn * grid.warps) / schedulers;
  constexpr double more_launches = 10'000;
  const double together = task * (turns * std::max(1.5, warps_each) + 1) + more_launches;

  const double slowdown = float64_slowdown(program, gpu);
  double pair = 0;
  for (const ir::Program* stage : apart) {
    pair += stage->pair_cost * slowdown +
            static_cast<double>(hoisted_bytes(*stage, ir::Scope::Column)) / 32;
  }
  return together < 0.9 * pair * problem.pairs() / (warp * schedulers);
}

}  // namespace kernfold::cuda
