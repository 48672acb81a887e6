// The entry points that every schedule's module starts with, and the module's text.
#pragma once

#include <string>

#include "cpu/codegen/printer.hpp"
#include "cpu/compile/target.hpp"
#include "plan/code.hpp"

namespace kernfold::cpu {

/// Every entry point has this type, and ignores the arguments it has no use for. `count` is the
/// number of columns in the tile, and `incoming` a Row region whose state is to be merged; or,
/// for routines with guards, an int32 that is set if one fails.
using EntryPoint = void (*)(std::byte* parameters, std::byte* rows, std::byte* tile, int32_t count,
                            std::byte* local, const std::byte* incoming);

enum class Entry : uint8_t {
  HoistParameters,
  HoistRows,
  HoistTile,
  Start,
  ReduceTile,
  Merge,
  Finish,
  FirstOfSchedule
};

/// One of those that a schedule defines, by their order.
constexpr Entry own_entry(int number) {
  return static_cast<Entry>(static_cast<int>(Entry::FirstOfSchedule) + number);
}

class ModuleWriter {
 public:
  using Print = std::function<void(Printer&)>;
  /// What a schedule adds to the program's routines; any may be empty.
  struct Additions {
    Print after_hoisting_rows;
    Print after_hoisting_column;
    Print before_tile;
    /// Prints `update`, which takes `columns` columns from the one of this number.
    std::function<void(Printer&, const ir::Routine& update, const Value& number, int columns)> step;
    Print after_tile;
  };

  /// Defines those of Entry.
  ModuleWriter(const ir::Program& program, const Layout& layout, const Additions& additions = {});

  void define(const std::string& name, const Print& body);
  plan::Source source(const Target& target, plan::Labels labels) const;

 private:
  const ir::Program& program_;
  const Layout& layout_;
  std::set<std::string> declarations_;
  std::string functions_;
  std::vector<std::string> names_;
};

/// The body of Entry::ReduceTile.
void print_tile(Printer& printer, const ir::Program& program,
                const ModuleWriter::Additions& additions = {});

}  // namespace kernfold::cpu
