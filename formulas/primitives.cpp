#include "formulas/primitives.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "base/format.hpp"
#include "formulas/integers.hpp"
#include "kernfold/error.hpp"

namespace kernfold::formulas {
namespace {

/// The scalar that `f` holds in every component, or `f` itself if there is none.
Expr narrowest(Expr f) {
  if (const auto value = f.constant()) return f.graph->constant(*value, {f.kind(), 1});
  if (f.node().op == Op::Repeat && f.operand(0).dim() == 1) return f.operand(0);
  return f;
}

/// 0*f, 0/f and f-f are exact zeros whatever f holds, which keeps derivatives short.
std::optional<Expr> identity(Fn fn, const std::vector<Expr>& x) {
  const auto is = [&](size_t k, double value) { return x[k].constant() == value; };
  Graph& graph = *x[0].graph;
  switch (fn) {
    case Fn::Add:
      if (is(0, 0)) return x[1];
      if (is(1, 0)) return x[0];
      break;
    case Fn::Sub:
      if (is(1, 0)) return x[0];
      if (is(0, 0)) return -x[1];
      if (x[0] == x[1]) return graph.constant(0, {x[0].kind(), 1});
      break;
    case Fn::Mul:
      if (is(0, 0) || is(1, 1)) return x[0];
      if (is(1, 0) || is(0, 1)) return x[1];
      if (x[0] == x[1] && x[0].kind() == Kind::Real) return square(x[0]);
      break;
    case Fn::Div:
      if (is(0, 0) || is(1, 1)) return x[0];
      break;
    case Fn::Neg:
      if (x[0].is(Fn::Neg)) return x[0].operand(0);
      break;
    case Fn::Pow:
      if (is(1, 0)) return graph.constant(1);
      if (is(1, 1)) return x[0];
      break;
    case Fn::Select:
      if (x[0].constant()) return is(0, 0) ? x[2] : x[1];
      if (x[1] == x[2]) return x[1];
      if (x[1].is_condition() && is(1, 1) && is(2, 0)) return x[0];
      break;
    default: break;
  }
  return std::nullopt;
}

// Constants are held as doubles.
constexpr double first_inexact_integer = 0x1p53;

bool compares(Fn fn) { return fn == Fn::Less || fn == Fn::LessEqual || fn == Fn::Equal; }

bool keeps_integers(Fn fn) {
  return fn == Fn::Add || fn == Fn::Sub || fn == Fn::Mul || fn == Fn::Neg || fn == Fn::Select;
}

bool is_literal(Expr f) {
  return f.constant() || (f.node().op == Op::Window && f.operand(0).constant());
}

/// What the operands are brought to. `values` leaves out the condition of a choice.
Kind common_kind(Fn fn, std::span<const Expr> values) {
  const auto all_are = [&](Kind kind) {
    return std::ranges::count(values, kind, &Expr::kind) == std::ssize(values);
  };
  if (fn == Fn::Select && all_are(Kind::Bool)) return Kind::Bool;
  if (fn == Fn::Select && all_are(Kind::Unsigned)) return Kind::Unsigned;
  return (keeps_integers(fn) || compares(fn)) && are_integers(values) ? Kind::Int : Kind::Real;
}

/// From 2^63 on, an Unsigned has the bits of a negative Int.
Expr compare_with_unsigned(Fn fn, Expr a, Expr b) {
  const auto is_huge = [](Expr f) {
    return f.kind() == Kind::Unsigned ? less(as_int(f), 0) : f.graph->truth(false);
  };
  const Expr as_signed = map(fn, {as_int(a), as_int(b)});
  return select(is_huge(a), both(is_huge(b), as_signed),
                select(is_huge(b), a.graph->truth(fn != Fn::Equal), as_signed));
}

std::optional<Expr> exact_comparison(Fn fn, Expr a, Expr b) {
  const auto is_exact = [](Expr f) { return f.kind() != Kind::Real || as_optional_integer(f); };
  if ((!is_exact(a) || !is_exact(b)) && !are_integers(std::array{a, b})) return std::nullopt;
  if (const auto first = as_optional_integer(a))
    return both(first->exists, map(fn, {first->value, b}));
  if (const auto second = as_optional_integer(b))
    return both(second->exists, map(fn, {a, second->value}));
  if (a.kind() != Kind::Unsigned && b.kind() != Kind::Unsigned) return std::nullopt;
  return compare_with_unsigned(fn, a, b);
}

}  // namespace

bool is_varying_integer(Expr f) { return is_integer(f.kind()) && !is_literal(f); }

Expr conversion(Expr f, Kind kind) {
  return f.graph->intern({.op = Op::Convert, .kind = kind, .dim = f.dim(), .operands = {f.id}});
}

Expr as_real(Expr f) {
  if (f.kind() == Kind::Real) return f;
  if (f.is_condition()) return select(f, 1, 0);
  if (const auto value = f.constant()) return f.graph->constant(*value, f.dim());
  return is_literal(f) ? with_operands(f, {as_real(f.operand(0))}) : conversion(f, Kind::Real);
}

Expr as_int(Expr f) {
  const std::optional<double> value = f.constant();
  if (value && std::abs(*value) >= first_inexact_integer) {
    throw FormulaError(
        "a literal beside an integer must be below 2^53 in size; pass a larger one as a parameter");
  }
  if (f.kind() == Kind::Int) return f;
  return value ? f.graph->constant(*value, {Kind::Int, f.dim()}) : conversion(f, Kind::Int);
}

Expr as_real(const OptionalInteger& integer) {
  return select(integer.exists, as_real(integer.value), std::numeric_limits<double>::quiet_NaN());
}

std::optional<OptionalInteger> as_optional_integer(Expr f) {
  if (!f.is(Fn::Select) || !std::isnan(f.operand(2).constant().value_or(0)) ||
      f.operand(1).node().op != Op::Convert) {
    return std::nullopt;
  }
  return OptionalInteger{f.operand(0), f.operand(1).operand(0)};
}

Expr gather(Expr table, Expr index, int64_t count) {
  const int64_t width = table.dim() / count;
  if (narrowest(table).dim() == 1) return spread(narrowest(table), width);
  if (const auto place = index.constant())
    return window(table, count, static_cast<int64_t>(*place), 1, width);
  return table.graph->intern({.op = Op::Gather,
                              .kind = table.kind(),
                              .dim = width,
                              .operands = {table.id, index.id},
                              .count = count});
}

Expr scatter(Expr value, Expr index, int64_t count) {
  const int64_t dim = checked_dim(value.dim() * count);
  if (value.constant() == 0.0) return value.graph->constant(0, {value.kind(), dim});
  return value.graph->intern({.op = Op::Scatter,
                              .kind = value.kind(),
                              .dim = dim,
                              .operands = {value.id, index.id},
                              .count = count});
}

Expr picks(Expr saved_index) {
  return saved_index.graph->intern({.op = Op::Picks,
                                    .kind = Kind::Bool,
                                    .dim = saved_index.dim(),
                                    .operands = {saved_index.id}});
}

int64_t broadcast_dim(int64_t a, int64_t b) {
  if (a != b && a != 1 && b != 1) {
    throw FormulaError(
        text("operands of dimension {} and {} do not combine: they must be equal, or one must be 1",
             a, b));
  }
  return std::max(a, b);
}

Expr spread(Expr f, int64_t dim) { return f.dim() == dim ? f : repeat(f, dim, 1); }

Expr map(Fn fn, const std::vector<Operand>& operands) {
  const auto has_graph = [](const Operand& operand) { return operand.expr.graph != nullptr; };
  Graph& graph = *std::ranges::find_if(operands, has_graph)->expr.graph;
  const bool has_integer = std::ranges::any_of(operands, [&](const Operand& operand) {
    return has_graph(operand) && is_varying_integer(operand.expr);
  });
  const auto literal = [&](double value) {
    const bool is_whole = value == std::floor(value) && std::abs(value) < first_inexact_integer;
    return graph.constant(value, {has_integer && is_whole ? Kind::Int : Kind::Real, 1});
  };
  int64_t dim = 1;
  std::vector<Expr> narrowed;
  for (const Operand& operand : operands) {
    const Expr given = has_graph(operand) ? operand.expr : literal(operand.number);
    dim = broadcast_dim(dim, given.dim());
    narrowed.push_back(narrowest(given));
  }
  if (compares(fn)) {
    if (const auto exact = exact_comparison(fn, narrowed[0], narrowed[1]))
      return spread(*exact, dim);
  }
  if (fn == Fn::Select && !narrowed[0].is_condition())
    throw InternalError("a choice is made by a number");
  const std::span numbers = std::span(narrowed).subspan(fn == Fn::Select ? 1 : 0);
  const bool stays_literal =
      keeps_integers(fn) &&
      std::ranges::count(numbers, Kind::Int, &Expr::kind) == std::ssize(numbers);
  const Kind kind = common_kind(fn, numbers);
  const bool stays_unsigned = kind == Kind::Int && are_unsigned(numbers) &&
                              (fn == Fn::Add || fn == Fn::Mul || fn == Fn::Select);
  for (Expr& number : numbers)
    number = kind == Kind::Real ? as_real(number) : kind == Kind::Int ? as_int(number) : number;

  Node node{.op = Op::Map, .kind = compares(fn) ? Kind::Bool : kind, .fn = fn};
  std::vector<double> values;
  for (const Expr narrow : narrowed) {
    node.dim = std::max(node.dim, narrow.dim());
    node.operands.push_back(narrow.id);
    if (const auto value = narrow.constant()) values.push_back(*value);
  }
  if (values.size() == operands.size())
    return graph.constant(describe(fn).evaluate(values),
                          {stays_literal ? Kind::Int : node.kind, dim});
  const std::optional<Expr> simpler = identity(fn, narrowed);
  const Expr result = simpler ? *simpler : graph.intern(std::move(node));
  return spread(stays_unsigned ? as_unsigned(result) : result, dim);
}

Expr window(Expr f, int64_t source_count, int64_t start, int64_t count, int64_t inner) {
  if (start == 0 && count == source_count) return f;
  const int64_t dim = checked_dim(f.dim() / source_count * checked_dim(count));
  if (f.constant() == 0.0 || start >= source_count || start + count <= 0) {
    return f.graph->constant(0, {f.kind(), dim});
  }
  const bool inside = start >= 0 && start + count <= source_count;
  if (inside && narrowest(f).dim() == 1) return spread(narrowest(f), dim);
  return f.graph->intern({.op = Op::Window,
                          .kind = f.kind(),
                          .dim = dim,
                          .operands = {f.id},
                          .count = count,
                          .source_count = source_count,
                          .start = start,
                          .inner = inner});
}

Expr repeat(Expr f, int64_t count, int64_t inner) {
  if (count == 1) return f;
  const int64_t dim = checked_dim(f.dim() * checked_dim(count));
  if (const auto value = f.constant()) return f.graph->constant(*value, {f.kind(), dim});
  if (narrowest(f) != f) return repeat(narrowest(f), dim, 1);
  return f.graph->intern({.op = Op::Repeat,
                          .kind = f.kind(),
                          .dim = dim,
                          .operands = {f.id},
                          .count = count,
                          .inner = inner});
}

Expr fold(Fn fn, Expr f, int64_t count, int64_t inner) {
  if (f.kind() == Kind::Unsigned) {
    // Adding 2^63 turns the order of a uint64 into that of an int64, and back.
    const auto turned = [&](Expr g) {
      if (fn == Fn::Add) return g;
      return g + conversion(f.graph->constant(0x1p31, {Kind::Int, 1}), Kind::Int) * 0x1p32;
    };
    return as_unsigned(turned(fold(fn, turned(as_int(f)), count, inner)));
  }
  if (!is_varying_integer(f)) f = as_real(f);
  if (count == 1) return f;
  const int64_t dim = f.dim() / count;
  if (const Expr scalar = narrowest(f); scalar.dim() == 1) {
    return spread(fn == Fn::Add ? scalar * static_cast<double>(count) : scalar, dim);
  }
  return f.graph->intern({.op = Op::Fold,
                          .kind = f.kind(),
                          .dim = dim,
                          .operands = {f.id},
                          .fn = fn,
                          .count = count,
                          .inner = inner});
}

Expr permute(Expr f, const std::vector<int64_t>& shape, const std::vector<int64_t>& order) {
  std::vector<int64_t> moving = order;
  std::erase_if(moving, [&](int64_t axis) { return shape[axis] == 1; });
  if (std::ranges::is_sorted(moving) || narrowest(f).dim() == 1) return f;
  return f.graph->intern({.op = Op::Permute,
                          .kind = f.kind(),
                          .dim = f.dim(),
                          .operands = {f.id},
                          .shape = shape,
                          .order = order});
}

Expr recurrence(Expr body, const std::vector<Expr>& inputs, const std::vector<int64_t>& lags) {
  Node node{.op = Op::Recurrence, .lags = lags, .body = body.id};
  for (const Expr input : inputs) {
    node.dim = broadcast_dim(node.dim, input.dim());
    node.operands.push_back(input.id);
  }
  return body.graph->intern(std::move(node));
}

Expr with_operands(Expr f, const std::vector<Expr>& operands) {
  const Node& node = f.node();
  if (node.op == Op::Map) return spread(map(node.fn, {operands.begin(), operands.end()}), node.dim);
  const Expr first = spread(operands.front(), f.operand(0).dim());
  switch (node.op) {
    case Op::Window: return window(first, node.source_count, node.start, node.count, node.inner);
    case Op::Repeat: return repeat(first, node.count, node.inner);
    case Op::Fold: return fold(node.fn, first, node.count, node.inner);
    case Op::Permute: return permute(first, node.shape, node.order);
    case Op::Gather: return gather(first, operands[1], node.count);
    case Op::Scatter: return scatter(first, operands[1], node.count);
    case Op::Recurrence: return recurrence({f.graph, node.body}, operands, node.lags);
    default: throw InternalError("this node's operands cannot be replaced");
  }
}

}  // namespace kernfold::formulas
