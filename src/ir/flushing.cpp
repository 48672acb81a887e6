#include "ir/flushing.hpp"

#include <limits>

#include "ir/scalar_math.hpp"

namespace kernfold::ir {
namespace {

constexpr double largest_column_value = 0x1p16;
// 2^32 losses of 2^-126 are 2^-24 of this.
constexpr double least_sum_for_a_unit_loss = 0x1p-70;
constexpr double least_denormal = 0x1p-23;  // in the unit of losses

Scalar size_of(Scalar x) {
  return apply(formulas::Fn::Abs, std::array{x}, /*may_approximate=*/false);
}

/// 1, unless a parameter's factor in the exponent has overflowed, which the unflushed form halves.
Scalar loss_of(Scalar exponential) {
  const Scalar exponent = exponential.operand(0);
  const Scalar infinity = exponent.like(std::numeric_limits<double>::infinity());
  for (const size_t k : {0, 1}) {
    const Scalar factor = exponent.operand(k);
    if (exponent.is(Code::Mul) && factor.level() == Level::Parameters)
      return select(less(size_of(factor), infinity), exponent.like(1), infinity);
  }
  return exponent.like(1);
}

bool is_lossless(Scalar loss) { return loss.constant() == 0.0; }

}  // namespace

bool has_rare_arguments(Code code, Type type) {
  switch (code) {
    case Code::InverseScale:
    case Code::QuickSqrt:
    case Code::QuickRsqrt:
    case Code::SmallAngle: return true;
    case Code::ModulusScale: return type == Type::Float32;
    case Code::QuickExp2: return type == Type::Float64;
    default: return false;
  }
}

Scalar Flushing::rewrite(Scalar term, Sum sum_so_far) {
  // The square of a bare exponential fuses with the addition, and costs nothing.
  if (with_flushing(term)) return term;
  const Rewritten result = flushed(term);
  if (is_lossless(result.loss)) return term;
  add_loss(result.loss, std::move(sum_so_far));
  return result.value;
}

Scalar Flushing::rewrite(Scalar term, Sum sum_so_far, Scalar gain,
                         const std::set<int>& as_written) {
  const Rewritten result = with_flushing(term) ? Rewritten{term, term.like(0)} : flushed(term);
  // Even a sum of terms as written is rounded on another scale.
  const Scalar lost =
      underflow(term, as_written).value_or(term.like(std::numeric_limits<double>::infinity()));
  add_loss((result.loss + lost + term.like(least_denormal)) * gain, std::move(sum_so_far));
  return result.value;
}

void Flushing::add_loss(Scalar loss, Sum sum_so_far) {
  loss_ = loss_ ? *loss_ + loss : loss;
  sums_.push_back(std::move(sum_so_far));
}

std::optional<Scalar> Flushing::underflow(Scalar x, const std::set<int>& as_written) {
  if (x.level() != Level::Pair || as_written.contains(x.id)) return x.like(0);
  if (const auto known = underflows_.find(x.id); known != underflows_.end()) return known->second;
  Scalar total = x.like(x.is(Code::Mul) ? least_denormal : 0);
  for (size_t k = x.is(Code::Select) ? 1 : 0; k < 3 && x.node().operands[k] >= 0; ++k) {
    const std::optional<Scalar> lost = underflow(x.operand(k), as_written);
    if (lost && is_lossless(*lost)) continue;
    const std::optional<Scalar> size = x.is(Code::Mul) ? bound(x.operand(1 - k)) : x.like(1);
    if (!lost || !size) return underflows_[x.id] = std::nullopt;
    total = total + *lost * *size;
  }
  return underflows_[x.id] = total;
}

void Flushing::add_guards(RoutineBuilder& of_sums, RoutineBuilder& of_values) const {
  if (!loss_) return;
  const Scalar least = loss_->like(least_sum_for_a_unit_loss) * *loss_;
  for (const Sum& sum_so_far : sums_) {
    const Scalar size = size_of(sum_so_far(of_sums));
    const Scalar is_large = less(convert(least, size.type()), size);
    of_sums.fail_guard_if(negation(either(is_large, equal(*loss_, loss_->like(0)))));
  }
  for (const Scalar value : column_values_) {
    const Scalar largest = value.like(largest_column_value);
    of_values.fail_guard_if(either(less(value, -largest), less(largest, value)));
  }
}

Flushing::Rewritten Flushing::flushed(Scalar x) {
  if (const auto known = rewritten_.find(x.id); known != rewritten_.end()) return known->second;
  const auto rewritten = [&]() -> Rewritten {
    if (x.level() != Level::Pair || !x.node().bound.empty()) return {x, x.like(0)};
    if (const auto exponential = with_flushing(x)) {
      return {always_flushes_ ? operation(Code::QuickExp2, exponential->operand(0)) : *exponential,
              loss_of(*exponential)};
    }
    if (x.is(Code::Mul)) return flushed_product(x);
    if (x.is(Code::Neg)) {
      const Rewritten a = flushed(x.operand(0));
      return {-a.value, a.loss};
    }
    const bool chooses = x.is(Code::Select);
    if (!chooses && !x.is(Code::Add) && !x.is(Code::Sub)) return {x, x.like(0)};
    const Rewritten a = flushed(x.operand(chooses ? 1 : 0));
    const Rewritten b = flushed(x.operand(chooses ? 2 : 1));
    return {chooses ? select(x.operand(0), a.value, b.value)
                    : operation(x.node().code, a.value, b.value),
            a.loss + b.loss};
  };
  return rewritten_[x.id] = rewritten();
}

Flushing::Rewritten Flushing::flushed_product(Scalar x) {
  for (const size_t k : {0, 1}) {
    const Rewritten factor = flushed(x.operand(k));
    if (is_lossless(factor.loss)) continue;
    const Scalar weight = x.operand(1 - k);
    if (const auto size = bound(weight)) return {factor.value * weight, factor.loss * *size};
  }
  return {x, x.like(0)};
}

std::optional<Scalar> Flushing::bound(Scalar x) {
  if (const auto known = bounds_.find(x.id); known != bounds_.end()) return known->second;
  if (!x.node().bound.empty()) return std::nullopt;
  if (x.level() == Level::Pair) return bounds_[x.id] = bound_of_pair_value(x);
  if (x.level() != reduced_) return bounds_[x.id] = size_of(x);
  column_values_.push_back(x);
  return bounds_[x.id] = x.like(largest_column_value);
}

std::optional<Scalar> Flushing::bound_of_pair_value(Scalar x) {
  if (x.is(Code::Neg)) return bound(x.operand(0));
  if (x.is(Code::QuickSqrt) && always_flushes_) {
    const std::optional<Scalar> square = bound(x.operand(0));
    return square ? std::optional(call(formulas::Fn::Sqrt, *square)) : std::nullopt;
  }
  const bool chooses = x.is(Code::Select);
  if (!chooses && !x.is(Code::Add) && !x.is(Code::Sub) && !x.is(Code::Mul)) return std::nullopt;
  const std::optional<Scalar> a = bound(x.operand(chooses ? 1 : 0));
  const std::optional<Scalar> b = bound(x.operand(chooses ? 2 : 1));
  if (!a || !b) return std::nullopt;
  return x.is(Code::Mul) ? *a * *b : *a + *b;
}

}  // namespace kernfold::ir
