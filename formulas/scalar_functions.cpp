// Each piece of a piecewise definition is smooth on its own side, so that derivatives of every
// order are right at the seams too.
#include <array>
#include <cmath>
#include <limits>
#include <numbers>

#include "base/format.hpp"
#include "formulas/definitions.hpp"
#include "kernfold/error.hpp"

namespace kernfold::formulas {
namespace {

Expr polynomial(Expr x, std::span<const double> lowest_first) {
  Expr total = x.graph->constant(0);
  for (size_t k = lowest_first.size(); k-- > 0;) total = total * x + lowest_first[k];
  return total;
}

/// 0 where the condition holds, and else NaN.
Expr zero_unless(Expr condition) {
  return select(condition, 0, std::numeric_limits<double>::quiet_NaN());
}

Expr exp_of_minus_magnitude(Expr f) { return exp(select(less(f, 0), f, -f)); }

Expr digamma_of_positive(Expr x) {
  // The recurrence moves x far enough out for the asymptotic series to reach double precision.
  constexpr int shift = 10;
  constexpr std::array series{0.0,       1.0 / 12,       -1.0 / 120, 1.0 / 252,     -1.0 / 240,
                              1.0 / 132, -691.0 / 32760, 1.0 / 12,   -3617.0 / 8160};
  const Expr far = x + shift;
  const Expr inverse = 1 / far;
  Expr total = log(far) - 0.5 * inverse - polynomial(square(inverse), series);
  for (int k = shift - 1; k >= 0; --k) total = total - 1 / (x + k);
  return total;
}

}  // namespace

Expr product(Expr f, Expr g) {
  if (f.is(Fn::Exp) && g.is(Fn::Exp)) return exp(f.operand(0) + g.operand(0));
  if ((f.constant() == 0.0 && !is_varying_integer(g)) ||
      (g.constant() == 0.0 && !is_varying_integer(f)))
    return f * g + zero_unless(is_finite(f.constant() == 0.0 ? g : f));
  return f * g;
}

Expr difference(Expr f, Expr g) {
  return f == g && !is_integer(f.kind()) ? zero_unless(is_finite(f)) : f - g;
}

Expr quotient(Expr f, Expr g) {
  if (g.constant() == 0.0) throw FormulaError("division by zero");
  return f.constant() == 0.0 ? f + zero_unless(less(0, abs(g))) : f / g;
}

Expr is_finite(Expr f) { return less(abs(f), std::numeric_limits<double>::infinity()); }

Expr is_nan(Expr f) { return not_equal(f, f); }

Expr keeping_nan(Expr f, Operand value) {
  return select(equal(f, f), value, std::numeric_limits<double>::quiet_NaN());
}

Expr sign(Expr f) { return select(less(0, f), 1, select(less(f, 0), -1, frozen(f))); }

Expr step(Expr f) { return select(less(f, 0), 0, keeping_nan(f, 1)); }

Expr indicator(Expr f, double low, double high) {
  return select(less(f, low), 0, select(less(high, f), 0, keeping_nan(f, 1)));
}

Expr modulo(Expr f, Expr modulus, Expr offset) {
  // A negative modulus gives the mirror image.
  const Expr mirror = select(less(modulus, 0), -1, 1);
  const Expr n = mirror * modulus;
  const Expr start = mirror * offset;
  const Expr end = start + n;
  const Expr last = end - 0.625 * limit(*f.graph, Limit::Epsilon) * abs(end);
  const Expr value = mirror * f;
  const Expr rest = map(Fn::Remainder, {value, n, start, last});
  return mirror * (rest + variation(value - n * map(Fn::Round, {(value - rest) / n})));
}

Expr maximum(Expr f, Expr g) { return -map(Fn::Minimum, {-f, -g}); }

Expr clamp(Expr f, Expr low, Expr high) {
  return keeping_nan(low,
                     keeping_nan(high, select(less(f, low), low, select(less(high, f), high, f))));
}

Expr sigmoid(Expr f) {
  const Expr small = exp_of_minus_magnitude(f);
  return select(less(f, 0), small / (1 + small), 1 / (1 + small));
}

Expr softplus(Expr f) {
  return select(less(f, 0), 0, f) + map(Fn::Log1p, {exp_of_minus_magnitude(f)});
}

Expr sin_x_div_x(Expr f) {
  // Near 0 the quotient's derivatives cancel catastrophically, and the Taylor series' do not.
  std::array<double, 10> series{1};
  for (size_t k = 1; k < series.size(); ++k) {
    series[k] = -series[k - 1] / static_cast<double>(2 * k * (2 * k + 1));
  }
  return select(less(abs(f), 1), polynomial(square(f), series), sin(f) / f);
}

Expr digamma(Expr f) {
  const Expr negative = less(f, 0);
  const Expr reflection =
      std::numbers::pi / map(Fn::Tan, {std::numbers::pi * (f - map(Fn::Round, {f}))});
  return digamma_of_positive(select(negative, 1 - f, f)) - select(negative, reflection, 0);
}

Expr round_to_digits(Expr f, int64_t digits) {
  constexpr int64_t most_digits = 38;  // float32 holds no larger power of ten
  if (std::abs(digits) > most_digits) {
    throw FormulaError(
        text("the number of digits must be between -{0} and {0}, got {1}", most_digits, digits));
  }
  // Powers of ten are exact and their inverses are not, hence the two forms.
  const double scale = std::pow(10.0, static_cast<double>(std::abs(digits)));
  if (digits <= 0) return map(Fn::Round, {f / scale}) * scale;
  return select(is_finite(f * scale), map(Fn::Round, {f * scale}) / scale, frozen(f));
}

}  // namespace kernfold::formulas
