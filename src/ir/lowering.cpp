#include "ir/lowering.hpp"

#include <algorithm>
#include <limits>
#include <ranges>

#include "ir/complex_results.hpp"
#include "ir/factors.hpp"
#include "ir/scalar_math.hpp"
#include "kernfold/error.hpp"

namespace kernfold::ir {
namespace {

using formulas::Fn;
using formulas::Kind;
using formulas::Node;
using formulas::NodeId;
using formulas::Op;

/// Whether `position`, which can be inside, is within 0 to count - 1.
Scalar is_inside(ScalarPool& pool, const Index& position, int64_t count) {
  const Scalar value = position.scalar(pool);
  Scalar inside = pool.constant(Type::Bool, 1);
  if (position.lowest() < 0) inside = less_equal(pool.integer(0), value);
  if (position.highest() >= count) inside = both(inside, less(value, pool.integer(count)));
  return inside;
}

template <typename Real>
double limit_of(formulas::Limit which) {
  using Limits = std::numeric_limits<Real>;
  return which == formulas::Limit::Epsilon ? Limits::epsilon() : Limits::min();
}

bool is_outside(const Index& position, int64_t count) {
  return position.highest() < 0 || position.lowest() >= count;
}

/// `position` where it is inside, and 0 elsewhere, so that reading there is always safe.
Index kept_inside(ScalarPool& pool, const Index& position, int64_t count) {
  const Scalar inside = is_inside(pool, position, count);
  if (inside.constant()) return position;
  return {select(inside, position.scalar(pool), pool.integer(0)), count};
}

/// Whether `result`, which is `fn` of the operands, is other than plain arithmetic or a call.
bool hides_function(Scalar result, Fn fn, const std::vector<Scalar>& operands) {
  const auto is_earlier = [&](Scalar operand) { return operand.id < result.id; };
  if (result.is(Code::Call) || result.is(Code::Div) || !std::ranges::all_of(operands, is_earlier))
    return false;
  if (fn == Fn::Div) return operands[1].level() != Level::Parameters;
  if (fn == Fn::Pow) return operands[1].constant().value_or(0) < 0;
  return formulas::describe(fn).intervals.trend != formulas::IntervalRule::Trend::Arithmetic;
}

}  // namespace

Lowering::Lowering(const KernelSpec& spec, ProgramBuilder& builder, std::optional<Type> real)
    : spec_(spec),
      graph_(*spec.graph),
      builder_(builder),
      pool_(builder.pool()),
      real_(real.value_or(spec.numerics.real())),
      exactness_(required_exactness(spec, true)),
      facts_(graph_.size()) {
  if (spec.root != nullptr) {
    find_levels(graph_.reachable(spec.root->roots()));
    is_complex_sum_ = spec.root->family == formulas::Family::Sum &&
                      keeps_exponentials_whole(graph_, spec.root->value);
  }
  find_levels(spec.nodes());
}

void Lowering::find_levels(const std::vector<NodeId>& nodes) {
  for (const NodeId id : nodes) {
    const Node& node = graph_[id];
    Level& level = facts_[id].level;
    if (node.op == Op::Picks) level = Level::Pair;
    if (node.op == Op::Variable) level = level_of(spec_.scope_of_slot.at(node.slot));
    for (const NodeId operand : node.operands) level = level | facts_[operand].level;
  }
}

Type Lowering::type_of(const Node& node) const {
  return node.kind == Kind::Real ? real_ : node.kind == Kind::Bool ? Type::Bool : Type::Int64;
}

bool Lowering::may_approximate(NodeId id) const {
  return spec_.numerics.fast_math && exactness_[id] != Exactness::Exact &&
         !is_integer(graph_[id].kind);
}

/// Whether to compute a vector once into memory, instead of again wherever it is read.
bool Lowering::needs_table(NodeId id, const Index& index) {
  // Shifted reads of shifted reads would otherwise multiply at each step of a recursion.
  constexpr int most_evaluations = 4;
  const Node& node = graph_[id];
  if (node.dim == 1) return false;
  switch (node.op) {
    case Op::Fold: return !builder_.unrolls(node.dim * node.count);
    case Op::Recurrence: return !builder_.unrolls(node.dim) || !index.is_constant();
    case Op::Map:
      return !index.is_constant() && ++facts_[id].evaluations_in_loops > most_evaluations;
    default: return false;
  }
}

Scalar Lowering::component(NodeId id, const Index& index) {
  const std::pair key{id, graph_[id].dim == 1 ? Index() : index};
  if (const auto known = components_.find(key); known != components_.end()) return known->second;
  const Scalar value =
      needs_table(id, key.second) ? from_table(id, key.second) : compute(id, key.second);
  return components_[key] = masks_ != nullptr ? masks_->rewrite(value) : value;
}

Scalar Lowering::unhoisted_component(NodeId id, const Index& index) {
  hoists_rows_ = false;
  const Scalar value = component(id, index);
  hoists_rows_ = true;
  return value;
}

/// A long vector of the row's is hoisted in a table, where neighbouring rows lie side by side.
Scalar Lowering::operand(NodeId user, size_t k, const Index& index) {
  constexpr int64_t longest_derived_table = 4096;
  const NodeId id = graph_[user].operands[k];
  const Node& node = graph_[id];
  const bool read_for_each_pair = facts_[user].level == Level::Pair ||
                                  (graph_[user].op != Op::Map && graph_[user].op != Op::Fold);
  const bool worth_keeping =
      node.op == Op::Variable || (node.op == Op::Map && node.dim <= longest_derived_table);
  if (spec_.reduces && hoists_rows_ && read_for_each_pair && worth_keeping &&
      facts_[id].level == Level::Row && node.dim > 1 && !index.is_constant()) {
    return from_table(id, index);
  }
  return component(id, index);
}

Scalar Lowering::from_table(NodeId id, const Index& index) {
  if (!tables_.contains(id)) {
    const Node& node = graph_[id];
    const Scalar counter = pool_.fresh_bound(Type::Int32, Level::Parameters);
    const bool backwards = node.op == Op::Recurrence && node.lags.front() < 0;
    const Scalar position = backwards ? pool_.integer(node.dim - 1) - counter : counter;
    const Index at(position, node.dim);
    const Scalar value = node.op == Op::Recurrence ? recurrence(id, at, counter) : compute(id, at);
    // Memory holds a condition as a number.
    const Scalar stored = node.kind == Kind::Bool ? convert(value, real_) : value;
    tables_[id] = pool_.intern({.code = Code::Table,
                                .type = stored.type(),
                                .operands = {counter.id, position.id, stored.id},
                                .value = static_cast<double>(node.dim)});
  }
  return convert(operation(Code::Read, tables_.at(id), index.scalar(pool_)), type_of(graph_[id]));
}

Scalar Lowering::compute(NodeId id, const Index& index) {
  const Node& node = graph_[id];
  switch (node.op) {
    case Op::Constant: return pool_.constant(type_of(node), node.value());
    case Op::Limit: {
      const auto which = static_cast<formulas::Limit>(node.slot);
      return pool_.constant(real_, spec_.numerics.real() == Type::Float32
                                       ? limit_of<float>(which)
                                       : limit_of<double>(which));
    }
    case Op::Derivative: return operand(id, 0, index);
    case Op::Iota: return convert(index.scalar(pool_), real_);
    case Op::Variable:
      return convert(builder_.input(spec_.input_of_slot.at(node.slot), index.scalar(pool_)),
                     type_of(node));
    case Op::Picks: {
      const Scalar picked = component(node.operands[0], index);
      const Scalar other =
          builder_.position(picked.level() == Level::Row ? Scope::Column : Scope::Row);
      return equal(picked, other);
    }
    case Op::Map: return map(id, index);
    case Op::Repeat: {
      const auto [slice, inner] = index.split(pool_, node.inner);
      return operand(id, 0, slice.split(pool_, node.count).first * node.inner + inner);
    }
    case Op::Window: return window(id, index);
    case Op::Permute: return permute(id, index);
    case Op::Fold: return fold(id, index);
    case Op::Recurrence: return recurrence(id, index, {});
    case Op::Convert: return conversion(id, index);
    case Op::Gather: return operand(id, 0, place(node.operands[1], node.count) * node.dim + index);
    case Op::Scatter: return scatter(id, index);
    case Op::Search: return search(id, index);
    case Op::Placeholder: break;
  }
  throw InternalError("a placeholder is left in a formula");
}

Scalar Lowering::map(NodeId id, const Index& index) {
  const Node& node = graph_[id];
  std::vector<Scalar> operands;
  operands.reserve(node.operands.size());
  for (size_t k = 0; k < node.operands.size(); ++k) operands.push_back(operand(id, k, index));
  const bool is_rough =
      is_complex_sum_ && may_approximate(id) && (node.fn == Fn::ExpCos || node.fn == Fn::ExpSin);
  const Scalar result = is_rough ? rough_exponential(node.fn, operands[0], operands[1])
                                 : apply(node.fn, operands, may_approximate(id));
  if (spec_.skips && result.level() == Level::Pair) {
    // Its users may take the sign off.
    const Scalar whole = result.is(Code::Neg) ? result.operand(0) : result;
    if (hides_function(whole, node.fn, operands))
      functions_.try_emplace(whole.id, Function{node.fn, operands, whole != result});
  }
  return result;
}

const Lowering::Function* Lowering::function_behind(Scalar x) const {
  const auto found = functions_.find(x.id);
  return found == functions_.end() ? nullptr : &found->second;
}

Lowering::Function Lowering::Function::of_call(Scalar call) {
  Function function{call.node().fn, {call.operand(0)}};
  if (call.node().operands[1] >= 0) function.operands.push_back(call.operand(1));
  return function;
}

Scalar Lowering::window(NodeId id, const Index& index) {
  const Node& node = graph_[id];
  const auto [slice, inner] = index.split(pool_, node.inner);
  const auto [outer, middle] = slice.split(pool_, node.count);
  const Index position = middle + node.start;
  const Scalar zero = pool_.constant(type_of(node), 0);
  if (is_outside(position, node.source_count)) return zero;
  const Index source = outer * node.source_count + kept_inside(pool_, position, node.source_count);
  return select(is_inside(pool_, position, node.source_count),
                operand(id, 0, source * node.inner + inner), zero);
}

Scalar Lowering::permute(NodeId id, const Index& index) {
  const Node& node = graph_[id];
  Index rest = index;
  Index source;
  for (const int64_t axis : std::views::reverse(node.order)) {
    int64_t stride = 1;
    for (const int64_t size : node.shape | std::views::drop(axis + 1)) stride *= size;
    const auto [quotient, coordinate] = rest.split(pool_, node.shape[axis]);
    source = source + coordinate * stride;
    rest = quotient;
  }
  return operand(id, 0, source);
}

Scalar Lowering::fold(NodeId id, const Index& index) {
  const Node& node = graph_[id];
  const std::pair<Index, Index> outer_and_inner = index.split(pool_, node.inner);
  const auto term = [&](const Index& middle) {
    return operand(
        id, 0, (outer_and_inner.first * node.count + middle) * node.inner + outer_and_inner.second);
  };
  if (builder_.unrolls(node.dim * node.count)) {
    Scalar total = term(0);
    for (int64_t k = 1; k < node.count; ++k)
      total = apply(node.fn, std::array{total, term(k)}, false);
    return total;
  }
  const Scalar counter = pool_.fresh_bound(Type::Int32, Level::Parameters);
  return ir::fold(node.fn, counter, node.count, term({counter, node.count}));
}

Scalar Lowering::recurrence(NodeId id, const Index& index, Scalar counter) {
  const Node& node = graph_[id];
  const Scalar zero = pool_.constant(real_, 0);
  std::vector<Scalar> inputs;
  Level level = Level::Parameters;
  for (size_t k = 0; k < node.operands.size(); ++k) {
    level = level | inputs.emplace_back(operand(id, k, index)).level();
  }
  for (const int64_t lag : node.lags) {
    const Index position = index + -lag;
    if (is_outside(position, node.dim)) {
      inputs.push_back(zero);
    } else if (counter.pool == nullptr) {
      inputs.push_back(component(id, position));
    } else {
      const Scalar safe = kept_inside(pool_, position, node.dim).scalar(pool_);
      const Scalar earlier = pool_.intern({.code = Code::Earlier,
                                           .type = real_,
                                           .operands = {counter.id, safe.id, -1},
                                           .level = level});
      inputs.push_back(select(is_inside(pool_, position, node.dim), earlier, zero));
    }
  }

  std::map<NodeId, Scalar> values;
  for (const NodeId step : graph_.reachable({&node.body, 1})) {
    const Node& part = graph_[step];
    std::vector<Scalar> operands;
    operands.reserve(part.operands.size());
    for (const NodeId operand : part.operands) operands.push_back(values.at(operand));
    values[step] = part.op == Op::Placeholder ? inputs[part.slot]
                   : part.op == Op::Map       ? apply(part.fn, operands, false)
                                              : pool_.constant(type_of(part), part.value());
  }
  return values.at(node.body);
}

}  // namespace kernfold::ir
