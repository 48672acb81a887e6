#include "cuda/schedules/tiled/schedule.hpp"

#include <algorithm>
#include <deque>

#include "base/format.hpp"
#include "cuda/codegen/printer.hpp"
#include "cuda/codegen/skeletons.hpp"
#include "cuda/launch/duration.hpp"
#include "cuda/schedules/tiled/model.hpp"
#include "kernfold/error.hpp"
#include "plan/joining.hpp"
#include "plan/two_way.hpp"

namespace kernfold::cuda {
namespace {

constexpr std::string_view tiled_cuh =
#include "tiled.cuh.inc"
    ;

enum EntryPoint : uint8_t { Reduce, Merge };

class Tiled : public GatedSchedule {
 public:
  explicit Tiled(const plan::Lowered& kernel)
      : kernel_(kernel),
        footprint_(kernel.program),
        variants_(variants(kernel.program, footprint_)),
        codes_(variants_.size()) {
    for (size_t k = 0; k < variants_.size(); ++k)
      codes_[k].generate = [this, k] { return source(variants_[k]); };
  }

  bool accepts(const plan::Problem& /*problem*/, const plan::DeviceInfo& /*info*/) const override {
    return true;
  }

  std::vector<plan::Source> sources() const override {
    std::vector<plan::Source> all;
    for (size_t k = 0; k < variants_.size(); ++k) {
      if (kernel_.spec.reduces || !variants_[k].takes_joined_blocks)
        all.push_back(codes_[k].generate());
    }
    return all;
  }

  void prepare_gated(plan::Problem problem, std::optional<plan::Buffer> gate,
                     const plan::Planning& planning) const override {
    if (plan::defer(problem, gate, std::bind_front(&Tiled::prepare_gated, this))) return;
    if (problem.batch_rank > footprint_.batch_axes) {
      throw ArgumentError(text(
          "with {} arrays, {} separately broadcast batch axes are past the limit of {}; expand "
          "the arguments to one batch shape",
          kernel_.program.inputs.size(), problem.batch_rank, footprint_.batch_axes));
    }
    problem = plan::joined(std::move(problem), {.rows_together = warp, .uncommon_column = 2});
    const TiledChoice choice = choose(problem, planning.info);
    const Grid& grid = choice.grid;
    const plan::Module& module = planning.load(codes_[choice.variant]);
    // The spare tiles of live ranges come last, so one batch element's blocks can pass over them
    // on their way out. Among several elements they would unbalance the blocks.
    const bool has_spares_between = problem.live_ranges && problem.batches() > 1;
    const int64_t most_blocks =
        has_spares_between ? grid.most_blocks : std::min(grid.tasks, grid.most_blocks);
    const int64_t merge_blocks =
        std::min(blocks_to_merge(problem, grid.split, choice.threads), grid.most_blocks);
    const auto launcher = std::make_shared<Launcher>(
        kernel_.program, footprint_, std::move(problem), choice.rows_per_tile, grid,
        std::max(most_blocks, merge_blocks) * choice.threads * footprint_.scratch_bytes, planning);
    launcher->set_gate({gate}, 0);

    const int64_t column_bytes = footprint_.column_bytes + (footprint_.keeps_positions ? 8 : 0);
    const int64_t shared_scratch =
        shares_scratch(kernel_.program, footprint_) ? choice.threads * footprint_.scratch_bytes : 0;
    for (const auto& way : launcher->ways_to_reduce(planning)) {
      const int64_t tasks = way->grid().tasks;
      if (tasks == 0) continue;
      const KernelLaunch reduce{module.functions[Reduce],
                                std::min({tasks, most_blocks, way->grid().most_blocks}),
                                choice.threads, grid.tile_columns * column_bytes + shared_scratch};
      const int64_t most_tasks =
          tasks_in_a_launch(kernel_.program, launcher->problem(), grid.tasks, planning.info);
      planning.steps.add(
          [way, reduce, tasks, most_tasks](const plan::Bindings& bindings) {
            LaunchWords words;
            way->write(words, tasks, bindings);
            way->launch_in_turns(reduce, words, tasks, most_tasks, bindings.stream);
          },
          way->buffers());
    }
    launcher->finish({module.functions[Merge], merge_blocks, choice.threads}, planning);
  }

  plan::Explanation explain(const plan::Problem& problem,
                            const plan::DeviceInfo& info) const override {
    const TiledChoice choice = choose(problem, info);
    const Variant& variant = variants_[choice.variant];
    return {text("{} row(s) a thread, {} threads a block, tiles of {} columns, unrolled {} deep, "
                 "reduced axis in {} part(s), {} bytes of scratch a thread",
                 variant.rows_per_thread, choice.threads, choice.grid.tile_columns,
                 variant.unroll * kernel_.program.group, choice.grid.split.splits,
                 footprint_.scratch_bytes),
            {},
            kernel_.program.pair_cost,
            source(variant).text};
  }

 private:
  TiledChoice choose(const plan::Problem& problem, const plan::DeviceInfo& info) const {
    return choose_tiles(kernel_.program, footprint_, variants_, problem, info, kernel_.overrides);
  }

  plan::Source source(const Variant& variant) const {
    // Flushing alone does not repay a small problem's wait for the compiler.
    const bool is_quick =
        footprint_.is_quick && (variant.rows_per_thread > 1 || !kernel_.program.settle_row.empty());
    const std::string constants = text(
        "constexpr int ROWS = {}, UNROLL = {};\n"
        "constexpr bool TAKES_JOINED_BLOCKS = {};\n"
        "constexpr bool KEEPS_POSITIONS = {}, RETRIES = {}, SHARES_SCRATCH = {}, IS_QUICK = "
        "{};\n",
        variant.rows_per_thread, variant.unroll, variant.takes_joined_blocks,
        footprint_.keeps_positions, footprint_.speculation == Speculation::Retried,
        shares_scratch(kernel_.program, footprint_), is_quick);
    plan::Labels labels = kernel_.labels;
    labels["variant"] =
        variant.takes_joined_blocks ? "joined" : text("rows={}", variant.rows_per_thread);
    return {surround(kernel_.program, footprint_, constants,
                     Printer(kernel_.program).routines(footprint_) + masks_code(kernel_.program) +
                         only_in(Image::Reduce, tiled_cuh)),
            std::move(labels),
            {"kernfold_reduce", "kernfold_merge"}};
  }

  const plan::Lowered& kernel_;
  Footprint footprint_;
  std::vector<Variant> variants_;
  std::deque<plan::Code> codes_;  // of each variant
};

}  // namespace

std::unique_ptr<GatedSchedule> make_gated_tiled(const plan::Lowered& kernel) {
  return std::make_unique<Tiled>(kernel);
}

std::unique_ptr<plan::Schedule> make_tiled(const plan::Lowered& kernel) {
  return make_gated_tiled(kernel);
}

}  // namespace kernfold::cuda
