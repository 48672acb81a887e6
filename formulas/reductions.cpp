#include "formulas/reductions.hpp"

#include <limits>

#include "base/fork_safety.hpp"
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
                         .saved = {Indices},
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
  using Tally = ReductionKind::Tally;
  const auto histogram = [](std::string_view name, Tally tally) {
    return ReductionKind{.name = name,
                         .outputs = {Sum},
                         .takes_k = true,
                         .weight = Weight::Optional,
                         .tally = tally};
  };
  return {
      {"Sum", Family::Sum, {Sum}, {}},
      {"Mean", Family::Sum, {Mean}, {Count}},
      {"Prod",
       Family::Product,
       {Product},
       {NonzeroProduct, ProductScale, ZeroCount, ZeroPowerSums}},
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
      histogram("Histogram", Tally::BinsOfEachRow),
      histogram("TotalHistogram", Tally::BinsOfAllPairs),
      {.name = "Nonzero", .outputs = {Sum}, .tally = Tally::Nonzeros},
      unreduced("Dense", Layout::Dense),
      unreduced("Diagonal", Layout::Diagonal),
      unreduced("Pairs", Layout::Listed),
  };
}

constexpr int zero_powers = highest_order_of_product - 1;

/// The product of all factors but `f`. Zeros are counted apart, so that none is divided by. A few
/// give their product by Newton's identities, and more have no derivative of the orders allowed.
Expr other_factors(Expr f, const std::function<Expr(Result)>& saved) {
  const Expr is_zero = equal(f, 0);
  const Expr nonzero = saved(Result::NonzeroProduct);
  const Expr rest = select(is_zero, nonzero, nonzero / f) * saved(Result::ProductScale);
  const Expr other_zeros = saved(Result::ZeroCount) - is_zero;
  const auto power_sum = [&](int k) {
    return extract(saved(Result::ZeroPowerSums), (k - 1) * f.dim(), f.dim()) -
           select(is_zero, power(f, k), 0);
  };
  std::vector symmetric{f.graph->constant(1)};
  Expr zeros = f.graph->constant(0);
  for (int count = 1; count <= zero_powers; ++count) {
    Expr total = f.graph->constant(0);
    for (int k = count; k >= 1; --k) total = symmetric[count - k] * power_sum(k) - total;
    zeros = select(equal(other_zeros, count), symmetric.emplace_back(total / count), zeros);
  }
  const Expr overflows = equal(abs(rest), std::numeric_limits<double>::infinity());
  return select(equal(other_zeros, 0), rest, select(overflows, 0, rest * zeros));
}

std::vector<Seed> zero_power_seeds(Expr f, Expr e) {
  std::vector<Seed> seeds;
  for (int k = 1; k <= zero_powers; ++k)
    seeds.push_back({power(f, k), {extract(e, (k - 1) * f.dim(), f.dim()), equal(f, 0)}});
  return seeds;
}

/// A pair's exponential, and its row's sums of those times the weight.
struct Shifted {
  Expr shift;
  Expr exponential;
  Expr sums;
  Expr has_terms;
};

Shifted shifted(Expr f, Expr weight, Expr shift_and_sums) {
  const int64_t shifts = shift_and_sums.dim() - weight.dim();
  const Expr shift = extract(shift_and_sums, 0, shifts);
  return {shift, exp(map(Fn::Rounded, {f}) - shift), extract(shift_and_sums, shifts, weight.dim()),
          not_equal(shift, -std::numeric_limits<double>::infinity())};
}

/// Of the sums, for a constant shift: each result but MaxAndSums is the same for any.
std::vector<Seed> exponential_seeds(const Term& term, const Shifted& row, Expr of_sums) {
  const Expr weight{of_sums.graph, term.weight};
  if (!term.own_shifts) return {Seed{row.exponential * weight, {of_sums, row.has_terms}}};
  // A term of weight 0 may lie any way above the shift.
  const Expr is_zero = equal(weight, 0);
  const Expr counts = both(row.has_terms, either(negation(is_zero), is_finite(row.exponential)));
  const Expr is_huge = both(is_zero, negation(is_finite(square(row.exponential))));
  return {{row.exponential, {of_sums * weight, counts}},
          {weight, {of_sums * row.exponential, row.has_terms, any(is_huge, is_huge.dim())}}};
}

/// Equal maxima share the gradient.
Seed maximum_seed(Expr f, const Shifted& shifted, Expr e, const RowValues& row) {
  const Expr attains = both(shifted.has_terms, equal(map(Fn::Rounded, {f}), shifted.shift));
  const Expr through_sums = sum(extract(e, 1, shifted.sums.dim()) * shifted.sums);
  return {f, {(extract(e, 0, 1) - through_sums) / row.residual(as_real(attains)), attains}};
}

/// An exponent's gradient is proportional to e | (value - mean), which cancels where the values
/// are close together or one pair has all the weight.
std::vector<Seed> softmax_seeds(Expr f, Expr weight, Expr e, const RowValues& row) {
  // From here on the pairs' work is mostly dot products, which must stay products of matrices.
  constexpr int64_t narrowest_wide_value = 16;
  const auto [shift, exponential, sums, has_terms] =
      shifted(f, weight, row.saved(Result::ShiftAndSums));
  const Expr value = extract(weight, 1, e.dim());
  const Expr total = extract(sums, 0, 1);
  const Expr mean = extract(sums, 1, e.dim()) / total;
  // Never fused with the subtraction that follows, so that equal vectors give exactly 0.
  const auto dot = [](Expr a, Expr b) { return map(Fn::Rounded, {sum(a * b)}); };

  if (value.dim() >= narrowest_wide_value) {
    // The vectors stay as they are stored, so tensor cores need not split those of 16 bits.
    const Expr probability = exponential * (1 / total);
    return {{f, {probability * (dot(e, value) - dot(e, mean)), has_terms}},
            {value, {probability * e, has_terms}}};
  }
  // The mean's own rounding would be in every deviation, so it is measured and taken out.
  const Expr share = e / total;
  const Expr deviation = value - mean;
  const Expr error_of_mean = row.residual(select(has_terms, exponential * deviation, 0)) / total;
  const Expr of_exponential = dot(share, deviation) - dot(share, error_of_mean);
  return {{exponential, {of_exponential, has_terms}}, {value, {exponential * share, has_terms}}};
}

}  // namespace

std::span<const ReductionKind> reduction_kinds() {
  return once([] { return make_kinds(); });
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
  if (family == Family::Exponential || family == Family::Listing) return {value, weight};
  return {value};
}

int64_t result_dim(const Graph& graph, const Term& term, Result result) {
  switch (result) {
    case Result::Count: return 1;
    case Result::LogSumExp: return graph[term.weight].dim;
    case Result::Softmax: return graph[term.weight].dim - 1;
    case Result::ShiftAndSums:
    case Result::MaxAndSums:
      return graph[term.weight].dim + (term.own_shifts ? graph[term.weight].dim : 1);
    case Result::ZeroPowerSums: return checked_dim(zero_powers * graph[term.value].dim);
    default: return checked_dim(term.k * graph[term.value].dim);
  }
}

bool is_differentiable(Result result) {
  return result != Result::Indices && result != Result::Count && result != Result::ZeroCount &&
         result != Result::ProductScale;
}

std::vector<Seed> pair_seeds(const Term& term, Result result, Expr e, const RowValues& row) {
  const Expr f{e.graph, term.value};
  const Expr weight{e.graph, term.weight};
  switch (result) {
    case Result::Sum: return {Seed{f, {e}}};
    case Result::Mean: return {Seed{f, {e / row.saved(Result::Count)}}};
    case Result::Product: return {Seed{f, {e * other_factors(f, row.saved)}}};
    case Result::NonzeroProduct: return {Seed{f, {e * row.saved(result) / f, not_equal(f, 0)}}};
    case Result::ZeroPowerSums: return zero_power_seeds(f, e);
    case Result::Values: {
      const Expr picked = picks(row.saved(Result::Indices));
      return {Seed{
          f, {fold(Fn::Add, select(picked, e, 0), term.k, f.dim()), any(picked, term.k, f.dim())}}};
    }
    case Result::Softmax: return softmax_seeds(f, weight, e, row);
    case Result::LogSumExp: {
      const Shifted saved = shifted(f, weight, row.saved(Result::ShiftAndSums));
      return exponential_seeds(term, saved, e / saved.sums);
    }
    case Result::ShiftAndSums:
    case Result::MaxAndSums: {
      const Shifted saved = shifted(f, weight, row.saved(result));
      std::vector seeds =
          exponential_seeds(term, saved, extract(e, saved.shift.dim(), weight.dim()));
      if (result == Result::MaxAndSums) seeds.push_back(maximum_seed(f, saved, e, row));
      return seeds;
    }
    default: throw InternalError("asked for the derivative of a count or an index");
  }
}

}  // namespace kernfold::formulas
