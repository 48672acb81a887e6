#include "cuda/codegen/footprint.hpp"

#include <algorithm>

#include "base/arithmetic.hpp"
#include "base/format.hpp"
#include "ir/flushing.hpp"
#include "kernfold/error.hpp"
#include "plan/problem.hpp"

namespace kernfold::cuda {
namespace {

using ir::Array;
using ir::Scope;

bool reads_column_directly(const ir::Program& program, const ir::Routine& routine) {
  return std::ranges::any_of(routine, [&](const ir::Instruction& instruction) {
    if (instruction.array < 0) return reads_column_directly(program, instruction.body);
    const Array& array = program.arrays[instruction.array];
    return array.scope == Scope::Column && !array.is_internal();
  });
}

int64_t scratch_bytes_of(const ir::Program& program) {
  return program.bytes_where(
      [](const Array& array) { return array.is_internal() && array.indexed; });
}

int64_t column_bytes_of(const ir::Program& program) {
  const int64_t hoisted = hoisted_bytes(program, Scope::Column);
  return hoisted > 8 ? round_up(hoisted, 16) : 8;  // so that a column is read in wide loads
}

bool has_guards(const ir::Routine& routine) {
  return std::ranges::any_of(routine, [](const ir::Instruction& instruction) {
    return ir::has_rare_arguments(instruction.code, instruction.type) ||
           has_guards(instruction.body);
  });
}

bool may_speculate(const ir::Program& program) {
  // In a longer formula the few instructions saved would not repay compiling a second copy.
  constexpr double most_instructions = 200;
  return program.pair_cost <= most_instructions && !program.contracts() &&
         scratch_bytes_of(program) == 0;
}

Speculation speculation_for(const ir::Program& program) {
  if (!may_speculate(program)) return Speculation::None;
  if (has_guards(program.update)) return Speculation::Retried;
  if (program.group == 1 && !program.guard_row.empty() && program.quick_update.empty())
    return Speculation::Flushing;
  return std::ranges::count(program.update, ir::Code::UsuallyOne, &ir::Instruction::code) > 0
             ? Speculation::Retried
             : Speculation::None;
}

}  // namespace

int64_t hoisted_bytes(const ir::Program& program, Scope scope) {
  return program.bytes_where(
      [&](const Array& array) { return array.is_internal() && array.scope == scope; });
}

Footprint::Footprint(const ir::Program& program, int64_t own_words)
    : keeps_positions(reads_column_directly(program, program.update)),
      scratch_bytes(scratch_bytes_of(program)),
      speculation(speculation_for(program)),
      is_quick(may_speculate(program) && !program.quick_update.empty()) {
  column_bytes = column_bytes_of(program);
  column_alignment = std::min<int64_t>(column_bytes, 16);

  // Those of the struct Launch that do not depend on the numbers of arrays and batch axes.
  constexpr int64_t fixed_launch_words = 28;
  const int64_t inputs = std::max<int64_t>(1, std::ssize(program.inputs));
  const int64_t spare = most_launch_words - fixed_launch_words - own_words - 3 * inputs -
                        2 * int64_t{program.output_count};
  batch_axes = static_cast<int>(std::min<int64_t>(plan::most_batch_axes, spare / (inputs + 3)));
  if (batch_axes < 1) {
    throw FormulaError(
        text("a kernel with {} inputs and {} outputs is past the limit of 4096 bytes of arguments; "
             "ask for fewer derivatives at once",
             inputs, program.output_count));
  }
}

}  // namespace kernfold::cuda
