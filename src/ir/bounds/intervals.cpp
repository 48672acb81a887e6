#include "ir/bounds/intervals.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>

#include "ir/scalar_math.hpp"

namespace kernfold::ir {
namespace {

using formulas::Fn;
using formulas::IntervalRule;
using Trend = IntervalRule::Trend;

constexpr double infinity = std::numeric_limits<double>::infinity();

Scalar truth(Scalar any, bool value) { return any.pool->constant(Type::Bool, value ? 1 : 0); }

Scalar is_nan(Scalar x) { return negation(equal(x, x)); }

// The operators of scalar.hpp would take 0 * inf for 0, and let a product fuse with its sum.
Scalar times(Scalar a, Scalar b) { return operation(Code::Mul, a, b); }

Scalar plus(Scalar a, Scalar b) {
  const auto rounded = [](Scalar x) { return x.is(Code::Mul) ? operation(Code::Convert, x) : x; };
  return b.is(Code::Neg) ? operation(Code::Sub, rounded(a), rounded(b.operand(0)))
                         : operation(Code::Add, rounded(a), rounded(b));
}

Scalar greater(Scalar a, Scalar b) {
  if (a.type() == Type::Bool) return either(a, b);
  return is_real(a.type()) ? operation(Code::Larger, a, b) : select(less(a, b), b, a);
}

Interval checked(Interval a) {
  a.is_wild = a.may_be_nan();
  a.is_unchecked = false;
  return a;
}

/// By 32 ulp or more, which covers the errors of a function and of its bound together.
Interval widened(Interval a) {
  const double margin = a.low.type() == Type::Float32 ? 0x1p-18 : 0x1p-47;
  const auto shrunk = [&](Scalar x) { return times(x.like(1 - margin), x); };
  const auto grown = [&](Scalar x) { return times(x.like(1 + margin), x); };
  a = checked(a);
  a.low = a.is_never_negative ? shrunk(a.low) : lesser(shrunk(a.low), grown(a.low));
  a.high = a.is_never_negative ? grown(a.high) : greater(shrunk(a.high), grown(a.high));
  if (a.gap) a.gap = shrunk(*a.gap);
  return a;
}

/// For an operation that is monotone in each operand, whose values at a corner are `at` it. Any
/// NaN inside shows as a NaN at a corner, or as both infinities.
template <typename At>
Interval over_corners(const Interval& a, const Interval& b, At at) {
  std::optional<Interval> hull;
  Scalar total;
  for (const Scalar x : {a.low, a.high}) {
    for (const Scalar y : {b.low, b.high}) {
      const auto [low, high] = at(x, y);
      const Scalar ends = low == high ? low : plus(low, high);
      total = hull ? plus(total, ends) : ends;
      hull =
          hull ? Interval{lesser(hull->low, low), greater(hull->high, high)} : Interval{low, high};
      if (b.low == b.high) break;
    }
    if (a.low == a.high) break;
  }
  // NOLINTNEXTLINE(bugprone-unchecked-optional-access): there is always a corner
  return {hull->low, hull->high, either(either(a.is_wild, b.is_wild), is_nan(total)), false,
          a.is_never_negative && b.is_never_negative};
}

Scalar evaluate(Fn fn, const std::vector<Scalar>& operands, bool is_exact = false) {
  return apply(fn, operands, /*may_approximate=*/!is_exact);
}

/// The arguments are widened too: where a result is a denormal, widening that changes nothing.
Interval monotone(Fn fn, std::span<const Interval> operands, bool is_exact) {
  const IntervalRule& rule = formulas::describe(fn).intervals;
  std::vector<Scalar> lows;
  std::vector<Scalar> highs;
  Scalar is_wild = truth(operands[0].low, false);
  for (Interval a : operands) {
    a = rule.trend == Trend::Even ? sizes(a) : checked(a);
    if (!is_exact) a = widened(a);
    is_wild = either(is_wild, a.is_wild);
    if (rule.domain.low > (a.is_never_negative ? 0 : -infinity))
      is_wild = either(is_wild, less(a.low, a.low.like(rule.domain.low)));
    if (rule.domain.high < infinity)
      is_wild = either(is_wild, less(a.high.like(rule.domain.high), a.high));
    lows.push_back(a.low);
    highs.push_back(a.high);
  }
  if (rule.trend == Trend::Falls) std::swap(lows, highs);
  const Interval result{evaluate(fn, lows, is_exact), evaluate(fn, highs, is_exact), is_wild,
                        operands.size() > 1, rule.range.low >= 0};
  return is_exact ? result : widened(result);
}

Interval wave(Fn fn, const Interval& operand) {
  const Interval angle = widened(operand);
  const auto passes = [&](double phase) {
    const auto turns = [&](Scalar x) {
      return (x - x.like(phase)) * x.like(std::numbers::inv_pi / 2);
    };
    return less_equal(turns(angle.low), call(Fn::Floor, turns(angle.high)));
  };
  const double peak = formulas::describe(fn).intervals.peak;
  const Scalar first = evaluate(fn, {angle.low});
  const Scalar last = evaluate(fn, {angle.high});
  return widened({select(passes(peak + std::numbers::pi), first.like(-1), lesser(first, last)),
                  select(passes(peak), first.like(1), greater(first, last)),
                  negation(is_finite(angle.largest_size()))});
}

/// A box half a period away lies across the wrap. Its values are then at both ends of the range.
Interval sawtooth(std::span<const Interval> operands) {
  const Interval& a = operands[0];
  const auto varies = [](const Interval& operand) { return operand.low != operand.high; };
  if (std::ranges::any_of(operands.subspan(1), varies)) return Interval::wild(a.low);
  const Scalar period = operands[1].low;
  const Scalar start = operands[2].low;
  const Scalar last = operands[3].low;
  const Scalar from = evaluate(Fn::Remainder, {a.low, period, start, last});
  const Scalar to = evaluate(Fn::Remainder, {a.high, period, start, last});
  const Scalar width = plus(a.high, -a.low);
  const Scalar is_short = less(width, times(period.like(0.75), period));
  // Without fused products, the remainder of a large value is not exact.
  const double ulps = a.low.type() == Type::Float32 ? 0x1p-21 : 0x1p-50;
  const Scalar size = plus(greater(-a.low, a.high), plus(period, call(Fn::Abs, start)));
  const Scalar slack =
      select(less(width.like(0), width), times(size.like(ulps), size), size.like(0));
  const Scalar low = plus(from, -slack);
  const Scalar high = plus(to, slack);
  const Scalar highest = greater(start, last);
  const Scalar is_inside = both(less_equal(start, low), less_equal(high, highest));
  const Scalar is_unbroken = both(both(is_short, is_inside), less_equal(from, to));
  Interval result{
      select(is_unbroken, low, start), select(is_unbroken, high, highest),
      either(a.may_be_nan(), is_nan(plus(plus(low, high), plus(period, plus(start, last)))))};
  result.gap = select(is_short, lesser(greater(low, -highest), greater(start, -high)), low.like(0));
  for (const Interval& operand : operands.subspan(1))
    result.is_wild = either(result.is_wild, operand.is_wild);
  return result;
}

Interval damped(const Interval& exponent, const Interval& angle) {
  const Scalar size = monotone(Fn::Exp, std::array{exponent}, false).largest_size();
  return {-size, size, negation(both(is_finite(size), is_finite(angle.largest_size())))};
}

Interval power(const Interval& given, const Interval& exponent) {
  const std::optional<double> constant = exponent.low.constant();
  const bool is_even = exponent.low == exponent.high && constant && std::fmod(*constant, 2) == 0;
  const Interval base = widened(is_even ? sizes(given) : given);
  Interval result = over_corners(base, checked(exponent), [](Scalar x, Scalar y) {
    const Scalar value = evaluate(Fn::Pow, {x, y});
    return std::pair{value, value};
  });
  const Scalar zero = base.low.like(0);
  // An odd negative power of -0 is -inf.
  const Scalar has_pole = both(less_equal(base.low, zero), less(exponent.low, zero));
  result.is_wild = either(result.is_wild, either(less(base.low, zero), has_pole));
  result.is_never_negative = true;
  return widened(result);
}

}  // namespace

Interval Interval::between(Scalar low, Scalar high) {
  const std::optional<double> least = low.constant();
  const bool are_numbers = least && high.constant() && *least <= high.node().value;
  return {low, high, truth(low, false), is_real(low.type()) && !are_numbers,
          are_numbers && *least >= 0};
}

Interval Interval::wild(Scalar like) {
  if (like.type() == Type::Bool) return between(like.like(0), like.like(1));
  return {like.like(0), like.like(0), truth(like, true)};
}

Scalar Interval::may_be_nan() const {
  return is_unchecked ? either(is_wild, is_nan(low == high ? low : plus(low, high))) : is_wild;
}

Scalar Interval::largest_size() const {
  return select(may_be_nan(), low.like(infinity), sizes(*this).high);
}

Scalar lesser(Scalar a, Scalar b) {
  return a.type() == Type::Bool ? both(a, b) : select(less(b, a), b, a);
}

Interval sizes(const Interval& a) {
  if (a.is_never_negative) return checked(a);
  Scalar least = greater(greater(a.low.like(0), a.low), -a.high);
  if (a.gap) least = greater(least, *a.gap);
  return {least, greater(-a.low, a.high), a.may_be_nan(), false, true};
}

Interval operator-(const Interval& a) {
  return {-a.high, -a.low, a.is_wild, a.is_unchecked, false, a.gap};
}

Interval operator+(const Interval& a, const Interval& b) {
  const bool is_never_negative = a.is_never_negative && b.is_never_negative;
  return {plus(a.low, b.low), plus(a.high, b.high), either(a.is_wild, b.is_wild),
          a.is_unchecked || b.is_unchecked || !is_never_negative, is_never_negative};
}

Interval product(const Interval& a, const std::optional<Interval>& b,
                 const std::optional<Interval>& addend) {
  const auto at = [&](Scalar x, Scalar y) {
    if (!addend) return std::pair{times(x, y), times(x, y)};
    return std::pair{operation(Code::Fma, x, y, addend->low),
                     operation(Code::Fma, x, y, addend->high)};
  };
  const double factor = a.low == a.high ? a.low.constant().value_or(0) : 0;
  Interval result;
  if (!b) {
    const Interval size = sizes(a);
    result = {at(size.low, size.low).first, at(size.high, size.high).second, size.is_wild, false,
              true};
  } else if (std::isnormal(static_cast<float>(factor))) {
    const bool rises = factor > 0;
    result = {at(a.low, rises ? b->low : b->high).first, at(a.low, rises ? b->high : b->low).second,
              either(a.is_wild, b->is_wild), b->is_unchecked, rises && b->is_never_negative};
  } else {
    result = over_corners(a, *b, at);
  }
  if (!addend) {
    if (b && (a.gap || b->gap)) result.gap = times(sizes(a).low, sizes(*b).low);
    return result;
  }
  result.is_wild = either(result.is_wild, addend->is_wild);
  result.is_never_negative = result.is_never_negative && addend->is_never_negative;
  result.is_unchecked = result.is_unchecked || addend->is_unchecked || !result.is_never_negative;
  return result;
}

Interval quotient(const Interval& a, const Interval& b) {
  Interval result = over_corners(a, b, [](Scalar x, Scalar y) {
    return std::pair{operation(Code::Div, x, y), operation(Code::Div, x, y)};
  });
  const Scalar zero = b.low.like(0);
  result.is_wild = either(result.is_wild, both(less_equal(b.low, zero), less_equal(zero, b.high)));
  if (a.gap) result.gap = operation(Code::Div, sizes(a).low, sizes(b).high);
  return result;
}

Interval converted(const Interval& a, Type type) {
  if (a.low.type() == type) return a;
  return {convert(a.low, type), convert(a.high, type), a.is_wild, a.is_unchecked,
          a.is_never_negative};
}

Interval comparison(Code code, const Interval& a, const Interval& b) {
  const Scalar is_wild = either(a.may_be_nan(), b.may_be_nan());
  const auto holds = [&](Scalar a_end, Scalar b_end, Scalar a_other, Scalar b_other) {
    if (code == Code::Less) return less(a_end, b_end);
    const Scalar is_at_most = less_equal(a_end, b_end);
    return code == Code::Equal ? both(is_at_most, less_equal(b_other, a_other)) : is_at_most;
  };
  return Interval::between(both(negation(is_wild), holds(a.high, b.low, a.low, b.high)),
                           either(is_wild, holds(a.low, b.high, a.high, b.low)));
}

Interval choice(const Interval& condition, const Interval& a, const Interval& b) {
  const auto end = [&](Scalar of_a, Scalar of_b, Scalar of_either) {
    if (condition.low == condition.high) return select(condition.low, of_a, of_b);
    return select(condition.low, of_a, select(condition.high, of_either, of_b));
  };
  return {end(a.low, b.low, lesser(a.low, b.low)), end(a.high, b.high, greater(a.high, b.high)),
          end(a.may_be_nan(), b.may_be_nan(), either(a.may_be_nan(), b.may_be_nan())), false,
          a.is_never_negative && b.is_never_negative};
}

Interval function_of(Fn fn, std::span<const Interval> operands, bool is_approximate) {
  const IntervalRule& rule = formulas::describe(fn).intervals;
  const Scalar like = operands[0].low;
  switch (rule.trend) {
    case Trend::Rises:
    case Trend::Falls:
    case Trend::Even: return monotone(fn, operands, rule.is_exact && !is_approximate);
    case Trend::Wave: return wave(fn, operands[0]);
    case Trend::Damped: return damped(operands[0], operands[1]);
    case Trend::Sawtooth: return sawtooth(operands);
    case Trend::Power: return power(operands[0], operands[1]);
    case Trend::Unknown: {
      Interval result = Interval::between(like.like(rule.range.low), like.like(rule.range.high));
      for (const Interval& a : operands) result.is_wild = either(result.is_wild, a.may_be_nan());
      return result;
    }
    case Trend::Arithmetic: break;
  }
  // The only arithmetic that is ever approximated.
  return fn == Fn::Div ? widened(quotient(operands[0], operands[1])) : Interval::wild(like);
}

}  // namespace kernfold::ir
