#include "cpu/schedules/picked/schedule.hpp"

#include "cpu/schedules/picked/picks.hpp"
#include "cpu/schedules/picked/scattering.hpp"

namespace kernfold::cpu {
namespace {

/// One point may be picked by all the others, so sums are in float64.
ir::Program program_of(ir::KernelSpec spec) {
  spec.numerics.scheme = SumScheme::Direct;
  spec.numerics.sums_in_float64 = true;
  return build_program(spec);
}

/// With short points, several vectors share the calls and let more cache misses overlap.
int choose_lanes(const ir::Program& program, const Target& target) {
  constexpr int64_t most_bytes = 24 << 10;  // half of a first-level cache
  const int64_t lane_bytes = program.bytes_where(
      [](const ir::Array& array) { return array.scope != ir::Scope::Parameters; });
  int lanes = target.lanes(program);
  while (lanes < 4 * target.lanes(program) && 2 * lane_bytes * lanes <= most_bytes) lanes *= 2;
  return lanes;
}

int column_positions_of(const ir::Program& program) {
  const auto is_position = [](const ir::Array& array) {
    return array.role == ir::Role::Position && array.scope == ir::Scope::Column;
  };
  return static_cast<int>(std::ranges::find_if(program.arrays, is_position) -
                          program.arrays.begin());
}

class Picked : public plan::Schedule {
 public:
  Picked(const plan::Lowered& kernel, const plan::Picking& picking)
      : kernel_(kernel),
        picking_(picking),
        target_(target_for(kernel.overrides.x86_level)),
        program_(program_of(kernel.spec)),
        column_positions_(column_positions_of(program_)),
        layout_(program_, choose_lanes(program_, target_), Layout::Columns::InLanes),
        code_{[this] { return source(); }} {}

  bool accepts(const plan::Problem& problem, const plan::DeviceInfo& info) const override {
    constexpr double gathering_cost = 200;
    return problem.rows > 0 && problem.columns > 0 &&
           (kernel_.overrides.skips == true ||
            (info.may_skip &&
             picking_.pays(problem, program_.pair_cost, 2 * program_.pair_cost + gathering_cost)));
  }

  std::vector<plan::Source> sources() const override { return {code_.generate()}; }

  void prepare(plan::Problem problem, const plan::Planning& planning) const override {
    plan::Picking picking = picking_;
    picking.may_repeat |= problem.blocks != nullptr;
    problem.blocks = nullptr;  // only pairs within the ranges were picked
    const Executable kernel{program_, layout_, planning.load(code_)};
    const auto launcher = std::make_shared<const Launcher>(
        kernel, std::move(problem), Blocking{}, planning.info.threads, /*forced_splits=*/1);
    const plan::Buffer workspace = planning.steps.allocate(launcher->workspace_bytes());
    if (picking_.rows_pick) {
      return planning.steps.add([=, this](const plan::Bindings& bindings) {
        const auto reduce = [&](Worker& worker, const Task& task) {
          gather(picking, worker, task);
        };
        launcher->run(bindings, bindings[workspace], std::cref(reduce));
      });
    }
    const Scattering scattering(picking, kernel, *launcher, planning.info.threads);
    const plan::Buffer memory = planning.steps.allocate(scattering.bytes());
    planning.steps.add([launcher, scattering, workspace, memory](const plan::Bindings& bindings) {
      scattering.run(bindings, bindings[workspace], bindings[memory]);
    });
  }

  plan::Explanation explain(const plan::Problem& /*problem*/,
                            const plan::DeviceInfo& /*info*/) const override {
    return {picking_.in_words(), {}, program_.pair_cost, source().text};
  }

 private:
  void gather(const plan::Picking& picking, Worker& worker, const Task& task) const {
    auto* const positions = worker.array<int64_t>(column_positions_);
    worker.start(task);
    Lanes picked;
    Lanes loaded;
    for (int64_t place = 0; place < picking_.picks; ++place) {
      read_picks(worker, picking, place, task.end, picked);
      std::transform(picked.begin(), picked.begin() + layout_.lanes, loaded.begin(), readable);
      worker.load_column_lanes(std::span(loaded).first(layout_.lanes));
      // No saved index has this value, so the lane adds 0.
      for (int lane = 0; lane < layout_.lanes; ++lane)
        positions[lane] = picked[lane] < 0 ? INT64_MIN : positions[lane];
      worker.call(Entry::ReduceTile, worker.chunk(0), 1);
    }
    worker.finish(task);
  }

  plan::Source source() const {
    plan::Labels labels = kernel_.labels;
    labels["variant"] = "picked";
    return ModuleWriter(program_, layout_).source(target_, std::move(labels));
  }

  const plan::Lowered& kernel_;
  plan::Picking picking_;
  Target target_;
  ir::Program program_;
  int column_positions_;
  Layout layout_;
  plan::Code code_;
};

}  // namespace

std::unique_ptr<plan::Schedule> make_picked(const plan::Lowered& kernel) {
  const std::optional<plan::Picking> picking = plan::picking_of(kernel);
  return picking ? std::make_unique<Picked>(kernel, *picking) : nullptr;
}

}  // namespace kernfold::cpu
