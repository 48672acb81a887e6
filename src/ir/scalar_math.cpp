#include "ir/scalar_math.hpp"

#include <cmath>
#include <numbers>
#include <ranges>

namespace kernfold::ir {
namespace {

using formulas::Fn;

/// factor * x, with the constant moved onto a factor of x that is computed outside the pair loop.
Scalar scaled(double factor, Scalar x, bool is_exponent = false) {
  // A larger move could overflow where the product as written does not.
  const bool is_moderate = std::abs(factor) >= 0x1p-8 && std::abs(factor) <= 2;
  if (x.is(Code::Neg)) return scaled(-factor, x.operand(0), is_exponent);
  if (is_moderate && x.is(Code::Mul)) {
    for (const size_t k : {0, 1}) {
      const Scalar hoisted = x.operand(k);
      if (hoisted.level() != Level::Parameters) continue;
      const Scalar moved = x.like(factor) * hoisted;
      // So sharp an exponential is 0, 1 or infinite either way, but an infinite scale would turn
      // that 1 into NaN.
      const bool is_limited = is_exponent && std::abs(factor) > 1;
      const Scalar limit = factor < 0 ? -hoisted : hoisted;
      return (is_limited ? select(is_finite(moved), moved, limit) : moved) * x.operand(1 - k);
    }
  }
  return x.like(factor) * x;
}

/// May answer false where it would take a long search to know.
bool is_never_negative(Scalar x, int& searches_left) {
  if (--searches_left < 0) return false;
  const auto operand_is = [&](size_t k) { return is_never_negative(x.operand(k), searches_left); };
  switch (x.node().code) {
    case Code::Constant: return x.node().value >= 0;
    case Code::Add: return operand_is(0) && operand_is(1);
    case Code::Mul: return x.operand(0) == x.operand(1) || (operand_is(0) && operand_is(1));
    case Code::Fold: return operand_is(1);
    case Code::Call: return x.node().fn == Fn::Abs || x.node().fn == Fn::Exp;
    case Code::QuickSqrt:
    case Code::QuickExp2: return true;
    default: return false;
  }
}

Scalar with_known_sign(Code code, Scalar x) {
  int searches_left = 1000;
  return x.pool->intern({.code = code,
                         .type = x.type(),
                         .operands = {x.id, -1, -1},
                         .value = is_never_negative(x, searches_left) ? 1.0 : 0.0});
}

Scalar quick_product(Scalar a, Scalar b) {
  if (const auto factor = a.constant()) return scaled(*factor, b);
  if (const auto factor = b.constant()) return scaled(*factor, a);
  return a * b;
}

Scalar modulus_scale(Scalar x, Scalar y) {
  return operation(Code::ModulusScale, x, y, x * x + y * y);
}

/// Whether this is the sum of the squares that a Code::ModulusScale has brought within range.
bool is_scaled_modulus(Scalar sum) {
  if (!sum.is(Code::Add) || !sum.operand(0).is(Code::Mul)) return false;
  const Scalar part = sum.operand(0).operand(0);
  if (!part.is(Code::Mul) || !part.operand(1).is(Code::ModulusScale)) return false;
  const Scalar scale = part.operand(1);
  const Scalar x = scale.operand(0) * scale;
  const Scalar y = scale.operand(1) * scale;
  return sum == x * x + y * y;
}

/// The inverse of a divisor at either end of the range would leave it, so those are scaled.
Scalar times_inverse(Scalar a, Scalar b) {
  const double edge = b.type() == Type::Float32 ? 0x1p110 : 0x1p1010;
  const Scalar size = apply(Fn::Abs, std::array{b}, false);
  const Scalar scale = select(less(size, b.like(1 / edge)), b.like(0x1p64),
                              select(less(b.like(edge), size), b.like(0x1p-64), b.like(1)));
  const bool is_hoisted = !scale.constant() && scale.node().bound.empty();
  return quick_product(a * (is_hoisted ? operation(Code::UsuallyOne, scale) : scale),
                       b.like(1) / (b * scale));
}

Scalar quick_quotient(Scalar a, Scalar b) {
  if (b.level() == Level::Parameters) return times_inverse(a, b);
  if (a.is(Code::Neg)) return -quick_quotient(a.operand(0), b);
  if (a.type() != Type::Float32 || a.constant() == 0.0) return a / b;
  if (is_scaled_modulus(b)) return a * operation(Code::QuickInverse, b);
  // The reciprocal unit knows no denormals, so divisors at either end of the range are scaled.
  const Scalar scale = with_known_sign(Code::InverseScale, b);
  return (a * scale) * operation(Code::QuickInverse, b * scale);
}

Scalar fma(Scalar a, Scalar b, Scalar c) { return operation(Code::Fma, a, b, c); }

/// angle + count * step, for a product that must not be rounded even on a CPU that cannot fuse.
Scalar stepped(Scalar angle, Scalar count, double step) {
  return angle.pool->intern({.code = Code::Fma,
                             .type = angle.type(),
                             .operands = {count.id, angle.like(step).id, angle.id},
                             .value = 1});
}

Scalar nearest_integer(Scalar x, double factor) {
  return fma(x, x.like(factor), x.like(0x1.8p23)) - x.like(0x1.8p23);
}

/// As accurate as the math library's, but a sine and a cosine of one angle share nearly all the
/// work.
Scalar quick_sine_or_cosine(Fn fn, Scalar x) {
  Scalar angle = operation(Code::SmallAngle, x);
  const Scalar quarters = nearest_integer(angle, 2 * std::numbers::inv_pi);
  // -pi/2, as a sum of three float32 numbers.
  for (const double part : {-0x1.921fb6p+0, 0x1.777a5cp-25, 0x1.ee59dap-50})
    angle = stepped(angle, quarters, part);

  const Scalar square = angle * angle;
  const auto series = [&](std::initializer_list<double> highest_first) {
    Scalar total = x.like(*highest_first.begin());
    for (const double next : highest_first | std::views::drop(1))
      total = fma(total, square, x.like(next));
    return total;
  };
  // Minimax fits up to slightly past pi/4.
  const Scalar sine =
      fma(series({-0.000195087412, 0.00833211304, -0.166666539}), square * angle, angle);
  const Scalar cosine = series({2.43750717e-05, -0.00138865905, 0.0416666174, -0.499999997, 1});

  // The rotation by the quarters, whose sine and cosine are -1, 0 or 1.
  const Scalar quadrant = fma(nearest_integer(quarters, 0.25), x.like(-4), quarters);
  const Scalar turn_cosine = x.like(1) - call(Fn::Abs, quadrant);
  const Scalar turn_sine = fma(quadrant, turn_cosine, quadrant);
  return fn == Fn::Sin ? fma(sine, turn_cosine, cosine * turn_sine)
                       : fma(-sine, turn_sine, cosine * turn_cosine);
}

Scalar whole_power(Scalar x, int exponent) {
  if (exponent == 0) return x.like(1);
  const Scalar half = whole_power(x, exponent / 2);
  return exponent % 2 == 0 ? half * half : half * half * x;
}

Scalar power(Scalar x, Scalar exponent, bool quick) {
  // Each multiplication rounds, so long chains are left to pow.
  constexpr double longest_chain = 12;
  const auto n = exponent.constant();
  if (!n || *n != std::floor(*n) || std::abs(*n) > longest_chain) return call(Fn::Pow, x, exponent);
  const Scalar positive = whole_power(x, static_cast<int>(std::abs(*n)));
  if (*n >= 0) return positive;
  return quick ? quick_quotient(x.like(1), positive) : x.like(1) / positive;
}

std::optional<Scalar> folded(Fn fn, std::span<const Scalar> operands) {
  if (!is_real(operands[0].type())) return std::nullopt;  // a double may round an integer
  std::vector<double> values;
  for (const Scalar operand : operands) {
    if (!operand.is(Code::Constant)) return std::nullopt;
    values.push_back(operand.node().value);
  }
  return operands[0].like(formulas::describe(fn).evaluate(values));
}

Scalar remainder_within(Scalar x, Scalar period, Scalar start, Scalar last) {
  const Scalar one = x.like(1);
  const auto periods = [&](Scalar y) {
    return apply(Fn::Floor, std::array{y * (one / period) + x.like(0.5)}, false);
  };
  const auto nearest_to_zero = [&](Scalar y) { return y - period * periods(y); };
  // Both remainders are exact. The second takes out what rounding a large quotient left in, which
  // is so few periods that a sum can round them, where a floor would take a GPU's slowest unit.
  const Scalar first = nearest_to_zero(x);
  const Scalar rounder = x.like(x.type() == Type::Float32 ? 0x1.8p23 : 0x1.8p52);
  const Scalar rest =
      first - period * (operation(Code::Fma, first, one / period, rounder) - rounder);
  const Scalar least = nearest_to_zero(start);
  const Scalar count = periods(start);
  // Each comparison gives its 0 or 1 in one instruction.
  const auto is_below = [&](Scalar end) { return convert(less(rest, end), x.type()); };
  const Scalar result =
      rest + period * (is_below(least) + is_below(least + period) + (count - one));
  // That sum may round to the end of the interval, which is not part of it.
  const Scalar below_end = select(less(last, result), last, result);
  return select(less(below_end, start), start, below_end);
}

}  // namespace

Scalar apply(Fn fn, std::span<const Scalar> operands, bool may_approximate) {
  const Scalar x = operands[0];
  const Scalar y = operands.size() > 1 ? operands[1] : Scalar{};
  const bool quick = may_approximate && (y.pool ? x.level() | y.level() : x.level()) == Level::Pair;
  const bool quick_float = quick && x.type() == Type::Float32;
  const auto zero_at_zero = [&](Scalar value) {
    return select(equal(x, x.like(0)), x.like(0), value);
  };
  if (fn == Fn::Less) return less(x, y);
  if (fn == Fn::LessEqual) return less_equal(x, y);
  if (fn == Fn::Equal) return equal(x, y);
  if (fn == Fn::Select) return select(x, y, operands[2]);
  if (fn == Fn::Div && !is_real(x.type())) return x / y;
  if (const auto constant = folded(fn, operands)) return *constant;

  switch (fn) {
    case Fn::Add: return x + y;
    case Fn::Sub: return x - y;
    case Fn::Mul: return quick ? quick_product(x, y) : x * y;
    case Fn::Div: return quick ? quick_quotient(x, y) : x / y;
    case Fn::Neg: return -x;
    case Fn::Minimum: return minimum(x, y);
    case Fn::Remainder: return remainder_within(x, y, operands[2], operands[3]);
    case Fn::Pow: return power(x, y, quick);
    case Fn::XLogX: return zero_at_zero(x * call(Fn::Log, x));
    case Fn::Sqrt: return quick_float ? with_known_sign(Code::QuickSqrt, x) : call(fn, x);
    case Fn::Rsqrt:
      return zero_at_zero(quick_float ? with_known_sign(Code::QuickRsqrt, x)
                                      : x.like(1) / call(Fn::Sqrt, x));
    case Fn::Exp: {
      if (!quick_float) return exp_or_zero(x, quick);
      // Squaring exp(x/2) reaches the denormals that QuickExp2 flushes, in one instruction.
      const Scalar root = operation(Code::QuickExp2, scaled(std::numbers::log2e / 2, x));
      return root * root;
    }
    case Fn::Sin:
    case Fn::Cos: return quick_float ? quick_sine_or_cosine(fn, x) : call(fn, x);
    case Fn::ExpCos:
    case Fn::ExpSin:
      return apply(Fn::Exp, std::array{x}, may_approximate) *
             apply(fn == Fn::ExpCos ? Fn::Cos : Fn::Sin, std::array{y}, may_approximate);
    case Fn::Hypot: {
      const Scalar scale = modulus_scale(x, y);
      const Scalar squares = (x * scale) * (x * scale) + (y * scale) * (y * scale);
      const Scalar root = apply(Fn::Sqrt, std::array{squares}, may_approximate);
      return apply(Fn::Div, std::array{root, scale}, may_approximate);
    }
    case Fn::ModulusScale: return modulus_scale(x, y);
    case Fn::Frozen: return x;
    case Fn::Rounded: return operation(Code::Convert, x);
    default: return call(fn, x, y);
  }
}

Scalar rough_exponential(Fn part, Scalar real, Scalar imaginary) {
  if (imaginary.type() != Type::Float32 || imaginary.level() != Level::Pair)
    return apply(part, std::array{real, imaginary}, true);
  const Scalar modulus = apply(Fn::Exp, std::array{real}, true);
  Scalar angle = operation(Code::SmallAngle, imaginary);
  const Scalar turns = nearest_integer(angle, std::numbers::inv_pi / 2);
  // -2 pi, as a sum of two float32 numbers.
  for (const double piece : {-0x1.921fb6p+2, 0x1.777a5cp-23}) angle = stepped(angle, turns, piece);
  return modulus * operation(part == Fn::ExpSin ? Code::RoughSine : Code::RoughCosine, angle);
}

std::optional<Scalar> with_flushing(Scalar x) {
  if (!x.is(Code::Mul) || x.type() != Type::Float32) return std::nullopt;
  const Scalar root = x.operand(0);
  if (root != x.operand(1) || !root.is(Code::QuickExp2)) return std::nullopt;
  return operation(Code::FlushedExp2, scaled(2, root.operand(0), true), x);
}

Scalar exp_or_zero(Scalar x, bool may_approximate) {
  if (!may_approximate) return call(Fn::Exp, x);
  return operation(Code::QuickExp2, scaled(std::numbers::log2e, x, true));
}

}  // namespace kernfold::ir
