#include "ir/presumed_masks.hpp"

#include <algorithm>

#include "ir/bounds/bounds.hpp"

namespace kernfold::ir {
namespace {

/// Positions are seldom equal. Any other mask is presumed to keep its pairs.
std::optional<bool> usual_condition(Scalar choice) {
  const Scalar condition = choice.operand(0);
  if (condition.is(Code::Equal)) return false;
  if (condition.operand(0).is(Code::Equal) && condition == negation(condition.operand(0)))
    return true;
  // A lazy tensor's numbers are parameters, so what fills the mask need not be a constant.
  const auto fills = [&](size_t k) {
    return choice.operand(k).level() == Level::Parameters &&
           choice.operand(3 - k).constant() != 0.0;
  };
  return fills(2) ? true : fills(1) ? std::optional(false) : std::nullopt;
}

}  // namespace

Scalar PresumedMasks::rewrite(Scalar x) {
  if (!x.is(Code::Select) || x.operand(0).level() != Level::Pair ||
      !is_of_positions(x.operand(0)) || is_of_positions(x))
    return x;
  const Scalar condition = x.operand(0);
  if (!presumed_.contains(condition.id)) {
    const std::optional<bool> usual = usual_condition(x);
    if (!usual) return x;
    presumed_[condition.id] = x.pool->intern({.code = Code::Presumed,
                                              .type = Type::Bool,
                                              .operands = {condition.id, -1, -1},
                                              .value = *usual ? 1.0 : 0.0});
  }
  return select(presumed_.at(condition.id), x.operand(1), x.operand(2));
}

bool PresumedMasks::is_of_positions(Scalar x) {
  if (const auto known = are_of_positions_.find(x.id); known != are_of_positions_.end())
    return known->second;
  const auto find = [&] {
    if (!x.node().bound.empty() || (x.type() != Type::Int64 && x.type() != Type::Bool))
      return false;
    if (x.level() == Level::Parameters) return true;
    switch (x.node().code) {
      case Code::Element:
        if (x.node().array >= std::ssize(spec_.inputs) ||
            spec_.inputs[x.node().array].use != formulas::Use::Position)
          return false;
        positions_.push_back(x);
        return true;
      case Code::Add:
      case Code::Sub:
      case Code::Mul:
      case Code::Neg:
      case Code::Less:
      case Code::LessEqual:
      case Code::Equal:
      case Code::Select:
        return std::ranges::all_of(x.node().operands, [&](int operand) {
          return operand < 0 || is_of_positions({x.pool, operand});
        });
      default: return false;
    }
  };
  return are_of_positions_[x.id] = find();
}

void PresumedMasks::add_guard(ProgramBuilder& builder, const Lowering& formula) const {
  // Only the positions are known to rise along a tile, so all else is bounded from them.
  Bounds bounds(formula);
  for (const Scalar position : positions_) bounds.assume(position, Bounds(formula).of(position));
  for (const auto& [id, presumed] : presumed_) {
    const Interval& condition = bounds.of(presumed.operand(0));
    builder.guard_masks.fail_guard_if(presumed.node().value != 0 ? negation(condition.low)
                                                                 : condition.high);
  }
}

Scalar accumulated(Scalar sum, Scalar term) {
  const Scalar choice = term.is(Code::Neg) ? term.operand(0) : term;
  if (!choice.is(Code::Select) || !choice.operand(0).is(Code::Presumed)) return sum + term;
  const auto with = [&](size_t k) {
    return choice == term ? sum + choice.operand(k) : sum - choice.operand(k);
  };
  return select(choice.operand(0), with(1), with(2));
}

}  // namespace kernfold::ir
