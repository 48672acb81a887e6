#include "formulas/chain_rule.hpp"

#include <numbers>

#include "formulas/definitions.hpp"

namespace kernfold::formulas {

std::optional<Cotangent> chain_rule(Expr result, size_t k, const Cotangent& incoming) {
  const Expr e = incoming.value;
  const Expr x = result.operand(0);
  const Expr y = result.operand(result.node().operands.size() > 1 ? 1 : 0);
  const auto send = [&](Expr value) { return Cotangent{value, incoming.live}; };
  const auto send_if = [&](Expr condition, bool wanted, Expr value) {
    const Expr live = incoming.live.value_or(e.graph->truth(true));
    return Cotangent{
        value, wanted ? both(condition, live) : select(condition, e.graph->truth(false), live)};
  };
  const auto erf_slope = [&] { return 2 * std::numbers::inv_sqrtpi * exp(-square(x)); };

  switch (result.node().fn) {
    case Fn::Add:
    case Fn::Rounded: return send(e);
    case Fn::Sub: return send(k == 0 ? e : -e);
    case Fn::Mul: return send(e * (k == 0 ? y : x));
    case Fn::Div: return send(k == 0 ? e / y : -(e / y * result));
    case Fn::Neg: return send(-e);
    case Fn::Abs: return send(e * sign(x));
    case Fn::Minimum: return send_if(either(is_nan(y), less(y, x)), k == 1, e);
    case Fn::Select: return send_if(x, k == 1, e);
    case Fn::Less:
    case Fn::LessEqual:
    case Fn::Equal:
    case Fn::Frozen:
    case Fn::ModulusScale:
    case Fn::Floor:
    case Fn::Ceil:
    case Fn::Remainder:
    case Fn::Round: return std::nullopt;
    case Fn::Pow:
      // At base 0 the plain formulas give 0 * inf, or the infinite slope that Sqrt also leaves out.
      if (k == 0) {
        const Expr is_steep = both(less_equal(0, y), less(y, 1));
        return send_if(both(is_steep, equal(x, 0)), false, e * y * power(x, y - 1));
      }
      return send_if(both(equal(x, 0), less_equal(0, y)), false, e * log(x) * result);
    case Fn::Sqrt: return send(0.5 * e * rsqrt(x));
    case Fn::Rsqrt: return send(-0.5 * e * result * result * result);  // the cube alone overflows
    case Fn::XLogX: return send(e * (log(x) + 1));
    case Fn::Exp: return send(e * result);
    case Fn::Expm1: return send(e * exp(x));
    case Fn::Log: return send(e / x);
    case Fn::Log1p: return send(e / (1 + x));
    case Fn::Sin: return send(e * cos(x));
    case Fn::Cos: return send(-(e * sin(x)));
    case Fn::ExpCos: return send(k == 0 ? e * result : -(e * map(Fn::ExpSin, {x, y})));
    case Fn::ExpSin: return send(e * (k == 0 ? result : map(Fn::ExpCos, {x, y})));
    case Fn::Tan: return send(e * (1 + square(result)));
    case Fn::Asin: return send(e * rsqrt((1 - x) * (1 + x)));
    case Fn::Acos: return send(-(e * rsqrt((1 - x) * (1 + x))));
    case Fn::Atan: return send(e / (1 + square(x)));
    case Fn::Atan2: {
      const Expr scale = map(Fn::ModulusScale, {x, y});
      const Expr squares = squared_modulus({x * scale, y * scale});
      return send(e * (k == 0 ? y * scale : -(x * scale)) / squares * scale);
    }
    case Fn::Hypot: {
      const Expr scale = map(Fn::ModulusScale, {x, y});
      const Expr cosine = (k == 0 ? x : y) * scale * rsqrt(squared_modulus({x * scale, y * scale}));
      return send(e * cosine);
    }
    case Fn::Sinh: return send(e * map(Fn::Cosh, {x}));
    case Fn::Cosh: return send(e * map(Fn::Sinh, {x}));
    case Fn::Tanh: return send(e * (1 - square(result)));
    case Fn::Erf: return send(e * erf_slope());
    case Fn::Erfc: return send(-(e * erf_slope()));
    case Fn::LogGamma: return send(e * digamma(x));
  }
  return std::nullopt;
}

}  // namespace kernfold::formulas
