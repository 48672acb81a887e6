#include "cpu/schedules/skipping/kernel.hpp"

#include <cstddef>

#include "base/format.hpp"

namespace kernfold::cpu {
namespace {

constexpr Entry open_entry = own_entry(0);
constexpr Entry judge_entry = own_entry(1);

/// The fewer rows go together, the fewer columns they need between them.
int choose_lanes(const ir::Program& program, const Target& target) {
  constexpr int fewest = 8;
  return std::max(fewest, target.lanes(program));
}

/// Writes a Judgement where a merge would find its incoming state.
void print_judge(const ir::SkippingProgram& skipping, int lanes, Printer& printer) {
  IrWriter& writer = printer.ir();
  printer.choose_column("%tile");
  printer.print(skipping.judge);
  const auto verdict = [&](ir::Verdict which) {
    return writer.widen_opaquely(printer.operand(ir::Operand::Weights, which), lanes);
  };
  const Value matters = verdict(ir::Matters);
  writer.store("%incoming",
               writer.bits_of_lanes(writer.compare("fcmp one", matters, matters.like(0))));

  // One row speaks for all, since an outlier would dominate any total.
  const Value promises = verdict(ir::Promise);
  Value promise{writer.assign(text("extractelement {}, i32 {}", promises.typed(), lanes / 2)),
                promises.type};
  if (promise.type == ir::Type::Float32) promise = writer.cast("fpext", promise, ir::Type::Float64);
  writer.store(writer.offset("%incoming", constant(ir::Type::Int32, offsetof(Judgement, promise))),
               promise);
}

}  // namespace

SkippingKernel::SkippingKernel(const ir::SkippingProgram& skipping, const Target& target,
                               plan::Labels labels)
    : skipping(skipping),
      target(target),
      layout(skipping.program, choose_lanes(skipping.program, target)),
      leaf(skipping.selected > 0 && skipping.selected <= 32 ? 16 : 32) {
  labels["variant"] = text("skipping, lanes={}", layout.lanes);
  code.generate = [this, labels = std::move(labels)] {
    const ir::SkippingProgram& own = this->skipping;
    ModuleWriter module(own.program, layout);
    module.define("open", [&](Printer& printer) { printer.print(own.open); });
    module.define("judge", [&](Printer& printer) { print_judge(own, layout.lanes, printer); });
    return module.source(this->target, labels);
  };
}

void SkippingKernel::open(const Worker& worker, int64_t chunk, int64_t columns) const {
  std::fill_n(worker.array<int64_t>(skipping.columns, chunk), layout.lanes, columns);
  worker.call(open_entry, worker.chunk(chunk));
}

Judgement SkippingKernel::judge(const Worker& worker, std::byte* rows, std::byte* box) {
  Judgement judgement;
  worker.call_on(box, judge_entry, rows, 0, reinterpret_cast<std::byte*>(&judgement));
  return judgement;
}

}  // namespace kernfold::cpu
