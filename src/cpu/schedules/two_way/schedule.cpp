#include "cpu/schedules/two_way/schedule.hpp"

#include <cstring>
#include <numeric>

#include "base/format.hpp"
#include "cpu/launch/launcher.hpp"
#include "cpu/launch/masks.hpp"
#include "cpu/launch/packing.hpp"
#include "cpu/schedules/two_way/model.hpp"

namespace kernfold::cpu {
namespace {

/// Reduces a strip, and adds each row's terms to the sums of its lane, which are `incoming`.
constexpr Entry reduce_strip = own_entry(0);
/// Adds the lanes of those sums to the columns' own, which are `rows`, and clears them.
constexpr Entry add_lanes = own_entry(1);
constexpr Entry close_tile = own_entry(2);
constexpr Entry guard_masks = own_entry(3);
constexpr Entry presumed_strip = own_entry(4);

template <typename Real>
class TwoWayLaunch {
 public:
  TwoWayLaunch(const Executable& kernel, plan::Problem problem, const TwoWayGrid& grid, int threads)
      : program_(kernel.program),
        grid_(grid),
        launcher_(kernel, std::move(problem), grid.blocking, threads, grid.splits),
        width_(program_.column_sums()),
        all_columns_(launcher_.problem().batches() * launcher_.problem().columns) {}

  int64_t workspace_bytes() const { return sum_bytes() + launcher_.workspace_bytes(); }

  void run(const plan::Bindings& bindings, std::byte* memory) const {
    auto* const sums = reinterpret_cast<Real*>(memory);
    const auto reduce = [&](Worker& worker, const Task& task) { reduce_run(worker, task, sums); };
    launcher_.run(bindings, memory + sum_bytes(), std::cref(reduce));
    const auto add = [&](Worker& /*worker*/, int64_t job) {
      add_runs(bindings, sums, job * plan::most_tile_columns);
    };
    launcher_.share_out(ceil_div(all_columns_, plan::most_tile_columns), bindings,
                        memory + sum_bytes(), std::cref(add));
  }

 private:
  int64_t sum_bytes() const { return grid_.runs * all_columns_ * program_.column_sum_bytes(); }

  /// The task of a run's first tile does those of its other tiles too.
  void reduce_run(Worker& worker, const Task& first, Real* all_sums) const {
    const int64_t first_tile =
        first.block.row_begin / (grid_.blocking.chunks * worker.layout().lanes);
    const int64_t run = grid_.run_of(first_tile);
    if (first_tile != grid_.first_tile(run)) return;
    Real* const sums =
        all_sums + (run * all_columns_ + first.batch * launcher_.problem().columns) * width_;
    std::fill(sums + first.begin * width_, sums + first.end * width_, 0);
    std::memset(worker.spare(), 0, grid_.blocking.spare_bytes);
    for (int64_t tile = first_tile; tile < grid_.first_tile(run + 1); ++tile) {
      const Task task =
          launcher_.task((first.batch * grid_.row_tiles + tile) * grid_.splits + first.split);
      worker.start(task);
      worker.for_each_tile(task, [&](int64_t position, int64_t count, int64_t /*padded*/) {
        for (int64_t k = 0; k < count; k += grid_.strip_columns) {
          reduce_columns(worker, task, k, std::min(grid_.strip_columns, count - k),
                         sums + (position + k) * width_);
        }
        for (int64_t c = 0; c < task.chunks; ++c) worker.call(close_tile, worker.chunk(c));
        return true;
      });
      worker.finish(task);
    }
  }

  void reduce_columns(const Worker& worker, const Task& task, int64_t first, int64_t count,
                      Real* sums) const {
    const int64_t lanes = worker.layout().lanes;
    std::byte* const strip = worker.tile() + first * worker.layout().bytes(ir::Scope::Column);
    const auto reduce = [&](std::byte* chunk) {
      const bool presumes = !program_.guard_masks.empty() &&
                            are_masks_as_presumed(worker, guard_masks, task, chunk, strip, count);
      worker.call_on(strip, presumes ? presumed_strip : reduce_strip, chunk, count, worker.spare());
    };
    // The last chunk goes first, so that what its spare lanes add can be erased.
    reduce(worker.chunk(task.chunks - 1));
    if (const int64_t used = (task.block.row_end - task.block.row_begin) % lanes; used != 0) {
      auto* const of_lanes = reinterpret_cast<Real*>(worker.spare());
      for (int64_t k = 0; k < count * width_; ++k)
        std::fill(of_lanes + k * lanes + used, of_lanes + (k + 1) * lanes, 0);
    }
    for (int64_t c = 0; c + 1 < task.chunks; ++c) reduce(worker.chunk(c));
    worker.call(add_lanes, reinterpret_cast<std::byte*>(sums), count * width_, worker.spare());
  }

  /// For a tile's worth of columns. The totals pass through the first run's sums.
  void add_runs(const plan::Bindings& bindings, Real* all_sums, int64_t first) const {
    const int64_t count = std::min(plan::most_tile_columns, all_columns_ - first);
    Real* sums = all_sums + first * width_;
    for (int64_t k = 0; k < count * width_; ++k) {
      double total = 0;
      for (int64_t run = 0; run < grid_.runs; ++run) total += sums[run * all_columns_ * width_ + k];
      sums[k] = static_cast<Real>(total);
    }
    std::array<int64_t, plan::most_tile_columns> places;
    std::iota(places.begin(), places.end(), first);
    size_t number = program_.output_count;
    for (const int64_t dim : program_.column_outputs) {
      const plan::OutputData& output = bindings.outputs[number++];
      unpack({reinterpret_cast<std::byte*>(sums), program_.column_sum_bytes(), sizeof(Real)}, dim,
             output.data,
             output.computed ? ir::Numerics{program_.stored}.computed() : program_.stored,
             std::span(places).first(count));
      sums += dim;
    }
  }

  const ir::Program& program_;
  TwoWayGrid grid_;
  Launcher launcher_;
  int64_t width_;
  int64_t all_columns_;
};

class TwoWay : public plan::TwoWaySchedule {
 public:
  explicit TwoWay(const plan::Lowered& kernel)
      : kernel_(kernel),
        program_(kernel.program),
        real_(kernel.spec.numerics.real()),
        target_(target_for(kernel.overrides.x86_level)),
        layout_(program_, 2 * target_.vector_bytes / static_cast<int>(bytes_of(real_))),
        code_{[this] { return source(); }} {}

  bool pays(const plan::Problem& problem, const plan::Ways<const ir::Program*>& apart,
            const plan::DeviceInfo& /*info*/) const override {
    return kernel_.overrides.turns ||
           beats_two_passes(program_, layout_, choose(problem), problem, apart);
  }

  plan::Ways<plan::Gate> prepare(plan::Problem problem, const plan::Ways<plan::Gate>& gates,
                                 const plan::Planning& planning) const override {
    return real_ == ir::Type::Float64 ? add_step<double>(problem, gates, planning)
                                      : add_step<float>(problem, gates, planning);
  }

  std::string explain(const plan::Problem& problem,
                      const plan::DeviceInfo& /*info*/) const override {
    const TwoWayGrid grid = choose(problem);
    return text("{} rows a step, {} run(s) of rows against {} split(s)", layout_.lanes, grid.runs,
                grid.splits);
  }

  plan::Source source() const override {
    ir::Program without_tiles = program_;  // strips take their place
    without_tiles.update.clear();
    ModuleWriter module(without_tiles, layout_);
    const Value zero = constant(ir::Type::Int32, 0);
    const Value lanes = constant(real_, 0, layout_.lanes);
    const auto at = [](IrWriter& ir, std::string_view base, const Value& like, const Value& index) {
      return ir.assign(
          text("getelementptr inbounds {}, ptr {}, {}", like.type_name(), base, index.typed()));
    };
    const auto print_strip = [&](Printer& printer) {
      IrWriter& ir = printer.ir();
      printer.over_columns(zero, Printer::count(), 1, [&](const Value& column) {
        const Value first =
            ir.binary("mul nsw", column, zero.like(static_cast<double>(program_.column_sums())));
        std::vector<std::string> places;
        for (int k = 0; k < program_.column_sums(); ++k) {
          places.push_back(at(ir, "%incoming", lanes, ir.binary("add nsw", first, zero.like(k))));
          printer.operand(ir::Operand::ColumnSums, k) = ir.load(places.back(), lanes);
        }
        printer.print(program_.update);
        for (int k = 0; k < program_.column_sums(); ++k)
          ir.store(places[k], printer.operand(ir::Operand::ColumnSums, k));
      });
    };
    module.define("reduce_strip", print_strip);
    module.define("add_lanes", [&](Printer& printer) {
      IrWriter& ir = printer.ir();
      ir.loop(zero, Printer::count(), 1, [&](const Value& k) {
        const std::string of_lanes = at(ir, "%incoming", lanes, k);
        const Value sum = ir.sum_of_lanes(ir.load(of_lanes, lanes));
        const std::string total = at(ir, "%rows", sum, k);
        ir.store(total, ir.binary("fadd", ir.load(total, sum), sum));
        ir.store(of_lanes, lanes);
      });
    });
    module.define("close_tile", [&](Printer& printer) { printer.print(program_.close_tile); });
    if (!program_.guard_masks.empty()) {
      define_mask_guard(module, program_);
      module.define("presumed_strip", [&](Printer& printer) {
        printer.presume_masks();
        print_strip(printer);
      });
    }
    plan::Labels labels = kernel_.labels;
    labels["variant"] = "two-way";
    return module.source(target_, std::move(labels));
  }

 private:
  TwoWayGrid choose(const plan::Problem& problem) const {
    return choose_runs(program_, layout_, problem, kernel_.overrides);
  }

  template <typename Real>
  plan::Ways<plan::Gate> add_step(const plan::Problem& problem, const plan::Ways<plan::Gate>& gates,
                                  const plan::Planning& planning) const {
    const auto launch = std::make_shared<const TwoWayLaunch<Real>>(
        Executable{program_, layout_, planning.load(code_)}, problem, choose(problem),
        planning.info.threads);
    const plan::Buffer memory = planning.steps.allocate(launch->workspace_bytes());
    const plan::Ways<plan::Gate> alone = plan::gates_of_each_alone(gates, planning.steps);
    planning.steps.add(
        [=](const plan::Bindings& bindings) {
          const std::array is_due{plan::is_open(gates[0], bindings),
                                  plan::is_open(gates[1], bindings)};
          for (const size_t way : {0, 1})
            plan::set_open(alone[way], is_due[way] && !is_due[1 - way], bindings);
          if (is_due[0] && is_due[1]) launch->run(bindings, bindings[memory]);
        },
        plan::buffers_of({gates[0], gates[1]}));
    return alone;
  }

  const plan::Lowered& kernel_;
  const ir::Program& program_;
  ir::Type real_;
  Target target_;
  Layout layout_;
  plan::Code code_;
};

}  // namespace

std::unique_ptr<plan::TwoWaySchedule> make_two_way(const plan::Lowered& kernel) {
  return std::make_unique<TwoWay>(kernel);
}

}  // namespace kernfold::cpu
