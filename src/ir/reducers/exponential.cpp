// Log-sum-exp and softmax: sums of exp(f - shift) * weight.
//
// The shift moves up to the maximum only when terms grow large. Following each new maximum would
// cost more and, on sorted data, add a rounding error for every column. The shift is always finite,
// so infinite terms give 0 or inf and never inf - inf.
//
// A weighted log-sum-exp has a shift for each sum, since each may leave out other terms.
#include <algorithm>
#include <limits>

#include "ir/bounds/bounds.hpp"
#include "ir/reducers/running_sums.hpp"
#include "ir/scalar_math.hpp"

namespace kernfold::ir {
namespace {

using formulas::Fn;
using formulas::Result;

constexpr double largest_mean_term = 3;
constexpr double infinity = std::numeric_limits<double>::infinity();

class Exponential : public Reducer {
 public:
  explicit Exponential(const ReducerContext& context)
      : context_(context),
        sums_(context, context.dim(context.term.weight)),
        largest_finite_(context.number(context.spec.numerics.real() == Type::Float32
                                           ? std::numeric_limits<float>::max()
                                           : std::numeric_limits<double>::max())),
        shifts_(context.term.own_shifts ? sums_.length() : 1),
        shift_(context.add_state(largest_finite_.type(), shifts_)) {
    if (std::ranges::count(context.term.targets, Result::MaxAndSums,
                           &formulas::Term::Target::result) > 0) {
      maximum_ = context.add_state(largest_finite_.type(), 1);
    }
  }

  int preferred_group() const override { return shifts_ > 2 ? 1 : 8; }

  std::optional<PlainSums> plain_sums() const override {
    if (context_.term.own_shifts) return std::nullopt;
    return sums_.as_plain({.shift = shift_, .maximum = maximum_}, largest_finite_.type());
  }

  void start(RoutineBuilder& code) override {
    sums_.start(code);
    if (maximum_ >= 0) code.store(maximum_, Index(), context_.number(-infinity));
    code.each(shifts_, [&](const Index& s) { code.store(shift_, s, -largest_finite_); });
  }

  void update(RoutineBuilder& code, int columns) override {
    code.each(shifts_, [&](const Index& s) { update(code, s, columns); });
  }

  void close_tile(RoutineBuilder& code) override { sums_.close_tile(code); }

  void resume(RoutineBuilder& code, const ChunkResults& part) override {
    const Result given = maximum_ >= 0 ? Result::MaxAndSums : Result::ShiftAndSums;
    if (maximum_ >= 0) code.store(maximum_, Index(), part(given, {}));
    code.each(shifts_, [&](const Index& s) {
      code.store(shift_, s, operation(Code::Larger, -largest_finite_, finite(part(given, s))));
      each_sum(code, s, [&](const Index& k) { sums_.add(code, k, {part(given, k + shifts_)}); });
    });
  }

  void merge(RoutineBuilder& code) override {
    if (maximum_ >= 0) {
      const Scalar maximum = code.load(maximum_);
      code.store(maximum_, Index(), operation(Code::Larger, maximum, code.load_incoming(maximum_)));
    }
    code.each(shifts_, [&](const Index& s) {
      const Scalar own = code.load(shift_, s);
      const Scalar incoming = code.load_incoming(shift_, s);
      const Scalar shift = operation(Code::Larger, own, incoming);
      move_shift(code, s, own, shift);
      each_sum(code, s, [&](const Index& k) { sums_.merge(code, k, rescaling(incoming, shift)); });
    });
  }

  void finish(RoutineBuilder& code) override {
    for (const auto& target : context_.add_outputs()) {
      const int output = target.second;
      if (target.first == Result::LogSumExp) {
        code.each(shifts_, [&](const Index& s) {
          const Scalar shift = convert(code.load(shift_, s), sums_.type());
          each_sum(code, s, [&](const Index& k) {
            code.store(output, k, shift + call(Fn::Log, sums_.total(code, k)));
          });
        });
      } else if (target.first == Result::Softmax) {
        const Scalar normaliser = sums_.total(code, 0);
        code.each(sums_.length() - 1, [&](const Index& k) {
          code.store(output, k, sums_.total(code, k + 1) / normaliser);
        });
      } else if (target.first == Result::ShiftAndSums) {
        code.each(shifts_, [&](const Index& s) {
          const Scalar shift = code.load(shift_, s);
          const Scalar first = sums_.total(code, s);
          const Scalar has_terms =
              either(less(-largest_finite_, shift), less(first.like(0), call(Fn::Abs, first)));
          code.store(output, s, select(has_terms, shift, context_.number(-infinity)));
          each_sum(code, s,
                   [&](const Index& k) { code.store(output, k + shifts_, sums_.total(code, k)); });
        });
      } else {
        const Scalar shift = code.load(shift_);
        const Scalar maximum = code.load(maximum_);
        const Scalar factor = rescaling(shift, operation(Code::Larger, shift, finite(maximum)));
        code.store(output, Index(), maximum);
        code.each(sums_.length(), [&](const Index& k) {
          code.store(output, k + 1, sums_.total(code, k) * factor);
        });
      }
    }
  }

  void open(RoutineBuilder& code, Scalar columns) override { sums_.open(code, columns); }

  Judgement judge(RoutineBuilder& code, Bounds& bounds) override {
    const Interval& exponents = bounds.of(context_.value({}, 0));
    const Scalar highest =
        select(exponents.may_be_nan(), context_.number(infinity), exponents.high);
    Scalar matters = context_.builder.pool().constant(Type::Bool, 0);
    if (maximum_ >= 0) matters = less(code.load(maximum_), highest);
    const auto term_with = [&](const Index& s) {
      const Scalar exponent = apply(Fn::Rounded, std::array{highest}, false) - code.load(shift_, s);
      return apply(Fn::Exp, std::array{exponent}, true);
    };
    const Scalar first = term_with(0);
    for (const Index& k : sums_.judged(bounds)) {
      if (shifts_ > 1 && !k.is_constant()) refuse_long_vectors();
      const Scalar term = shifts_ > 1 && k.lowest() > 0 ? term_with(k) : first;
      const Scalar weight = bounds.size_of(context_.formula.component(context_.term.weight, k));
      Scalar size = operation(Code::Mul, term, weight);
      if (context_.term.own_shifts) size = select(equal(weight, weight.like(0)), weight, size);
      matters = either(matters, sums_.matters(code, k, size));
    }
    return {matters, exponents.high};
  }

 private:
  /// Visits the sums that have shift number `s`.
  void each_sum(RoutineBuilder& code, const Index& s,
                const std::function<void(const Index&)>& body) const {
    if (context_.term.own_shifts) return body(s);
    code.each(sums_.length(), body);
  }

  Scalar exponent(const Index& s, int column) const {
    const Scalar value = apply(Fn::Rounded, std::array{context_.value({}, column)}, false);
    if (!context_.term.own_shifts) return value;
    const Scalar weight = at_column(context_.formula.component(context_.term.weight, s), column);
    return select(equal(weight, weight.like(0)), value.like(-infinity), value);
  }

  void update(RoutineBuilder& code, const Index& s, int columns) {
    std::vector<Scalar> exponents(columns);
    for (int c = 0; c < columns; ++c) exponents[c] = exponent(s, c);
    const auto largest = [&](Scalar so_far) {
      for (const Scalar exponent : exponents) so_far = operation(Code::Larger, so_far, exponent);
      return so_far;
    };
    if (maximum_ >= 0) code.store(maximum_, Index(), largest(code.load(maximum_)));

    // The terms, and then their total.
    const int terms =
        context_.builder.add_array({.type = largest_finite_.type(), .length = columns + 1});
    const auto exponentiate = [&](Scalar shift) {
      Scalar total = context_.number(0);
      for (int c = 0; c < columns; ++c) {
        const Scalar term = exp_of_term(exponents[c] - shift);
        code.store(terms, c, term);
        total = total + term;
      }
      code.store(terms, columns, total);
      return total;
    };
    const Scalar has_grown =
        less(context_.number(largest_mean_term * columns), exponentiate(code.load(shift_, s)));
    code.if_any(has_grown, [&] {
      const Scalar from = code.load(shift_, s);
      const Scalar to = select(has_grown, finite(largest(from)), from);
      move_shift(code, s, from, to);
      exponentiate(to);
    });

    each_sum(code, s, [&](const Index& k) {
      const Scalar weight = context_.formula.component(context_.term.weight, k);
      if (weight.constant() == 1.0) return sums_.add(code, k, {code.load(terms, columns)});
      std::vector<Scalar> weighted(columns);
      for (int c = 0; c < columns; ++c) weighted[c] = code.load(terms, c) * at_column(weight, c);
      sums_.add(code, k, weighted);
    });
  }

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

  void move_shift(RoutineBuilder& code, const Index& s, Scalar from, Scalar to) const {
    each_sum(code, s, [&](const Index& k) { sums_.scale(code, k, rescaling(from, to)); });
    code.store(shift_, s, to);
  }

  ReducerContext context_;
  RunningSums sums_;
  Scalar largest_finite_;
  int64_t shifts_;
  int shift_;
  int maximum_ = -1;
};

}  // namespace

std::unique_ptr<Reducer> make_exponential(const ReducerContext& context) {
  return std::make_unique<Exponential>(context);
}

}  // namespace kernfold::ir
