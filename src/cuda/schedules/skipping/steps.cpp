#include "cuda/schedules/skipping/steps.hpp"

#include "base/arithmetic.hpp"
#include "cuda/launch/duration.hpp"
#include "cuda/launch/launcher.hpp"
#include "cuda/prepare/sorting.hpp"
#include "cuda/schedules/skipping/model.hpp"

namespace kernfold::cuda {
namespace {

constexpr int threads = 128;
constexpr int64_t alignment = 16;      // of a column; a caller's workspace may have only 8
constexpr int levels_of_a_launch = 4;  // of kernfold_enclose

/// The struct Skipping of boxes.cuh, after its Launch. A kernel's step has those that it uses.
struct Arrays {
  struct Side {
    Location frames;
    Location keys;
    Location order;
  };
  std::array<Side, 2> sides;
  Location spans;
  Location cuts;
  Location columns;
  Location positions;
  Location boxes;

  std::array<Location, 11> all() const {
    return {sides[0].frames, sides[0].keys,  sides[0].order, sides[1].frames,
            sides[1].keys,   sides[1].order, spans,          cuts,
            columns,         positions,      boxes};
  }
};
constexpr int64_t own_words = 16;

/// Two for each place in the list of intervals.
int64_t count_cuts(const plan::Problem& problem) {
  if (const auto& live = problem.live_ranges)
    return 2 * (live->own.intervals + live->own.blocks + 1);
  return problem.blocks ? 2 * std::ssize(problem.blocks->intervals) : 0;
}

class Stage {
 public:
  Stage(const SkippingKernel& kernel, const plan::Problem& problem, int64_t most_blocks,
        const Location& gate, const plan::Planning& planning)
      : kernel_(kernel),
        problem_(problem),
        planning_(planning),
        module_(planning.load(kernel.code)),
        launcher_(unsplit_launcher(kernel.skipping.program, kernel.footprint, problem, threads,
                                   most_blocks, planning)) {
    launcher_->set_gate(gate, 1);
    do nodes_ += nodes_at(levels_);
    while (nodes_at(levels_++) > 1);
  }

  int64_t nodes_at(int64_t level) const { return ((problem_.columns - 1) / leaf >> 2 * level) + 1; }
  int64_t levels() const { return levels_; }
  Launcher& launcher() const { return *launcher_; }
  void* function(SkippingEntry entry) const {
    return module_.functions[static_cast<size_t>(entry)];
  }
  /// For kernels that take `count` places of each batch element.
  int64_t blocks_for(int64_t count) const { return problem_.batches() * ceil_div(count, threads); }

  Location allocate(int64_t bytes) const { return {planning_.steps.allocate(bytes + alignment)}; }
  void allocate_columns(Arrays& arrays, int64_t count) const {
    arrays.columns = allocate(count * kernel_.footprint.column_bytes);
    arrays.positions = allocate(count * 8);
  }
  Location allocate_boxes() const {
    return allocate(problem_.batches() * nodes_ * 2 * (kernel_.footprint.column_bytes + 8));
  }

  void add(SkippingEntry entry, int64_t blocks, const Arrays& arrays, int64_t argument = 0) const {
    std::vector<plan::Buffer> buffers = launcher_->buffers();
    for (const Location& location : arrays.all()) {
      if (location.buffer) buffers.push_back(*location.buffer);
    }
    const bool walks = entry == SkippingEntry::Walk;
    const KernelLaunch launch = launch_of(entry, blocks);
    const int64_t most_tasks =
        walks ? tasks_in_a_launch(kernel_.skipping.program, problem_, blocks, planning_.info)
              : blocks;
    const std::array sizes{count_cuts(problem_), problem_.batches(), nodes_, levels_, argument};
    planning_.steps.add(
        [=, launcher = launcher_](const plan::Bindings& bindings) {
          LaunchWords words;
          launcher->write(words, blocks, bindings);
          for (const Arrays::Side& side : arrays.sides) {
            for (const Location* location : {&side.frames, &side.keys, &side.order})
              words.add(location->in(bindings));
          }
          words.add(arrays.spans.in(bindings));
          words.add(arrays.cuts.in(bindings));
          for (const Location* location : {&arrays.columns, &arrays.positions, &arrays.boxes})
            words.add(round_up(std::bit_cast<int64_t>(location->in(bindings)), alignment));
          for (const int64_t size : sizes) words.add(size);
          launcher->launch_in_turns(launch, words, blocks, most_tasks, bindings.stream);
        },
        buffers);
  }

 private:
  KernelLaunch launch_of(SkippingEntry entry, int64_t blocks) const {
    if (entry == SkippingEntry::Enclose) return {function(entry), blocks, 64};
    // The scratch memory is for so many.
    const int64_t most_blocks = launcher_->grid().most_blocks;
    if (entry != SkippingEntry::Walk)
      return {function(entry), std::min(blocks, most_blocks), threads};
    const int64_t most_walks =
        walks_in_shared_memory(kernel_.footprint) ? INT32_MAX : most_blocks * threads / warp;
    return {function(entry), std::min(blocks, most_walks), warp};
  }

  const SkippingKernel& kernel_;
  const plan::Problem& problem_;
  const plan::Planning& planning_;
  const plan::Module& module_;
  std::shared_ptr<Launcher> launcher_;
  int64_t nodes_ = 0;
  int64_t levels_ = 0;
};

}  // namespace

SkippingKernel::SkippingKernel(const ir::SkippingProgram& skipping, const plan::Labels& labels)
    : skipping(skipping),
      footprint(skipping.program, own_words),
      code{[this, &labels] { return skipping_source(this->skipping, footprint, labels); }} {}

plan::Buffer add_sampling(const SkippingKernel& kernel, const plan::Problem& problem,
                          double most_needed, const plan::Planning& planning) {
  plan::Problem unfolded = problem;
  unfolded.folds = 1;  // it saves no state
  const plan::Buffer gate = planning.steps.allocate(4);
  const Stage stage(kernel, unfolded, 1, {gate}, planning);
  Arrays arrays;
  stage.allocate_columns(arrays, int64_t{threads} / warp * threads);
  stage.add(SkippingEntry::Sample, 1, arrays,
            static_cast<int64_t>(most_needed * threads * threads));
  return gate;
}

void add_skipping(const SkippingKernel& kernel, const plan::Problem& problem,
                  std::optional<plan::Buffer> gate, std::optional<double> most_visited,
                  const plan::Planning& planning) {
  const int64_t batches = problem.batches();
  const int64_t rows = rows_of_a_warp(kernel.skipping, problem, planning.info);
  const std::array counts{problem.rows, problem.columns};
  const int64_t blocks = std::max(2 * ceil_div(std::max(counts[0], counts[1]), threads),
                                  ceil_div(problem.rows, rows * threads / warp));
  const Stage stage(kernel, problem, batches * blocks, {gate}, planning);
  Arrays arrays;
  if (const int64_t cuts = count_cuts(problem); cuts > 0) {
    const plan::Buffer memory = planning.steps.allocate(sorting_bytes(1, cuts));
    arrays.cuts = {memory};
    arrays.spans = stage.allocate(8 * problem.rows);
    stage.add(SkippingEntry::ClearCuts, ceil_div(cuts, threads), arrays);
    stage.add(SkippingEntry::FindCuts, stage.launcher().grid().row_runs, arrays);
    arrays.cuts = add_sort(memory, 1, cuts, {gate}, planning).keys;
  }
  for (Arrays::Side& side : arrays.sides)
    side.frames = stage.allocate(batches * 8 * (ir::most_coordinates + 1));
  stage.add(SkippingEntry::Frame, stage.blocks_for(int64_t{2} * threads), arrays);

  const auto sort = [&](int side) {
    const plan::Buffer memory = planning.steps.allocate(sorting_bytes(batches, counts[side]));
    arrays.sides[side].keys = {memory};
    stage.add(SkippingEntry::Keys, stage.blocks_for(counts[side]), arrays, side);
    arrays.sides[side].order = add_sort(memory, batches, counts[side], {gate}, planning).places;
  };
  sort(1);
  stage.allocate_columns(arrays, batches * problem.columns);
  arrays.boxes = stage.allocate_boxes();
  stage.add(SkippingEntry::Pack, stage.blocks_for(problem.columns), arrays);
  arrays.sides[1] = {};  // so that the rows' sort can have its memory
  for (int64_t level = 0; level + 1 < stage.levels(); level += levels_of_a_launch)
    stage.add(SkippingEntry::Enclose, batches * stage.nodes_at(level + levels_of_a_launch), arrays,
              level);
  sort(0);
  constexpr int leaves_tried = 32 * threads / warp;
  if (most_visited)
    stage.add(SkippingEntry::Try, 1, arrays, static_cast<int64_t>(*most_visited * leaves_tried));
  stage.add(SkippingEntry::Walk, batches * ceil_div(problem.rows, rows), arrays, rows);
  stage.launcher().finish(
      {stage.function(SkippingEntry::Merge), stage.launcher().grid().most_blocks, threads},
      planning);
}

}  // namespace kernfold::cuda
