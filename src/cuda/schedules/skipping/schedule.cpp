#include "cuda/schedules/skipping/schedule.hpp"

#include <algorithm>

#include "base/format.hpp"
#include "cuda/prepare/sorting.hpp"
#include "cuda/schedules/contraction/schedule.hpp"
#include "cuda/schedules/counting/schedule.hpp"
#include "cuda/schedules/far_field/schedule.hpp"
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
    const SkippingCosts costs(lowered_, problem, info);
    if (!skippable_.is_forced() && !(info.may_skip && costs.may_pay())) return false;
    // A solver's products must all go the same way, since the far field approximates.
    if (lowered_.spec.numerics.is_operator && far_field(problem, info) != nullptr) return false;
    if (!has_program() || problem.batch_rank > kernel().footprint.batch_axes) return false;
    return skippable_.is_forced() || costs.pays(kernel().skipping);
  }

  bool sorts() const override { return true; }

  std::vector<plan::Source> sources() const override {
    if (!has_program()) return {};
    return {kernel().code.generate(), sorting_code().generate()};
  }

  void prepare(plan::Problem problem, const plan::Planning& planning) const override {
    const ir::SkippingProgram& skipping = kernel().skipping;
    const SkippingCosts costs(lowered_, problem, planning.info);
    std::optional<double> most_visited = costs.most_visited(skipping);
    if (skippable_.is_forced() || (skipping.selected > 0 && !most_visited))
      return add_skipping(kernel(), problem, {}, {}, planning);
    // The host cannot wait for the GPU's choice, so both ways are launched. Unless a trial has the
    // last word the dense one comes first, and a call that takes it hides the other's launches.
    const GatedSchedule& other = rival(problem, planning.info);
    const double most_needed =
        skipping.selected > 0 ? 1 : costs.most_needed(skipping) * other.share_of_dense(problem);
    if (most_visited) *most_visited *= other.share_of_dense(problem);
    const plan::Buffer gate = add_sampling(kernel(), problem, most_needed, planning);
    if (!most_visited) other.prepare_gated(problem, gate, planning);
    add_skipping(kernel(), problem, gate, most_visited, planning);
    if (most_visited) other.prepare_gated(problem, gate, planning);
  }

  plan::Explanation explain(const plan::Problem& problem,
                            const plan::DeviceInfo& info) const override {
    std::string schedule = text("sorted, {} row(s) against boxes of {} columns",
                                rows_of_a_warp(kernel().skipping, problem, info), leaf);
    if (kernel().skipping.selected == 0 ||
        SkippingCosts(lowered_, problem, info).most_visited(kernel().skipping))
      schedule += ", where the data repays it; else " +
                  rival(problem, info).explain(problem, info).schedule;
    return {schedule, {}, kernel().skipping.program.pair_cost, kernel().code.generate().text};
  }

 private:
  /// A thread has no registers for boxes of long vectors. And a softmax's derivative on tensor
  /// cores must round its exponents as the forward pass did.
  bool has_program() const {
    return skippable_.program() != nullptr && !skippable_.program()->unrolls_long_vectors;
  }
  const SkippingKernel& kernel() const {
    return kernel_.get([&] { return SkippingKernel(*skippable_.program(), lowered_.labels); });
  }
  const GatedSchedule* far_field(const plan::Problem& problem, const plan::DeviceInfo& info) const {
    const auto& schedule = far_field_.get([&] { return make_gated_far_field(lowered_); });
    return schedule && schedule->accepts(problem, info) ? schedule.get() : nullptr;
  }
  /// It does the work where the data does not repay skipping.
  const GatedSchedule& rival(const plan::Problem& problem, const plan::DeviceInfo& info) const {
    if (const GatedSchedule* const far = far_field(problem, info)) return *far;
    const auto& contraction = contraction_.get([&] {
      return lowered_.spec.has_long_vectors() ? make_gated_contraction(lowered_) : nullptr;
    });
    if (contraction && contraction->accepts(problem, info)) return *contraction;
    return *dense_.get([&] {
      std::unique_ptr<GatedSchedule> counting = make_gated_counting(lowered_);
      return counting ? std::move(counting) : make_gated_tiled(lowered_);
    });
  }

  const plan::Lowered& lowered_;
  plan::Skippable skippable_;
  Lazy<SkippingKernel> kernel_;
  Lazy<std::unique_ptr<GatedSchedule>> far_field_;
  Lazy<std::unique_ptr<GatedSchedule>> contraction_;
  Lazy<std::unique_ptr<GatedSchedule>> dense_;
};

}  // namespace

std::unique_ptr<plan::Schedule> make_skipping(const plan::Lowered& kernel) {
  if (!kernel.spec.reduces || kernel.overrides.skips == false) return nullptr;
  // Long vectors are bounded only as the weights of sums.
  if (kernel.spec.has_long_vectors() && !ir::has_long_weights(kernel.spec)) return nullptr;
  return std::make_unique<Skipping>(kernel);
}

}  // namespace kernfold::cuda
