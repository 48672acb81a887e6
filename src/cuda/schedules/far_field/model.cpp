#include "cuda/schedules/far_field/model.hpp"

#include <algorithm>
#include <cmath>

#include "base/arithmetic.hpp"
#include "cuda/launch/duration.hpp"

namespace kernfold::cuda {

bool has_long_vectors(const plan::Lowered& kernel) {
  return std::ranges::any_of(kernel.spec.inputs, [&](const ir::Input& input) {
    return input.dim >= kernel.spec.numerics.shortest_contraction;
  });
}

FarModel::FarModel(const FarKernel& kernel, const plan::Lowered& lowered,
                   const plan::Problem& problem, const plan::DeviceInfo& gpu)
    : tolerance(lowered.spec.numerics.tolerance), is_operator(lowered.spec.numerics.is_operator) {
  const ir::FarField& far = kernel.far;
  const bool is_forced = lowered.overrides.interpolates;
  order = std::min(plan::far::OrderRule(far.coordinates)(tolerance), kernel.highest_order);
  const double nodes = std::pow(order, far.coordinates);
  // The few points of a test must make deep trees. A grid is then no smaller than its box.
  leaf_per_node = is_forced ? 0.25 : 1.5;
  leaf = std::max(int64_t{is_forced ? 16 : 128}, static_cast<int64_t>(leaf_per_node * nodes));
  roominess = is_forced ? 16 : 1;
  const int64_t fields = std::ssize(far.fields);
  most_parts = std::clamp<int64_t>(32 / fields, 1, 8);
  sample_parts = std::clamp<int64_t>(int64_t{8} * gpu.multiprocessors / problem.batches(), 1,
                                     ceil_div(problem.columns, 256));
  // The totals of a part have the type of the arithmetic.
  sample_parts = std::max(sample_parts, problem.columns >> 14);

  for (const ir::FarField::Group& group : far.groups)
    pair_cost += seconds_per_pair(far.shapes[group.shape].program, gpu);
  // Few of a block's threads have a box to probe at the same time.
  probe_cost = 5 * seconds_per_pair(far.probe, gpu);
  const double instruction = seconds_per_pair(far.probe, gpu) / far.probe.pair_cost;
  const double dense_pair = seconds_per_pair(lowered.program, gpu);
  const auto rows = static_cast<double>(problem.rows);
  const auto columns = static_cast<double>(problem.columns);
  const double sample = 2 * plan::far::sampled_rows * columns * dense_pair;
  // Going through a tree's levels takes about as long however many nodes they have.
  const double latency = 4e-4 / static_cast<double>(problem.batches());
  cost_to_start = latency + 1e4 * instruction * (rows + columns) + sample;
  const double values = rows * static_cast<double>(fields) + columns * far.weights(1);
  attempt_cost = latency + 16 * instruction * nodes * values + sample;

  const double on_tensor_cores = 35 * instruction + dense_pair / 4;
  exact_cost = rows * columns *
               (has_long_vectors(lowered) ? std::min(dense_pair, on_tensor_cores) : dense_pair);
  budget = is_forced ? INFINITY : plan::far::most_spent(is_operator) * exact_cost - cost_to_start;
  if (gpu.has_watchdog) {
    budget = std::min(budget,
                      2 * most_seconds_under_a_watchdog / static_cast<double>(problem.batches()));
  }
}

double usual_share(const FarKernel& kernel, const plan::Lowered& lowered,
                   const plan::Problem& problem) {
  const FarModel model(kernel, lowered, problem, {.multiprocessors = 132});
  const double pairs = static_cast<double>((problem.rows + problem.columns) * model.leaf) *
                       std::pow(2.8, kernel.far.coordinates);
  return std::min(
      1.0, (model.cost_to_start + model.attempt_cost + pairs * model.pair_cost) / model.exact_cost);
}

}  // namespace kernfold::cuda
