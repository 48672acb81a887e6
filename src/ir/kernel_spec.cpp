#include "ir/kernel_spec.hpp"

#include <algorithm>

#include "base/format.hpp"
#include "ir/assembly.hpp"
#include "ir/contractor.hpp"
#include "ir/quick_sums.hpp"
#include "kernfold/error.hpp"

namespace kernfold::ir {
namespace {

using formulas::Op;

/// Roughly the operations in the pair's code, when vectors up to `limit` are unrolled.
int64_t code_size(const KernelSpec& spec, int64_t limit) {
  constexpr int64_t recurrence_body = 30;
  int64_t size = 0;
  for (const formulas::NodeId id : spec.nodes()) {
    const formulas::Node& node = (*spec.graph)[id];
    const int64_t dim = node.op == Op::Fold ? node.dim * node.count : node.dim;
    const int64_t copies = dim <= limit ? dim : 1;
    if (node.op == Op::Map || node.op == Op::Fold) size += copies;
    if (node.op == Op::Recurrence) size += copies * recurrence_body;
  }
  return size;
}

/// The longest vectors that can be unrolled with the row still in a GPU thread's registers, and
/// the code still quick to compile.
int64_t choose_unroll_limit(const KernelSpec& spec) {
  constexpr int64_t most_code = 3000;
  constexpr int64_t most_register_bytes = 800;
  const auto fits = [&](int64_t limit) {
    int64_t values = 0;
    for (const Input& input : spec.inputs) {
      if (input.scope != Scope::Column && input.dim <= limit) values += input.dim;
    }
    for (const formulas::Term& term : spec.terms) {
      const int64_t dim = (*spec.graph)[term.roots().back()].dim;
      if (dim <= limit) values += 2 * dim;
    }
    return values * bytes_of(spec.numerics.real()) <= most_register_bytes &&
           code_size(spec, limit) <= most_code;
  };
  for (const int64_t limit : {128, 64, 32, 16, 4}) {
    if (fits(limit)) return limit;
  }
  return 1;
}

/// Groups multiply the code, and the scratch memory of any vector computed for each pair.
bool suits_groups(const KernelSpec& spec, int64_t limit) {
  constexpr int64_t most_code = 120;
  const auto needs_scratch = [&](formulas::NodeId id) {
    const formulas::Node& node = (*spec.graph)[id];
    return node.op == Op::Recurrence ||
           (node.op == Op::Fold && node.dim > 1 && node.dim * node.count > limit);
  };
  return spec.reduces && code_size(spec, limit) <= most_code &&
         std::ranges::none_of(spec.nodes(), needs_scratch);
}

/// A loop over a long vector reads the row's components once for all the columns of a group.
int group_for_long_folds(const KernelSpec& spec, int64_t limit) {
  const auto is_long_fold = [&](formulas::NodeId id) {
    return (*spec.graph)[id].op == Op::Fold && (*spec.graph)[id].count > limit;
  };
  return std::ranges::any_of(spec.nodes(), is_long_fold) ? 16 : 1;
}

void require_room_for_a_row(const Program& program) {
  constexpr int64_t most_bytes = int64_t{32} << 20;
  const int64_t bytes = program.bytes_where([](const Array& array) { return array.is_internal(); });
  if (bytes > most_bytes) {
    throw FormulaError(
        text("one row of this formula needs {} MB of working memory, past the limit of {} MB; use "
             "shorter vectors or a smaller K",
             bytes >> 20, most_bytes >> 20));
  }
}

void add_closing_code(ProgramBuilder& builder, Reducer& reducer) {
  reducer.close_tile(builder.close_tile);
  reducer.merge(builder.merge);
  reducer.finish(builder.finish);
}

void add_pair_code(ProgramBuilder& builder, Reducer& reducer, int group) {
  reducer.start(builder.start);
  reducer.update(builder.update, 1);
  if (group > 1) reducer.update(builder.update_group, group);
  add_closing_code(builder, reducer);
}

Program assemble(const KernelSpec& spec) {
  ProgramBuilder builder(spec, unroll_limit_of(spec));
  Lowering formula(spec, builder);
  PresumedMasks masks(spec);
  // In a longer formula a mask is too small a part to repay a second copy of the loop.
  constexpr int64_t most_code_to_copy = 150;
  if (spec.reduces && code_size(spec, unroll_limit_of(spec)) <= most_code_to_copy)
    formula.presume(masks);
  const std::optional<QuickSums> quick = QuickSums::find(spec, formula);
  builder.update_flushes = !quick;
  Reducers reducers;
  const int group = add_reductions(spec, builder, formula, reducers);
  if (quick) quick->add_routines(builder, reducers);
  masks.add_guard(builder, formula);
  return finished(builder, reducers, group);
}

/// Each row takes up the state of one part, which then goes through the merge passes of a split.
Program assemble_merging(const KernelSpec& spec) {
  constexpr int64_t unroll_limit = 16;
  ProgramBuilder builder(spec, unroll_limit);
  Lowering formula(spec, builder);
  for (const formulas::Term& term : spec.terms) {
    const std::unique_ptr<Reducer> reducer = make_reducer({spec, term, builder, formula});
    reducer->start(builder.start);
    reducer->resume(builder.update, [&](formulas::Result result, const Index& component) {
      const auto source = std::ranges::find(term.sources, result, &formulas::Term::Target::result);
      return builder.input(spec.input_of_slot.at(source->slot), component.scalar(builder.pool()));
    });
    add_closing_code(builder, *reducer);
  }
  Program program = finished(builder, {}, 1);
  // Most of the work is moving the state about.
  program.pair_cost = 4 * static_cast<double>(program.state_bytes());
  return program;
}

std::optional<Program> assemble_contracting(const KernelSpec& spec, int64_t limit_in_a_merge) {
  // A thread shares its registers with the contractions' tiles.
  constexpr int64_t limit_beside_tiles = 16;
  const int64_t limit =
      spec.numerics.unroll_limit.value_or(std::min(choose_unroll_limit(spec), limit_beside_tiles));
  ProgramBuilder builder(spec, limit);
  Lowering formula(spec, builder);
  Contractor contractor(spec, builder, formula);
  contractor.take_inner();
  Reducers reducers;
  std::vector<bool> is_outer;
  for (const formulas::Term& term : spec.terms) {
    const int first_array = builder.array_count();
    reducers.push_back(make_reducer({spec, term, builder, formula}));
    const int end_array = builder.array_count();
    is_outer.push_back(contractor.take_outer(term, *reducers.back()));
    if (is_outer.back()) builder.mark_outer(first_array, end_array);
  }
  if (contractor.inner.empty() && contractor.outer.empty()) return std::nullopt;

  int group = 1;
  if (contractor.outer.empty() && suits_groups(spec, limit)) {
    for (const auto& reducer : reducers) group = std::max(group, reducer->preferred_group());
  }
  builder.update_group.set_columns(group);
  for (size_t k = 0; k < reducers.size(); ++k) {
    if (!is_outer[k]) {
      add_pair_code(builder, *reducers[k], group);
      continue;
    }
    builder.set_unroll_limit(limit_in_a_merge);
    reducers[k]->start(builder.start_outer);
    reducers[k]->merge(builder.merge);
    reducers[k]->finish(builder.finish);
    builder.set_unroll_limit(limit);
  }
  contractor.add_guards();
  Program program = finished(builder, reducers, group);
  program.inner = std::move(contractor.inner);
  program.outer = std::move(contractor.outer);
  program.exponential = std::move(contractor.exponential);
  program.precision = spec.numerics.precision;
  program.is_transposed = spec.is_transposed;
  program.root_family = spec.root->family;
  return program;
}

}  // namespace

int64_t unroll_limit_of(const KernelSpec& spec) {
  return spec.numerics.unroll_limit.value_or(choose_unroll_limit(spec));
}

int add_reductions(const KernelSpec& spec, ProgramBuilder& builder, Lowering& formula,
                   Reducers& reducers) {
  const int64_t limit = unroll_limit_of(spec);
  int group = 1;
  for (const formulas::Term& term : spec.terms) {
    const auto make = spec.is_column_term(reducers.size()) ? make_column_sum : make_reducer;
    reducers.push_back(make({spec, term, builder, formula}));
    if (suits_groups(spec, limit)) group = std::max(group, reducers.back()->preferred_group());
  }

  if (suits_groups(spec, limit)) group = std::max(group, group_for_long_folds(spec, limit));
  builder.update_group.set_columns(group);
  for (const auto& reducer : reducers) add_pair_code(builder, *reducer, group);
  return group;
}

Program finished(ProgramBuilder& builder, const Reducers& reducers, int group) {
  Program program = builder.take();
  program.group = group;
  const Routine& step = group > 1 ? program.update_group : program.update;
  program.pair_cost = 1 + cost_of(step) / group;
  program.step_size = group + cost_of(step, 1);
  program.part_cost = cost_of(program.hoist_row) + 2 * cost_of(program.merge);
  for (const auto& reducer : reducers) program.part_cost += reducer->warm_up_cost();
  require_room_for_a_row(program);
  return program;
}

double cost_of(const Routine& routine, double rare_share) {
  double cost = 0;
  for (const Instruction& instruction : routine) {
    switch (instruction.code) {
      case Code::Constant:
      case Code::Load:
      case Code::Store:
      case Code::FlushedExp2:
      case Code::UsuallyOne:
      case Code::Presumed:
      case Code::Neg: break;
      case Code::Loop:
        cost += instruction.value * (3 + cost_of(instruction.body, rare_share));
        break;
      case Code::IfAny: cost += 1 + rare_share * cost_of(instruction.body, rare_share); break;
      case Code::Write: cost += 4; break;
      case Code::Call: cost += instruction.fn == formulas::Fn::Abs ? 0 : 20; break;
      case Code::Div: cost += 10; break;
      case Code::QuickExp2: cost += instruction.type == Type::Float64 ? 20 : 1; break;
      case Code::RoughSine: cost += 7; break;
      case Code::QuickSqrt:
      case Code::QuickRsqrt: cost += 2; break;
      default: cost += 1;
    }
  }
  return cost;
}

bool KernelSpec::has_long_vectors() const {
  return std::ranges::any_of(inputs, [&](const Input& input) {
    return input.scope != Scope::Parameters && input.dim >= numerics.shortest_contraction;
  });
}

std::vector<formulas::NodeId> KernelSpec::nodes() const {
  std::vector<formulas::NodeId> roots;
  for (const formulas::Term& term : terms) {
    for (const formulas::NodeId root : term.roots()) roots.push_back(root);
  }
  return graph->reachable(roots);
}

Program build_program(const KernelSpec& spec) {
  const bool merges = !spec.terms.front().sources.empty();
  return assembled([&] { return merges ? assemble_merging(spec) : assemble(spec); });
}

std::optional<Program> build_contracting_program(const KernelSpec& spec) {
  constexpr int64_t in_a_threads_registers = 80;
  return build_contracting_program(spec, in_a_threads_registers);
}

std::optional<Program> build_contracting_program(const KernelSpec& spec, int64_t limit_in_a_merge) {
  const auto is_long = [&](formulas::NodeId id) {
    return (*spec.graph)[id].dim >= spec.numerics.shortest_contraction;
  };
  if (!spec.reduces || std::ranges::none_of(spec.nodes(), is_long)) return std::nullopt;
  return assembled([&] { return assemble_contracting(spec, limit_in_a_merge); });
}

}  // namespace kernfold::ir
