#include "cpu/codegen/entries.hpp"

#include "base/format.hpp"

namespace kernfold::cpu {
namespace {

void add(const ModuleWriter::Print& addition, Printer& printer) {
  if (addition) addition(printer);
}

}  // namespace

void print_tile(Printer& printer, const ir::Program& program,
                const ModuleWriter::Additions& additions) {
  const Value count = Printer::count();
  const auto run = [&](const ir::Routine& update, const Value& begin, const Value& end,
                       int columns) {
    printer.over_columns(begin, end, columns, [&](const Value& number) {
      if (additions.step) return additions.step(printer, update, number, columns);
      printer.print(update);
    });
  };
  add(additions.before_tile, printer);
  Value grouped = count.like(0);
  if (program.group > 1) {
    grouped = printer.ir().binary("and", count, count.like(-program.group));  // a power of two
    run(program.update_group, count.like(0), grouped, program.group);
  }
  run(program.update, grouped, count, 1);
  printer.print(program.close_tile);
  add(additions.after_tile, printer);
}

ModuleWriter::ModuleWriter(const ir::Program& program, const Layout& layout,
                           const Additions& additions)
    : program_(program), layout_(layout) {
  const Value zero = constant(ir::Type::Int32, 0);
  const Value count = Printer::count();

  define("hoist_parameters", [&](Printer& printer) {
    printer.set_lanes(1);
    printer.print(program.hoist_parameters);
  });
  define("hoist_rows", [&](Printer& printer) {
    printer.print(program.hoist_row);
    add(additions.after_hoisting_rows, printer);
  });
  define("hoist_tile", [&](Printer& printer) {
    printer.set_lanes(layout.lanes_of(ir::Scope::Column));
    printer.over_columns(zero, count, 1, [&](const Value& /*number*/) {
      printer.print(program.hoist_column);
      add(additions.after_hoisting_column, printer);
    });
  });
  define("start", [&](Printer& printer) {
    printer.print(program.start);
    printer.print(program.start_outer);
  });
  define("reduce_tile", [&](Printer& printer) { print_tile(printer, program, additions); });
  define("merge", [&](Printer& printer) { printer.print(program.merge); });
  define("finish", [&](Printer& printer) { printer.print(program.finish); });
}

void ModuleWriter::define(const std::string& name, const Print& body) {
  Printer printer(program_, layout_, declarations_);
  body(printer);
  functions_ += printer.function(name);
  names_.push_back(name);
}

plan::Source ModuleWriter::source(const Target& target, plan::Labels labels) const {
  return {text(R"({0}{1}attributes #0 = {{ nounwind "min-legal-vector-width"="{2}" )"
               R"("prefer-vector-width"="{2}" "probe-stack"="inline-asm" }})"
               "\n",
               functions_, join(declarations_, ""), 8 * target.vector_bytes),
          std::move(labels), names_};
}

}  // namespace kernfold::cpu
