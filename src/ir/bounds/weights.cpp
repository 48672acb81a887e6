// The bounds of terms whose weights are long vectors. A box cannot keep each component, so each
// point hoists the extremes of its own, and one bound serves for all.
#include <algorithm>
#include <set>

#include "ir/bounds/bounds.hpp"
#include "ir/factors.hpp"

namespace kernfold::ir {
namespace {

using formulas::Fn;

/// A recurrence's earlier components have no level of their own.
bool reads_earlier(Scalar x, std::set<int>& seen) {
  if (x.node().bound.empty() || !seen.insert(x.id).second) return false;
  return x.is(Code::Earlier) || std::ranges::any_of(x.node().operands, [&](int operand) {
           return operand >= 0 && reads_earlier({x.pool, operand}, seen);
         });
}

}  // namespace

Index Bounds::any_component(ScalarPool& pool, int64_t count) {
  const Scalar counter = pool.fresh_bound(Type::Int32, Level::Parameters);
  counts_[counter.id] = count;
  return {counter, count};
}

bool Bounds::has_counter(Scalar x) const {
  return std::ranges::any_of(x.node().bound, [&](int id) { return counts_.contains(id); });
}

bool Bounds::is_long(Scalar x) {
  if (has_counter(x)) return true;
  if (x.level() != Level::Pair) return false;
  if (x.is(Code::Fold) || x.is(Code::Read)) return true;
  if (const auto known = are_long_.find(x.id); known != are_long_.end()) return known->second;
  const bool found = std::ranges::any_of(
      x.node().operands, [&](int operand) { return operand >= 0 && is_long({x.pool, operand}); });
  return are_long_[x.id] = found;
}

bool Bounds::compares_long_vectors(Scalar x) const {
  if (!has_counter(x) || !(x.is(Code::Add) || x.is(Code::Sub))) return false;
  return std::ranges::all_of(std::array{x.operand(0), x.operand(1)}, [&](Scalar side) {
    return side.level() != Level::Pair && has_counter(side);
  });
}

Scalar Bounds::least_component(Scalar x) const {
  const std::vector<int> counters = x.node().bound;
  for (const int counter : counters) {
    if (!counts_.contains(counter)) refuse_long_vectors();
    x = fold(Fn::Minimum, {x.pool, counter}, counts_.at(counter), x);
  }
  return x;
}

Interval Bounds::over_components(Scalar x) {
  if (x.type() == Type::Bool) return Interval::between(x.like(0), x.like(1));
  if (!is_real(x.type())) return Interval::wild(x);
  return Interval::between(of(least_component(x)).low, -of(least_component(-x)).low);
}

Scalar Bounds::size_of_long(Scalar x) {
  if (is_of_two_boxes_ || !is_real(x.type())) refuse_long_vectors();
  if (x.level() != Level::Pair) return size_of(least_component(-call(Fn::Abs, x)));

  const auto size_of_quotient = [&](Scalar dividend, Scalar divisor) {
    // With room for an approximate reciprocal.
    if (divisor.level() != Level::Pair)
      return operation(Code::Mul, size_of(dividend),
                       size_of(operation(Code::Div, x.like(2), divisor)));
    const Interval two = Interval::of_point(x.like(2));
    return operation(Code::Mul, size_of(dividend), quotient(two, of(divisor)).largest_size());
  };
  if (const Lowering::Function* const function = formula_.function_behind(x)) {
    if (function->fn != Fn::Div) return of(x).largest_size();
    return size_of_quotient(function->operands[0], function->operands[1]);
  }
  const auto size = [&](size_t k) { return size_of(x.operand(k)); };
  const auto in_loop = [&](Scalar loop, size_t body) {
    counts_[loop.operand(0).id] = static_cast<int64_t>(loop.node().value);
    return size_of(loop.operand(body));
  };
  switch (x.node().code) {
    case Code::Add:
    case Code::Sub: return operation(Code::Add, size(0), size(1));
    case Code::Mul: return operation(Code::Mul, size(0), size(1));
    case Code::Div: return size_of_quotient(x.operand(0), x.operand(1));
    case Code::Convert:
      if (x.operand(0).type() == x.type()) return size(0);
      if (x.operand(0).type() == Type::Bool) return x.like(1);
      break;
    case Code::Select:
      return is_long(x.operand(0)) ? operation(Code::Add, size(1), size(2)) : size_of_choice(x);
    // With room for the rounding of a sum.
    case Code::Fold: return operation(Code::Mul, in_loop(x, 1), x.like(2 * x.node().value));
    case Code::Read:
      if (std::set<int> seen; reads_earlier(x.operand(0).operand(2), seen)) break;
      return in_loop(x.operand(0), 2);
    default: break;
  }
  return of(x).largest_size();
}

}  // namespace kernfold::ir
