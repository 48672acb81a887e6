// Scalar code to LLVM IR, with a row in each lane of a vector.
#pragma once

#include <map>
#include <tuple>

#include "cpu/codegen/ir_writer.hpp"
#include "cpu/codegen/layout.hpp"

namespace kernfold::cpu {

/// Prints one entry point. Values that do not depend on the row stay scalars.
class Printer {
 public:
  Printer(const ir::Program& program, const Layout& layout, std::set<std::string>& declarations)
      : program_(program), layout_(layout), lanes_(layout.lanes), ir_(declarations) {}

  IrWriter& ir() { return ir_; }
  /// Of the tile's columns.
  static Value count() { return {"%count", ir::Type::Int32}; }
  /// For routines that run outside any row: 1, or the components that they take at once.
  void set_lanes(int lanes) { lanes_ = lanes; }
  void presume_masks() { presumes_masks_ = true; }
  void print(const ir::Routine& routine);

  /// A pointer to the region of one of the tile's columns.
  std::string column_at(const Value& number);
  /// Where the Column arrays are from now on.
  void choose_column(std::string region) { first_column_ = std::move(region); }
  /// The same for a group of two columns that lie apart.
  void choose_box(std::string first, std::string last);
  /// Chooses the tile's columns in turn, from `begin`, `step` at a time, up to `end`.
  void over_columns(const Value& begin, const Value& end, int step,
                    const std::function<void(const Value&)>& body);

  /// These go to memory, so the array must be one that no routine of this entry point writes.
  Value read(int array, const Value& index = constant(ir::Type::Int32, 0));
  void write(int array, const Value& index, const Value& value);
  std::string address(int array, const Value& index) { return address({.array = array}, index); }

  /// first, first + 1, ... in the lanes. Routines read such components with one load.
  Value consecutive(const Value& first);
  /// What routines read from an ir::Operand, or last wrote to it.
  Value& operand(ir::Operand kind, int index = 0, int column = 0);

  std::string function(std::string_view name);

 private:
  /// A component that is kept in a stack slot, and so in a register, from entry to exit.
  struct Held {
    std::string slot;
    std::string home;
    Value like;
    bool is_written = false;
  };

  Value component_of(const ir::Array& array) const;
  /// A pointer; or a vector of them, if the index differs between lanes.
  std::string address(const ir::Instruction& access, Value index);
  Value& operand(const ir::Instruction& access, const Value& index);
  Held* held(const ir::Instruction& access, const Value& index);
  Value load(const ir::Instruction& access, const Value& index);
  void store(const ir::Instruction& access, const Value& index, const Value& narrow);
  Value add_integers(const Value& a, const Value& b);
  Value convert(const Value& x, ir::Type to);
  Value evaluate(const ir::Instruction& instruction, const std::vector<Value>& x);
  void print(const ir::Instruction& instruction);

  const ir::Program& program_;
  const Layout& layout_;
  int lanes_;
  IrWriter ir_;
  bool presumes_masks_ = false;
  std::string first_column_;
  std::string last_column_;  // of a box
  std::map<int, Value> values_;
  std::map<std::pair<int, std::string>, Held> held_;
  std::map<std::string, Value> first_of_consecutive_;
  std::map<std::tuple<ir::Operand, int, int>, Value> operands_;
};

}  // namespace kernfold::cpu
