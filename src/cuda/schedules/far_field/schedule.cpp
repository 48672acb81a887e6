#include "cuda/schedules/far_field/schedule.hpp"

#include "cuda/prepare/sorting.hpp"
#include "cuda/schedules/far_field/memory.hpp"
#include "cuda/schedules/far_field/steps.hpp"
#include "cuda/schedules/list.hpp"
#include "kernfold/error.hpp"
#include "plan/fallback.hpp"
#include "plan/skipping.hpp"

namespace kernfold::cuda {
namespace {

class FarField : public GatedSchedule {
 public:
  FarField(const plan::Lowered& lowered, ir::FarField far)
      : lowered_(lowered),
        kernel_(std::move(far), lowered.labels),
        tiled_(make_gated_tiled(lowered)),
        others_(lowered, plan::after(make_far_field, schedules())) {}

  bool accepts(const plan::Problem& problem, const plan::DeviceInfo& info) const override {
    if (!plan::far::fits(problem) || problem.batch_rank > kernel_.footprint.batch_axes)
      return false;
    // Its memory is linear where that of a sort for skipping is.
    if (!plan::Skippable(lowered_).fits(problem)) return false;
    const FarModel model(kernel_, lowered_, problem, info);
    const FarMemory memory(kernel_, model, problem);
    return model.may_pay() && memory.can_be_indexed() &&
           std::cmp_less(memory.bytes(), info.memory_bytes / 3);
  }

  double share_of_dense(const plan::Problem& problem) const override {
    return usual_share(kernel_, lowered_, problem);
  }

  std::vector<plan::Source> sources() const override {
    return {kernel_.of_formula.generate(), kernel_.of_trees.generate(), sorting_code().generate()};
  }

  void prepare_gated(plan::Problem problem, std::optional<plan::Buffer> outer_gate,
                     const plan::Planning& planning) const override {
    const FarModel model(kernel_, lowered_, problem, planning.info);
    const auto add_exact_sum = [&](plan::Buffer gate, plan::Buffer is_exact) {
      if (!has_long_vectors(lowered_)) return tiled_->prepare_gated(problem, gate, planning);
      // Tensor cores have no gate. They get one column, unless that mask is lifted.
      const auto blocks = std::make_shared<plan::Blocks>();
      blocks->blocks = {{0, problem.rows, 0, 1}};
      blocks->intervals = {{0, 0}, {0, 1}};
      plan::Problem masked = problem;
      masked.blocks = blocks;
      masked.lifts_mask = is_exact;
      exact(problem, planning.info).prepare(std::move(masked), planning);
    };
    add_far_field(kernel_, model, lowered_, problem, outer_gate, planning, add_exact_sum);
  }

  plan::Explanation explain(const plan::Problem& problem,
                            const plan::DeviceInfo& info) const override {
    plan::Explanation explanation =
        plan::far::explained(exact(problem, info).explain(problem, info),
                             FarModel(kernel_, lowered_, problem, info).order);
    explanation.source = kernel_.of_formula.generate().text;
    return explanation;
  }

 private:
  const plan::Schedule& exact(const plan::Problem& problem, const plan::DeviceInfo& info) const {
    return has_long_vectors(lowered_) ? others_.schedule_for(problem, info) : *tiled_;
  }

  const plan::Lowered& lowered_;
  FarKernel kernel_;
  std::unique_ptr<GatedSchedule> tiled_;
  plan::Fallback others_;
};

}  // namespace

std::unique_ptr<GatedSchedule> make_gated_far_field(const plan::Lowered& kernel) {
  std::optional<ir::FarField> far = plan::far::code_for(kernel, ir::Summing::InGroups);
  if (!far || !FarKernel::serves(*far)) return nullptr;
  try {
    return std::make_unique<FarField>(kernel, std::move(*far));
  } catch (const FormulaError&) {
    return nullptr;  // the arguments leave no room for its own in a launch
  }
}

std::unique_ptr<plan::Schedule> make_far_field(const plan::Lowered& kernel) {
  return make_gated_far_field(kernel);
}

}  // namespace kernfold::cuda
