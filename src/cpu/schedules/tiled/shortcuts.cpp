#include "cpu/schedules/tiled/shortcuts.hpp"

#include <cstring>

#include "cpu/launch/masks.hpp"

namespace kernfold::cpu {
namespace {

constexpr Entry guard_tile = own_entry(0);
constexpr Entry quick_tile = own_entry(1);
constexpr Entry guard_masks = own_entry(2);
constexpr Entry presumed_tile = own_entry(3);
constexpr Entry presumed_quick_tile = own_entry(4);

}  // namespace

void define_shortcuts(ModuleWriter& module, const ir::Program& program) {
  const bool is_quick = has_quick_form(program);
  if (!is_quick && program.guard_masks.empty()) return;
  const auto on_each_column = [](Printer& printer, const ir::Routine& routine) {
    printer.over_columns(constant(ir::Type::Int32, 0), Printer::count(), 1,
                         [&](const Value& /*number*/) { printer.print(routine); });
  };
  const auto print_quick_tile = [&](Printer& printer) {
    if (!is_quick) return;
    on_each_column(printer, program.quick_update);
    for (const ir::Routine* routine :
         {&program.settle_row, &program.guard_row, &program.close_tile})
      printer.print(*routine);
  };
  module.define("guard_tile", [&](Printer& printer) {
    printer.set_lanes(1);
    if (is_quick) on_each_column(printer, program.guard_column);
  });
  module.define("quick_tile", print_quick_tile);
  if (program.guard_masks.empty()) return;

  define_mask_guard(module, program);
  module.define("presumed_tile", [&](Printer& printer) {
    printer.presume_masks();
    print_tile(printer, program);
  });
  module.define("presumed_quick_tile", [&](Printer& printer) {
    printer.presume_masks();
    print_quick_tile(printer);
  });
}

void Shortcuts::operator()(Worker& worker, const Task& task) const {
  const int64_t row_bytes = worker.layout().bytes(ir::Scope::Row);
  std::byte* const tile = worker.tile();
  // A try that fails is lost, so after each the next one waits four times as long.
  int64_t tiles = 0;
  int64_t next_try = 0;
  worker.start(task);
  worker.for_each_tile(task, [&](int64_t /*position*/, int64_t count, int64_t /*padded*/) {
    bool tries = is_quick && tiles++ >= next_try && worker.passes(tile, guard_tile, nullptr, count);
    for (int64_t c = 0; c < task.chunks; ++c) {
      std::byte* const chunk = worker.chunk(c);
      const bool presumes =
          presumes_masks && are_masks_as_presumed(worker, guard_masks, task, chunk, tile, count);
      if (tries) {
        std::memcpy(worker.spare(), chunk, row_bytes);
        if (worker.passes(tile, presumes ? presumed_quick_tile : quick_tile, chunk, count))
          continue;
        std::memcpy(chunk, worker.spare(), row_bytes);
        tries = false;
        next_try = 4 * tiles;
      }
      worker.call(presumes ? presumed_tile : Entry::ReduceTile, chunk, count);
    }
    return true;
  });
  worker.finish(task);
}

}  // namespace kernfold::cpu
