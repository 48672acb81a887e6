#include "cpu/vector_math.hpp"

#include <algorithm>
#include <numbers>
#include <ranges>

#include "base/format.hpp"

namespace kernfold::cpu {
namespace {

using formulas::Fn;
using plan::Type;

struct Format {
  Type integer;
  int fraction_bits;
  int bias;
  /// Adding this rounds to an integer, and leaves that integer in the low bits.
  double shifter() const { return 1.5 * static_cast<double>(int64_t{1} << fraction_bits); }
};

bool is_single(const Value& x) { return x.type == Type::Float32; }

Format format_of(const Value& x) {
  return is_single(x) ? Format{Type::Int32, 23, 127} : Format{Type::Int64, 52, 1023};
}

Value multiply_add(IrWriter& ir, const Value& a, const Value& b, const Value& c) {
  return ir.intrinsic("fmuladd", {a, b, c});
}

Value polynomial(IrWriter& ir, const Value& x, const std::vector<double>& lowest_first) {
  Value total = x.like(lowest_first.back());
  for (const double coefficient : lowest_first | std::views::reverse | std::views::drop(1)) {
    total = multiply_add(ir, total, x, x.like(coefficient));
  }
  return total;
}

/// NaN passes through.
Value clamp(IrWriter& ir, const Value& x, double low, double high) {
  const Value raised = ir.select(ir.compare("fcmp olt", x, x.like(low)), x.like(low), x);
  return ir.select(ir.compare("fcmp ogt", raised, x.like(high)), x.like(high), raised);
}

/// The real number whose exponent field is the low bits of `biased`.
Value from_exponent(IrWriter& ir, const Value& biased, const Value& like) {
  return ir.cast("bitcast", ir.binary("shl", biased, biased.like(format_of(like).fraction_bits)),
                 like.type);
}

/// 1, 1/1!, 1/2!, ... 1/degree!
std::vector<double> inverse_factorials(int degree) {
  std::vector<double> series{1};
  for (int k = 1; k <= degree; ++k) series.push_back(series.back() / k);
  return series;
}

/// ln 2 in two parts; the first is short enough that its products with exponents are exact.
std::pair<double, double> ln2_parts(const Value& x) {
  if (is_single(x)) return {0x1.62ep-1, std::numbers::ln2 - 0x1.62ep-1};
  return {0x1.62e42feep-1, 0x1.a39ef35793c76p-33};
}

Value exp(IrWriter& ir, const Value& argument) {
  const Format format = format_of(argument);
  const Value x =
      is_single(argument) ? clamp(ir, argument, -110, 90) : clamp(ir, argument, -750, 711);
  const Value shifted = multiply_add(ir, x, x.like(std::numbers::log2e), x.like(format.shifter()));
  const Value whole = ir.binary("fsub", shifted, x.like(format.shifter()));
  const auto [high, low] = ln2_parts(x);
  const Value rest =
      multiply_add(ir, whole, x.like(-low), multiply_add(ir, whole, x.like(-high), x));
  const Value fraction = polynomial(ir, rest, inverse_factorials(is_single(x) ? 7 : 13));

  // Two factors, each in range, reach both the denormals and infinity.
  const Value bits = ir.cast("bitcast", shifted, format.integer);
  const Value half = ir.binary("lshr", bits, bits.like(1));
  const auto power = [&](const Value& exponent) {
    return from_exponent(ir, ir.binary("add", exponent, bits.like(format.bias)), x);
  };
  return ir.binary("fmul", ir.binary("fmul", fraction, power(half)),
                   power(ir.binary("sub", bits, half)));
}

Value call_each_lane(IrWriter& ir, Fn fn, const std::vector<Value>& operands) {
  const int lanes = std::ranges::max(operands, {}, &Value::lanes).lanes;
  const Value scalar{"", operands[0].type};
  const Value vector{"", scalar.type, lanes};
  std::vector<std::string> slots;
  for (const Value& operand : operands) {
    ir.store(slots.emplace_back(ir.slot(vector.type_name())), ir.widen(operand, lanes));
  }
  // lgamma itself writes the sign to a global, which threads would share.
  const bool returns_sign = fn == Fn::LogGamma;
  const std::string name = text("{}{}{}", formulas::describe(fn).c_name,
                                is_single(scalar) ? "f" : "", returns_sign ? "_r" : "");
  ir.loop(constant(Type::Int32, 0), constant(Type::Int32, lanes), 1, [&](const Value& lane) {
    std::vector<std::string> addresses;
    std::vector<std::string> arguments;
    for (const std::string& slot : slots) {
      addresses.push_back(
          ir.assign(text("getelementptr {}, ptr {}, {}", scalar.type_name(), slot, lane.typed())));
      arguments.push_back(ir.load(addresses.back(), scalar).typed());
    }
    if (returns_sign) arguments.push_back("ptr " + ir.slot("i32"));
    ir.store(addresses[0], ir.call(name, scalar, arguments));
  });
  return ir.load(slots[0], vector);
}

}  // namespace

Value quick_exp2(IrWriter& ir, const Value& x) {
  const Format format = format_of(x);
  const Value bounded = clamp(ir, x, -127, 128);
  const Value shifter = x.like(format.shifter() + format.bias);
  const Value shifted = ir.binary("fadd", bounded, shifter);
  const Value rest = ir.binary("fsub", bounded, ir.binary("fsub", shifted, shifter));
  // A minimax fit of 2^x on [-1/2, 1/2], exact at 0, with a relative error of 2e-9 before rounding.
  const Value fraction = polynomial(
      ir, rest,
      {1, 0.693147203, 0.240226479, 0.0555033247, 0.00961843736, 0.00133988744, 0.000153533619});
  return ir.binary("fmul", fraction,
                   from_exponent(ir, ir.cast("bitcast", shifted, format.integer), x));
}

Value math_call(IrWriter& ir, Fn fn, const std::vector<Value>& operands) {
  switch (fn) {
    case Fn::Abs:
    case Fn::Sqrt:
    case Fn::Floor:
    case Fn::Ceil:
    case Fn::Round: return ir.intrinsic(formulas::describe(fn).c_name, operands);
    case Fn::Exp: return exp(ir, operands[0]);
    default: return call_each_lane(ir, fn, operands);
  }
}

}  // namespace kernfold::cpu
