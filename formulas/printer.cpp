#include "formulas/printer.hpp"

#include <map>

#include "base/fork_safety.hpp"
#include "base/format.hpp"

namespace kernfold::formulas {
namespace {

std::string spell(const Node& node, const std::vector<std::string>& operands,
                  const std::vector<std::string>& names) {
  const auto& symbols = once([] {
    return std::map<Fn, std::string_view>{{Fn::Add, "+"},       {Fn::Sub, "-"},  {Fn::Mul, "*"},
                                          {Fn::Div, "/"},       {Fn::Pow, "**"}, {Fn::Less, "<"},
                                          {Fn::LessEqual, "<="}};
  });
  switch (node.op) {
    case Op::Constant:
      return node.dim == 1 ? text("{}", node.value())
                           : text("SumT({}, {})", node.value(), node.dim);
    case Op::Limit:
      return static_cast<Limit>(node.slot) == Limit::Epsilon ? "epsilon" : "least_normal";
    case Op::Derivative: return operands[0];
    case Op::Variable: return names[node.slot];
    case Op::Picks: return text("Picks({})", operands[0]);
    case Op::Iota: return text("Iota({})", node.dim);
    case Op::Placeholder: return text("_{}", node.slot);
    case Op::Map:
      if (symbols.contains(node.fn)) {
        return text("({} {} {})", operands[0], symbols.at(node.fn), operands[1]);
      }
      return text("{}({})", describe(node.fn).name, join(operands));
    case Op::Window:
      return text("Window({}, {}:{} of {})", operands[0], node.start, node.start + node.count,
                  node.source_count);
    case Op::Repeat: return text("Repeat({}, {})", operands[0], node.count);
    case Op::Fold:
      return text("{}({}{})", node.fn == Fn::Add ? "Sum" : "Min", operands[0],
                  node.dim == 1 ? "" : text(", over {}", node.count));
    case Op::Permute:
      return text("Permute({}, [{}], [{}])", operands[0], join(node.shape), join(node.order));
    case Op::Recurrence: return text("Recurrence({}, lags [{}])", join(operands), join(node.lags));
    case Op::Convert: return text("{}({})", node.kind == Kind::Real ? "Real" : "Int", operands[0]);
    case Op::Gather: return text("Gather({})", join(operands));
    case Op::Scatter: return text("Scatter({}, of {})", join(operands), node.count);
    case Op::Search: return text("Search({})", join(operands));
  }
  return {};
}

}  // namespace

std::string to_text(const Graph& graph, NodeId root, const std::vector<std::string>& names) {
  constexpr size_t longest_inline = 80;
  const std::vector<NodeId> order = graph.reachable({&root, 1});
  std::map<NodeId, int> uses;
  for (const NodeId id : order) {
    for (const NodeId operand : graph[id].operands) ++uses[operand];
  }
  std::map<NodeId, std::string> spelt;
  std::string definitions;
  int defined = 0;
  for (const NodeId id : order) {
    std::vector<std::string> operands;
    for (const NodeId operand : graph[id].operands) operands.push_back(spelt.at(operand));
    std::string& spelling = spelt[id] = spell(graph[id], operands, names);
    if (id != root && !operands.empty() && (uses[id] > 1 || spelling.size() > longest_inline)) {
      definitions += text("${} = {}\n", ++defined, spelling);
      spelling = text("${}", defined);
    }
  }
  return definitions + spelt.at(root);
}

}  // namespace kernfold::formulas
