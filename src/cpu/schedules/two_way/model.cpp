#include "cpu/schedules/two_way/model.hpp"

#include <cmath>

#include "cpu/launch/launcher.hpp"

namespace kernfold::cpu {

TwoWayGrid choose_runs(const ir::Program& program, const Layout& layout,
                       const plan::Problem& problem, const plan::Overrides& forced) {
  constexpr int64_t strip_bytes = 16 << 10;  // to stay in the first cache
  constexpr int64_t most_row_bytes = 128 << 10;
  constexpr int64_t most_rows = 1024;
  const int64_t lane_bytes = layout.lanes * program.column_sum_bytes();
  const int64_t chunks = ceil_div(problem.rows, layout.lanes);
  const int64_t most_chunks = std::clamp<int64_t>(most_row_bytes / layout.bytes(ir::Scope::Row), 1,
                                                  most_rows / layout.lanes);
  TwoWayGrid grid;
  grid.strip_columns = std::max<int64_t>(8, strip_bytes / lane_bytes);
  grid.blocking = {.chunks = ceil_div(chunks, ceil_div(chunks, most_chunks)),
                   .tile_columns = std::min(problem.columns, plan::most_tile_columns),
                   .spare_bytes = grid.strip_columns * lane_bytes};
  grid.row_tiles = ceil_div(chunks, grid.blocking.chunks);

  // The copies take least memory where those of the rows and of the columns take the same.
  const auto batches = static_cast<double>(problem.batches());
  const auto state_bytes = static_cast<double>(problem.rows * program.state_bytes());
  const auto sum_bytes = static_cast<double>(problem.columns * program.column_sum_bytes());
  const auto budget = static_cast<double>(problem.most_state_bytes) / 2;
  const double jobs = std::clamp(budget * budget / (batches * state_bytes * sum_bytes),
                                 double{enough_tasks}, 4.0 * enough_tasks);
  const auto each = static_cast<int64_t>(std::ceil(jobs / batches));
  const int64_t most_splits = ceil_div(problem.columns, plan::most_tile_columns);
  const int64_t balanced = std::llround(std::sqrt(jobs / batches * state_bytes / sum_bytes));
  grid.runs = std::max(std::clamp(balanced, ceil_div(each, most_splits), each),
                       ceil_div(grid.row_tiles, plan::most_tiles_in_a_sum));
  if (forced.turns) grid.runs = ceil_div(grid.row_tiles, *forced.turns);
  grid.runs = std::min(grid.runs, grid.row_tiles);
  grid.splits = forced.splits.value_or(std::max(std::min(ceil_div(each, grid.runs), most_splits),
                                                ceil_div(problem.columns, plan::longest_part)));
  return grid;
}

bool beats_two_passes(const ir::Program& program, const Layout& layout, const TwoWayGrid& grid,
                      const plan::Problem& problem, const plan::Ways<const ir::Program*>& apart) {
  // Each sum is loaded and stored for each pair, and its lanes are added for each tile of rows.
  constexpr double cost_of_adding_lanes = 6;
  const double moving = static_cast<double>(program.column_sums()) *
                        (1 + cost_of_adding_lanes / static_cast<double>(grid.blocking.chunks));
  const plan::Problem transposed{.batch_rank = problem.batch_rank,
                                 .batch = problem.batch,
                                 .rows = problem.columns,
                                 .columns = problem.rows};
  const double pairs = problem.pairs(layout.lanes);
  const double separate =
      pairs * apart[0]->pair_cost + transposed.pairs(layout.lanes) * apart[1]->pair_cost;
  // Few jobs would leave threads idle, and short ones would not repay the sums' copies.
  constexpr int64_t fewest_jobs = 16;
  return problem.batches() * grid.runs * grid.splits >= fewest_jobs &&
         pairs * (program.pair_cost + moving) < 0.9 * separate;
}

}  // namespace kernfold::cpu
