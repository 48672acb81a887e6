// Builders for the graph's nodes. They check dimensions, throwing FormulaError, and apply the
// identities that keep derivatives small. Rewrites for speed come later, on scalar code.
//
// The kind of a result follows from the kinds of the operands alone, whichever identity applies:
// comparisons give conditions, and a choice between conditions or a rearrangement of one is a
// condition. Sums, differences, products and choices are integers if some operand is an integer
// that varies, and none is real. All else is real. A condition counts as 0 or 1 where a number is
// needed.
#pragma once

#include <vector>

#include "formulas/graph.hpp"

namespace kernfold::formulas {

/// An expression or a number, so that definitions can be written as `1 - x * x`.
struct Operand {
  Operand(Expr expression) : expr(expression) {}
  Operand(double value) : number(value) {}
  Expr expr;
  double number = 0;
};

/// At least one operand must be an expression.
Expr map(Fn fn, const std::vector<Operand>& operands);
Expr window(Expr f, int64_t source_count, int64_t start, int64_t count, int64_t inner = 1);
Expr repeat(Expr f, int64_t count, int64_t inner);
Expr fold(Fn fn, Expr f, int64_t count, int64_t inner = 1);
Expr permute(Expr f, const std::vector<int64_t>& shape, const std::vector<int64_t>& order);
/// In `body`, placeholders 0, 1, ... stand for the inputs and then for the lagged results.
Expr recurrence(Expr body, const std::vector<Expr>& inputs, const std::vector<int64_t>& lags);

/// Whether the components of a saved index are the pair's other index.
Expr picks(Expr saved_index);

/// The operation of `f` on other operands, each of the dimension of the one it replaces, or 1.
Expr with_operands(Expr f, const std::vector<Expr>& operands);

/// `index` is an Int from 0 to count - 1.
Expr gather(Expr table, Expr index, int64_t count);
Expr scatter(Expr value, Expr index, int64_t count);

/// Not an integer literal, which takes the kind of what it meets.
bool is_varying_integer(Expr f);
/// The bare node, even of a literal.
Expr conversion(Expr f, Kind kind);
Expr as_real(Expr f);
/// A real must be whole, and within range.
Expr as_int(Expr f);

/// An integer as a real number, which is NaN where it does not exist.
struct OptionalInteger {
  Expr exists;
  Expr value;
};
Expr as_real(const OptionalInteger& integer);
/// The reverse, with which comparisons and lookups stay exact.
std::optional<OptionalInteger> as_optional_integer(Expr f);

/// `f`, which has dimension 1 or `dim`, as a vector of dimension `dim`.
Expr spread(Expr f, int64_t dim);
/// The dimension of a component-wise result.
int64_t broadcast_dim(int64_t a, int64_t b);

inline Expr operator+(Operand a, Operand b) { return map(Fn::Add, {a, b}); }
inline Expr operator-(Operand a, Operand b) { return map(Fn::Sub, {a, b}); }
inline Expr operator*(Operand a, Operand b) { return map(Fn::Mul, {a, b}); }
inline Expr operator/(Operand a, Operand b) { return map(Fn::Div, {a, b}); }
inline Expr operator-(Expr f) { return map(Fn::Neg, {f}); }
inline Expr less(Operand a, Operand b) { return map(Fn::Less, {a, b}); }
inline Expr less_equal(Operand a, Operand b) { return map(Fn::LessEqual, {a, b}); }
inline Expr equal(Operand a, Operand b) { return map(Fn::Equal, {a, b}); }
inline Expr select(Expr condition, Operand a, Operand b) {
  return map(Fn::Select, {condition, a, b});
}
inline Expr both(Expr a, Expr b) { return select(a, b, a.graph->truth(false)); }
inline Expr either(Expr a, Expr b) { return select(a, a.graph->truth(true), b); }
inline Expr negation(Expr a) { return select(a, a.graph->truth(false), a.graph->truth(true)); }
inline Expr not_equal(Operand a, Operand b) { return negation(equal(a, b)); }
inline Expr power(Operand base, Operand exponent) { return map(Fn::Pow, {base, exponent}); }
inline Expr square(Expr f) { return power(f, 2); }
inline Expr abs(Expr f) { return map(Fn::Abs, {f}); }
inline Expr exp(Expr f) { return map(Fn::Exp, {f}); }
inline Expr log(Expr f) { return map(Fn::Log, {f}); }
inline Expr sqrt(Expr f) { return map(Fn::Sqrt, {f}); }
inline Expr rsqrt(Expr f) { return map(Fn::Rsqrt, {f}); }
inline Expr sin(Expr f) { return map(Fn::Sin, {f}); }
inline Expr cos(Expr f) { return map(Fn::Cos, {f}); }
inline Expr sum(Expr f) { return fold(Fn::Add, f, f.dim()); }
inline Expr frozen(Expr f) { return map(Fn::Frozen, {f}); }
/// Exactly 0, whatever `f` holds, but with the derivatives of `f`.
inline Expr variation(Expr f) { return f - frozen(f); }
inline Expr limit(Graph& graph, Limit which) {
  return graph.leaf(Op::Limit, static_cast<int64_t>(which), 1);
}
inline Expr iota(Graph& graph, int64_t dim) { return graph.leaf(Op::Iota, 0, dim); }

}  // namespace kernfold::formulas
