#include "cpu/schedules/far_field/schedule.hpp"

#include <atomic>
#include <cmath>

#include "base/format.hpp"
#include "cpu/schedules/far_field/attempts.hpp"
#include "cpu/schedules/far_field/model.hpp"
#include "cpu/schedules/far_field/sums.hpp"
#include "cpu/schedules/list.hpp"
#include "plan/fallback.hpp"

namespace kernfold::cpu {
namespace {

class FarLaunch {
 public:
  FarLaunch(const FarKernel& kernel, const plan::Lowered& lowered, plan::Problem problem,
            const Goal& goal, const plan::Planning& planning)
      : kernel_(kernel),
        lowered_(lowered),
        goal_(goal),
        modules_(planning.loader({&kernel.ends.code, &kernel.field_sums.code, &kernel.probe.code})),
        launcher_({kernel.far.ends, kernel.ends.layout, *modules_[0]}, std::move(problem),
                  {.chunks = sampled_rows / kernel.ends.layout.lanes,
                   .tile_columns = 64,
                   .spare_bytes = std::max(kernel.field_sums.layout.bytes(ir::Scope::Row),
                                           kernel.probe.layout.bytes(ir::Scope::Row))},
                  planning.info.threads, /*forced_splits=*/1),
        kept_(goal.serves_any_weights ? launcher_.problem().batches() : 0) {
    for (const auto& module : modules_) planning.steps.hold(module);
  }

  int64_t workspace_bytes() const { return launcher_.workspace_bytes(); }

  /// Returns false, with no result written, if the sum must be exact.
  bool run(const plan::Bindings& bindings, std::byte* workspace) const {
    const bool is_double = lowered_.program.stored == DType::Float64;
    const FarCall call{kernel_.far,
                       is_double,
                       {kernel_.ends, *modules_[0], is_double},
                       {kernel_.field_sums, *modules_[1], is_double},
                       {kernel_.probe, *modules_[2], is_double},
                       launcher_,
                       bindings,
                       workspace};
    std::vector<std::vector<double>> sums(launcher_.problem().batches());
    for (int64_t batch = 0; batch < std::ssize(sums); ++batch) {
      if (!interpolate(call, batch, sums[batch])) return false;
    }
    write_results(call, sums);
    return true;
  }

 private:
  bool interpolate(const FarCall& call, int64_t batch, std::vector<double>& sums) const {
    Geometry geometry;
    Weights weights;
    if (!read_element(call, batch, geometry, weights)) {
      lowered_.inform("far field: summing exactly, since a value is not finite");
      return false;
    }
    const auto kept = kept_.empty() ? nullptr : kept_[batch].load();
    if (kept != nullptr && kept->geometry == geometry) {
      if (!kept->interactions) return false;
      sums = FarSums(call, geometry, kept->trees, weights).through(*kept->interactions);
    } else {
      FarOperator found = find_operator(call, batch, std::move(geometry), weights, goal_, sums);
      const bool is_kept = found.interactions.has_value();
      lowered_.inform(
          text("far field: {}{}", is_kept ? "" : "summing exactly, since ", found.outcome));
      if (!kept_.empty()) kept_[batch] = std::make_shared<const FarOperator>(std::move(found));
      if (!is_kept) return false;
    }
    return std::ranges::all_of(sums, [](double sum) { return std::isfinite(sum); });
  }

  const FarKernel& kernel_;
  const plan::Lowered& lowered_;
  Goal goal_;
  std::vector<std::shared_ptr<const plan::Module>> modules_;
  Launcher launcher_;
  /// An operator's, until its points or parameters change.
  mutable std::vector<std::atomic<std::shared_ptr<const FarOperator>>> kept_;
};

plan::Lowered without_tolerance(plan::Lowered kernel) {
  kernel.spec.numerics.tolerance = 0;
  return kernel;
}

class FarField : public plan::Schedule {
 public:
  FarField(const plan::Lowered& lowered, ir::FarField far)
      : lowered_(lowered),
        far_(std::move(far)),
        kernel_(far_, target_for(lowered.overrides.x86_level), lowered.labels),
        exact_kernel_(without_tolerance(lowered)),
        exact_(exact_kernel_, schedules()) {}

  bool accepts(const plan::Problem& problem, const plan::DeviceInfo& /*info*/) const override {
    if (!plan::far::fits(problem)) return false;
    return cost_to_start(far_, problem) + cost_of_attempt(far_, problem, order()) <
           0.7 * goal_for(problem).budget;
  }

  double share_of_dense(const plan::Problem& problem) const override {
    return std::min(1.0, usual_cost(far_, problem, tolerance()) / dense_cost(problem));
  }

  std::vector<plan::Source> sources() const override {
    return {kernel_.ends.code.generate(), kernel_.field_sums.code.generate(),
            kernel_.probe.code.generate()};
  }

  void prepare(plan::Problem problem, const plan::Planning& planning) const override {
    const Goal goal = goal_for(problem);
    const auto launch =
        std::make_shared<const FarLaunch>(kernel_, lowered_, problem, goal, planning);
    exact_.add_after([=](const plan::Bindings& bindings,
                         std::byte* memory) { return launch->run(bindings, memory); },
                     launch->workspace_bytes(), problem, planning);
  }

  plan::Explanation explain(const plan::Problem& problem,
                            const plan::DeviceInfo& info) const override {
    return plan::far::explained(exact_.schedule_for(problem, info).explain(problem, info), order());
  }

 private:
  double tolerance() const { return lowered_.spec.numerics.tolerance; }
  int order() const { return plan::far::OrderRule(far_.coordinates)(tolerance()); }
  double dense_cost(const plan::Problem& problem) const {
    return static_cast<double>(problem.rows) * static_cast<double>(problem.columns) *
           lowered_.program.pair_cost;
  }
  Goal goal_for(const plan::Problem& problem) const {
    const bool is_operator = lowered_.spec.numerics.is_operator;
    const double budget = plan::far::most_spent(is_operator) * dense_cost(problem);
    const bool is_forced = lowered_.overrides.interpolates;
    return {tolerance(), is_forced ? INFINITY : budget, is_operator, is_forced};
  }

  const plan::Lowered& lowered_;
  ir::FarField far_;
  FarKernel kernel_;
  plan::Lowered exact_kernel_;
  plan::Fallback exact_;
};

}  // namespace

std::unique_ptr<plan::Schedule> make_far_field(const plan::Lowered& kernel) {
  std::optional<ir::FarField> far = plan::far::code_for(kernel, ir::Summing::AllFields);
  return far ? std::make_unique<FarField>(kernel, std::move(*far)) : nullptr;
}

}  // namespace kernfold::cpu
