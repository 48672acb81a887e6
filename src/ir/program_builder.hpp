// Turns statements and the expressions in them into routines. Each expression is computed once, in
// the outermost loop that can hold it; one that does not vary over the pairs is hoisted: computed
// in the routine of its level, and loaded from there.
#pragma once

#include <functional>
#include <map>
#include <set>
#include <vector>

#include "ir/index.hpp"
#include "ir/kernel_spec.hpp"

namespace kernfold::ir {

class ProgramBuilder;

Level level_of(Scope scope);

/// Whether an operand of a sum or a difference is a product that may be fused with it; the second
/// operand is tried first. That depends on the expression alone, not on its other users, so that a
/// derivative's kernel rounds a formula as the forward kernel did.
inline bool fuses(Scalar sum, Scalar operand) {
  return operand.is(Code::Mul) && operand.level() == sum.level();
}

class RoutineBuilder {
 public:
  RoutineBuilder(ProgramBuilder& program, Level level) : program_(program), level_(level) {}

  Scalar load(int array, Scalar index) { return load_as(Code::Load, array, index); }
  Scalar load(int array, const Index& index = {});
  Scalar load_incoming(int array, const Index& index = {});
  void store(int array, Scalar index, Scalar value);
  void store(int array, const Index& index, Scalar value);
  void loop(int64_t count, const std::function<void(const Index&)>& body);
  /// A loop, unrolled if it is short.
  void each(int64_t count, const std::function<void(const Index&)>& body);
  /// See Code::IfAny.
  void if_any(Scalar condition, const std::function<void()>& body);
  void fail_guard_if(Scalar condition);
  /// See Code::Write.
  void write_if(Scalar condition, Scalar address, Scalar value);
  /// Gives a counter one value for the whole routine.
  void bind(Scalar counter, Scalar value) { define({counter.id, 0}, emit(value), 0); }

  void set_columns(int columns) { columns_ = columns; }
  bool is_empty() const { return open_.front().code.empty(); }
  Routine take() { return std::move(open_.front().code); }

 private:
  /// An expression, and the column of the group that it is computed for.
  using Key = std::pair<int, int>;
  struct Placed {
    int value = -1;  // for a Table, its array
    size_t depth = 0;
  };
  struct Block {
    Routine code;
    std::vector<Key> defined;
  };

  Scalar load_as(Code code, int array, Scalar index);
  void store_value(int array, Scalar index, int value);
  int append(Instruction instruction, size_t depth);
  void define(Key key, int value, size_t depth);
  size_t depth_of(Scalar expression) const;
  void nest(Instruction statement, const std::function<void()>& body);
  void count(Scalar counter, Scalar begin, Scalar end, double trips,
             const std::function<void()>& body);
  void at_depth(size_t depth, const std::function<void()>& work);

  int emit(Scalar expression, int column = 0);
  int emit_here(Scalar expression, int column, size_t depth);
  int emit_load(int array, int index, int column, size_t depth);
  std::optional<int> emit_hoisted(Scalar expression, int column);
  std::optional<int> emit_fused(Scalar sum, int column, size_t depth);
  int emit_fold(Scalar fold, int column);
  int emit_table(Scalar table, int column);
  int emit_search(Scalar search, int column);

  ProgramBuilder& program_;
  Level level_;
  int columns_ = 1;
  std::vector<Block> open_{1};
  std::map<Key, Placed> placed_;
  std::map<int, int> array_filled_by_;  // by counter
  int next_value_ = 0;
};

class ProgramBuilder {
 public:
  ProgramBuilder(const KernelSpec& spec, int64_t unroll_limit);
  ProgramBuilder(const ProgramBuilder&) = delete;
  ProgramBuilder& operator=(const ProgramBuilder&) = delete;

  ScalarPool& pool() { return pool_; }
  bool unrolls(int64_t count) const { return count <= unroll_limit_; }
  void set_unroll_limit(int64_t limit) { unroll_limit_ = limit; }
  int add_array(const Array& array);
  int array_count() const { return static_cast<int>(program_.arrays.size()); }
  void mark_outer(int first_array, int end_array);
  int add_output(Type type, int64_t length, bool is_binned);
  BlockSums add_column_sums(int64_t length);
  Scalar input(int operand, Scalar index);
  Scalar position(Scope scope);
  Scalar read_operand(Operand kind, int index);
  void write_operand(RoutineBuilder& code, Operand kind, int index, Scalar value);
  /// The array that holds `expression`, unless its level has no room left.
  std::optional<int> hoisted(Scalar expression);
  /// A new array of that level, which its hoisting fills.
  int keep(Scalar expression, Level level);
  Program take();

  RoutineBuilder start{*this, Level::Pair};
  RoutineBuilder start_outer{*this, Level::Pair};
  RoutineBuilder update{*this, Level::Pair};
  RoutineBuilder update_group{*this, Level::Pair};
  RoutineBuilder close_tile{*this, Level::Pair};
  RoutineBuilder merge{*this, Level::Pair};
  RoutineBuilder finish{*this, Level::Pair};
  RoutineBuilder guard_row{*this, Level::Pair};
  RoutineBuilder guard_column{*this, Level::Pair};
  RoutineBuilder guard_masks{*this, Level::Pair};
  RoutineBuilder quick_update{*this, Level::Pair};
  RoutineBuilder settle_row{*this, Level::Pair};
  RoutineBuilder settle_column{*this, Level::Pair};
  /// False where only `quick_update` does.
  bool update_flushes = true;

 private:
  friend class RoutineBuilder;
  Scalar element(int array, Scalar index);
  int operand_array(Operand kind);
  RoutineBuilder& hoisting(Level level) { return hoistings_[static_cast<size_t>(level)]; }

  Program program_;
  ScalarPool pool_;
  Type real_;
  int64_t unroll_limit_;
  std::array<RoutineBuilder, 3> hoistings_{
      {{*this, Level::Parameters}, {*this, Level::Row}, {*this, Level::Column}}};
  std::array<int64_t, 3> hoisted_bytes_{};
  std::map<int, int> hoisted_;
  std::set<int> usually_ones_;
  std::map<Scope, int> positions_;
  std::map<Operand, int> operand_arrays_;
};

}  // namespace kernfold::ir
