// The component-wise primitives. Every other operator is defined in terms of these.
#pragma once

#include <cstdint>
#include <limits>
#include <span>
#include <string_view>

namespace kernfold::formulas {

enum class Fn : uint8_t {
  Add,
  Sub,
  Mul,
  Div,
  Neg,
  Abs,
  Minimum,  // NaN if either operand is
  Less,     // comparisons give conditions
  LessEqual,
  Equal,
  Select,  // the second operand where the first, a condition, holds; else the third
  Floor,
  Ceil,
  Round,  // halves go away from zero
  // Of a value, a positive period, and the least and the greatest result. It has no derivative.
  Remainder,
  Pow,
  Sqrt,
  Rsqrt,  // 0 at 0
  XLogX,  // 0 at 0
  Exp,
  Expm1,
  Log,
  Log1p,
  Sin,
  Cos,
  ExpCos,  // exp(x) cos(y) and exp(x) sin(y): the parts of a complex exponential
  ExpSin,
  Tan,
  Asin,
  Acos,
  Atan,
  Atan2,
  Sinh,
  Cosh,
  Tanh,
  Erf,
  Erfc,
  LogGamma,
  Hypot,
  ModulusScale,  // a power of 2 that keeps x^2 + y^2 within range; it has no derivative
  Frozen,        // its operand, as a constant to derivatives
  Rounded,       // its operand, rounded before use: no rewrite may fuse it with what follows
};

/// How a function's values over an interval follow from the interval's ends.
struct IntervalRule {
  enum class Trend : uint8_t {
    Arithmetic,  // it is, or is spelt out in, the operations that ir/intervals.cpp knows
    Rises,
    Falls,
    Even,    // it rises with the size of each operand
    Wave,    // it has period 2 pi, and its peak at `peak`
    Damped,  // it is at most the exponential of its first operand in size
    Power,
    Sawtooth,
    Unknown,  // only its range is known
  };
  struct Span {
    double low = -std::numeric_limits<double>::infinity();
    double high = std::numeric_limits<double>::infinity();
  };

  Trend trend = Trend::Arithmetic;
  Span range;
  /// Where the trend holds. Nothing is known outside it.
  Span domain;
  /// It is correctly rounded, so its computed values follow the trend too.
  bool is_exact = false;
  double peak = 0;
};

struct Function {
  Fn fn;
  std::string_view name;
  /// The name in the C math library, for double; empty if the planner spells the function out.
  std::string_view c_name;
  double (*evaluate)(std::span<const double>);
  IntervalRule intervals;
};

const Function& describe(Fn fn);

}  // namespace kernfold::formulas
