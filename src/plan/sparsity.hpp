// Which pairs a launch computes: blocks of rows with their columns, or a list.
#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "base/recent.hpp"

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

// Of joined blocks, which joining.hpp describes. The kernels read these layouts too.
constexpr int64_t joined_rows = 128;
using RowSet = std::array<uint32_t, joined_rows / 32>;

/// Columns that the same rows meet.
struct Stretch {
  int32_t begin = 0;
  int32_t end = 0;
  RowSet rows{};

  bool meets(int64_t row) const { return (rows[row % joined_rows / 32] >> row % 32 & 1) != 0; }
  /// Of the rows in between.
  int64_t count(int64_t first_row, int64_t end_row) const;
};

/// Of one run of `joined_rows` rows: its stretches, and the longest that all of them meet.
struct Outline {
  int32_t first_stretch = 0;
  int32_t end_stretch = 0;
  int32_t common_begin = 0;
  int32_t common_end = 0;
};

/// Immutable indices in host memory.
class Indices {
 public:
  /// What a back end made from them for `key`, which is kept with them.
  std::shared_ptr<const void> derived(
      const std::vector<int64_t>& key,
      const std::function<std::shared_ptr<const void>()>& make) const;

 private:
  using Derived = std::pair<std::vector<int64_t>, std::shared_ptr<const void>>;
  /// One mask may serve arrays of ever new sizes.
  Recent<Derived, 16> derived_;
};

/// Checked, non-empty blocks in ascending order, each with its intervals in ascending order.
struct Blocks : Indices {
  std::vector<RowBlock> blocks;
  std::vector<Interval> intervals{Interval{}};  // with a last one that only marks the end
  std::vector<Outline> outlines;
  std::vector<Stretch> stretches;

  bool is_joined() const { return !outlines.empty(); }
  /// The one that holds a column of a joined block.
  const Stretch& stretch_at(int64_t row, int64_t column) const;
  int64_t columns_of(const RowBlock& block) const {
    return intervals[block.end_interval].position - intervals[block.first_interval].position;
  }
  /// The pairs computed if each block's rows are rounded up to a multiple of `row_multiple`.
  double pairs(int64_t row_multiple) const;
  /// Covers all `rows` with blocks of at most `most_rows`, the longest-running first.
  std::vector<RowBlock> tiles(int64_t rows, int64_t most_rows) const;
  int64_t count_tiles(int64_t rows, int64_t most_rows) const;
  /// What lies in a rectangle, numbered from its corner. It is not for joined blocks.
  std::shared_ptr<const Blocks> within(int64_t top, int64_t rows, int64_t first_column,
                                       int64_t columns) const;
};

/// The i and the j of each pair, checked.
struct PairLists : Indices {
  std::array<std::vector<int64_t>, 2> lists;
};

/// The sizes of ranges that lie on the GPU. Each run reads and checks them there.
struct LiveRanges {
  struct Half {
    int index = 0;  // 0 for the blocks of i, and 1 for those of j
    int64_t blocks = 0;
    int64_t intervals = 0;
  };
  Half own;
  /// Set if it must describe the same mask.
  std::optional<Half> other;
  /// Intervals that overlap are merged.
  bool distinct = false;
  /// Of the rows that they describe, the problem has those from `first_row` on.
  int64_t all_rows = 0;
  int64_t first_row = 0;
};

/// Pairs that lie on the GPU, where each run checks that i and j are below these.
struct LivePairs {
  std::array<int64_t, 2> ends{};
};

}  // namespace kernfold::plan
