#include "runtime/streaming/chunks.hpp"

#include <algorithm>

#include "base/arithmetic.hpp"

namespace kernfold::runtime::streaming {

KeptAxes kept_sizes(const plan::Problem& problem) {
  KeptAxes sizes;
  sizes.fill(1);
  sizes[0] = problem.rows;
  std::copy_n(problem.batch.begin(), problem.batch_rank, sizes.begin() + 1);
  return sizes;
}

int64_t Chunking::runs() const {
  int64_t total = ceil_div(sizes[axis], step);
  for (size_t later = axis + 1; later < sizes.size(); ++later) total *= sizes[later];
  return total;
}

int64_t Chunking::parts() const { return std::max<int64_t>(1, ceil_div(columns, column_step)); }

Chunk Chunking::chunk(int64_t run, int64_t part) const {
  Chunk chunk{.elements = 1, .first_column = part * column_step};
  chunk.columns = std::min(column_step, columns - chunk.first_column);
  int64_t stride = 1;
  for (size_t k = 0; k < sizes.size(); stride *= sizes[k++]) {
    const int64_t length = k < axis ? sizes[k] : k == axis ? step : 1;
    const int64_t places = ceil_div(sizes[k], length);
    chunk.first[k] = run % places * length;
    run /= places;
    chunk.count[k] = std::min(length, sizes[k] - chunk.first[k]);
    chunk.first_element += chunk.first[k] * stride;
    chunk.elements *= chunk.count[k];
  }
  return chunk;
}

std::shared_ptr<const plan::Blocks> blocks_within(const plan::Blocks& whole, const Chunk& chunk) {
  auto within = std::make_shared<plan::Blocks>();
  std::vector<plan::Interval>& intervals = within->intervals;
  const int64_t top = chunk.first[0];
  const int64_t rows = chunk.count[0];
  for (auto block = std::ranges::upper_bound(whole.blocks, top, {}, &plan::RowBlock::row_end);
       block != whole.blocks.end() && block->row_begin < top + rows; ++block) {
    const int64_t first_interval = std::ssize(intervals) - 1;
    for (int64_t k = block->first_interval; k < block->end_interval; ++k) {
      const int64_t start = whole.intervals[k].column - chunk.first_column;
      const int64_t length = whole.intervals[k + 1].position - whole.intervals[k].position;
      const int64_t begin = std::max<int64_t>(start, 0);
      const int64_t end = std::min(start + length, chunk.columns);
      if (begin >= end) continue;
      intervals.back().column = begin;
      intervals.push_back({0, intervals.back().position + end - begin});
    }
    const int64_t end_interval = std::ssize(intervals) - 1;
    if (end_interval == first_interval) continue;
    within->blocks.push_back({std::max<int64_t>(block->row_begin - top, 0),
                              std::min(block->row_end - top, rows), first_interval, end_interval});
  }
  return within;
}

}  // namespace kernfold::runtime::streaming
