// Which pairs (i, j) a call computes. Both classes copy their indices, and are immutable and cheap
// to copy. They are checked, and sent to a GPU, once: keep one for as long as its indices hold.
#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "kernfold/export.hpp"

namespace kernfold {

namespace runtime {
class CheckedRanges;
class CheckedPairs;
}  // namespace runtime

/// Block p, the rows [blocks[p][0], blocks[p][1]), reduces over the half-open intervals from
/// intervals[ends[p - 1]] up to intervals[ends[p]]. Blocks must not overlap; intervals may, and
/// then count twice. A row in no block has nothing to reduce.
struct BlockList {
  std::vector<std::array<int64_t, 2>> blocks;
  std::vector<int64_t> ends;
  std::vector<std::array<int64_t, 2>> intervals;
};

/// A block-sparse mask. A reduction over j reads `by_i`, and one over i reads `by_j`. A gradient
/// with respect to a reduced variable reads both, which must then describe the same mask.
class KERNFOLD_API Ranges {
 public:
  explicit Ranges(std::optional<BlockList> by_i, std::optional<BlockList> by_j = std::nullopt);

 private:
  friend class runtime::CheckedRanges;
  std::shared_ptr<const runtime::CheckedRanges> checked_;
};

/// The pairs (i[p], j[p]) that the reduction "Pairs" evaluates.
class KERNFOLD_API PairList {
 public:
  PairList(std::vector<int64_t> i, std::vector<int64_t> j);

 private:
  friend class runtime::CheckedPairs;
  std::shared_ptr<const runtime::CheckedPairs> checked_;
};

}  // namespace kernfold
