// Interval arithmetic, as scalar expressions.
//
// An interval holds the values as they are computed, with their rounding. Rounding never reverses
// an order, so an operation that is correctly rounded is just repeated on the ends. A box of equal
// points then has exactly their value as its bound, which lets ties be skipped. Whatever is not
// correctly rounded is widened.
#pragma once

#include <optional>
#include <span>

#include "ir/scalar.hpp"

namespace kernfold::ir {

/// Of a condition, `low` says that it surely holds and `high` that it may.
struct Interval {
  Scalar low;
  Scalar high;
  /// A condition: a value may be NaN, and the ends mean nothing.
  Scalar is_wild;
  /// It is also wild if low + high is NaN. Sums keep that sign, so a chain of them is tested once.
  bool is_unchecked = false;
  bool is_never_negative = false;
  /// If set, no value is smaller than this in size, though the ends may lie on both sides of 0.
  std::optional<Scalar> gap;

  static Interval between(Scalar low, Scalar high);
  static Interval of_point(Scalar x) { return between(x, x); }
  /// Nothing is known.
  static Interval wild(Scalar like);

  Scalar may_be_nan() const;
  /// At least the size of every value, and infinite if one may be NaN.
  Scalar largest_size() const;
};

Scalar lesser(Scalar a, Scalar b);

/// Of the absolute values.
Interval sizes(const Interval& a);
Interval operator-(const Interval& a);
Interval operator+(const Interval& a, const Interval& b);
/// a * b + addend, rounded once. Without `b` it is a * a.
Interval product(const Interval& a, const std::optional<Interval>& b,
                 const std::optional<Interval>& addend = {});
Interval quotient(const Interval& a, const Interval& b);
Interval converted(const Interval& a, Type type);

/// Code::Less, Code::LessEqual or Code::Equal.
Interval comparison(Code code, const Interval& a, const Interval& b);
Interval choice(const Interval& condition, const Interval& a, const Interval& b);

/// By the function's formulas::IntervalRule. With `is_approximate` the function may be computed a
/// few ulp off even if its rule says that it is exact.
Interval function_of(formulas::Fn fn, std::span<const Interval> operands, bool is_approximate);

}  // namespace kernfold::ir
