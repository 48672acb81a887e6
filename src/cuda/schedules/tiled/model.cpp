#include "cuda/schedules/tiled/model.hpp"

#include <algorithm>
#include <bit>
#include <limits>

#include "base/arithmetic.hpp"
#include "cuda/launch/duration.hpp"

namespace kernfold::cuda {
namespace {

using ir::Scope;

constexpr int schedulers_per_multiprocessor = 4;
// Fewer warps than this cannot hide the latency of arithmetic from one scheduler.
constexpr int warps_per_scheduler = 4;
// With a tile and its positions, it is within the 48 KB that any block may have.
constexpr int64_t most_shared_scratch = 34 << 10;

int64_t most_tile_columns(const ir::Program& program, const Footprint& footprint,
                          const Variant& variant) {
  // Small tiles leave room for many blocks on a multiprocessor, whatever its shared memory. Where
  // registers allow few blocks anyway, large ones leave fewer barriers to hide.
  const int64_t rows = variant.rows_per_thread;
  const int64_t bytes =
      rows == 1
          ? 12 << 10
          : std::clamp<int64_t>(64 * rows * hoisted_bytes(program, Scope::Row), 12 << 10, 40 << 10);
  constexpr int64_t whole_steps = 32;
  return std::clamp<int64_t>(bytes / footprint.column_bytes / whole_steps * whole_steps,
                             whole_steps, plan::most_tile_columns);
}

plan::Parallelism parallelism(const ir::Program& program, int threads, int64_t tasks,
                              const plan::DeviceInfo& gpu) {
  const double slowdown = float64_slowdown(program, gpu);
  const int64_t enough = int64_t{gpu.multiprocessors} * schedulers_per_multiprocessor *
                         warps_per_scheduler * warp / threads;
  return {
      .tasks = tasks, .enough = enough, .task_cost = 300 / slowdown, .least_work = 640 / slowdown};
}

/// No launch is shorter than one task, which has one multiprocessor.
int64_t fewest_splits(const ir::Program& program, const plan::Problem& problem, int64_t tasks,
                      const plan::DeviceInfo& gpu) {
  if (!gpu.has_watchdog || tasks == 0) return 1;
  const double seconds = problem.pairs() / static_cast<double>(tasks) *
                         seconds_per_pair(program, gpu) * gpu.multiprocessors;
  const int64_t bytes_each =
      std::max<int64_t>(1, problem.batches() * problem.rows * program.state_bytes());
  return std::min({1 + static_cast<int64_t>(seconds / most_seconds_under_a_watchdog),
                   problem.columns_per_row(), problem.most_state_bytes / bytes_each});
}

Grid choose_grid(const ir::Program& program, const Footprint& footprint,
                 const plan::Problem& problem, int threads, int64_t row_tiles, int64_t tile_columns,
                 const plan::DeviceInfo& gpu, std::optional<int64_t> forced_splits) {
  Grid grid{row_tiles, 1, row_tiles * problem.batches(), std::numeric_limits<int32_t>::max(),
            tile_columns};
  if (!problem.blocks)
    grid.tile_columns = std::clamp<int64_t>(problem.columns, 1, grid.tile_columns);
  plan::Parallelism wanted = parallelism(program, threads, grid.tasks, gpu);
  if (footprint.scratch_bytes > 0) {
    // Blocks that need scratch memory take turns at it, so that it does not grow with the problem.
    grid.most_blocks = std::clamp<int64_t>(scratch_budget / (footprint.scratch_bytes * threads), 1,
                                           4 * wanted.enough);
    wanted.enough = std::min(wanted.enough, grid.most_blocks);
  }
  grid.split = choose_split(program, problem, wanted, forced_splits);
  const int64_t fewest = fewest_splits(program, problem, grid.tasks, gpu);
  if (!forced_splits && fewest > grid.split.splits)
    grid.split = choose_split(program, problem, wanted, fewest);
  grid.tasks *= grid.split.splits;
  if (!problem.blocks && grid.split.splits == 1 && problem.columns <= grid.tile_columns) {
    // Where there are few columns, setting a task up costs as much as its pairs. Tiles of rows then
    // share that work and the hoisted columns, as long as the device stays evenly loaded.
    constexpr int64_t longest_run = 16;
    constexpr int64_t fewest_waves = 16;
    const int64_t length =
        std::clamp<int64_t>(grid.tasks / (fewest_waves * wanted.enough), 1, longest_run);
    grid.row_runs = ceil_div(row_tiles, length);
    grid.run_length = ceil_div(row_tiles, std::max<int64_t>(1, grid.row_runs));
    grid.tasks = grid.row_runs * problem.batches();
  }
  return grid;
}

}  // namespace

std::vector<Variant> variants(const ir::Program& program, const Footprint& footprint) {
  // Enough independent work in a loop to hide latency, and little enough for the instruction cache.
  // Small problems take one row a thread, and there the wait for the compiler counts too.
  const auto with_rows = [&](int64_t rows) {
    const double instructions = rows == 1 ? 640 : 1400;
    const double copies =
        std::clamp(instructions / (program.step_size * static_cast<double>(rows)), 1.0, 16.0);
    return Variant{static_cast<int>(rows),
                   static_cast<int>(std::bit_floor(static_cast<unsigned>(copies)))};
  };
  std::vector<Variant> list{with_rows(1), with_rows(1)};
  list.back().takes_joined_blocks = true;
  if (footprint.scratch_bytes > 0 || hoisted_bytes(program, Scope::Column) == 0) return list;

  // Rows that share a thread share its loads from the tile, which matters if pairs are cheap. They
  // cannot overlap across a branch, and then only cost registers.
  constexpr int64_t row_register_bytes = 640;
  constexpr double step_instructions = 640;
  const bool branches =
      std::ranges::count(program.update, ir::Code::IfAny, &ir::Instruction::code) > 0;
  const int64_t rows =
      std::min({int64_t{branches ? 2 : 4},
                row_register_bytes / std::max<int64_t>(1, hoisted_bytes(program, Scope::Row)),
                static_cast<int64_t>(step_instructions / (program.pair_cost * program.group))});
  if (rows > 1) list.insert(list.end() - 1, with_rows(rows == 3 ? 2 : rows));
  return list;
}

bool shares_scratch(const ir::Program& program, const Footprint& footprint) {
  return footprint.scratch_bytes > 0 && footprint.scratch_bytes * warp <= most_shared_scratch &&
         footprint.column_bytes <= 256 &&
         std::ranges::any_of(program.arrays, &ir::Array::is_binned);
}

TiledChoice choose_tiles(const ir::Program& program, const Footprint& footprint,
                         const std::vector<Variant>& variants, const plan::Problem& problem,
                         const plan::DeviceInfo& gpu, const plan::Overrides& forced) {
  const int multiprocessors = gpu.multiprocessors;
  // In the program's instructions, on one scheduler. A 16-byte load from the tile takes about two,
  // and next to nothing beside slow float64.
  const double column_cost =
      (0.5 + static_cast<double>(hoisted_bytes(program, Scope::Column)) / 8) /
      float64_slowdown(program, gpu);
  const auto time_with = [&](int rows) {
    const double step = rows * program.pair_cost + column_cost;
    const double steps = problem.pairs(int64_t{warp} * rows) / (warp * rows);
    const double schedulers = multiprocessors * schedulers_per_multiprocessor;
    // The last warp to start runs alone, through the shortest part that a split would give it.
    constexpr int64_t shortest_part = 64;
    const auto tail = static_cast<double>(std::min(problem.columns_per_row(), shortest_part));
    // With too few warps the columns are split, and each part pays for its own start and merge.
    const auto warps =
        static_cast<double>(problem.batches() * ceil_div(problem.rows, int64_t{warp} * rows));
    const double parts = std::min(std::max(warps, warps_per_scheduler * schedulers),
                                  std::max(warps, steps / shortest_part));
    return (step * steps + parts * rows * program.part_cost) / schedulers +
           step * warps_per_scheduler * tail;
  };

  TiledChoice choice;
  const size_t widest = variants.size() - 2;
  const bool many = forced.many_rows_per_thread.value_or(
      time_with(variants[widest].rows_per_thread) < time_with(1));
  choice.variant = many ? widest : 0;
  if (problem.blocks && problem.blocks->is_joined()) choice.variant = variants.size() - 1;
  const int64_t rows_per_warp = int64_t{warp} * variants[choice.variant].rows_per_thread;
  const int64_t blocks = problem.blocks ? std::ssize(problem.blocks->blocks) : 1;
  const int64_t warps = ceil_div(problem.rows / std::max<int64_t>(1, blocks), rows_per_warp);
  // Where scratch memory limits the threads, small blocks spread them over more multiprocessors.
  const bool is_cramped = footprint.scratch_bytes * 4 * warp * multiprocessors > scratch_budget;
  choice.threads = warp * static_cast<int>(std::clamp<int64_t>(warps, 1, is_cramped ? 1 : 4));
  if (shares_scratch(program, footprint)) {
    const int64_t fitting = most_shared_scratch / (footprint.scratch_bytes * warp);
    choice.threads =
        std::min(choice.threads, warp * static_cast<int>(std::min<int64_t>(fitting, 4)));
  }
  choice.rows_per_tile = choice.threads / warp * rows_per_warp;
  choice.grid = choose_grid(
      program, footprint, problem, choice.threads, count_row_tiles(problem, choice.rows_per_tile),
      most_tile_columns(program, footprint, variants[choice.variant]), gpu, forced.splits);
  return choice;
}

}  // namespace kernfold::cuda
