#include "ir/quick_sums.hpp"

#include <algorithm>

#include "formulas/binned.hpp"
#include "ir/flushing.hpp"
#include "ir/scalar_math.hpp"

namespace kernfold::ir {
namespace {

std::vector<Summand> summands_of(const KernelSpec& spec, Lowering& formula) {
  std::vector<Summand> summands;
  for (size_t term = 0; term < spec.terms.size(); ++term) {
    const int64_t dim = (*spec.graph)[spec.terms[term].value].dim;
    for (int64_t k = 0; k < dim; ++k) {
      const Scalar value = formula.component(spec.terms[term].value, k);
      summands.push_back({term, k, dim % 2 == 0,
                          spec.is_column_term(term) ? Level::Column : Level::Row, value,
                          value.like(1), value.like(0)});
    }
  }
  return summands;
}

Level reduced_level(const Summand& summand) {
  return summand.kept == Level::Row ? Level::Column : Level::Row;
}

bool has_factors(const Summand& summand) {
  return summand.own.constant() != 1.0 || summand.cross.constant() != 0.0;
}

}  // namespace

bool has_only_short_sums(const KernelSpec& spec) {
  const formulas::Graph& graph = *spec.graph;
  const auto is_plain = [&](const formulas::Term& term) {
    return term.family == formulas::Family::Sum && graph[term.value].kind == formulas::Kind::Real &&
           !is_binned(graph, term) && term.targets.size() == 1 &&
           term.targets.front().result == formulas::Result::Sum;
  };
  const SumScheme scheme = spec.numerics.scheme;
  if (!spec.reduces || spec.numerics.sums_in_float64 ||
      (scheme != SumScheme::Auto && scheme != SumScheme::Block) ||
      !std::ranges::all_of(spec.terms, is_plain))
    return false;
  const int64_t limit = unroll_limit_of(spec);
  return std::ranges::all_of(spec.nodes(), [&](formulas::NodeId id) {
    const formulas::Node& node = graph[id];
    return node.dim * (node.op == formulas::Op::Fold ? node.count : 1) <= limit;
  });
}

std::optional<QuickSums> QuickSums::find(const KernelSpec& spec, Lowering& formula) {
  // In a longer formula the few operations saved would not repay compiling a second copy.
  constexpr int64_t most_operations = 200;
  if (spec.skips || !spec.numerics.fast_math || !has_only_short_sums(spec)) return std::nullopt;
  const std::vector<Summand> written = summands_of(spec, formula);
  const int64_t before = count_operations(written);
  if (before > most_operations) return std::nullopt;

  QuickSums quick;
  quick.as_written_ = pair_values(written);
  quick.summands_ = without_invariants(written, [&](const Summand& summand) {
    return Flushing(reduced_level(summand)).bounds_underflow(summand.value, quick.as_written_);
  });
  // Where `update` has no rare arguments to watch for, it can flush by itself.
  const auto is_watched = [&](int id) {
    const ScalarNode& node = (*written.front().value.pool)[id];
    return has_rare_arguments(node.code, node.type);
  };
  const auto flushes = [](const Summand& summand) {
    return Flushing(reduced_level(summand)).rewrite(summand.value, {}) != summand.value;
  };
  const bool gains_flushing = std::ranges::any_of(quick.as_written_, is_watched) &&
                              std::ranges::all_of(quick.summands_, flushes);
  const int64_t saved = before - count_operations(quick.summands_) + (gains_flushing ? 1 : 0);
  // The guards take registers, which a small gain does not repay. But a two-way kernel speculates
  // in no other form.
  if (spec.column_terms == 0 && 16 * saved < before) return std::nullopt;
  quick.addends_ = addends_of_all(quick.summands_);
  return quick;
}

void QuickSums::add_routines(ProgramBuilder& builder, const Reducers& reducers) const {
  for (size_t begin = 0, end = 0; begin < summands_.size(); begin = end) {
    const size_t term = summands_[begin].term;
    while (end < summands_.size() && summands_[end].term == term) ++end;
    add_term(builder, reducers[term]->block_sums(), begin, end);
  }
}

void QuickSums::add_term(ProgramBuilder& builder, const BlockSums& sums, size_t begin,
                         size_t end) const {
  const bool is_of_row = summands_[begin].kept == Level::Row;
  const auto place = [&](size_t number) { return sums.first + summands_[number].component; };
  RoutineBuilder& settle = is_of_row ? builder.settle_row : builder.settle_column;
  Flushing flushing(reduced_level(summands_[begin]));
  std::vector<Scalar> settled;
  for (size_t k = begin; k < end; ++k) {
    const Summand& summand = summands_[k];
    const auto so_far = [&sums, at = place(k)](RoutineBuilder& test) {
      const Scalar open = test.load(sums.of_tile, at);
      return sums.totals < 0 ? open : test.load(sums.totals, at) + open;
    };
    const Scalar gain = apply(formulas::Fn::Abs, std::array{summand.own}, false) +
                        apply(formulas::Fn::Abs, std::array{summand.cross}, false);
    Scalar sum = builder.quick_update.load(sums.of_tile, place(k));
    for (const Scalar addend : addends_[k]) {
      sum = accumulated(sum, has_factors(summand)
                                 ? flushing.rewrite(addend, so_far, gain, as_written_)
                                 : flushing.rewrite(addend, so_far));
    }
    builder.quick_update.store(sums.of_tile, place(k), sum);
    settled.push_back(summand.own * settle.load(sums.of_tile, place(k)) +
                      summand.cross * settle.load(sums.of_tile, place(partner_of(summands_, k))));
  }
  for (size_t k = begin; k < end && std::ranges::any_of(summands_, has_factors); ++k) {
    settle.store(sums.of_tile, place(k), settled[k - begin]);
    settle.fail_guard_if(negation(is_finite(settled[k - begin])));
  }
  flushing.add_guards(is_of_row ? builder.guard_row : builder.settle_column,
                      is_of_row ? builder.guard_column : builder.guard_row);
}

}  // namespace kernfold::ir
