#include "cuda/schedules/far_field/steps.hpp"

#include "base/arithmetic.hpp"
#include "base/format.hpp"
#include "cuda/launch/launcher.hpp"
#include "cuda/prepare/sorting.hpp"
#include "cuda/schedules/far_field/kept.hpp"
#include "cuda/schedules/far_field/memory.hpp"

namespace kernfold::cuda {
namespace {

using enum FarEntry;

constexpr int threads = 128;
constexpr int sampled = plan::far::sampled_rows;

/// As in far_layout.cuh.
struct Report {
  int64_t is_settled = 0;
  int64_t attempt = 0;
  int64_t order = 0;
  uint64_t pairs = 0;
  double error = 0;
};

/// What the steps share.
struct Shared {
  FarMemory layout;
  std::shared_ptr<Launcher> launcher;
  plan::Buffer gates;
  plan::Buffer is_exact;
  plan::Buffer memory;
  std::unique_ptr<KeptLists> kept;

  const std::byte* memory_for(const plan::Bindings& bindings) const {
    const std::byte* const own = kept ? kept->memory_for(bindings.stream) : nullptr;
    return own != nullptr ? own : bindings[memory];
  }
};

class Stage {
 public:
  Stage(const FarKernel& kernel, const FarModel& model, const plan::Problem& problem,
        const plan::Planning& planning)
      : model_(model),
        problem_(problem),
        planning_(planning),
        shared_(std::make_shared<Shared>(FarMemory(kernel, model, problem))) {
    // The sort is only asked for here so that all three are compiled at the same time.
    for (auto& module : planning.loader({&kernel.of_formula, &kernel.of_trees, &sorting_code()})) {
      const std::vector<void*>& functions = planning.steps.hold(std::move(module)).functions;
      functions_.insert(functions_.end(), functions.begin(), functions.end());
    }
    shared_->launcher = unsplit_launcher(kernel.far.ends, kernel.footprint, problem, threads,
                                         int64_t{32} * planning.info.multiprocessors, planning);
    shared_->gates = planning.steps.allocate(8);
    shared_->is_exact = planning.steps.allocate(8);
    shared_->memory = planning.steps.allocate(shared_->layout.bytes());
    shared_->launcher->set_gate({shared_->gates}, 1);
    if (model.is_operator) {
      shared_->kept = std::make_unique<KeptLists>(Gpu::get(planning.info.device.index),
                                                  shared_->layout.bytes());
    }
  }

  void build_trees(std::optional<plan::Buffer> outer_gate) {
    gate_ = {outer_gate};
    add(Open, 1, threads);
    if (outer_gate) planning_.steps.extend(*outer_gate);
    gate_ = {shared_->gates, {}, 4};
    for (int side = 0; model_.is_operator && side < 2; ++side) add_for_points(Compare, side);
    add(Frame, 2, threads);
    for (const int side : {0, 1}) {
      const plan::Buffer memory =
          planning_.steps.allocate(sorting_bytes(problem_.batches(), count_of(side)));
      sorted_[side].keys = {memory};
      add_for_points(Keys, side);
      sorted_[side] = add_sort(memory, problem_.batches(), count_of(side), gate_, planning_);
      add_for_points(Gather, side);
    }
    add(Tree, 2, 1024);
    sorted_ = {};
    add(Measure, 2 * resident(16, 0), warp);
    check(0);
  }

  void attempt() {
    add(Grids, 2 * resident(16, 0), warp);
    add(Search, resident(8, 0), threads);
    sum();
    add(Measure, resident(32, 0), warp, 1);
    check(1);
  }

  void finish(const AddExactSum& add_exact_sum) {
    gate_ = {shared_->gates};
    is_applying_ = model_.is_operator;
    if (model_.is_operator) {
      for (const int side : {0, 1}) add_for_points(Gather, side);
      sum();
    }
    add_exact_sum(shared_->gates, shared_->is_exact);
    add_for_points(Finish, 0);
    if (shared_->kept) {
      planning_.steps.add(
          [shared = shared_](const plan::Bindings& run) { shared->kept->end_run(run.stream); });
    }
    const Launcher& launcher = *shared_->launcher;
    launcher.finish({functions_[static_cast<size_t>(Merge)], launcher.grid().most_blocks, threads},
                    planning_);
  }

  /// It waits for the GPU.
  void report(const std::function<void(const std::string&)>& inform) const {
    Gpu& gpu = Gpu::get(planning_.info.device.index);
    const auto step = [&gpu, inform, shared = shared_](const plan::Bindings& bindings) {
      if (gpu.is_capturing(bindings.stream)) return;
      std::array<int32_t, 2> gates{};
      gpu.download(gates.data(), bindings[shared->gates], sizeof gates, bindings.stream);
      if (gates[0] != 0 && gates[1] == 0) return;  // no lists were built
      const plan::Problem& problem = shared->launcher->problem();
      for (int64_t batch = 0; batch < problem.batches(); ++batch) {
        Report found;
        gpu.download(&found, shared->layout.state_of(shared->memory_for(bindings), batch),
                     sizeof found, bindings.stream);
        const double share = static_cast<double>(found.pairs) / static_cast<double>(problem.rows) /
                             static_cast<double>(problem.columns);
        inform(gates[0] == 0
                   ? text("far field: summing exactly, after {} attempt(s)", found.attempt)
                   : text("far field: attempt {}, of order {} with {:.3g}% of the pairs, has an "
                          "error under {:.1e}",
                          found.attempt, found.order, 100 * share, found.error));
      }
    };
    planning_.steps.add(step, {shared_->gates, shared_->memory});
  }

 private:
  int64_t count_of(int side) const { return side == 0 ? problem_.rows : problem_.columns; }

  /// A batch element's share of the blocks that fill the device, which take nodes in turn.
  int64_t resident(int64_t on_a_multiprocessor, int side) const {
    return std::min(
        ceil_div(on_a_multiprocessor * planning_.info.multiprocessors, problem_.batches()),
        4 * shared_->layout.most_nodes(side));
  }

  void sum() {
    add(Spread, resident(12, 1), threads);
    add(Pairs, resident(12, 0), threads);
    add(Descend, resident(12, 0), threads);
  }

  void check(int sample) {
    add(Draw, sampled, warp, sample);
    if (model_.is_operator) {
      add(Pairs, ceil_div(model_.sample_parts, 2), threads, 1);
    } else {
      add(Sample, model_.sample_parts, sampled, sample);
    }
    add(Collect, sampled, warp, sample);
    add(Judge, 1, warp, sample);
  }

  void add_for_points(FarEntry entry, int side) {
    add(entry, ceil_div(count_of(side), threads), threads, side);
  }

  /// `blocks` are for each batch element.
  void add(FarEntry entry, int64_t blocks, int block_threads, int64_t argument = 0) {
    const bool reads_arrays = entry >= Compare && entry <= Finish;
    KernelLaunch launch{functions_[static_cast<size_t>(entry)], blocks * problem_.batches(),
                        block_threads};
    if (reads_arrays)
      launch.blocks = std::min(launch.blocks, shared_->launcher->grid().most_blocks);
    std::vector<plan::Buffer> buffers =
        shared_->launcher->buffers({shared_->memory, shared_->is_exact});
    for (const Sorted& side : sorted_) {
      if (side.keys.buffer) buffers.push_back(*side.keys.buffer);
    }
    const FarPass known{.number = passes_++, .argument = argument, .is_applying = is_applying_};
    planning_.steps.add(
        [=, shared = shared_, sorted = sorted_, own_gate = gate_](const plan::Bindings& bindings) {
          FarPass pass = known;
          pass.gate = own_gate.in(bindings);
          pass.gates = bindings[shared->gates];
          pass.is_exact = bindings[shared->is_exact];
          for (const int side : {0, 1}) {
            pass.keys[side] = sorted[side].keys.in(bindings);
            pass.sorted[side] = sorted[side].places.in(bindings);
          }
          if (entry == Open)
            pass.argument = !shared->kept || !shared->kept->begin_run(bindings.stream);
          LaunchWords words;
          if (reads_arrays) shared->launcher->write(words, 0, bindings);
          shared->layout.write(words, shared->memory_for(bindings), pass);
          shared->launcher->launch(launch, words, bindings.stream);
        },
        buffers);
  }

  const FarModel& model_;
  const plan::Problem& problem_;
  const plan::Planning& planning_;
  std::shared_ptr<Shared> shared_;
  std::vector<void*> functions_;  // by FarEntry
  std::array<Sorted, 2> sorted_;
  int64_t passes_ = 0;
  Location gate_;  // of the next launches
  bool is_applying_ = false;
};

}  // namespace

void add_far_field(const FarKernel& kernel, const FarModel& model, const plan::Lowered& lowered,
                   const plan::Problem& problem, std::optional<plan::Buffer> gate,
                   const plan::Planning& planning, const AddExactSum& add_exact_sum) {
  static_assert(22 + 10 * plan::far::most_attempts <= most_far_passes);
  Stage stage(kernel, model, problem, planning);
  stage.build_trees(gate);
  for (int attempt = 0; attempt < plan::far::most_attempts; ++attempt) stage.attempt();
  stage.finish(add_exact_sum);
  if (planning.info.synchronizes) stage.report(lowered.inform);
}

}  // namespace kernfold::cuda
