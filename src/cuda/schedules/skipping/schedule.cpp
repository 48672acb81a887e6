#include "cuda/schedules/skipping/schedule.hpp"

#include <algorithm>

#include "base/format.hpp"
#include "cuda/prepare/sorting.hpp"
#include "cuda/schedules/counting/schedule.hpp"
#include "cuda/schedules/skipping/model.hpp"
#include "cuda/schedules/skipping/steps.hpp"
#include "cuda/schedules/tiled/schedule.hpp"

namespace kernfold::cuda {
namespace {

class Skipping : public plan::Schedule {
 public:
  explicit Skipping(const plan::Lowered& lowered) : lowered_(lowered), skippable_(lowered) {}

  bool accepts(const plan::Problem& problem, const plan::DeviceInfo& info) const override {
    if (!skippable_.fits(problem)) return false;
    const SkippingCosts costs(lowered_.program, problem, info);
    if (!skippable_.is_forced() && !(info.may_skip && costs.may_pay())) return false;
    if (skippable_.program() == nullptr || problem.batch_rank > kernel().footprint.batch_axes)
      return false;
    const ir::SkippingProgram& skipping = kernel().skipping;
    return skippable_.is_forced() ||
           plan::selected_share(skipping, problem) <= costs.most_needed(skipping);
  }

  bool sorts() const override { return true; }

  std::vector<plan::Source> sources() const override {
    if (skippable_.program() == nullptr) return {};
    return {kernel().code.generate(), sorting_code().generate()};
  }

  void prepare(plan::Problem problem, const plan::Planning& planning) const override {
    std::optional<plan::Buffer> gate;
    if (!skippable_.is_forced() && kernel().skipping.selected == 0) {
      // The host cannot wait for the sample, so both ways are launched. With the dense one first,
      // a call that takes it hides the time of the other's launches.
      const SkippingCosts costs(lowered_.program, problem, planning.info);
      gate = add_sampling(kernel(), problem, costs.most_needed(kernel().skipping), planning);
      dense().prepare_gated(problem, gate, planning);
    }
    add_skipping(kernel(), problem, gate, planning);
  }

  plan::Explanation explain(const plan::Problem& problem,
                            const plan::DeviceInfo& info) const override {
    std::string schedule = text("sorted, {0} rows against boxes of {0} columns", leaf);
    if (kernel().skipping.selected == 0)
      schedule += ", where the data repays it; else " + dense().explain(problem, info).schedule;
    return {schedule, {}, kernel().skipping.program.pair_cost, kernel().code.generate().text};
  }

 private:
  const SkippingKernel& kernel() const {
    return kernel_.get([&] { return SkippingKernel(*skippable_.program(), lowered_.labels); });
  }
  const GatedSchedule& dense() const {
    return *dense_.get([&] {
      std::unique_ptr<GatedSchedule> counting = make_gated_counting(lowered_);
      return counting ? std::move(counting) : make_gated_tiled(lowered_);
    });
  }

  const plan::Lowered& lowered_;
  plan::Skippable skippable_;
  Lazy<SkippingKernel> kernel_;
  Lazy<std::unique_ptr<GatedSchedule>> dense_;
};

}  // namespace

std::unique_ptr<plan::Schedule> make_skipping(const plan::Lowered& kernel) {
  if (!kernel.spec.reduces || kernel.overrides.skips == false) return nullptr;
  // Long vectors go to tensor cores, whose kernels have no gate.
  const auto is_long = [&](const ir::Input& input) {
    return input.scope != ir::Scope::Parameters &&
           input.dim >= kernel.spec.numerics.shortest_contraction;
  };
  if (std::ranges::any_of(kernel.spec.inputs, is_long)) return nullptr;
  return std::make_unique<Skipping>(kernel);
}

}  // namespace kernfold::cuda
