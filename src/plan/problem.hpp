// The sizes and strides of one kernel's work.
#pragma once

#include <array>
#include <memory>
#include <vector>

#include "kernfold/dtype.hpp"
#include "plan/sparsity.hpp"
#include "plan/steps.hpp"

namespace kernfold::plan {

/// After axes of size 1 are dropped and those that are contiguous in every array are merged.
constexpr int most_batch_axes = 8;
/// A tile is one block of a sum. Equal terms all round the same way: 256 of them drift by up to
/// 4e-6 in float32, and 512 by more than the 5e-6 that results are held to.
constexpr int64_t most_tile_columns = 256;
using BatchAxes = std::array<int64_t, most_batch_axes>;

/// In elements, and 0 along an axis that is broadcast.
struct Strides {
  int64_t row = 0;
  int64_t component = 0;
  BatchAxes batch{};
  /// Of an input of integers or conditions. With no data, each element is its own offset.
  DType integer = DType::Int64;
};

struct Deferral;

struct Problem {
  int batch_rank = 0;
  BatchAxes batch{};  // the fastest axis first
  int64_t rows = 0;
  int64_t columns = 0;
  /// Of a slab: the call's other rows, which lie before and after its own in each input. Whatever
  /// decides how a contraction is rounded looks at them too.
  int64_t rows_before = 0;
  int64_t rows_after = 0;
  std::vector<Strides> inputs;
  /// The inputs that are given as numbers in host memory.
  std::vector<size_t> numbers;
  /// Null if every pair counts. Beside `live_ranges` it is a guess, for choosing a schedule.
  std::shared_ptr<const Blocks> blocks;
  std::optional<LiveRanges> live_ranges;
  /// The blocks of a mask, for a problem with no others. They are left for `masked` to apply where
  /// no schedule sorts the points, since a sort cannot cross blocks and may leave out far more.
  std::shared_ptr<const Blocks> mask;
  /// If set, each block has one interval, which stands for all columns in the runs in which this
  /// int64 is not 0: see masking.hpp.
  std::optional<Buffer> lifts_mask;
  /// For a list of pairs, one of these two is set.
  std::shared_ptr<const PairLists> pair_lists;
  std::optional<LivePairs> live_pairs;
  /// Round every contraction as the CPU does. A softmax's derivative compares exponents with a
  /// saved shift, which another device or other shards may have computed.
  bool contracts_directly = false;
  /// Results of several batch elements, or parts of one, are added together afterwards, and may
  /// cancel.
  bool is_added_over_batch = false;

  /// If set, a tiled schedule leaves its steps to this: see two_way.hpp.
  std::shared_ptr<Deferral> deferral;

  /// The outputs are contiguous, with `elements` rows each. Where axes are summed away, `folds`
  /// rows of the problem fall on each, and a row's destination is fold * elements + element.
  int64_t elements = 0;
  int64_t folds = 1;
  Strides destination;
  /// For the unfinished states of a reduced axis that the schedule chooses to split.
  int64_t most_state_bytes = int64_t{64} << 20;

  int64_t batches() const;
  int64_t all_rows() const { return rows_before + rows + rows_after; }
  double pairs(int64_t row_multiple = 1) const;
  /// The average for a row.
  int64_t columns_per_row() const;
  /// With only these rows of each batch element. The strides are yet to be set.
  Problem of_rows(int64_t first, int64_t count) const;
};

}  // namespace kernfold::plan
