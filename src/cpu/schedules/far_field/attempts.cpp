#include "cpu/schedules/far_field/attempts.hpp"

#include <cmath>
#include <random>
#include <utility>

#include "base/format.hpp"
#include "cpu/schedules/far_field/check.hpp"
#include "cpu/schedules/far_field/grid.hpp"
#include "cpu/schedules/far_field/model.hpp"
#include "cpu/schedules/far_field/sums.hpp"

namespace kernfold::cpu {
namespace {

Weights random_like(const Weights& weights) {
  std::mt19937_64 generator;  // NOLINT(bugprone-random-generator-seed): the same in each run
  Weights signs = weights;
  for (std::vector<double>& side : signs) {
    for (double& sign : side) sign = generator() % 2 == 0 ? 1 : -1;
  }
  return signs;
}

int64_t leaf_of(const FarCall& call, const Goal& goal, int order) {
  return leaf_for(order, call.far.coordinates) / (goal.has_small_leaves ? 6 : 1);
}

void search(const FarCall& call, int64_t batch, const Weights& weights, const Goal& goal,
            FarOperator& map, std::vector<double>& values) {
  namespace rules = plan::far;
  const rules::OrderRule order_for(call.far.coordinates);
  const plan::Problem& problem = call.launcher.problem();
  const FarSums sums(call, map.geometry, map.trees, weights);
  // The formula as it was written also shows what separating it lost, to cancellation or to
  // underflow. But it cannot take other weights than the call's.
  const Check check(call, map.trees, weights, [&](std::span<const BoxTree::Point> rows) {
    return goal.serves_any_weights ? sums.exactly(rows) : sum_as_written(call, batch, rows);
  });
  const Sensitivities sensitivities = check.sensitivities(goal.serves_any_weights);
  double budget = goal.budget - cost_to_start(call.far, problem);
  double aim = goal.tolerance;
  double last_error = INFINITY;
  double largest_share = rules::largest_share;
  int raised = 0;
  map.outcome = "it would save too little";
  for (int attempt = 1; attempt <= rules::most_attempts; ++attempt) {
    const int order = std::min(highest_order, order_for(aim) + raised);
    double left = budget - cost_of_attempt(call.far, problem, order);
    if (!(left > 0)) return;
    const double before = left;
    std::optional<Interactions> interactions = find_interactions(
        call, map.geometry, map.trees, sensitivities,
        {order, leaf_of(call, goal, order), rules::allowance * aim, largest_share}, left);
    if (!interactions) {
      raised += rules::raise;
      budget -= before - left;
      continue;
    }
    budget = left;
    const std::vector<double> coarser = std::exchange(values, sums.through(*interactions));
    const Check::Errors errors = check.errors_of(values, coarser, *interactions);
    const double error = errors.of_rows > errors.of_totals || std::isnan(errors.of_rows)
                             ? errors.of_rows
                             : errors.of_totals;
    const double share = static_cast<double>(interactions->pairs) /
                         static_cast<double>(problem.rows) / static_cast<double>(problem.columns);
    map.outcome =
        text("attempt {}, of order {} with {:.3g}% of the pairs, has an error under {:.1e}",
             attempt, order, 100 * share, error);
    if (error <= goal.tolerance) {
      map.interactions = std::move(interactions);
      return;
    }
    // What the probes do not see, no smaller allowance mends.
    if (!(errors.of_rows < last_error / 2)) return;
    last_error = errors.of_rows;
    const bool awaits_another = coarser.empty() && errors.of_rows <= goal.tolerance;
    aim *= awaits_another
               ? rules::aim_for_a_total
               : std::clamp(goal.tolerance / error / 2, rules::least_aim, rules::greatest_aim);
    largest_share /= 4;
  }
}

}  // namespace

FarOperator find_operator(const FarCall& call, int64_t batch, Geometry geometry,
                          const Weights& weights, const Goal& goal, std::vector<double>& sums) {
  const auto tree_of = [&](int side) {
    return BoxTree(call, geometry.points[side], geometry.scales,
                   leaf_of(call, goal, plan::far::OrderRule(call.far.coordinates)(goal.tolerance)));
  };
  BoxTree rows = tree_of(0);
  BoxTree columns = geometry.points[0] == geometry.points[1] ? rows : tree_of(1);
  FarOperator map{std::move(geometry), {std::move(rows), std::move(columns)}};
  if (!goal.serves_any_weights) {
    search(call, batch, weights, goal, map, sums);
    return map;
  }
  search(call, batch, random_like(weights), goal, map, sums);
  if (map.interactions)
    sums = FarSums(call, map.geometry, map.trees, weights).through(*map.interactions);
  return map;
}

}  // namespace kernfold::cpu
