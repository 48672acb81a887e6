// A vector of sums, kept by the scheme and in the type that the user chose.
#pragma once

#include "ir/reducer.hpp"

namespace kernfold::ir {

// A sum past float32's range goes to the merge as its tail, divided by this.
constexpr double overflow_scale = 0x1p60;

/// See formulas::Result::SumTail.
inline Scalar sum_tail(const ReducerContext& context, Scalar sum) {
  return select(is_finite(convert(sum, context.spec.numerics.real())), context.tail_of(sum),
                sum / sum.like(overflow_scale));
}

class RunningSums {
 public:
  RunningSums(const ReducerContext& context, int64_t length);

  int64_t length() const { return length_; }
  Type type() const { return type_; }
  /// `others` with these sums, unless they are compensated or wider than their terms.
  std::optional<PlainSums> as_plain(PlainSums others, Type terms) const;
  BlockSums as_blocks() const { return {extra_, total_}; }

  void start(RoutineBuilder& code) const;
  void add(RoutineBuilder& code, const Index& k, const std::vector<Scalar>& terms) const;
  void scale(RoutineBuilder& code, const Index& k, Scalar factor) const;
  void close_tile(RoutineBuilder& code) const;
  /// Adds the incoming sum, times `factor`.
  void merge(RoutineBuilder& code, const Index& k, Scalar factor) const;
  Scalar total(RoutineBuilder& code, const Index& k) const { return code.load(total_, k); }
  /// The total, with the open tile's terms.
  Scalar so_far(RoutineBuilder& code, const Index& k) const;

  /// For `matters`: the row has this many columns in all.
  void open(RoutineBuilder& code, Scalar columns) const;
  /// The components that a box is judged for: each one, or for long sums one that stands for all.
  std::vector<Index> judged(Bounds& bounds) const;
  /// False if, even if every column had a term of this size, they would add up to less than half an
  /// ulp of the magnitudes already summed.
  Scalar matters(RoutineBuilder& code, const Index& k, Scalar size) const;

 private:
  int own_peaks() const { return shares_peak_ ? -1 : peak_; }
  void add_compensated(RoutineBuilder& code, const Index& k, Scalar term) const;

  int64_t length_;
  Type type_;
  SumScheme scheme_;
  Scalar zero_;
  int total_;
  int extra_ = -1;  // the tile's sum (Block), or what the total holds in excess (Kahan)
  // Only where tiles are skipped.
  int peak_ = -1;  // the largest size that each total has had, which its magnitudes exceed
  bool shares_peak_ = false;  // long sums keep that of the least total
  int reach_ = -1;            // the number of columns, over half an ulp
};

}  // namespace kernfold::ir
