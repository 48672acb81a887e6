#include "cuda/schedules/skinny/schedule.hpp"

#include <algorithm>
#include <bit>

#include "base/arithmetic.hpp"
#include "base/format.hpp"
#include "cuda/codegen/skeletons.hpp"
#include "cuda/launch/duration.hpp"
#include "cuda/launch/launcher.hpp"
#include "cuda/schedules/skinny/direct.hpp"
#include "kernfold/error.hpp"

namespace kernfold::cuda {
namespace {

constexpr std::string_view skinny_rows_cuh =
#include "skinny_rows.cuh.inc"
    ;
constexpr std::string_view skinny_columns_cuh =
#include "skinny_columns.cuh.inc"
    ;

enum EntryPoint : uint8_t { FewRows, Merge, FewColumns };

/// From this many points on both sides, tensor cores take over.
constexpr int64_t fewest_contracted = 32;

bool has_few_rows(const plan::Problem& problem) { return problem.rows < problem.columns; }

int64_t threads_for_a_row(const plan::Problem& problem) {
  const auto rows = static_cast<uint64_t>(std::min<int64_t>(problem.rows, most_few));
  return direct_tile / static_cast<int64_t>(std::bit_ceil(rows));
}

class Skinny : public plan::Schedule {
 public:
  Skinny(const plan::Lowered& kernel, ir::Program program)
      : kernel_(kernel),
        program_(std::move(program)),
        footprint_(program_, 1),
        layout_(program_, footprint_, most_few),
        code_{[this] { return source(); }} {}

  // Every other schedule that takes so few points rounds the contractions as this one does, so a
  // softmax and its derivatives need not choose alike.
  bool accepts(const plan::Problem& problem, const plan::DeviceInfo& info) const override {
    const bool selects = kernel_.spec.terms.front().family == formulas::Family::Extreme;
    return is_plain_matrix(problem) && problem.batch_rank <= footprint_.batch_axes &&
           std::min(problem.all_rows(), problem.columns) <
               (selects ? fewest_filtered_columns : fewest_contracted) &&
           std::max(problem.rows, problem.columns) >= shortest_long_side &&
           layout_.bytes <= info.shared_bytes && block_scratch_bytes() <= scratch_budget &&
           (!has_few_rows(problem) || split_bytes(problem) <= problem.most_state_bytes);
  }

  std::vector<plan::Source> sources() const override { return {source()}; }

  void prepare(plan::Problem problem, const plan::Planning& planning) const override {
    const plan::Module& module = planning.load(code_);
    const Grid grid = choose_grid(problem, planning.info);
    const KernelLaunch reduce{module.functions[has_few_rows(problem) ? FewRows : FewColumns],
                              std::min(grid.tasks, grid.most_blocks), direct_tile, layout_.bytes};
    const KernelLaunch merge{
        module.functions[Merge],
        std::min(blocks_to_merge(problem, grid.split, direct_tile), grid.most_blocks), direct_tile};
    Gpu::get(planning.info.device.index).allow_shared_memory(reduce.function, layout_.bytes);
    const auto launcher = std::make_shared<Launcher>(
        program_, footprint_, std::move(problem), direct_tile, grid,
        std::max(reduce.blocks, merge.blocks) * block_scratch_bytes(), planning);
    const int64_t most_tasks =
        tasks_in_a_launch(kernel_.program, launcher->problem(), grid.tasks, planning.info);
    planning.steps.add(
        [launcher, reduce, most_tasks](const plan::Bindings& bindings) {
          LaunchWords words;
          launcher->write(words, launcher->grid().tasks, bindings);
          words.add(threads_for_a_row(launcher->problem()));
          launcher->launch_in_turns(reduce, words, launcher->grid().tasks, most_tasks,
                                    bindings.stream);
        },
        launcher->buffers());
    launcher->finish(merge, planning);
  }

  plan::Explanation explain(const plan::Problem& problem,
                            const plan::DeviceInfo& info) const override {
    std::vector<std::string> contractions;
    contractions.reserve(program_.inner.size());
    for (const ir::Contraction& inner : program_.inner)
      contractions.push_back(text("a sum of length {}, computed directly", inner.length));
    return {text("few {}: tiles of {} x {} pairs, reduced axis in {} part(s)",
                 has_few_rows(problem) ? "rows" : "columns", most_few, direct_tile,
                 choose_grid(problem, info).split.parts),
            std::move(contractions), program_.pair_cost, source().text};
  }

 private:
  int64_t block_scratch_bytes() const { return direct_tile * footprint_.scratch_bytes; }

  /// A thread's share of a multiprocessor's registers is 128 with 4 blocks.
  int least_blocks() const {
    return program_.state_bytes() <= 64 && program_.stored != DType::Float64 ? 4 : 2;
  }

  int64_t split_bytes(const plan::Problem& problem) const {
    return plan::saved_parts(program_, problem, 1, threads_for_a_row(problem)).state_bytes;
  }

  Grid choose_grid(const plan::Problem& problem, const plan::DeviceInfo& info) const {
    Grid grid{.row_runs = ceil_div(problem.rows, has_few_rows(problem) ? most_few : direct_tile),
              .most_blocks = footprint_.scratch_bytes == 0 ? INT32_MAX
                                                           : scratch_budget / block_scratch_bytes(),
              .tile_columns = direct_tile};
    grid.tasks = grid.row_runs * problem.batches();
    if (!has_few_rows(problem)) {
      if (problem.folds > 1) grid.split = plan::saved_parts(program_, problem, 1, 1);
      return grid;
    }
    // As many tasks as run at once, since they take equally long.
    const int64_t at_once =
        info.multiprocessors * std::min<int64_t>(least_blocks(), info.shared_bytes / layout_.bytes);
    const int64_t tiles = ceil_div(problem.columns, direct_tile);
    const int64_t for_accuracy = ceil_div(tiles, plan::longest_part / plan::most_tile_columns);
    const int64_t splits = kernel_.overrides.splits.value_or(
        std::min({std::max(at_once / grid.tasks, for_accuracy), tiles,
                  problem.most_state_bytes / split_bytes(problem)}));
    grid.tasks *= splits;
    grid.split = plan::saved_parts(program_, problem, splits, threads_for_a_row(problem));
    return grid;
  }

  plan::Source source() const {
    plan::Labels labels = kernel_.labels;
    labels["variant"] = "skinny";
    return {
        surround(program_, footprint_, text("constexpr int LEAST_BLOCKS = {};\n", least_blocks()),
                 direct_points_code(program_, footprint_) + direct_tile_code(layout_) +
                     only_in(Image::Reduce, skinny_rows_cuh) +
                     only_in(Image::Others, skinny_columns_cuh)),
        std::move(labels),
        {"kernfold_few_rows", "kernfold_merge", "kernfold_few_columns"}};
  }

  const plan::Lowered& kernel_;
  ir::Program program_;
  Footprint footprint_;
  DirectLayout layout_;
  plan::Code code_;
};

}  // namespace

std::unique_ptr<plan::Schedule> make_skinny(const plan::Lowered& kernel) {
  if (kernel.overrides.contracts) return nullptr;
  try {
    std::optional<ir::Program> program = build_contracting_program(kernel.spec);
    if (program && can_compute_directly(*program))
      return std::make_unique<Skinny>(kernel, std::move(*program));
  } catch (const FormulaError& limit) {
    kernel.inform(text("no skinny kernel for {}: {}", kernel.labels.at("formula"), limit.what()));
  }
  return nullptr;
}

}  // namespace kernfold::cuda
