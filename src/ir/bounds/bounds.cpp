#include "ir/bounds/bounds.hpp"

#include <algorithm>

#include "kernfold/error.hpp"

namespace kernfold::ir {
namespace {

using formulas::Fn;

/// Unlike `at_column`, it keeps what is built on the first column from being hoisted too.
Scalar corner(Scalar x, int column) {
  return x.pool->intern({.code = Code::AtColumn,
                         .type = x.type(),
                         .operands = {x.id, -1, -1},
                         .value = static_cast<double>(column),
                         .level = Level::Pair});
}

bool is_whole(Scalar x) {
  return x.is(Code::Call) &&
         std::ranges::count(std::array{Fn::Floor, Fn::Ceil, Fn::Round}, x.node().fn) > 0;
}

/// A whole number of periods, of either sign.
struct Multiple {
  Scalar count;
  Scalar period;
  std::vector<Scalar> between;  // the term, and what else lies on the way to the count
};

std::optional<Multiple> as_multiple(Scalar term) {
  Multiple multiple{term, term.like(1)};
  for (Scalar& x = multiple.count; x.level() == Level::Pair;) {
    if (is_whole(x)) return multiple;
    multiple.between.push_back(x);
    if (x.is(Code::Neg)) {
      x = x.operand(0);
      continue;
    }
    if (!x.is(Code::Mul) || multiple.period != term.like(1)) break;
    const size_t fixed = x.operand(0).level() == Level::Pair ? 1 : 0;
    multiple.period = x.operand(fixed);
    if (multiple.period.level() == Level::Pair) break;
    x = x.operand(1 - fixed);
  }
  return std::nullopt;
}

}  // namespace

void refuse_long_vectors() { throw FormulaError("its vectors are too long to bound"); }

const Interval& Bounds::of(Scalar x) {
  if (const auto known = intervals_.find(x.id); known != intervals_.end()) return known->second;
  const Interval interval = compute(x);
  return intervals_[x.id] = interval;
}

Interval Bounds::compute(Scalar x) {
  if (has_counter(x) && x.level() != Level::Pair) return over_components(x);
  if (compares_long_vectors(x)) refuse_long_vectors();
  if (is_of_one_column() || x.level() == Level::Parameters ||
      (x.level() == Level::Row && !is_of_two_boxes_))
    return Interval::of_point(x);
  if (x.is(Code::Neg)) return is_real(x.type()) ? -of(x.operand(0)) : of_integer(x);
  if (x.level() == Level::Column && x.type() != Type::Bool && !is_of_two_boxes_)
    return Interval::between(corner(x, 0), corner(x, 1));
  if (const Lowering::Function* function = formula_.function_behind(x))
    return of_function(*function, /*is_approximate=*/true);

  if (!is_real(x.type()) && x.type() != Type::Bool && !x.is(Code::Select)) return of_integer(x);
  const auto operand = [&](size_t k) { return of(x.operand(k)); };
  switch (x.node().code) {
    case Code::Add:
    case Code::Sub: return of_sum(x);
    case Code::Mul: return of_product(x, false, {});
    case Code::Div: return quotient(operand(0), operand(1));
    case Code::Convert: return converted(operand(0), x.type());
    case Code::Select: return choice(operand(0), operand(1), operand(2));
    case Code::Equal:
      if (x.operand(0) == x.operand(1))
        return Interval::between(negation(operand(0).may_be_nan()), x.like(1));
      [[fallthrough]];
    case Code::Less:
    case Code::LessEqual: return comparison(x.node().code, operand(0), operand(1));
    case Code::Call: return of_function(Lowering::Function::of_call(x), false);
    case Code::Element: return of_lookup(x);
    case Code::Fold:
    case Code::Read: refuse_long_vectors();
    default: return Interval::wild(x);
  }
}

/// Integers wrap round, so only those that are too small for that have bounds.
Interval Bounds::of_integer(Scalar x) {
  const bool multiplies = x.is(Code::Mul);
  const bool negates = x.is(Code::Neg);
  if (!multiplies && !negates && !x.is(Code::Add) && !x.is(Code::Sub)) return Interval::wild(x);
  const Interval& a = of(x.operand(0));
  const Interval& b = negates ? a : of(x.operand(1));
  Interval result = negates ? -a : multiplies ? product(a, b) : a + (x.is(Code::Sub) ? -b : b);
  const Scalar limit = x.like(multiplies ? 0x1p31 : 0x1p62);
  for (const Interval& operand : {a, b}) {
    const Scalar is_small = both(less(-limit, operand.low), less(operand.high, limit));
    result.is_wild = either(result.is_wild, negation(is_small));
  }
  return result;
}

Interval Bounds::of_lookup(Scalar element) {
  const int array = element.node().array;
  if (!tables_.contains(array)) {
    const auto range = formula_.range_of_table(element);
    tables_[array] =
        range ? Interval::between(range->first, range->second) : Interval::wild(element);
  }
  return tables_.at(array);
}

Interval Bounds::of_sum(Scalar sum) {
  Interval result = ends_of_sum(sum);
  result.gap = gap_of_remainder(sum);
  return result;
}

/// For a remainder that is spelt out, as a value less a whole number of periods. Across the wrap
/// that number has two values, and neither brings the sum near 0.
std::optional<Scalar> Bounds::gap_of_remainder(Scalar sum) {
  for (const size_t k : {1, 0}) {
    const std::optional<Multiple> multiple = as_multiple(sum.operand(k));
    if (!multiple) continue;
    const Interval counts = of(multiple->count);
    const auto with_count = [&](Scalar count) {
      Bounds pinned = *this;
      for (const Scalar x : multiple->between) pinned.intervals_.erase(x.id);
      pinned.intervals_[multiple->count.id] = Interval::of_point(count);
      return sizes(pinned.ends_of_sum(sum)).low;
    };
    const Scalar has_none_between =
        less_equal(operation(Code::Sub, counts.high, counts.low), sum.like(1));
    return select(has_none_between, lesser(with_count(counts.low), with_count(counts.high)),
                  sum.like(0));
  }
  return std::nullopt;
}

Interval Bounds::ends_of_sum(Scalar sum) {
  const auto is_subtracted = [&](size_t k) { return k == 1 && sum.is(Code::Sub); };
  const auto term = [&](size_t k) {
    return is_subtracted(k) ? -of(sum.operand(k)) : of(sum.operand(k));
  };
  for (const size_t k : {1, 0}) {
    const Scalar factors = sum.operand(k);
    if (!fuses(sum, factors)) continue;
    // A function's bounds are wide enough for its last product, rounded or not.
    if (formula_.function_behind(factors) != nullptr) break;
    return of_product(factors, is_subtracted(k), term(1 - k));
  }
  return term(0) + term(1);
}

Interval Bounds::of_product(Scalar factors, bool is_negated,
                            const std::optional<Interval>& addend) {
  const bool is_square = factors.operand(0) == factors.operand(1);
  const Interval& a = of(factors.operand(0));
  const auto b = is_square ? std::nullopt : std::optional(of(factors.operand(1)));
  // Rounding treats both signs alike.
  return is_negated && addend ? -product(a, b, -*addend) : product(a, b, addend);
}

Interval Bounds::of_function(const Lowering::Function& function, bool is_approximate) {
  std::vector<Interval> operands;
  operands.reserve(function.operands.size());
  for (const Scalar operand : function.operands) operands.push_back(of(operand));
  const Interval result = function_of(function.fn, operands, is_approximate);
  return function.is_negated ? -result : result;
}

Scalar Bounds::size_of(Scalar x) {
  if (const auto known = sizes_.find(x.id); known != sizes_.end()) return known->second;
  const auto size = [&] {
    if (x.is(Code::Neg)) return size_of(x.operand(0));
    if (is_long(x)) return size_of_long(x);
    if (x.level() != Level::Pair || formula_.function_behind(x) != nullptr)
      return of(x).largest_size();
    if (x.is(Code::Mul)) return operation(Code::Mul, size_of(x.operand(0)), size_of(x.operand(1)));
    return x.is(Code::Select) ? size_of_choice(x) : of(x).largest_size();
  }();
  return sizes_[x.id] = size;
}

Scalar Bounds::size_of_choice(Scalar x) {
  const Interval& condition = of(x.operand(0));
  return select(condition.high, size_of(x.operand(1)), x.like(0)) +
         select(condition.low, x.like(0), size_of(x.operand(2)));
}

}  // namespace kernfold::ir
