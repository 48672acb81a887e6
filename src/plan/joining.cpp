#include "plan/joining.hpp"

#include <algorithm>

#include "base/arithmetic.hpp"

namespace kernfold::plan {
namespace {

/// Where an interval starts or ends. At one column, the ends come first.
struct Edge {
  int64_t column = 0;
  bool starts = false;
  RowSet rows{};

  auto operator<=>(const Edge&) const = default;
};

std::vector<Edge> edges_of(const Blocks& given, int64_t first_row) {
  std::vector<Edge> edges;
  const int64_t end_row = first_row + joined_rows;
  for (auto block = std::ranges::upper_bound(given.blocks, first_row, {}, &RowBlock::row_end);
       block != given.blocks.end() && block->row_begin < end_row; ++block) {
    RowSet rows{};
    for (int64_t row = std::max(first_row, block->row_begin);
         row < std::min(end_row, block->row_end); ++row)
      rows[row % joined_rows / 32] |= 1U << row % 32;
    for (int64_t k = block->first_interval; k < block->end_interval; ++k) {
      const Interval& interval = given.intervals[k];
      const int64_t length = given.intervals[k + 1].position - interval.position;
      if (length == 0) continue;
      edges.push_back({interval.column, true, rows});
      edges.push_back({interval.column + length, false, rows});
    }
  }
  std::ranges::sort(edges);
  return edges;
}

/// Returns false if a row meets a column twice, which a set of rows cannot say.
bool add_stretches(const std::vector<Edge>& edges, std::vector<Stretch>& stretches) {
  RowSet rows{};
  for (size_t k = 0; k + 1 < edges.size(); ++k) {
    for (size_t word = 0; word < rows.size(); ++word) {
      if (edges[k].starts && (rows[word] & edges[k].rows[word]) != 0) return false;
      rows[word] ^= edges[k].rows[word];
    }
    if (edges[k].column < edges[k + 1].column && rows != RowSet{}) {
      stretches.push_back(
          {static_cast<int32_t>(edges[k].column), static_cast<int32_t>(edges[k + 1].column), rows});
    }
  }
  return true;
}

/// Of the last outline's stretches, which become its intervals.
void add_block(int64_t first_row, int64_t end_row, Blocks& all) {
  Outline& outline = all.outlines.back();
  const int64_t first_interval = std::ssize(all.intervals) - 1;
  for (int32_t k = outline.first_stretch; k < outline.end_stretch; ++k) {
    const Stretch& stretch = all.stretches[k];
    if (k == outline.first_stretch || all.stretches[k - 1].end < stretch.begin) {
      all.intervals.back().column = stretch.begin;
      all.intervals.push_back({0, all.intervals.back().position});
    }
    all.intervals.back().position += stretch.end - stretch.begin;
    if (stretch.count(first_row, end_row) == end_row - first_row &&
        stretch.end - stretch.begin > outline.common_end - outline.common_begin) {
      outline.common_begin = stretch.begin;
      outline.common_end = stretch.end;
    }
  }
  all.blocks.push_back({first_row, end_row, first_interval, std::ssize(all.intervals) - 1});
}

std::shared_ptr<const Blocks> join(const Blocks& given, int64_t rows) {
  // A long block's intervals are repeated in every run of its rows.
  const int64_t most_stretches =
      std::min<int64_t>(INT32_MAX / 2, 8 * std::ssize(given.intervals) + rows);
  const auto all = std::make_shared<Blocks>();
  for (int64_t row = 0; row < rows; row += joined_rows) {
    const auto first = static_cast<int32_t>(all->stretches.size());
    if (!add_stretches(edges_of(given, row), all->stretches) ||
        std::ssize(all->stretches) > most_stretches)
      return nullptr;
    all->outlines.push_back({first, static_cast<int32_t>(all->stretches.size())});
    if (first < std::ssize(all->stretches)) add_block(row, std::min(rows, row + joined_rows), *all);
  }
  return all;
}

}  // namespace

Problem joined(Problem problem, const JoiningCosts& costs) {
  if (!problem.blocks || problem.lifts_mask || problem.columns > INT32_MAX) return problem;
  const Blocks& given = *problem.blocks;
  const double time_apart = given.pairs(costs.rows_together);
  if (given.is_joined() || time_apart <= 2 * given.pairs(1)) return problem;

  constexpr int64_t key_of_joining = -2;
  const auto all = std::static_pointer_cast<const Blocks>(
      given.derived({key_of_joining, problem.rows}, [&] { return join(given, problem.rows); }));
  if (!all) return problem;
  double columns = costs.stretch * static_cast<double>(all->stretches.size());
  for (const RowBlock& block : all->blocks) {
    const Outline& outline = all->outlines[block.row_begin / joined_rows];
    const int64_t common = outline.common_end - outline.common_begin;
    columns += static_cast<double>(common) +
               costs.uncommon_column * static_cast<double>(all->columns_of(block) - common);
  }
  if (problem.live_ranges) {
    // Estimated: one block of a GPU sorts a run's edges in each call, and the others wait for it.
    constexpr int64_t edges_sorted_soon = 1024;
    constexpr double pairs_for_each_edge = 1e6;
    const int64_t edges = 2 * std::ssize(given.intervals) / std::ssize(all->outlines);
    if (edges > edges_sorted_soon && pairs_for_each_edge * static_cast<double>(edges) > time_apart)
      return problem;
  }
  const auto rows = std::min(joined_rows, round_up(problem.rows, costs.rows_together));
  if (static_cast<double>(rows) * columns < time_apart) problem.blocks = all;
  return problem;
}

}  // namespace kernfold::plan
