#include "ir/bounds/skipping.hpp"

#include <algorithm>

#include "base/format.hpp"
#include "formulas/binned.hpp"
#include "ir/assembly.hpp"
#include "ir/bounds/bounds.hpp"
#include "ir/bounds/coordinates.hpp"
#include "kernfold/error.hpp"

namespace kernfold::ir {
namespace {

std::vector<Coordinate> coordinates_of(const KernelSpec& spec, ProgramBuilder& builder,
                                       Lowering& formula) {
  std::vector<Scalar> ranked;
  std::vector<Scalar> summed;
  for (const formulas::Term& term : spec.terms) {
    const bool has_bins = formulas::is_binned(*spec.graph, term) ||
                          (*spec.graph)[term.value].kind == formulas::Kind::Int;
    for (const formulas::NodeId root : values_of(*spec.graph, term)) {
      const int64_t dim = (*spec.graph)[root].dim;
      const bool is_ranked = root == term.value && term.family != formulas::Family::Sum;
      const bool is_long = !builder.unrolls(dim);
      if (is_long && (is_ranked || has_bins)) refuse_long_vectors();
      // The last component speaks for a long weight.
      for (int64_t k = is_long ? dim - 1 : 0; k < dim; ++k) {
        const Scalar value = convert(formula.component(root, k), spec.numerics.real());
        (is_ranked ? ranked : summed).push_back(value);
      }
    }
  }
  const auto home_of = [&](Scalar value) {
    if (!value.node().bound.empty()) refuse_long_vectors();
    const std::optional<int> array = builder.hoisted(value);
    if (!array) refuse_long_vectors();
    return *array;
  };
  const std::vector<Axis> axes = find_axes(formula, ranked, summed);
  if (axes.size() > most_coordinates) {
    throw FormulaError(text("its points have {} coordinates, and boxes are tight in at most {}",
                            axes.size(), most_coordinates));
  }
  std::vector<Coordinate> coordinates;
  coordinates.reserve(axes.size());
  for (const Axis& axis : axes)
    coordinates.push_back({home_of(axis.row), home_of(axis.column), home_of(axis.scale)});
  return coordinates;
}

/// What found no room among the hoisted values is computed from the inputs, whose ends do not give
/// its own.
void find_boxed(const Program& program, const Routine& routine, std::vector<int>& boxed) {
  for (const Instruction& instruction : routine) {
    find_boxed(program, instruction.body, boxed);
    if (instruction.code != Code::Load) continue;
    const Array& array = program.arrays[instruction.array];
    if (array.scope != Scope::Column) continue;
    if (array.role == Role::Input) refuse_long_vectors();
    if (std::ranges::count(boxed, instruction.array) == 0) boxed.push_back(instruction.array);
  }
}

SkippingProgram assemble(const KernelSpec& spec) {
  ProgramBuilder builder(spec, unroll_limit_of(spec));
  Lowering formula(spec, builder);
  SkippingProgram skipping;
  skipping.coordinates = coordinates_of(spec, builder, formula);
  Reducers reducers;
  const int group = add_reductions(spec, builder, formula, reducers);

  RoutineBuilder open(builder, Level::Pair);
  RoutineBuilder judge(builder, Level::Pair);
  skipping.columns = builder.add_array({Scope::Row, Role::Value, Type::Int64});
  Bounds bounds(formula);
  Scalar matters = builder.pool().constant(Type::Bool, 0);
  Scalar promise = builder.pool().constant(spec.numerics.real(), 0);
  for (const auto& reducer : reducers) {
    reducer->open(open, open.load(skipping.columns));
    const Reducer::Judgement judgement = reducer->judge(judge, bounds);
    matters = either(matters, judgement.matters);
    promise = promise + judgement.promise;
  }
  if (skipping.coordinates.empty())
    throw FormulaError("it is no function of how close a row and a column are");
  builder.write_operand(judge, Operand::Weights, Matters, matters);
  builder.write_operand(judge, Operand::Weights, Promise, promise);
  const formulas::Term& first = spec.terms.front();
  skipping.selected = first.family == formulas::Family::Extreme ? first.k : 0;
  if (reducers.size() == 1 &&
      (skipping.selected > 1 || first.family == formulas::Family::Listing)) {
    RoutineBuilder sift(builder, Level::Pair);
    Bounds of_one_pair(formula, Bounds::Of::OneColumn);
    builder.write_operand(sift, Operand::Weights, Matters,
                          reducers.front()->judge(sift, of_one_pair).matters);
    skipping.sift = sift.take();
  }

  skipping.program = finished(builder, reducers, group);
  skipping.open = open.take();
  skipping.judge = judge.take();
  skipping.judge_cost = cost_of(skipping.judge);
  find_boxed(skipping.program, skipping.judge, skipping.boxed);
  return skipping;
}

}  // namespace

bool has_long_weights(const KernelSpec& spec) {
  const formulas::Family family = spec.root->family;
  return spec.has_long_vectors() &&
         (family == formulas::Family::Sum || family == formulas::Family::Exponential);
}

std::variant<SkippingProgram, std::string> build_skipping_program(KernelSpec spec) {
  if (!spec.reduces) return "nothing is reduced";
  spec.skips = true;
  if (has_long_weights(spec)) {
    // One size for a whole vector is quicker to judge than each of many components.
    KernelSpec looping = spec;
    looping.numerics.unroll_limit =
        std::min(unroll_limit_of(spec), spec.numerics.shortest_contraction - 1);
    auto built = assembled_or_reason([&] { return assemble(looping); });
    if (std::holds_alternative<SkippingProgram>(built)) return built;
  }
  return assembled_or_reason([&] {
    SkippingProgram skipping = assemble(spec);
    skipping.unrolls_long_vectors = spec.has_long_vectors();
    return skipping;
  });
}

}  // namespace kernfold::ir
