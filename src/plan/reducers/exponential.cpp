// Log-sum-exp and softmax: sums of exp(f - shift) * weight.
//
// The shift follows the maximum only once that is more than `slack` ahead. Following each new
// maximum would cost more and, on sorted data, add a rounding error for every column. The shift is
// always finite, so infinite terms give 0 or inf and never inf - inf.
#include <limits>

#include "plan/reducers/running_sums.hpp"
#include "plan/scalar_math.hpp"

namespace kernfold::plan {
namespace {

using formulas::Fn;
using formulas::Result;

constexpr double slack = 1;

class Exponential : public Reducer {
 public:
  explicit Exponential(const ReducerContext& context)
      : context_(context),
        sums_(context, context.dim(context.term.weight)),
        largest_finite_(context.number(context.spec.numerics.real() == Type::Float32
                                           ? std::numeric_limits<float>::max()
                                           : std::numeric_limits<double>::max())),
        maximum_(context.add_state(largest_finite_.type(), 1)),
        shift_(context.add_state(largest_finite_.type(), 1)) {}

  int preferred_group() const override { return 8; }

  void start(RoutineBuilder& code) override {
    sums_.start(code);
    code.store(maximum_, Index(), context_.number(-std::numeric_limits<double>::infinity()));
    code.store(shift_, Index(), -largest_finite_);
  }

  void update(RoutineBuilder& code, int columns) override {
    std::vector<Scalar> exponents;
    Scalar maximum = code.load(maximum_);
    for (int column = 0; column < columns; ++column) {
      exponents.push_back(apply(Fn::Rounded, std::array{context_.value({}, column)}, false));
      maximum = operation(Code::Larger, maximum, exponents.back());
    }
    code.store(maximum_, Index(), maximum);
    const Scalar old_shift = code.load(shift_);
    const Scalar is_ahead = less(old_shift + context_.number(slack), maximum);
    code.if_any(is_ahead, [&] {
      const Scalar from = code.load(shift_);
      move_shift(code, from, select(is_ahead, finite(code.load(maximum_)), from));
    });

    const Scalar shift = code.load(shift_);
    code.each(sums_.length(), [&](const Index& k) {
      const Scalar weight = context_.formula.component(context_.term.weight, k);
      std::vector<Scalar> terms(columns);
      for (int column = 0; column < columns; ++column) {
        terms[column] = exp_of_term(exponents[column] - shift) * at_column(weight, column);
      }
      sums_.add(code, k, terms);
    });
  }

  void close_tile(RoutineBuilder& code) override { sums_.close_tile(code); }

  void merge(RoutineBuilder& code) override {
    const Scalar maximum = code.load(maximum_);
    code.store(maximum_, Index(), operation(Code::Larger, maximum, code.load_incoming(maximum_)));
    const Scalar own = code.load(shift_);
    const Scalar incoming = code.load_incoming(shift_);
    const Scalar shift = operation(Code::Larger, own, incoming);
    move_shift(code, own, shift);
    sums_.merge(code, rescaling(incoming, shift));
  }

  void finish(RoutineBuilder& code) override {
    const Scalar shift = code.load(shift_);
    for (const auto& target : context_.add_outputs()) {
      const int output = target.second;
      if (target.first == Result::LogSumExp) {
        code.each(sums_.length(), [&](const Index& k) {
          code.store(output, k, convert(shift, sums_.type()) + call(Fn::Log, sums_.total(code, k)));
        });
      } else if (target.first == Result::Softmax) {
        const Scalar normaliser = sums_.total(code, 0);
        code.each(sums_.length() - 1, [&](const Index& k) {
          code.store(output, k, sums_.total(code, k + 1) / normaliser);
        });
      } else {
        const Scalar maximum = code.load(maximum_);
        const Scalar factor = rescaling(shift, operation(Code::Larger, shift, finite(maximum)));
        code.store(output, Index(), maximum);
        code.each(sums_.length(), [&](const Index& k) {
          code.store(output, k + 1, sums_.total(code, k) * factor);
        });
      }
    }
  }

 private:
  Scalar finite(Scalar x) const { return select(less(largest_finite_, x), largest_finite_, x); }

  /// Without weights the sum is at least 1, so denormal terms cannot matter.
  Scalar exp_of_term(Scalar x) const {
    const bool fast_math = context_.spec.numerics.fast_math;
    const bool is_weighted =
        (*context_.spec.graph)[context_.term.weight].op != formulas::Op::Constant;
    return is_weighted ? apply(Fn::Exp, std::array{x}, fast_math) : exp_or_zero(x, fast_math);
  }

  Scalar rescaling(Scalar from, Scalar to) const {
    return convert(call(Fn::Exp, from - to), sums_.type());
  }

  void move_shift(RoutineBuilder& code, Scalar from, Scalar to) const {
    sums_.scale(code, rescaling(from, to));
    code.store(shift_, Index(), to);
  }

  ReducerContext context_;
  RunningSums sums_;
  Scalar largest_finite_;
  int maximum_;
  int shift_;
};

}  // namespace

std::unique_ptr<Reducer> make_exponential(const ReducerContext& context) {
  return std::make_unique<Exponential>(context);
}

}  // namespace kernfold::plan
