// Block-sparse addressing: which columns each block of rows reduces over.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <vector>

namespace kernfold::plan {

/// Rows `row_begin` to `row_end` reduce over the intervals `first_interval` to `end_interval`.
/// The kernels read this layout.
struct RowBlock {
  int64_t row_begin = 0;
  int64_t row_end = 0;
  int64_t first_interval = 0;
  int64_t end_interval = 0;
};

/// All intervals, laid end to end, number their columns by position. Tiles of positions are full
/// however short the intervals are. An interval ends where the next one's `position` starts.
struct Interval {
  int64_t column = 0;
  int64_t position = 0;
};

/// Checked, non-empty blocks in ascending order, each with its intervals in ascending order.
class Blocks {
 public:
  std::vector<RowBlock> blocks;
  std::vector<Interval> intervals{Interval{}};  // with a last one that only marks the end

  int64_t columns_of(const RowBlock& block) const {
    return intervals[block.end_interval].position - intervals[block.first_interval].position;
  }
  /// The pairs computed if each block's rows are rounded up to a multiple of `row_multiple`.
  double pairs(int64_t row_multiple) const;
  /// Covers all `rows` with blocks of at most `most_rows`, the longest-running first.
  std::vector<RowBlock> tiles(int64_t rows, int64_t most_rows) const;

  /// What a back end made from these blocks for `key`, made once and kept as long as they are.
  std::shared_ptr<const void> derived(
      const std::vector<int64_t>& key,
      const std::function<std::shared_ptr<const void>()>& make) const;

 private:
  mutable std::mutex mutex_;
  mutable std::map<std::vector<int64_t>, std::shared_ptr<const void>> derived_;
};

}  // namespace kernfold::plan
