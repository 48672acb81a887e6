#include "ir/far_field/jumps.hpp"

#include <algorithm>
#include <limits>
#include <set>

#include "ir/bounds/bounds.hpp"

namespace kernfold::ir {
namespace {

using formulas::Fn;

/// A choice between the two sides of its own comparison is continuous, as ReLU and Clamp are. A
/// test for equality holds only where boxes meet, and there the probes look.
bool may_jump(Scalar choice) {
  const Scalar condition = choice.operand(0);
  if (!is_real(choice.type()) || condition.level() == Level::Parameters) return false;
  if (condition.is(Code::Equal)) return false;
  const auto branches = {choice.operand(1), choice.operand(2)};
  const bool compares = condition.is(Code::Less) || condition.is(Code::LessEqual);
  return !compares || std::ranges::count(branches, condition.operand(0)) == 0 ||
         std::ranges::count(branches, condition.operand(1)) == 0;
}

class Jumps {
 public:
  Jumps(const Lowering& formula, Bounds& bounds, const Kernels& kernels, Scalar kernel)
      : may_be_inside(kernel.pool->constant(Type::Bool, 0)), formula_(formula), bounds_(bounds) {
    for (const Axis& axis : kernels.axes) seen_.insert({axis.row.id, axis.column.id});
    visit(kernel);
  }

  Scalar may_be_inside;

 private:
  /// The function rises by orders of magnitude, to a value that counts.
  void look_for_peak(const Lowering::Function& function) {
    const Fn fn = function.fn;
    const bool is_exponential = fn == Fn::Exp || fn == Fn::ExpCos || fn == Fn::ExpSin;
    const bool has_pole = fn == Fn::Div || fn == Fn::Rsqrt ||
                          (fn == Fn::Pow && function.operands[1].constant().value_or(-1) < 0);
    const Scalar argument = function.operands[fn == Fn::Div ? 1 : 0];
    if (!(is_exponential || has_pole) || argument.level() == Level::Parameters) return;
    const Interval& given = bounds_.of(argument);
    const Interval size = function_of(Fn::Abs, std::array{given}, false);
    may_be_inside =
        either(may_be_inside, is_exponential ? both(less(argument.like(-20), given.high),
                                                    less(argument.like(40), given.high - given.low))
                                             : less(size.low * argument.like(1e5), size.high));
  }

  void visit(Scalar x) {
    if (x.level() == Level::Parameters || !seen_.insert(x.id).second) return;
    if (const Lowering::Function* function = formula_.function_behind(x)) {
      look_for_peak(*function);
      if (function->fn == Fn::Remainder) {
        const Interval& rests = bounds_.of(x);
        const Scalar spans_half =
            less(bounds_.of(function->operands[1]).low * x.like(0.5), rests.high - rests.low);
        may_be_inside = either(may_be_inside, either(rests.may_be_nan(), spans_half));
      }
      for (const Scalar operand : function->operands) visit(operand);
      return;
    }
    if (x.is(Code::Call)) look_for_peak(Lowering::Function::of_call(x));
    if (x.is(Code::Div)) look_for_peak({Fn::Div, {x.operand(0), x.operand(1)}});
    if (x.is(Code::Select) && may_jump(x)) {
      const Interval& condition = bounds_.of(x.operand(0));
      may_be_inside = either(may_be_inside, both(condition.high, negation(condition.low)));
    }
    if (x.is(Code::Call) &&
        (x.node().fn == Fn::Floor || x.node().fn == Fn::Ceil || x.node().fn == Fn::Round)) {
      const Interval& steps = bounds_.of(x);
      may_be_inside =
          either(may_be_inside, either(steps.may_be_nan(), less(steps.low, steps.high)));
    }
    for (size_t k = 0; k < 3 && x.node().operands[k] >= 0; ++k) visit(x.operand(k));
  }

  const Lowering& formula_;
  Bounds& bounds_;
  std::set<int> seen_;
};

}  // namespace

void bound_jumps(const Lowering& formula, Kernels& kernels) {
  Bounds bounds(formula);
  for (const int side : {0, 1}) {
    for (const Axis& axis : kernels.axes) {
      const Scalar coordinate = side == 0 ? axis.row : axis.column;
      const Scalar low = coordinate.pool->fresh_bound(coordinate.type(), Level::Pair);
      const Scalar high = coordinate.pool->fresh_bound(coordinate.type(), Level::Pair);
      bounds.assume(coordinate, Interval::between(low, high));
      kernels.corners.insert(kernels.corners.end(), {low, high});
    }
  }
  for (const Scalar kernel : kernels.values) {
    const Scalar is_near = Jumps(formula, bounds, kernels, kernel).may_be_inside;
    if (is_near.constant() == 0.0) {
      kernels.jumps.push_back(kernel.like(0));
      continue;
    }
    const Interval& values = bounds.of(kernel);
    const Scalar unknown = kernel.like(std::numeric_limits<double>::infinity());
    kernels.jumps.push_back(select(
        is_near, select(values.may_be_nan(), unknown, values.high - values.low), kernel.like(0)));
  }
}

}  // namespace kernfold::ir
