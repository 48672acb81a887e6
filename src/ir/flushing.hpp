// The GPU's exponential flushes results below 2^-126 to 0, and reaching the denormals takes one
// more instruction. A term that is an exponential times a bounded weight can do without them once
// its sum has grown so large that all such losses together are below one rounding error.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <set>
#include <vector>

#include "ir/program_builder.hpp"

namespace kernfold::ir {

/// Whether a GPU's quickest form of the operation is wrong for some operands, which are rare.
bool has_rare_arguments(Code code, Type type);

class Flushing {
 public:
  using Sum = std::function<Scalar(RoutineBuilder&)>;

  /// For `update`, which also runs where the guards fail.
  Flushing() = default;
  /// For `quick_update`, which does not. Its sums run over the values of this level.
  explicit Flushing(Level reduced) : reduced_(reduced), always_flushes_(true) {}

  /// `term`, with a Code::FlushedExp2 for each exponential whose loss has a bound.
  Scalar rewrite(Scalar term, Sum sum_so_far);
  /// The same for a term that lacks a factor, of size `gain`. So those of its products that are not
  /// among the values `as_written` may underflow where the formula does not, and that counts too.
  Scalar rewrite(Scalar term, Sum sum_so_far, Scalar gain, const std::set<int>& as_written);
  /// Whether `rewrite` can bound that loss.
  bool bounds_underflow(Scalar term, const std::set<int>& as_written) {
    return underflow(term, as_written).has_value();
  }
  /// Adds the tests that the rewritten terms rely on: of the sums, and of the values that they run
  /// over.
  void add_guards(RoutineBuilder& of_sums, RoutineBuilder& of_values) const;

 private:
  struct Rewritten {
    Scalar value;
    Scalar loss;  // at most, in units of 2^-126; it does not vary with the column
  };

  void add_loss(Scalar loss, Sum sum_so_far);
  std::optional<Scalar> underflow(Scalar x, const std::set<int>& as_written);
  Rewritten flushed(Scalar x);
  Rewritten flushed_product(Scalar x);
  /// At least |x|, for every column that passes its guard.
  std::optional<Scalar> bound(Scalar x);
  std::optional<Scalar> bound_of_pair_value(Scalar x);

  Level reduced_ = Level::Column;
  bool always_flushes_ = false;
  std::map<int, std::optional<Scalar>> underflows_;
  std::map<int, Rewritten> rewritten_;
  std::map<int, std::optional<Scalar>> bounds_;
  std::vector<Scalar> column_values_;  // that the bounds rest on
  std::vector<Sum> sums_;
  std::optional<Scalar> loss_;  // of all the terms
};

}  // namespace kernfold::ir
