#include "formulas/functions.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>

namespace kernfold::formulas {
namespace {

using In = std::span<const double>;
using enum IntervalRule::Trend;

constexpr IntervalRule::Span from_zero{0};
constexpr IntervalRule::Span unit{-1, 1};
constexpr IntervalRule steps{.trend = Rises, .is_exact = true};

double log_gamma(In x) {
  int sign = 0;  // std::lgamma writes to a global, which is not safe across threads
  return lgamma_r(x[0], &sign);
}

/// Of a constant, so it must be a number in float32 too.
double modulus_scale(In x) {
  return std::ldexp(0.5, -std::clamp(std::ilogb(std::hypot(x[0], x[1])), -126, 125));
}

double remainder_within(In x) {
  const double rest = std::fmod(x[0], x[1]);
  const double result = rest - x[1] * std::floor((rest - x[2]) / x[1]);
  return std::max(std::min(result, x[3]), x[2]);
}

constexpr auto functions = std::to_array<Function>({
    {Fn::Add, "Add", "", [](In x) { return x[0] + x[1]; }},
    {Fn::Sub, "Subtract", "", [](In x) { return x[0] - x[1]; }},
    {Fn::Mul, "Mult", "", [](In x) { return x[0] * x[1]; }},
    {Fn::Div, "Divide", "", [](In x) { return x[0] / x[1]; }},
    {Fn::Neg, "Minus", "", [](In x) { return -x[0]; }},
    {Fn::Abs, "Abs", "fabs", [](In x) { return std::abs(x[0]); }, {Even, from_zero, {}, true}},
    {Fn::Minimum, "Minimum", "",
     [](In x) { return x[1] < x[0] || std::isnan(x[1]) ? x[1] : x[0]; }},
    {Fn::Less, "LessThan", "", [](In x) { return x[0] < x[1] ? 1.0 : 0.0; }},
    {Fn::LessEqual, "LessOrEqual", "", [](In x) { return x[0] <= x[1] ? 1.0 : 0.0; }},
    {Fn::Equal, "Equal", "", [](In x) { return x[0] == x[1] ? 1.0 : 0.0; }},
    {Fn::Select, "Select", "", [](In x) { return x[0] != 0 ? x[1] : x[2]; }},
    {Fn::Floor, "Floor", "floor", [](In x) { return std::floor(x[0]); }, steps},
    {Fn::Ceil, "Ceil", "ceil", [](In x) { return std::ceil(x[0]); }, steps},
    {Fn::Round, "Round", "round", [](In x) { return std::round(x[0]); }, steps},
    {Fn::Remainder, "Remainder", "", remainder_within, {Sawtooth}},
    {Fn::Pow, "Powf", "pow", [](In x) { return std::pow(x[0], x[1]); }, {Power}},
    {Fn::Sqrt,
     "Sqrt",
     "sqrt",
     [](In x) { return std::sqrt(x[0]); },
     {Rises, from_zero, from_zero, true}},
    {Fn::Rsqrt,
     "Rsqrt",
     "",
     [](In x) { return x[0] == 0 ? 0 : 1 / std::sqrt(x[0]); },
     {Falls, from_zero, {std::numeric_limits<float>::min()}}},
    {Fn::XLogX, "XLogX", "", [](In x) { return x[0] == 0 ? 0 : x[0] * std::log(x[0]); }},
    {Fn::Exp, "Exp", "exp", [](In x) { return std::exp(x[0]); }, {Rises, from_zero}},
    {Fn::Expm1, "Expm1", "expm1", [](In x) { return std::expm1(x[0]); }, {Rises}},
    {Fn::Log, "Log", "log", [](In x) { return std::log(x[0]); }, {Rises, {}, from_zero}},
    {Fn::Log1p, "Log1p", "log1p", [](In x) { return std::log1p(x[0]); }, {Rises, {}, {-1}}},
    {Fn::Sin,
     "Sin",
     "sin",
     [](In x) { return std::sin(x[0]); },
     {.trend = Wave, .peak = std::numbers::pi / 2}},
    {Fn::Cos, "Cos", "cos", [](In x) { return std::cos(x[0]); }, {Wave}},
    {Fn::ExpCos, "ExpCos", "", [](In x) { return std::exp(x[0]) * std::cos(x[1]); }, {Damped}},
    {Fn::ExpSin,
     "ExpSin",
     "",
     [](In x) { return x[1] == 0 ? 0 : std::exp(x[0]) * std::sin(x[1]); },
     {Damped}},
    {Fn::Tan, "Tan", "tan", [](In x) { return std::tan(x[0]); }, {Rises, {}, {-1.57, 1.57}}},
    {Fn::Asin, "Asin", "asin", [](In x) { return std::asin(x[0]); }, {Rises, {}, unit}},
    {Fn::Acos, "Acos", "acos", [](In x) { return std::acos(x[0]); }, {Falls, from_zero, unit}},
    {Fn::Atan, "Atan", "atan", [](In x) { return std::atan(x[0]); }, {Rises}},
    {Fn::Atan2,
     "Atan2",
     "atan2",
     [](In x) { return std::atan2(x[0], x[1]); },
     {Unknown, {-3.1416, 3.1416}}},
    {Fn::Sinh, "Sinh", "sinh", [](In x) { return std::sinh(x[0]); }, {Rises}},
    {Fn::Cosh, "Cosh", "cosh", [](In x) { return std::cosh(x[0]); }, {Even, {1}}},
    {Fn::Tanh, "Tanh", "tanh", [](In x) { return std::tanh(x[0]); }, {Rises}},
    {Fn::Erf, "Erf", "erf", [](In x) { return std::erf(x[0]); }, {Rises}},
    {Fn::Erfc, "Erfc", "erfc", [](In x) { return std::erfc(x[0]); }, {Falls, from_zero}},
    {Fn::LogGamma, "LogGamma", "lgamma", log_gamma, {Rises, from_zero, {2.5}}},
    {Fn::Hypot, "Hypot", "", [](In x) { return std::hypot(x[0], x[1]); }, {Even, from_zero}},
    {Fn::ModulusScale, "ModulusScale", "", modulus_scale, {Unknown, from_zero}},
    {Fn::Frozen, "Frozen", "", [](In x) { return x[0]; }},
    {Fn::Rounded, "Rounded", "", [](In x) { return x[0]; }},
});

constexpr bool rows_follow_the_enum() {
  for (size_t row = 0; row < functions.size(); ++row) {
    if (static_cast<size_t>(functions[row].fn) != row) return false;
  }
  return functions.back().fn == Fn::Rounded;
}
static_assert(rows_follow_the_enum());

}  // namespace

const Function& describe(Fn fn) { return functions[static_cast<size_t>(fn)]; }

}  // namespace kernfold::formulas
