// Bounds on a pair's expressions, for one row against a box of columns.
//
// A box is a group of two columns: the first holds the least of each hoisted value, and the second
// the greatest, or NaN if there is one. So whatever depends on a column alone needs no rule, and
// is bounded exactly.
#pragma once

#include <map>

#include "ir/bounds/intervals.hpp"
#include "ir/lowering.hpp"

namespace kernfold::ir {

/// Its functions throw FormulaError if each pair sums over a long vector, other than as a weight.
class Bounds {
 public:
  enum class Of : uint8_t { Box, OneColumn };
  explicit Bounds(const Lowering& formula, Of columns = Of::Box)
      : formula_(formula), columns_(columns) {}

  /// Then every value is its own bound.
  bool is_of_one_column() const { return columns_ == Of::OneColumn; }

  /// Instead, bounds over a box of rows too: both sides' values then follow from these alone.
  void assume(Scalar coordinate, const Interval& interval) {
    intervals_[coordinate.id] = interval;
    is_of_two_boxes_ = true;
  }
  const Interval& of(Scalar x);
  /// At least |x|; infinite or NaN if x may be NaN. For a product it is cheaper than `of`.
  Scalar size_of(Scalar x);
  /// Stands for each component of a long vector: a size of what depends on it holds for them all.
  Index any_component(ScalarPool& pool, int64_t count);

 private:
  Interval compute(Scalar x);
  Interval of_integer(Scalar x);
  Interval of_lookup(Scalar element);
  Interval of_sum(Scalar sum);
  Interval ends_of_sum(Scalar sum);
  std::optional<Scalar> gap_of_remainder(Scalar sum);
  Interval of_product(Scalar factors, bool is_negated, const std::optional<Interval>& addend);
  Interval of_function(const Lowering::Function& function, bool is_approximate);
  Scalar size_of_choice(Scalar x);

  // In weights.cpp.
  bool has_counter(Scalar x) const;
  /// Whether it has a counter, or a loop that runs for each pair.
  bool is_long(Scalar x);
  /// Of a row's components with a column's, which would be coordinates.
  bool compares_long_vectors(Scalar x) const;
  // Of what has a counter, and is not of a pair.
  Scalar least_component(Scalar x) const;
  Interval over_components(Scalar x);
  Scalar size_of_long(Scalar x);

  const Lowering& formula_;
  Of columns_;
  bool is_of_two_boxes_ = false;
  std::map<int, Interval> intervals_;
  std::map<int, Scalar> sizes_;
  std::map<int, Interval> tables_;  // by array
  std::map<int, int64_t> counts_;   // by counter
  std::map<int, bool> are_long_;
};

/// Why a formula with a loop has no bounds.
[[noreturn]] void refuse_long_vectors();

}  // namespace kernfold::ir
