#include "cpu/launch/masks.hpp"

namespace kernfold::cpu {

void define_mask_guard(ModuleWriter& module, const ir::Program& program) {
  module.define("guard_masks", [&](Printer& printer) {
    const Value count = Printer::count();
    printer.choose_box(printer.column_at(count.like(0)),
                       printer.column_at(printer.ir().binary("sub nsw", count, count.like(1))));
    printer.print(program.guard_masks);
  });
}

bool are_masks_as_presumed(const Worker& worker, Entry guard, const Task& task, std::byte* chunk,
                           std::byte* columns, int64_t count) {
  // The columns of several intervals may come in any order.
  return task.block.end_interval - task.block.first_interval <= 1 &&
         worker.passes(columns, guard, chunk, count);
}

}  // namespace kernfold::cpu
