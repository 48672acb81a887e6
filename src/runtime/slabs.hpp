// A gradient is summed for each row of each batch element, and then over the axes that its argument
// lacks. Where that would take too much memory, the rows are done in slabs, and each slab's sums
// join a running total.
#pragma once

#include <optional>

#include "runtime/call_shape.hpp"

namespace kernfold::runtime {

/// Rows that are consecutive in a packed array: along the outer axes, and then along the rows.
struct Slab {
  Shape begin;
  Shape sizes;

  Shape outer() const { return {sizes.begin(), sizes.end() - 1}; }
  int64_t rows() const { return sizes.back(); }
  /// In elements. An array of the reduced index, whose rows are the kernel's columns, is not cut
  /// along those.
  int64_t offset_in(const Geometry& array, bool has_own_rows = true) const;
  /// Where the slab's rows fall in an array that may lack some axes.
  Geometry share_of(const Geometry& array) const;
};

/// The slabs, the largest first. Each has at most `most_rows`, unless one batch element has more
/// and may not be cut.
std::vector<Slab> cut_into_slabs(const Shape& outer, int64_t rows, int64_t most_rows,
                                 bool may_cut_rows);

}  // namespace kernfold::runtime
