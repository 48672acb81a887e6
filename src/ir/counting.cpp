#include "ir/counting.hpp"

#include "base/deep_stack.hpp"
#include "base/default_arithmetic.hpp"
#include "formulas/binned.hpp"
#include "ir/assembly.hpp"

namespace kernfold::ir {
namespace {

CountingProgram assemble(const KernelSpec& spec, const formulas::Node& scatter) {
  ProgramBuilder builder(spec, unroll_limit_of(spec));
  Lowering formula(spec, builder);
  Reducers reducers;
  const int group = add_reductions(spec, builder, formula, reducers);

  const Array found{Scope::Row, Role::Value, Type::Int32, group};
  CountingProgram counting{.bins = scatter.count,
                           .found_bins = builder.add_array(found),
                           .found_counts = builder.add_array(found)};
  RoutineBuilder code(builder, Level::Pair);
  code.set_columns(group);
  const Scalar bin = formula.place(scatter.operands[1], scatter.count).scalar(builder.pool());
  for (int column = 0; column < group; ++column) {
    code.store(counting.found_bins, column, at_column(bin, column));
    code.store(counting.found_counts, column,
               at_column(formula.component(scatter.operands[0], {}), column));
  }
  counting.find_bins = code.take();
  for (const formulas::NodeId id : spec.nodes()) {
    const formulas::Node& node = (*spec.graph)[id];
    if (node.op != formulas::Op::Search) continue;
    const int edges = spec.input_of_slot.at((*spec.graph)[node.operands[1]].slot);
    if (spec.inputs[edges].scope == Scope::Parameters && is_floating(spec.inputs[edges].dtype))
      counting.edges = edges;
  }
  counting.program = finished(builder, reducers, group);
  return counting;
}

}  // namespace

std::optional<CountingProgram> build_counting_program(const KernelSpec& spec) {
  const formulas::Term& term = spec.terms.front();
  if (!spec.reduces || spec.terms.size() > 1 || term.targets.size() > 1) return std::nullopt;
  const formulas::Addends addends = binned_addends(*spec.graph, term);
  if (addends.scattered.size() != 1 || !addends.dense.empty()) return std::nullopt;
  const formulas::Node& scatter = (*spec.graph)[addends.scattered.front()];
  if (scatter.kind != formulas::Kind::Int || scatter.dim != scatter.count) return std::nullopt;

  const DefaultArithmetic for_folding_constants;
  CountingProgram counting;
  run_with_deep_stack([&] { counting = assemble(spec, scatter); });
  return counting;
}

}  // namespace kernfold::ir
