#include "cuda/schedules/contraction/schedule.hpp"

#include <algorithm>

#include "base/arithmetic.hpp"
#include "base/format.hpp"
#include "cuda/launch/duration.hpp"
#include "cuda/schedules/contraction/model.hpp"
#include "cuda/schedules/contraction/source.hpp"
#include "kernfold/error.hpp"
#include "plan/joining.hpp"

namespace kernfold::cuda {
namespace {

enum EntryPoint : uint8_t { Reduce, Merge, Centre, Pack, Probe };

constexpr int merge_threads = warp;
constexpr int64_t packed_alignment = 256;  // a caller's workspace may have only 8

/// The batch elements that are packed together, and where their copies lie.
struct BatchGroup {
  std::shared_ptr<const Launcher> launcher;
  int64_t first = 0;
  int64_t batches = 0;
  int64_t packed_bytes = 0;  // of each
  Location centres;
  Location packed;
  Location votes;

  /// Each of its kernels takes the struct BatchGroup of packed.cuh.
  plan::Launch launch_of(KernelLaunch kernel, int64_t most_tasks = INT64_MAX) const {
    kernel.blocks = std::min(kernel.blocks, launcher->grid().most_blocks);
    return [*this, kernel, most_tasks](const plan::Bindings& bindings) {
      const int64_t tasks = launcher->grid().tasks * batches;
      LaunchWords words;
      launcher->write(words, tasks, bindings);
      words.add(centres.in(bindings));
      words.add(round_up(std::bit_cast<int64_t>(packed.in(bindings)), packed_alignment));
      words.add(packed_bytes);
      words.add(first);
      words.add(batches);
      words.add(int64_t{launcher->problem().contracts_directly});
      words.add(votes.in(bindings));
      words.add(count_voters(launcher->problem()));
      words.add(launcher->problem().rows_before);
      words.add(launcher->problem().all_rows());
      launcher->launch_in_turns(kernel, words, tasks, most_tasks, bindings.stream);
    };
  }
};

using Launchers = std::vector<std::shared_ptr<const Launcher>>;

/// A source that a problem runs.
struct Loaded {
  const Tiling* tiling;
  const plan::Module* module;
};

std::string products_of(const Packing& floating, const Packing* fixed, bool may_float) {
  if (floating.operand == Operand::Doubles)
    return fixed != nullptr ? "1 product(s) of float64, unless the data is clustered"
                            : "1 product(s) of float64";
  std::string few = text("{} product(s) of 16 bits", 2 * floating.limbs - 1);
  if (fixed == nullptr || fixed->operand != Operand::FixedPointLimbs) return few;
  return may_float ? few + ", or up to 6 for clustered data" : "up to 6 product(s) of 16 bits";
}

std::string describe(const ir::Contraction& contraction, bool is_inner,
                     const std::string& products) {
  using Form = ir::Contraction::Form;
  const std::string_view kind = !is_inner                              ? "weighted sum"
                                : contraction.form == Form::Difference ? "squared distance"
                                : contraction.form == Form::Product    ? "dot product"
                                                                       : "sum";
  const std::string engine = contraction.form == Form::General
                                 ? "in register tiles"
                                 : text("on tensor cores from sm_80 on, in {}", products);
  return text("a {} of length {}, {}", kind, contraction.length, engine);
}

class Contraction : public GatedSchedule {
 public:
  Contraction(const plan::Lowered& kernel, ir::Program program)
      : overrides_(kernel.overrides),
        plain_program_(kernel.program),
        plain_(kernel.program),
        kernel_(std::move(program)),
        code_{[this, &kernel] {
          return generate_source(kernel_, kernel_.tiling, overrides_.newest_capability,
                                 kernel.labels);
        }},
        clustered_code_{[this, &kernel] {
          return generate_source(kernel_, kernel_.clustered.value_or(kernel_.tiling),
                                 overrides_.newest_capability, kernel.labels);
        }} {}

  bool accepts(const plan::Problem& problem, const plan::DeviceInfo& info) const override {
    return should_contract(kernel_, plain_, problem, info, overrides_);
  }

  std::vector<plan::Source> sources() const override {
    if (!kernel_.clustered) return {code_.generate()};
    return {code_.generate(), clustered_code_.generate()};
  }

  void prepare_gated(plan::Problem problem, std::optional<plan::Buffer> gate,
                     const plan::Planning& planning) const override {
    const Tiling& tiling = kernel_.tiling;
    // An outer contraction counts a task's columns, not each row's.
    const auto counts = [](const ir::Contraction& outer) { return outer.sums.count >= 0; };
    if (std::ranges::none_of(kernel_.program.outer, counts))
      problem =
          plan::joined(std::move(problem), {.rows_together = tiling.rows(), .uncommon_column = 4});
    const std::vector<Loaded> loaded = load(problem, planning);
    const Grid grid = choose_grid(kernel_, problem, planning.info.multiprocessors, overrides_);
    const int64_t each_to_merge = kernel_.footprint.scratch_bytes * merge_threads;
    const int64_t merge_blocks = std::clamp<int64_t>(
        each_to_merge == 0 ? INT32_MAX : scratch_budget / each_to_merge, 1,
        std::max<int64_t>(1, blocks_to_merge(problem, grid.split, merge_threads)));
    const int64_t scratch_bytes =
        std::max(merge_blocks * each_to_merge, grid.most_blocks * block_scratch_bytes(tiling));
    const int64_t batches = problem.batches();
    const int64_t group_size = batch_group_size(kernel_, problem);
    const int64_t packed_bytes = kernel_.packed_bytes(problem);

    const auto launcher =
        std::make_shared<Launcher>(kernel_.program, kernel_.footprint, std::move(problem),
                                   tiling.rows(), grid, scratch_bytes, planning);
    launcher->set_gate({gate}, 0);
    const Launchers ways = launcher->ways_to_reduce(planning);
    for (int64_t first = 0; first < batches; first += group_size)
      add_steps({launcher, first, std::min(group_size, batches - first), packed_bytes}, loaded,
                ways, planning);
    launcher->finish({loaded.front().module->functions[Merge], merge_blocks, merge_threads},
                     planning);
  }

  plan::Explanation explain(const plan::Problem& problem,
                            const plan::DeviceInfo& info) const override {
    const Tiling& tiling = kernel_.tiling;
    const ir::Program& program = kernel_.program;
    std::vector<std::string> contractions;
    contractions.reserve(program.inner.size() + program.outer.size());
    for (size_t k = 0; k < tiling.inner.size(); ++k) {
      const Packing* const fixed = kernel_.clustered ? &kernel_.clustered->inner[k] : nullptr;
      contractions.push_back(
          describe(program.inner[k], true,
                   products_of(tiling.inner[k], fixed, is_of_use(Data::Scattered, program))));
    }
    int64_t products = 0;
    for (int limb = 0; limb < tiling.value_limbs; ++limb) products += tiling.weight_limbs - limb;
    for (const ir::Contraction& outer : program.outer)
      contractions.push_back(describe(outer, false, text("{} product(s) of 16 bits", products)));
    const Grid grid = choose_grid(kernel_, problem, info.multiprocessors, overrides_);
    return {text("tiles of {} x {} pairs, {} threads a block, reduced axis in {} part(s), {} bytes "
                 "of packed operands",
                 tiling.rows(), tiling.columns, tiling.threads, grid.split.splits,
                 kernel_.packed_bytes(problem)),
            std::move(contractions), program.pair_cost,
            (runs(Data::Scattered, problem, info) ? code_ : clustered_code_).generate().text};
  }

 private:
  bool runs(Data data, const plan::Problem& problem, const plan::DeviceInfo& info) const {
    const int capability =
        std::min(info.capability, overrides_.newest_capability.value_or(INT32_MAX));
    if (capability < first_with_tensor_cores) return data == Data::Scattered;
    if (problem.contracts_directly) {
      const bool has_plain = kernel_.clustered && kernel_.clustered->slot_bytes == 0;
      return data == (has_plain ? Data::Clustered : Data::Scattered);
    }
    return is_of_use(data, kernel_.program);
  }

  /// That for clusters comes last.
  std::vector<Loaded> load(const plan::Problem& problem, const plan::Planning& planning) const {
    std::vector<const plan::Code*> codes;
    std::vector<Loaded> loaded;
    if (runs(Data::Scattered, problem, planning.info)) {
      codes.push_back(&code_);
      loaded.push_back({&kernel_.tiling});
    }
    if (kernel_.clustered && runs(Data::Clustered, problem, planning.info)) {
      codes.push_back(&clustered_code_);
      loaded.push_back({&*kernel_.clustered});
    }
    const auto modules = planning.loader(codes);
    for (size_t k = 0; k < loaded.size(); ++k) loaded[k].module = &planning.steps.hold(modules[k]);
    return loaded;
  }

  /// A distance has the same centre in every stage. The packed copies differ, since each kernel
  /// lays out its rows in one way and its columns in another.
  plan::Need need_of_centres(const BatchGroup& group) const {
    plan::Need need{plan::Need::Kind::Centres, {group.first, group.batches}};
    for (const ir::Contraction& inner : kernel_.program.inner) {
      if (inner.form == ir::Contraction::Form::Difference) need.key.push_back(inner.node);
    }
    return need;
  }

  void add_steps(BatchGroup group, const std::vector<Loaded>& sources, const Launchers& ways,
                 const plan::Planning& planning) const {
    const Launcher& launcher = *group.launcher;
    const plan::Problem& problem = launcher.problem();
    const int threads = kernel_.tiling.threads;
    plan::Steps& steps = planning.steps;
    const auto with_threads = [&](const Loaded& source, EntryPoint entry, int64_t count) {
      return group.launch_of({source.module->functions[entry], ceil_div(count, threads), threads});
    };
    const int64_t longest_centre = kernel_.tiling.longest_centre;
    if (planning.info.capability >= first_with_tensor_cores && longest_centre > 0) {
      group.centres.buffer = steps.meet(need_of_centres(group), [&] {
        group.centres.buffer = steps.allocate(group.batches * kernel_.tiling.centre_bytes);
        steps.add(with_threads(sources.front(), Centre, group.batches * longest_centre * warp),
                  launcher.buffers());
        return *group.centres.buffer;
      });
    }

    const plan::Buffer packed =
        steps.allocate(packed_alignment + group.batches * group.packed_bytes);
    group.packed.buffer = packed;
    const bool probes = sources.back().tiling->is_for_clusters && !problem.contracts_directly;
    if (probes) group.votes.buffer = steps.allocate(group.batches * Tiling::most_voters);
    const auto used = [&] {
      return group.launcher->buffers(
          {packed, group.centres.buffer.value_or(packed), group.votes.buffer.value_or(packed)});
    };
    if (probes) {
      steps.add(
          with_threads(sources.back(), Probe, group.batches * count_voters(problem) * threads),
          used());
    }

    for (const Loaded& source : sources) {
      const int64_t points =
          round_up(problem.rows, warp) + round_up(problem.columns, source.tiling->columns);
      steps.add(with_threads(source, Pack, group.batches * points * quad), used());
    }
    const int64_t most_tasks = tasks_in_a_launch(
        plain_program_, problem, launcher.grid().tasks * problem.batches(), planning.info);
    for (const Loaded& source : sources) {
      void* const reduce = source.module->functions[Reduce];
      const int64_t shared_bytes = source.tiling->shared_bytes(planning.info.capability);
      if (shared_bytes > 0)
        Gpu::get(planning.info.device.index).allow_shared_memory(reduce, shared_bytes);
      for (const auto& way : ways) {
        group.launcher = way;
        steps.add(
            group.launch_of({reduce, way->grid().tasks * group.batches, threads, shared_bytes},
                            most_tasks),
            used());
      }
    }
  }

  const plan::Overrides& overrides_;
  const ir::Program& plain_program_;  // with no contraction
  Footprint plain_;
  ContractingKernel kernel_;
  plan::Code code_;
  plan::Code clustered_code_;
};

}  // namespace

std::unique_ptr<GatedSchedule> make_gated_contraction(const plan::Lowered& kernel) {
  try {
    ir::KernelSpec spec = kernel.spec;
    if (kernel.overrides.contracts == true) spec.numerics.shortest_contraction = 2;
    std::optional<ir::Program> program = build_contracting_program(spec);
    if (program) return std::make_unique<Contraction>(kernel, std::move(*program));
  } catch (const FormulaError& limit) {
    kernel.inform(text("not contracting {}: {}", kernel.labels.at("formula"), limit.what()));
  }
  return nullptr;
}

std::unique_ptr<plan::Schedule> make_contraction(const plan::Lowered& kernel) {
  return make_gated_contraction(kernel);
}

}  // namespace kernfold::cuda
