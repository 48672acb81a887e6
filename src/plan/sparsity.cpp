#include "plan/sparsity.hpp"

#include <algorithm>

#include "base/arithmetic.hpp"

namespace kernfold::plan {

int64_t Stretch::count(int64_t first_row, int64_t end_row) const {
  int64_t count = 0;
  for (int64_t row = first_row; row < end_row; ++row) count += meets(row) ? 1 : 0;
  return count;
}

const Stretch& Blocks::stretch_at(int64_t row, int64_t column) const {
  const Outline& outline = outlines[row / joined_rows];
  return *std::ranges::upper_bound(&stretches[outline.first_stretch],
                                   stretches.data() + outline.end_stretch, column, {},
                                   &Stretch::end);
}

double Blocks::pairs(int64_t row_multiple) const {
  double total = 0;
  for (const RowBlock& block : blocks) {
    total += static_cast<double>(round_up(block.row_end - block.row_begin, row_multiple)) *
             static_cast<double>(columns_of(block));
  }
  return total;
}

std::vector<RowBlock> Blocks::tiles(int64_t rows, int64_t most_rows) const {
  std::vector<RowBlock> tiles;
  int64_t covered = 0;
  const auto cover = [&](int64_t end, int64_t first_interval, int64_t end_interval) {
    for (; covered < end; covered = tiles.back().row_end) {
      tiles.push_back({covered, std::min(end, covered + most_rows), first_interval, end_interval});
    }
  };
  for (const RowBlock& block : blocks) {
    cover(block.row_begin, 0, 0);
    cover(block.row_end, block.first_interval, block.end_interval);
  }
  cover(rows, 0, 0);
  std::ranges::stable_sort(tiles, std::greater(),
                           [&](const RowBlock& tile) { return columns_of(tile); });
  return tiles;
}

int64_t Blocks::count_tiles(int64_t rows, int64_t most_rows) const {
  int64_t count = 0;
  int64_t covered = 0;
  for (const RowBlock& block : blocks) {
    count += ceil_div(block.row_begin - covered, most_rows) +
             ceil_div(block.row_end - block.row_begin, most_rows);
    covered = block.row_end;
  }
  return count + ceil_div(rows - covered, most_rows);
}

std::shared_ptr<const Blocks> Blocks::within(int64_t top, int64_t rows, int64_t first_column,
                                             int64_t columns) const {
  auto part = std::make_shared<Blocks>();
  std::vector<Interval>& kept = part->intervals;
  for (auto block = std::ranges::upper_bound(blocks, top, {}, &RowBlock::row_end);
       block != blocks.end() && block->row_begin < top + rows; ++block) {
    const int64_t first_interval = std::ssize(kept) - 1;
    for (int64_t k = block->first_interval; k < block->end_interval; ++k) {
      const int64_t start = intervals[k].column - first_column;
      const int64_t length = intervals[k + 1].position - intervals[k].position;
      const int64_t begin = std::max<int64_t>(start, 0);
      const int64_t end = std::min(start + length, columns);
      if (begin >= end) continue;
      kept.back().column = begin;
      kept.push_back({0, kept.back().position + end - begin});
    }
    const int64_t end_interval = std::ssize(kept) - 1;
    if (end_interval == first_interval) continue;
    part->blocks.push_back({std::max<int64_t>(block->row_begin - top, 0),
                            std::min(block->row_end - top, rows), first_interval, end_interval});
  }
  return part;
}

std::shared_ptr<const void> Indices::derived(
    const std::vector<int64_t>& key,
    const std::function<std::shared_ptr<const void>()>& make) const {
  const auto has_key = [&](const Derived& known) { return known.first == key; };
  return derived_.get(has_key, [&] { return std::make_shared<Derived>(key, make()); })->second;
}

}  // namespace kernfold::plan
