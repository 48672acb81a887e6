#include "ir/program_builder.hpp"

#include <utility>

namespace kernfold::ir {

Level level_of(Scope scope) {
  return scope == Scope::Row      ? Level::Row
         : scope == Scope::Column ? Level::Column
                                  : Level::Parameters;
}

ProgramBuilder::ProgramBuilder(const KernelSpec& spec, int64_t unroll_limit)
    : real_(spec.numerics.real()), unroll_limit_(unroll_limit) {
  program_.inputs = spec.inputs;
  program_.stored = spec.numerics.stored;
  for (const Input& input : spec.inputs) {
    const Type type = input.dtype == DType::Int64 ? Type::Int64 : spec.numerics.real();
    add_array(
        {input.scope, Role::Input, type, input.dim, static_cast<int>(program_.arrays.size())});
  }
}

int ProgramBuilder::add_array(const Array& array) {
  program_.arrays.push_back(array);
  return static_cast<int>(program_.arrays.size()) - 1;
}

int ProgramBuilder::add_output(Type type, int64_t length, bool is_binned) {
  Array output{Scope::Row, Role::Output, type, length, program_.output_count++};
  output.is_binned = is_binned;
  return add_array(output);
}

BlockSums ProgramBuilder::add_column_sums(int64_t length) {
  const BlockSums sums{.of_tile = operand_array(Operand::ColumnSums),
                       .first = program_.column_sums()};
  program_.column_outputs.push_back(length);
  return sums;
}

Scalar ProgramBuilder::element(int array, Scalar index) {
  const Array& source = program_.arrays[array];
  return pool_.intern({.code = Code::Element,
                       .type = source.type,
                       .operands = {index.id, -1, -1},
                       .array = array,
                       .level = level_of(source.scope)});
}

// The inputs are the first arrays.
Scalar ProgramBuilder::input(int operand, Scalar index) { return element(operand, index); }

Scalar ProgramBuilder::position(Scope scope) {
  if (!positions_.contains(scope))
    positions_[scope] = add_array({scope, Role::Position, Type::Int64});
  return element(positions_.at(scope), pool_.integer(0));
}

void ProgramBuilder::mark_outer(int first_array, int end_array) {
  for (int id = first_array; id < end_array; ++id) program_.arrays[id].is_outer = true;
}

int ProgramBuilder::operand_array(Operand kind) {
  if (!operand_arrays_.contains(kind)) {
    const Type type = kind == Operand::Component ? Type::Int32 : real_;
    operand_arrays_[kind] =
        add_array({Scope::Local, Role::Operand, type, 1, static_cast<int>(kind)});
  }
  return operand_arrays_.at(kind);
}

Scalar ProgramBuilder::read_operand(Operand kind, int index) {
  const int array = operand_array(kind);
  return pool_.intern({.code = Code::Element,
                       .type = program_.arrays[array].type,
                       .operands = {pool_.integer(index).id, -1, -1},
                       .array = array,
                       .level = Level::Pair});
}

void ProgramBuilder::write_operand(RoutineBuilder& code, Operand kind, int index, Scalar value) {
  code.store(operand_array(kind), index, value);
}

std::optional<int> ProgramBuilder::hoisted(Scalar expression) {
  // A row's and the parameters' values take registers; a column's take a tile of shared memory.
  constexpr int64_t most_bytes = 1024;
  if (const auto known = hoisted_.find(expression.id); known != hoisted_.end())
    return known->second;
  const auto level = static_cast<size_t>(expression.level());
  if (hoisted_bytes_[level] + bytes_of(expression.type()) > most_bytes) return std::nullopt;
  hoisted_bytes_[level] += bytes_of(expression.type());
  return hoisted_[expression.id] = keep(expression, expression.level());
}

int ProgramBuilder::keep(Scalar expression, Level level) {
  constexpr std::array scopes{Scope::Parameters, Scope::Row, Scope::Column};
  const int array = add_array({scopes[static_cast<size_t>(level)], Role::Value, expression.type()});
  hoisting(level).store(array, Index(), expression);
  return array;
}

Program ProgramBuilder::take() {
  // A loop that flushes is never repeated, so all that it assumes is tested before it.
  if (!guard_row.is_empty()) {
    for (const int id : std::exchange(usually_ones_, {})) {
      const Scalar scale{&pool_, id};
      guard_row.fail_guard_if(negation(equal(scale, scale.like(1))));
    }
  }
  program_.hoist_parameters = hoisting(Level::Parameters).take();
  program_.hoist_row = hoisting(Level::Row).take();
  program_.hoist_column = hoisting(Level::Column).take();
  program_.start = start.take();
  program_.start_outer = start_outer.take();
  program_.update = update.take();
  program_.update_group = update_group.take();
  program_.close_tile = close_tile.take();
  program_.merge = merge.take();
  program_.finish = finish.take();
  program_.guard_row = guard_row.take();
  program_.guard_column = guard_column.take();
  program_.guard_masks = guard_masks.take();
  program_.quick_update = quick_update.take();
  program_.settle_row = settle_row.take();
  program_.settle_column = settle_column.take();
  return std::move(program_);
}

}  // namespace kernfold::ir
