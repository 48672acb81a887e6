// Operators that keep integers whole.
#include "formulas/integers.hpp"

#include <algorithm>
#include <array>
#include <set>

#include "formulas/definitions.hpp"

namespace kernfold::formulas {
namespace {

/// Whether it is made of conditions, as 0 and 1, by sums, differences, products and choices.
bool is_count(Expr root) {
  std::set<NodeId> seen;
  for (std::vector pending{root}; !pending.empty();) {
    const Expr f = pending.back();
    pending.pop_back();
    if (f.is_condition() || !seen.insert(f.id).second) continue;
    const Node& node = f.node();
    const bool is_truth = f != root && (f.constant() == 0.0 || f.constant() == 1.0);
    const bool moves = node.op == Op::Window || node.op == Op::Repeat;
    const bool adds = f.is(Fn::Add) || f.is(Fn::Sub) || (node.op == Op::Fold && node.fn == Fn::Add);
    if (!is_truth && !moves && !adds && !f.is(Fn::Neg) && !f.is(Fn::Mul) && !f.is(Fn::Select))
      return false;
    for (const Expr operand : f.operands()) pending.push_back(operand);
  }
  return std::ranges::any_of(seen, [&](NodeId id) { return Expr{root.graph, id}.is(Fn::Select); });
}

bool is_never_negative(Expr f) {
  if (f.kind() != Kind::Int) return true;
  const Expr literal = f.node().op == Op::Window ? f.operand(0) : f;
  return literal.constant().value_or(-1) >= 0;
}

/// Arithmetic on literals alone would be real.
Expr varying(Expr f) { return is_varying_integer(f) ? f : conversion(as_int(f), Kind::Int); }

Expr is_negative(Expr f) { return is_never_negative(f) ? f.graph->truth(false) : less(f, 0); }

/// Every machine divides the bits of both as those of a uint64. `g` is not 0.
Expr whole_quotient(Expr f, Expr g) {
  return f.graph->intern({.op = Op::Map,
                          .kind = Kind::Int,
                          .dim = broadcast_dim(f.dim(), g.dim()),
                          .operands = {f.id, g.id},
                          .fn = Fn::Div});
}

/// The bits of the quotient, rounded down; or 0 where `g` is.
Expr rounded_down(Expr f, Expr g) {
  const auto size_of = [](Expr h) {
    return select(is_negative(h), -as_int(varying(h)), as_int(varying(h)));
  };
  const Expr is_zero = equal(g, 0);
  const Expr are_opposed = select(is_negative(g), less(0, f), is_negative(f));
  const Expr dividend = select(are_opposed, size_of(f) - 1, size_of(f));
  const Expr size = whole_quotient(dividend, select(is_zero, 1, size_of(g)));
  return select(is_zero, 0, select(are_opposed, -1 - size, size));
}

}  // namespace

bool are_integers(std::span<const Expr> operands) {
  const auto is_whole = [](Expr f) { return f.kind() != Kind::Real || is_count(f); };
  return std::ranges::any_of(operands, is_varying_integer) &&
         std::ranges::all_of(operands, is_whole);
}

bool are_unsigned(std::span<const Expr> operands) {
  return std::ranges::count(operands, Kind::Unsigned, &Expr::kind) > 0 &&
         std::ranges::all_of(operands,
                             [](Expr f) { return f.kind() != Kind::Real && is_never_negative(f); });
}

Expr as_unsigned(Expr f) {
  return f.kind() == Kind::Unsigned ? f : conversion(as_int(f), Kind::Unsigned);
}

Expr reversed(Expr f) {
  if (!is_varying_integer(f)) return -as_real(f);
  return f.kind() == Kind::Unsigned ? as_unsigned(-1 - f) : -1 - f;
}

Expr absolute(Expr f) {
  if (!is_varying_integer(f)) return abs(f);
  return f.kind() == Kind::Unsigned ? f : select(less(f, 0), -f, f);
}

Expr least(Expr f, Expr g) {
  return are_integers(std::array{f, g}) ? select(less(g, f), g, f) : map(Fn::Minimum, {f, g});
}

Expr greatest(Expr f, Expr g) {
  if (!are_integers(std::array{f, g})) return maximum(as_real(f), as_real(g));
  const Expr larger = select(less(f, g), g, f);
  return f.kind() == Kind::Unsigned || g.kind() == Kind::Unsigned ? as_unsigned(larger) : larger;
}

Expr greatest_component(Expr f) { return reversed(smallest(reversed(f))); }

Expr clamped(Expr f, Expr low, Expr high) {
  if (!are_integers(std::array{f, low, high}))
    return clamp(as_real(f), as_real(low), as_real(high));
  return select(less(f, low), low, select(less(high, f), high, f));
}

Expr floor_quotient(Expr f, Expr g) {
  if (!are_integers(std::array{f, g}) || g.constant() == 0.0)
    return map(Fn::Floor, {quotient(as_real(f), as_real(g))});
  if (f.kind() == Kind::Real) f = as_int(f);
  if (g.kind() == Kind::Real) g = as_int(g);
  const Expr bits = rounded_down(f, g);
  return are_unsigned(std::array{f, g}) ? as_unsigned(bits) : bits;
}

Expr remainder(Expr f, Expr g, Expr offset) {
  if (!are_integers(std::array{f, g, offset}) || g.constant() == 0.0)
    return modulo(as_real(f), as_real(g), as_real(offset));
  if (g.kind() == Kind::Real) g = as_int(g);
  const auto rest_of = [&](Expr h) {
    if (h.kind() == Kind::Real) h = as_int(h);
    const Expr rest = h - g * rounded_down(h, g);
    return g.kind() == Kind::Unsigned ? as_unsigned(rest) : rest;
  };
  Expr result = rest_of(f);
  if (offset.constant() != 0.0) {
    // The offset comes off the remainder, as f - offset may overflow.
    const Expr start = rest_of(offset);
    const Expr wraps = select(is_negative(g), less(start, result), less(result, start));
    const Expr excess = result - start;
    result = offset + select(wraps, excess + g, excess);
  }
  result = select(equal(g, 0), 0, result);
  const bool is_unsigned = g.kind() == Kind::Unsigned && are_unsigned(std::array{g, offset});
  return is_unsigned ? as_unsigned(result) : result;
}

}  // namespace kernfold::formulas
