#include "formulas/reductions.hpp"

#include <limits>

#include "base/format.hpp"
#include "formulas/definitions.hpp"
#include "formulas/diagnostics.hpp"
#include "kernfold/error.hpp"

namespace kernfold::formulas {
namespace {

using Weight = ReductionKind::Weight;

std::vector<ReductionKind> make_kinds() {
  using enum Result;
  const auto extreme = [](std::string_view name, std::vector<Result> outputs) {
    return ReductionKind{.name = name,
                         .family = Family::Extreme,
                         .outputs = std::move(outputs),
                         .saved = {Picks},
                         .largest = name.find("Max") != std::string_view::npos,
                         .takes_k = name.find('K') != std::string_view::npos};
  };
  const auto exponential = [](std::string_view name, Result output, Weight weight) {
    const Result saved = output == MaxAndSums ? MaxAndSums : ShiftAndSums;
    return ReductionKind{name, Family::Exponential, {output}, {saved}, false, false, weight};
  };
  const auto unreduced = [](std::string_view name, Layout layout) {
    return ReductionKind{.name = name, .outputs = {Sum}, .layout = layout};
  };
  return {
      {"Sum", Family::Sum, {Sum}, {}},
      {"Mean", Family::Sum, {Mean}, {Count}},
      {"Prod", Family::Product, {Product}, {NonzeroProduct, ZeroCount, ZeroSum}},
      extreme("Min", {Values}),
      extreme("Max", {Values}),
      extreme("ArgMin", {Indices}),
      extreme("ArgMax", {Indices}),
      extreme("Min_ArgMin", {Values, Indices}),
      extreme("Max_ArgMax", {Values, Indices}),
      extreme("KMin", {Values}),
      extreme("KMax", {Values}),
      extreme("ArgKMin", {Indices}),
      extreme("ArgKMax", {Indices}),
      extreme("KMin_ArgKMin", {Values, Indices}),
      extreme("KMax_ArgKMax", {Values, Indices}),
      exponential("LogSumExp", LogSumExp, Weight::Optional),
      exponential("LogSumExpWeight", LogSumExp, Weight::Required),
      exponential("SumSoftMaxWeight", Softmax, Weight::Required),
      exponential("SoftMax", Softmax, Weight::Required),
      exponential("Max_SumShiftExp", MaxAndSums, Weight::Optional),
      exponential("Max_SumShiftExpWeight", MaxAndSums, Weight::Optional),
      unreduced("Dense", Layout::Dense),
      unreduced("Diagonal", Layout::Diagonal),
      unreduced("Pairs", Layout::Listed),
  };
}

/// The product of all factors but `f`. Zeros are counted apart, so that none is divided by; that is
/// exact to every order with one zero, and to the second order with more.
Expr other_factors(Expr f, const std::function<Expr(Result)>& saved) {
  const Expr nonzero = saved(Result::NonzeroProduct);
  const Expr other_zeros = saved(Result::ZeroCount) - equal(f, 0);
  const Expr only_other_zero = saved(Result::ZeroSum) - select(equal(f, 0), f, 0);
  const Expr rest = select(equal(f, 0), nonzero, nonzero / f);
  const Expr overflows = equal(map(Fn::Abs, {rest}), std::numeric_limits<double>::infinity());
  const Expr times_zero = select(overflows, 0, rest * only_other_zero);
  return select(equal(other_zeros, 0), rest, select(equal(other_zeros, 1), times_zero, 0));
}

/// The shift is a constant here. `result` is one whose sums are shifted by it, or are the same for
/// any.
Seed exponential_seed(Expr f, Expr weight, Result result, Expr e, Expr shift_and_sums) {
  const Expr shift = extract(shift_and_sums, 0, 1);
  const Expr sums = extract(shift_and_sums, 1, weight.dim());
  Expr of_sums = e;
  if (result == Result::MaxAndSums || result == Result::ShiftAndSums)
    of_sums = extract(e, 1, weight.dim());
  if (result == Result::LogSumExp) of_sums = e / sums;
  if (result == Result::Softmax) {
    const Expr total = extract(sums, 0, 1);
    of_sums = concat(-sum(e / total * extract(sums, 1, e.dim())) / total, e / total);
  }
  const Expr has_terms = select(equal(shift, -std::numeric_limits<double>::infinity()), 0, 1);
  return {exp(map(Fn::Rounded, {f}) - shift) * weight, {of_sums, has_terms}};
}

}  // namespace

std::span<const ReductionKind> reduction_kinds() {
  static const auto& kinds = *new std::vector<ReductionKind>(make_kinds());
  return kinds;
}

const ReductionKind& find_reduction(std::string_view name) {
  std::vector<std::string_view> names;
  for (const ReductionKind& kind : reduction_kinds()) {
    if (kind.name == name) return kind;
    names.push_back(kind.name);
  }
  const std::string hint = suggestion(name, names);
  throw FormulaError(text("unknown reduction {}{}", quoted(name),
                          hint.empty() ? "; the reductions are " + join(names) : hint));
}

std::vector<NodeId> Term::roots() const {
  if (family == Family::Exponential) return {value, weight};
  return {value};
}

int64_t result_dim(const Graph& graph, const Term& term, Result result) {
  switch (result) {
    case Result::Count: return 1;
    case Result::LogSumExp: return graph[term.weight].dim;
    case Result::Softmax: return graph[term.weight].dim - 1;
    case Result::ShiftAndSums:
    case Result::MaxAndSums: return graph[term.weight].dim + 1;
    default: return checked_dim(term.k * graph[term.value].dim);
  }
}

std::vector<Result> mergeable_results(Family family) {
  switch (family) {
    case Family::Product: return {Result::NonzeroProduct, Result::ZeroCount};
    case Family::Extreme: return {Result::Values, Result::Picks};
    case Family::Exponential: return {Result::MaxAndSums};
    default: return {Result::Sum};
  }
}

bool is_index(Result result) { return result == Result::Indices || result == Result::Picks; }

bool is_differentiable(Result result) {
  return !is_index(result) && result != Result::Count && result != Result::ZeroCount;
}

Seed pair_seed(const Term& term, Result result, Expr e, const std::function<Expr(Result)>& saved) {
  const Expr f{e.graph, term.value};
  switch (result) {
    case Result::Sum: return {f, {e}};
    case Result::Mean: return {f, {e / saved(Result::Count)}};
    case Result::Product: return {f, {e * other_factors(f, saved)}};
    case Result::NonzeroProduct: return {f, {e * saved(result) / f, 1 - equal(f, 0)}};
    case Result::ZeroSum: return {f, {e, equal(f, 0)}};
    case Result::Values: {
      const Expr picked = e.graph->leaf(Op::Picks, saved(Result::Picks).node().slot, e.dim());
      const auto over_k = [&](Expr g) { return fold(Fn::Add, g, term.k, f.dim()); };
      return {f, {over_k(select(picked, e, 0)), over_k(picked)}};
    }
    case Result::LogSumExp:
    case Result::Softmax:
    case Result::ShiftAndSums:
    case Result::MaxAndSums:
      return exponential_seed(f, {e.graph, term.weight}, result, e,
                              saved(result == Result::MaxAndSums ? result : Result::ShiftAndSums));
    default: throw InternalError("asked for the derivative of a count or an index");
  }
}

}  // namespace kernfold::formulas
