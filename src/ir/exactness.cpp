#include "ir/exactness.hpp"

#include <algorithm>
#include <cmath>
#include <ranges>

namespace kernfold::ir {
namespace {

using formulas::Fn;
using formulas::Node;
using formulas::NodeId;
using formulas::Op;

/// An error of one ulp is harmless except before a step, as in Floor(x/y), or at the edge of a
/// domain, as in Sqrt(1 - x/y).
Exactness exactness_of_operands(const formulas::Graph& graph, const Node& node,
                                Exactness required) {
  if (node.op == Op::Search || node.op == Op::Convert) return Exactness::Exact;
  if (node.op != Op::Map) return required;
  const auto is = [&](std::initializer_list<Fn> fns) {
    return std::ranges::count(fns, node.fn) > 0;
  };
  const Node& last = graph[node.operands.back()];
  const bool has_variable_exponent = node.fn == Fn::Pow && last.op != Op::Constant;
  const bool is_root = node.fn == Fn::Pow && last.value() != std::floor(last.value());
  if (required == Exactness::Sign && is({Fn::Add, Fn::Sub})) return Exactness::Exact;
  if (has_variable_exponent || is({Fn::Less, Fn::LessEqual, Fn::Equal, Fn::Floor, Fn::Ceil,
                                   Fn::Round, Fn::Remainder, Fn::Asin, Fn::Acos, Fn::Log1p})) {
    return Exactness::Exact;
  }
  if (is_root || is({Fn::Sqrt, Fn::Rsqrt, Fn::Log, Fn::XLogX}))
    return std::max(required, Exactness::Sign);
  return required;
}

}  // namespace

std::vector<Exactness> required_exactness(const KernelSpec& spec, bool ties_count) {
  const formulas::Graph& graph = *spec.graph;
  std::vector<Exactness> exactness(graph.size(), Exactness::None);
  std::vector<bool> is_settled(graph.size());
  const auto settle = [&](const std::vector<NodeId>& nodes) {
    for (const NodeId id : std::views::reverse(nodes)) {
      const Exactness required = exactness_of_operands(graph, graph[id], exactness[id]);
      for (const NodeId operand : graph[id].operands) {
        if (!is_settled[operand]) exactness[operand] = std::max(exactness[operand], required);
      }
    }
    for (const NodeId id : nodes) is_settled[id] = true;
  };
  if (spec.root != nullptr) {
    // Selecting compares values, and a product tests them for 0.
    const formulas::Family family = spec.root->family;
    if ((family == formulas::Family::Extreme && ties_count) || family == formulas::Family::Product)
      exactness[spec.root->value] = Exactness::Exact;
    settle(graph.reachable(spec.root->roots()));
  }
  settle(spec.nodes());
  return exactness;
}

}  // namespace kernfold::ir
