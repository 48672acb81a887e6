#include "formulas/rewriting.hpp"

#include <algorithm>
#include <array>
#include <map>
#include <set>

#include "formulas/primitives.hpp"

namespace kernfold::formulas {

bool is_entered(Expr f) {
  const auto is = [&](Fn fn) { return f.is(fn); };
  return f.kind() == Kind::Real && f.node().op != Op::Derivative && f.node().op != Op::Convert &&
         std::ranges::none_of(std::array{Fn::Frozen, Fn::ModulusScale, Fn::Floor, Fn::Ceil,
                                         Fn::Round, Fn::Remainder},
                              is);
}

std::vector<Expr> smooth_parts(const std::vector<Expr>& formulas) {
  std::set<NodeId> seen;
  std::vector<Expr> found;
  const auto visit = [&](Expr f) {
    if (seen.insert(f.id).second) found.push_back(f);
  };
  for (const Expr f : formulas) visit(f);
  for (size_t next = 0; next != found.size();) {
    const Expr f = found[next++];
    if (!is_entered(f)) continue;
    for (const Expr operand : f.operands()) visit(operand);
  }
  std::ranges::sort(found, {}, &Expr::id);
  return found;
}

std::vector<Expr> rewritten(const std::vector<Expr>& formulas, const Rewrite& rewrite) {
  std::map<NodeId, Expr> replaced;
  const auto replacements = [&](std::vector<Expr> nodes) {
    for (Expr& f : nodes) f = replaced.at(f.id);
    return nodes;
  };
  for (const Expr f : smooth_parts(formulas)) {
    const std::vector<Expr> operands = is_entered(f) ? replacements(f.operands()) : f.operands();
    replaced[f.id] = rewrite(f, operands == f.operands() ? f : with_operands(f, operands));
  }
  return replacements(formulas);
}

}  // namespace kernfold::formulas
