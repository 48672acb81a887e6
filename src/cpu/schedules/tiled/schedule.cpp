#include "cpu/schedules/tiled/schedule.hpp"

#include <algorithm>
#include <map>

#include "base/format.hpp"
#include "cpu/launch/launcher.hpp"
#include "cpu/schedules/tiled/shortcuts.hpp"
#include "plan/two_way.hpp"

namespace kernfold::cpu {
namespace {

/// Whether a step is mostly one chain of dependent instructions, as a long sum is, and one too long
/// for a core to overlap with the next step's.
bool is_one_long_chain(const ir::Program& program) {
  constexpr int shortest = 24;
  std::map<int, int> depths;
  int longest = 0;
  for (const ir::Instruction& instruction : program.update) {
    int& depth = depths[instruction.result];
    for (const int operand : instruction.operands) depth = std::max(depth, depths[operand] + 1);
    longest = std::max(longest, depth);
  }
  return program.group == 1 && longest >= shortest && program.pair_cost < 2.5 * longest;
}

int choose_lanes(const ir::Program& program, const Target& target) {
  // Several vectors of rows share each load of a column, and give the core independent work.
  constexpr int64_t largest_doubled_row = 4096;
  const bool is_small = program.bytes_where([](const ir::Array& array) {
    return array.scope == ir::Scope::Row || array.scope == ir::Scope::Local;
  }) <= largest_doubled_row;
  const int vectors = !is_small ? 1 : is_one_long_chain(program) ? 4 : 2;
  return target.lanes(program) * vectors;
}

Blocking choose_blocking(const Layout& layout, const plan::Problem& problem) {
  constexpr int64_t cache_bytes = 128 << 10;
  constexpr int64_t most_rows = 512;
  const int64_t row_bytes = layout.bytes(ir::Scope::Row);
  const int64_t column_bytes = std::max<int64_t>(1, layout.bytes(ir::Scope::Column));
  // Several chunks repay the packing of a tile even if they overflow the cache, within reason.
  constexpr int64_t most_row_bytes = 4 << 20;
  const int64_t affordable =
      std::max(cache_bytes / row_bytes, std::min<int64_t>(4, most_row_bytes / row_bytes));
  // Shorter tasks are a cheaper way than a split of the reduced axis to have enough of them.
  const int64_t task_rows = std::clamp<int64_t>(problem.rows * problem.batches() / enough_tasks,
                                                most_rows / 4, most_rows);
  const int64_t chunks = std::max<int64_t>(
      1, std::min(affordable, ceil_div(std::min(problem.rows, task_rows), layout.lanes)));
  const int64_t tile_columns =
      std::clamp<int64_t>(cache_bytes / column_bytes / 8 * 8, 8, plan::most_tile_columns);
  return {chunks,
          std::clamp<int64_t>(problem.blocks ? tile_columns : problem.columns, 1, tile_columns)};
}

class Tiled : public plan::Schedule {
 public:
  explicit Tiled(const plan::Lowered& kernel)
      : kernel_(kernel),
        target_(target_for(kernel.overrides.x86_level)),
        layout_(kernel.program, choose_lanes(kernel.program, target_)),
        code_{[this] { return source(); }} {}

  bool accepts(const plan::Problem& /*problem*/, const plan::DeviceInfo& /*info*/) const override {
    return true;
  }

  std::vector<plan::Source> sources() const override { return {code_.generate()}; }

  void prepare(plan::Problem problem, const plan::Planning& planning) const override {
    if (!plan::defer(problem, {}, std::bind_front(&Tiled::add_step, this)))
      add_step(std::move(problem), {}, planning);
  }

  plan::Explanation explain(const plan::Problem& /*problem*/,
                            const plan::DeviceInfo& info) const override {
    return {text("{} rows a step for {}, on up to {} thread(s)", layout_.lanes, target_.model,
                 info.threads),
            {},
            kernel_.program.pair_cost,
            code_.generate().text};
  }

 private:
  void add_step(plan::Problem problem, plan::Gate gate, const plan::Planning& planning) const {
    problem = with_blocks_joined(std::move(problem), layout_);
    Blocking blocking = choose_blocking(layout_, problem);
    // A short tile does not repay its guards.
    constexpr int64_t fewest_columns = 64;
    const bool repays_guards = problem.columns_per_row() >= fewest_columns &&
                               !(problem.blocks && problem.blocks->is_joined());
    const Shortcuts shortcuts{repays_guards && has_quick_form(kernel_.program),
                              repays_guards && !kernel_.program.guard_masks.empty()};
    blocking.spare_bytes = shortcuts.spare_bytes(layout_);
    const Launcher::Reduce reduce = shortcuts;
    const auto launcher = std::make_shared<Launcher>(
        Executable{kernel_.program, layout_, planning.load(code_)}, std::move(problem), blocking,
        planning.info.threads, kernel_.overrides.splits);
    const plan::Buffer memory = planning.steps.allocate(launcher->workspace_bytes());
    planning.steps.add(
        [=](const plan::Bindings& bindings) {
          if (plan::is_open(gate, bindings)) launcher->run(bindings, bindings[memory], reduce);
        },
        plan::buffers_of({gate}));
  }

  plan::Source source() const {
    plan::Labels labels = kernel_.labels;
    labels["variant"] = text("lanes={}", layout_.lanes);
    ModuleWriter module(kernel_.program, layout_);
    define_shortcuts(module, kernel_.program);
    return module.source(target_, std::move(labels));
  }

  const plan::Lowered& kernel_;
  Target target_;
  Layout layout_;
  plan::Code code_;
};

}  // namespace

std::unique_ptr<plan::Schedule> make_tiled(const plan::Lowered& kernel) {
  return std::make_unique<Tiled>(kernel);
}

}  // namespace kernfold::cpu
