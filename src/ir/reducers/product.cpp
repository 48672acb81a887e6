// Prod. Zeros are counted and not multiplied in, so that the derivative can leave one factor out.
#include <cmath>
#include <limits>
#include <numbers>

#include "ir/reducer.hpp"
#include "kernfold/error.hpp"

namespace kernfold::ir {
namespace {

using formulas::Fn;
using formulas::Result;

/// value * 4^exponent, in float64.
struct Scaled {
  Scalar value;
  Scalar exponent;
};

/// Brings any float64 to where the product of two such numbers is in range.
Scaled tempered(Scaled x) {
  constexpr int step = 352;
  const auto power = [&](int exponent) { return x.value.like(std::ldexp(1.0, exponent)); };
  const Scalar size = call(Fn::Abs, x.value);
  const auto choose = [&](Scalar if_large, Scalar if_small, double otherwise) {
    return select(less(power(step), size), if_large,
                  select(less(size, power(-step)), if_small, size.like(otherwise)));
  };
  return {x.value * choose(power(-2 * step), power(2 * step), 1),
          x.exponent + choose(size.like(step), size.like(-step), 0)};
}

/// NaN gives the bound.
Scalar clamped(Scalar x, double bound) {
  return operation(Code::Larger, x.like(-bound), select(less(x, x.like(bound)), x, x.like(bound)));
}

/// Of a whole number below 1,023 in size. CUDA's pow is an ulp off for some of those.
Scalar power_of_two(Scalar n) {
  const Scalar is_negative = less(n, n.like(0));
  Scalar rest = call(Fn::Abs, n);
  Scalar power = n.like(1);
  for (int step = 512; step > 0; step /= 2) {
    const Scalar takes = less_equal(n.like(step), rest);
    const Scalar factor =
        select(is_negative, n.like(std::ldexp(1.0, -step)), n.like(std::ldexp(1.0, step)));
    power = select(takes, power * factor, power);
    rest = select(takes, rest - n.like(step), rest);
  }
  return power;
}

/// x * 2^n. In two steps, since 2^n may be out of range where the result is not.
Scalar times_power_of_two(Scalar x, Scalar n) {
  n = clamped(n, 2000);
  const Scalar half = call(Fn::Floor, n * n.like(0.5));
  return x * power_of_two(half) * power_of_two(n - half);
}

/// With a value near 1.
Scaled normalised(Scaled x) {
  const Scalar quarters =
      call(Fn::Log, call(Fn::Abs, x.value)) * x.value.like(std::numbers::log2e / 2);
  const Scalar step = clamped(call(Fn::Floor, quarters), 256);
  return {x.value * power_of_two(-(step + step)), x.exponent + step};
}

class Product : public Reducer {
 public:
  explicit Product(const ReducerContext& context)
      : context_(context),
        in_float64_(context.spec, context.builder, Type::Float64),
        length_(context.dim(context.term.value)),
        // In float32 the error of a product grows with each factor.
        nonzero_(context.add_state(Type::Float64, length_)),
        exponents_(context.add_state(Type::Float64, length_)),
        zeros_(context.add_state(context.spec.numerics.real(), length_)) {}

  void start(RoutineBuilder& code) override {
    code.each(length_, [&](const Index& k) {
      code.store(nonzero_, k, context_.number(1));
      code.store(exponents_, k, context_.number(0));
      code.store(zeros_, k, context_.number(0));
    });
  }

  void update(RoutineBuilder& code, int columns) override {
    const Scalar zero = context_.number(0);
    const Scalar one = context_.number(1);
    code.each(length_, [&](const Index& k) {
      for (int column = 0; column < columns; ++column) {
        const Scalar factor = context_.value(k, column);
        const Scalar is_zero = equal(factor, zero);
        const Scalar precise = refined(factor, k, column);
        const Scaled nonzero{select(is_zero, precise.like(1), precise), precise.like(0)};
        include(code, k, factor.type() == Type::Float64 ? tempered(nonzero) : nonzero,
                select(is_zero, one, zero));
      }
    });
  }

  void resume(RoutineBuilder& code, const ChunkResults& part) override {
    code.each(length_, [&](const Index& k) {
      const auto wide = [&](Result result) { return convert(part(result, k), Type::Float64); };
      const Scaled product{wide(Result::ProductHead) + wide(Result::ProductTail),
                           wide(Result::ProductExponent)};
      include(code, k, product, part(Result::ZeroCount, k));
    });
  }

  void merge(RoutineBuilder& code) override {
    code.each(length_, [&](const Index& k) {
      const Scaled factor{code.load_incoming(nonzero_, k), code.load_incoming(exponents_, k)};
      include(code, k, factor, code.load_incoming(zeros_, k));
    });
  }

  void finish(RoutineBuilder& code) override {
    const auto outputs = context_.add_outputs();
    code.each(length_, [&](const Index& k) {
      const Scaled nonzero = normalised({code.load(nonzero_, k), code.load(exponents_, k)});
      const Scalar zeros = code.load(zeros_, k);
      for (const auto& [result, output] : outputs) {
        const int64_t dim = result_dim(*context_.spec.graph, context_.term, result);
        for (int64_t start = 0; start < dim; start += length_)
          code.store(output, k + start, read(nonzero, zeros, result));
      }
    });
  }

  Judgement judge(RoutineBuilder& /*code*/, Bounds& /*bounds*/) override {
    throw FormulaError("a product needs every factor");
  }

 private:
  /// Similar factors round the same way, so N of them would repeat one error N times. The float64
  /// value only adds digits to the float32 one: that still decides zeros, steps and overflow, and
  /// is what the derivative divides by.
  Scalar refined(Scalar factor, const Index& k, int column) {
    constexpr double largest_correction = 0x1p-20;
    if (factor.type() == Type::Float64) return factor;
    const Scalar rough = convert(factor, Type::Float64);
    const Scalar precise = at_column(in_float64_.component(context_.term.value, k), column);
    const Scalar agrees =
        less(call(Fn::Abs, precise - rough), rough.like(largest_correction) * call(Fn::Abs, rough));
    return select(agrees, precise, rough);
  }

  void include(RoutineBuilder& code, const Index& k, Scaled factor, Scalar zeros) const {
    const Scaled product = tempered(
        {code.load(nonzero_, k) * factor.value, code.load(exponents_, k) + factor.exponent});
    code.store(nonzero_, k, product.value);
    code.store(exponents_, k, product.exponent);
    code.store(zeros_, k, code.load(zeros_, k) + zeros);
  }

  Scalar read(Scaled nonzero, Scalar zeros, Result result) const {
    const auto [value, exponent] = nonzero;
    const Scalar of_scale = clamped(exponent, zeros.type() == Type::Float32 ? 126 : 1022);
    switch (result) {
      case Result::ZeroPowerSums: return zeros.like(0);
      case Result::ZeroCount: return zeros;
      case Result::NonzeroProduct: return times_power_of_two(value, exponent + exponent - of_scale);
      case Result::ProductScale: return power_of_two(of_scale);
      case Result::ProductHead: return value;
      case Result::ProductTail: return context_.tail_of(value);
      case Result::ProductExponent: return exponent;
      default: break;
    }
    const Scalar times_zero = select(is_finite(value), value.like(0),
                                     value.like(std::numeric_limits<double>::quiet_NaN()));
    return select(less(zeros.like(0), zeros), times_zero,
                  times_power_of_two(value, exponent + exponent));
  }

  ReducerContext context_;
  Lowering in_float64_;
  int64_t length_;
  int nonzero_;
  int exponents_;
  int zeros_;
};

}  // namespace

std::unique_ptr<Reducer> make_product(const ReducerContext& context) {
  return std::make_unique<Product>(context);
}

}  // namespace kernfold::ir
