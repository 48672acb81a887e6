#include "cuda/schedules/two_way/schedule.hpp"

#include <algorithm>

#include "base/arithmetic.hpp"
#include "base/format.hpp"
#include "cuda/codegen/printer.hpp"
#include "cuda/codegen/skeletons.hpp"
#include "cuda/launch/duration.hpp"
#include "cuda/schedules/two_way/model.hpp"

namespace kernfold::cuda {
namespace {

constexpr std::string_view two_way_cuh =
#include "two_way.cuh.inc"
    ;

enum EntryPoint : uint8_t { Reduce, Merge, Open, AddGroups };

constexpr int64_t most_groups_of_a_thread = 128;
constexpr int64_t own_words = 11;  // of the struct TwoWay, but for its outputs

/// What the launches of one problem share.
struct Launches {
  std::shared_ptr<Launcher> launcher;
  TwoWayGrid grid;
  plan::Buffer sums;
  plan::Buffer counters;
  plan::Ways<plan::Gate> gates;
  plan::Ways<plan::Gate> gates_alone;

  int64_t all_columns() const {
    return launcher->problem().batches() * launcher->problem().columns;
  }

  std::vector<plan::Buffer> buffers() const {
    std::vector<plan::Buffer> all =
        plan::buffers_of({sums, counters, gates[0], gates[1], gates_alone[0], gates_alone[1]});
    std::ranges::copy(launcher->buffers(), std::back_inserter(all));
    return all;
  }

  void write(LaunchWords& words, const plan::Bindings& bindings) const {
    launcher->write(words, launcher->grid().tasks, bindings);
    words.add(bindings[sums]);
    for (const int64_t count :
         {all_columns(), grid.groups, grid.turns, grid.tasks_of_a_turn, grid.tasks_of_a_block})
      words.add(count);
    words.add(bindings[counters]);
    for (const plan::Gate& gate : {gates[0], gates[1], gates_alone[0], gates_alone[1]})
      words.add(Location{gate}.in(bindings));
  }
};

class TwoWay : public plan::TwoWaySchedule {
 public:
  explicit TwoWay(const plan::Lowered& kernel)
      : kernel_(kernel),
        program_(kernel.program),
        footprint_(program_, own_words + 2 * std::ssize(program_.column_outputs)),
        shape_(program_, footprint_),
        code_{[this] { return source(); }} {}

  bool fits() const { return footprint_.scratch_bytes == 0 && shape_.fits(); }

  bool pays(const plan::Problem& problem, const plan::Ways<const ir::Program*>& apart,
            const plan::DeviceInfo& info) const override {
    const TwoWayGrid grid = choose(problem, info);
    if (problem.batch_rank > footprint_.batch_axes || grid.tasks_of_a_turn > INT32_MAX / grid.turns)
      return false;
    return kernel_.overrides.turns ||
           beats_two_passes(program_, shape_, grid, problem, apart, info);
  }

  plan::Ways<plan::Gate> prepare(plan::Problem problem, const plan::Ways<plan::Gate>& gates,
                                 const plan::Planning& planning) const override {
    const TwoWayGrid grid = choose(problem, planning.info);
    const plan::Module& module = planning.load(code_);
    const int threads = grid.warps * warp;
    const int64_t tasks = grid.tasks_of_a_turn * grid.turns;
    const int64_t most_tasks = tasks_in_a_launch(program_, problem, tasks, planning.info);
    const Grid of_rows{.row_runs = grid.row_tiles,
                       .tasks = tasks,
                       .split = saved_parts(program_, problem, grid.splits, 1)};
    const auto launcher = std::make_shared<Launcher>(
        program_, footprint_, problem, threads * shape_.rows_per_thread, of_rows, 0, planning);
    const int64_t all_columns = problem.batches() * problem.columns;
    const Launches launches{launcher,
                            grid,
                            planning.steps.allocate(grid.groups * all_columns * shape_.sum_bytes),
                            planning.steps.allocate(8 * (1 + grid.tasks_of_a_turn)),
                            gates,
                            plan::gates_of_each_alone(gates, planning.steps)};
    if (gates[0] || gates[1]) launcher->set_gate({planning.steps.allocate(sizeof(int))}, 0);

    // Few blocks, so that a launch whose gate is shut ends at once.
    const int64_t most_blocks = int64_t{8} * planning.info.multiprocessors;
    constexpr int wide = 256;
    const int64_t adders =
        all_columns * program_.column_sums() * (grid.groups > most_groups_of_a_thread ? warp : 1);
    const KernelLaunch open{module.functions[Open], ceil_div(1 + grid.tasks_of_a_turn, wide), wide};
    const KernelLaunch reduce{module.functions[Reduce], ceil_div(tasks, grid.tasks_of_a_block),
                              threads, shape_.shared_bytes(grid.warps)};
    const KernelLaunch add_groups{module.functions[AddGroups],
                                  std::min(most_blocks, ceil_div(adders, wide)), wide};
    planning.steps.add(
        [=](const plan::Bindings& bindings) {
          LaunchWords words;
          launches.write(words, bindings);
          launcher->launch(open, words, bindings.stream);
          launcher->launch_in_turns(reduce, words, tasks, most_tasks, bindings.stream);
          launcher->launch(add_groups, words, bindings.stream);
        },
        launches.buffers());
    constexpr int merging_threads = 128;
    launcher->finish(
        {module.functions[Merge],
         std::min(2 * most_blocks, blocks_to_merge(problem, of_rows.split, merging_threads)),
         merging_threads},
        planning);
    return launches.gates_alone;
  }

  std::string explain(const plan::Problem& problem, const plan::DeviceInfo& info) const override {
    const TwoWayGrid grid = choose(problem, info);
    return text("{} rows a thread, {} threads a block, {} split(s) in {} turn(s)",
                shape_.rows_per_thread, grid.warps * warp, grid.splits, grid.turns);
  }

  plan::Source source() const override {
    std::string dims;
    for (size_t k = 0; k < program_.column_outputs.size(); ++k)
      dims += text("output == {} ? {} : ", k, program_.column_outputs[k]);
    const std::string constants = text(
        "constexpr int ROWS = {}, UNROLL = {}, TILE_COLUMNS = {};\n"
        "constexpr int COLUMN_SUMS = {}, COLUMN_OUTPUTS = {}, MIN_BLOCKS = {};\n"
        "constexpr int MOST_GROUPS_OF_A_THREAD = {};\n"
        "constexpr bool IS_QUICK = {};\n",
        shape_.rows_per_thread, shape_.unroll, shape_.tile_columns, program_.column_sums(),
        program_.column_outputs.size(), shape_.min_blocks, most_groups_of_a_thread,
        footprint_.is_quick);
    const std::string types = text(
        "using Real = {};\nusing Stored = {};\n"
        "struct Operands {{\n  Real column_sums[COLUMN_SUMS];\n}};\n"
        "DEVICE int dim_of_column_output(int output) {{ return {}0; }}\n\n",
        spelling(kernel_.spec.numerics.real()), stored_spelling(program_.stored), dims);
    plan::Labels labels = kernel_.labels;
    labels["variant"] = "two-way";
    return {surround(program_, footprint_, constants,
                     text("{}{}{}{}", types, Printer(program_).routines(footprint_),
                          masks_code(program_), two_way_cuh)),
            std::move(labels),
            {"kernfold_two_way", "kernfold_merge", "kernfold_open", "kernfold_add_groups"}};
  }

 private:
  TwoWayGrid choose(const plan::Problem& problem, const plan::DeviceInfo& info) const {
    return choose_turns(program_, shape_, problem, info, kernel_.overrides);
  }

  const plan::Lowered& kernel_;
  const ir::Program& program_;
  Footprint footprint_;
  TwoWayShape shape_;
  plan::Code code_;
};

}  // namespace

std::unique_ptr<plan::TwoWaySchedule> make_two_way(const plan::Lowered& kernel) {
  auto schedule = std::make_unique<TwoWay>(kernel);
  return schedule->fits() ? std::move(schedule) : nullptr;
}

}  // namespace kernfold::cuda
