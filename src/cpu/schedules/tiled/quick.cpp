#include "cpu/schedules/tiled/quick.hpp"

#include <cstring>

namespace kernfold::cpu {
namespace {

constexpr Entry guard_tile = Entry::FirstOfSchedule;
constexpr auto quick_tile = static_cast<Entry>(static_cast<int>(guard_tile) + 1);

bool passes(const Worker& worker, Entry entry, std::byte* rows, int64_t count) {
  int32_t fails = 0;
  worker.call(entry, rows, count, reinterpret_cast<std::byte*>(&fails));
  return fails == 0;
}

}  // namespace

void define_quick_entries(ModuleWriter& module, const ir::Program& program) {
  const auto on_each_column = [](Printer& printer, const ir::Routine& routine) {
    printer.over_columns(constant(ir::Type::Int32, 0), Printer::count(), 1,
                         [&](const Value& /*number*/) { printer.print(routine); });
  };
  module.define("guard_tile", [&](Printer& printer) {
    printer.set_lanes(1);
    on_each_column(printer, program.guard_column);
  });
  module.define("quick_tile", [&](Printer& printer) {
    on_each_column(printer, program.quick_update);
    for (const ir::Routine* routine :
         {&program.settle_row, &program.guard_row, &program.close_tile})
      printer.print(*routine);
  });
}

int64_t quick_spare_bytes(const Layout& layout) { return layout.bytes(ir::Scope::Row); }

void reduce_quickly(Worker& worker, const Task& task) {
  const int64_t row_bytes = worker.layout().bytes(ir::Scope::Row);
  // A try that fails is lost, so after each the next one waits four times as long.
  int64_t tiles = 0;
  int64_t next_try = 0;
  worker.start(task);
  worker.for_each_tile(task, [&](int64_t /*position*/, int64_t count, int64_t /*padded*/) {
    bool tries = tiles++ >= next_try && passes(worker, guard_tile, nullptr, count);
    for (int64_t c = 0; c < task.chunks; ++c) {
      if (tries) {
        std::memcpy(worker.spare(), worker.chunk(c), row_bytes);
        if (passes(worker, quick_tile, worker.chunk(c), count)) continue;
        std::memcpy(worker.chunk(c), worker.spare(), row_bytes);
        tries = false;
        next_try = 4 * tiles;
      }
      worker.call(Entry::ReduceTile, worker.chunk(c), count);
    }
    return true;
  });
  worker.finish(task);
}

}  // namespace kernfold::cpu
