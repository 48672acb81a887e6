// The steps from a KernelSpec to a Program that every kind of program takes.
#pragma once

#include <variant>

#include "base/deep_stack.hpp"
#include "base/default_arithmetic.hpp"
#include "ir/reducer.hpp"
#include "kernfold/error.hpp"

namespace kernfold::ir {

using Reducers = std::vector<std::unique_ptr<Reducer>>;

/// Runs `assemble` with the stack that a deep formula needs, and the arithmetic that constants
/// fold in.
template <typename Assemble>
auto assembled(Assemble assemble) {
  const DefaultArithmetic for_folding_constants;
  decltype(assemble()) program;
  run_with_deep_stack([&] { program = assemble(); });
  return program;
}

/// The same for a program that a formula may not suit. It then gives the reason.
template <typename Assemble>
auto assembled_or_reason(Assemble assemble) -> std::variant<decltype(assemble()), std::string> {
  try {
    return assembled(assemble);
  } catch (const FormulaError& reason) {
    return reason.what();
  }
}

int64_t unroll_limit_of(const KernelSpec& spec);

/// Makes a reducer for each term, and adds its routines. Returns the size of a group.
int add_reductions(const KernelSpec& spec, ProgramBuilder& builder, Lowering& formula,
                   Reducers& reducers);

Program finished(ProgramBuilder& builder, const Reducers& reducers, int group);

/// A rough count of instructions. `rare_share` is how much the body of a rare branch counts.
double cost_of(const Routine& routine, double rare_share = 1.0 / 32);

}  // namespace kernfold::ir
