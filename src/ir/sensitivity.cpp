#include "ir/sensitivity.hpp"

#include <algorithm>
#include <cmath>
#include <map>

#include "ir/factors.hpp"

namespace kernfold::ir {
namespace {

using formulas::Fn;
using formulas::Node;
using formulas::NodeId;
using formulas::Op;
using Bound = std::optional<Scalar>;

Bound sum(Bound a, Bound b) { return a && b ? Bound(*a + *b) : std::nullopt; }
Bound product(Bound a, Bound b) { return a && b ? Bound(*a * *b) : std::nullopt; }
Bound larger(Bound a, Bound b) {
  if (!a || !b) return std::nullopt;
  return *a == *b ? *a : -minimum(-*a, -*b);
}

/// Bounds on how fast a node changes with the value, in all its components.
struct Slopes {
  Bound absolute;
  /// As a share of the node's size. For a sum that is of its parts' sizes, as its own rounding is.
  Bound relative;
};

class Analysis {
 public:
  Analysis(const KernelSpec& spec, Lowering& formula, Scalar zero, const std::set<NodeId>& nodes)
      : graph_(*spec.graph), formula_(formula), zero_(zero) {
    for (const NodeId id : spec.nodes()) {
      const auto varies = [&](NodeId operand) { return slopes_.contains(operand); };
      if (nodes.contains(id)) {
        slopes_[id] = {zero.like(1), std::nullopt};
      } else if (std::ranges::any_of(graph_[id].operands, varies)) {
        slopes_[id] = from_operands(graph_[id]);
      }
    }
  }

  Slopes of(NodeId id) const {
    return slopes_.contains(id) ? slopes_.at(id) : Slopes{zero_, zero_};
  }

 private:
  /// Of a scalar that depends on the parameters alone.
  Bound size_of(NodeId id) const {
    const Node& node = graph_[id];
    if (node.op == Op::Constant) return zero_.like(std::abs(node.value()));
    if (node.dim != 1 || node.kind != formulas::Kind::Real ||
        formula_.level(id) != Level::Parameters)
      return std::nullopt;
    return call(Fn::Abs, formula_.component(id, {}));
  }
  Bound inverse_size_of(NodeId id) const {
    const Bound size = size_of(id);
    return size ? Bound(operation(Code::Div, zero_.like(1), *size)) : std::nullopt;
  }

  Slopes from_operands(const Node& node) const {
    const NodeId first = node.operands.front();
    const NodeId last = node.operands.back();
    if (node.op == Op::Window || node.op == Op::Repeat || node.op == Op::Permute ||
        node.op == Op::Derivative) {
      return of(first);
    }
    if (node.op == Op::Fold && node.fn == Fn::Add) return {std::nullopt, of(first).relative};
    if (node.op != Op::Map) return {};
    const Slopes a = of(first);
    const Slopes b = of(last);
    switch (node.fn) {
      case Fn::Neg:
      case Fn::Frozen:
      case Fn::Rounded: return a;
      case Fn::Add:
      case Fn::Sub: {
        const Bound absolute = sum(a.absolute, b.absolute);
        const Bound relative = larger(a.relative, b.relative);
        const NodeId other = slopes_.contains(first) ? last : first;
        return {absolute, relative ? relative : product(absolute, inverse_size_of(other))};
      }
      case Fn::Mul:
        return {slopes_.contains(first) ? product(a.absolute, size_of(last))
                                        : product(b.absolute, size_of(first)),
                sum(a.relative, b.relative)};
      case Fn::Div:
        return {product(a.absolute, inverse_size_of(last)), sum(a.relative, b.relative)};
      case Fn::Exp: return {std::nullopt, a.absolute};
      case Fn::Log: return {a.relative, std::nullopt};
      case Fn::Sqrt:
      case Fn::Rsqrt: return {std::nullopt, product(a.relative, zero_.like(0.5))};
      case Fn::Pow: return {std::nullopt, product(a.relative, size_of(last))};
      case Fn::Select: {
        // An error could change the branch.
        if (slopes_.contains(first)) return {};
        const Slopes chosen = of(node.operands[1]);
        return {larger(chosen.absolute, b.absolute), larger(chosen.relative, b.relative)};
      }
      default: return {};
    }
  }

  const formulas::Graph& graph_;
  Lowering& formula_;
  Scalar zero_;
  std::map<NodeId, Slopes> slopes_;  // of the nodes that depend on the value
};

}  // namespace

std::optional<Scalar> sensitivity(const KernelSpec& spec, Lowering& formula, ScalarPool& pool,
                                  const std::set<NodeId>& nodes) {
  const Scalar zero = pool.constant(spec.numerics.real(), 0);
  const Analysis analysis(spec, formula, zero, nodes);
  Bound bound = zero;
  for (const formulas::Term& term : spec.terms) {
    if (term.family == formulas::Family::Sum) {
      bound = larger(bound, analysis.of(term.value).relative);
    } else if (term.family == formulas::Family::Exponential) {
      bound =
          larger(bound, sum(analysis.of(term.value).absolute, analysis.of(term.weight).relative));
    } else {
      return std::nullopt;
    }
  }
  return bound;
}

std::optional<Scalar> clearance(const KernelSpec& spec, Lowering& formula, Scalar value,
                                const std::set<NodeId>& nodes) {
  const formulas::Graph& graph = *spec.graph;
  const auto is = [&](NodeId id, Op op, Fn fn) { return graph[id].op == op && graph[id].fn == fn; };
  for (const NodeId id : spec.nodes()) {
    if (!is(id, Op::Map, Fn::Sub)) continue;
    const NodeId first = graph[id].operands[0];
    const NodeId second = graph[id].operands[1];
    if (!is(first, Op::Map, Fn::Rounded) || !is(second, Op::Map, Fn::Rounded)) continue;
    const NodeId other = graph[second].operands[0];
    if (!nodes.contains(graph[first].operands[0]) || !is(other, Op::Fold, Fn::Add) ||
        graph[other].dim != 1 || formula.level(other) == Level::Pair) {
      continue;
    }
    const int64_t length = graph[other].count;
    const Scalar k = value.pool->fresh_bound(Type::Int32, Level::Parameters);
    const Scalar term = formula.unhoisted_component(graph[other].operands[0], {k, length});
    const double thirty_two_ulp = value.type() == Type::Float64 ? 0x1p-47 : 0x1p-18;
    const Scalar margin =
        fold(Fn::Add, k, length, call(Fn::Abs, term)) * value.like(thirty_two_ulp);
    const Scalar gap = call(Fn::Abs, value - formula.component(second, {}));
    return select(less(gap, margin), value.like(-1), value.like(0));
  }
  return std::nullopt;
}

}  // namespace kernfold::ir
