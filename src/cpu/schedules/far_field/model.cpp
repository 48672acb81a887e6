#include "cpu/schedules/far_field/model.hpp"

#include <cmath>

namespace kernfold::cpu {
namespace {

double points_of(const plan::Problem& problem) {
  return static_cast<double>(problem.rows + problem.columns);
}

double cost_of_sample(const ir::FarField& far, const plan::Problem& problem) {
  return static_cast<double>(sampled_rows * problem.columns) * far.shapes.front().program.pair_cost;
}

}  // namespace

int64_t leaf_for(int order, int coordinates) {
  return std::max<int64_t>(48, std::llround(1.5 * std::pow(order, coordinates)));
}

double pair_cost(const ir::FarField& far, int64_t leaf) {
  constexpr double of_a_call = 40;
  return far.shapes.front().program.pair_cost + of_a_call / static_cast<double>(leaf);
}

double cost_to_start(const ir::FarField& far, const plan::Problem& problem) {
  constexpr double of_a_point = 4000;
  return of_a_point * points_of(problem) + cost_of_sample(far, problem);
}

double cost_of_attempt(const ir::FarField& far, const plan::Problem& problem, int order) {
  // These loops are C++, in float64 and with short vectors.
  constexpr double of_a_node = 12;
  constexpr double of_a_point = 1500;
  const auto values =
      static_cast<double>(problem.rows * std::ssize(far.fields) + problem.columns * far.weights(1));
  return of_a_node * std::pow(order, far.coordinates) * values + of_a_point * points_of(problem) +
         cost_of_sample(far, problem);
}

double usual_cost(const ir::FarField& far, const plan::Problem& problem, double tolerance) {
  const int order = plan::far::OrderRule(far.coordinates)(tolerance);
  const int64_t leaf = leaf_for(order, far.coordinates);
  return cost_to_start(far, problem) + cost_of_attempt(far, problem, order) +
         points_of(problem) * static_cast<double>(leaf) * std::pow(2.8, far.coordinates) *
             pair_cost(far, leaf);
}

}  // namespace kernfold::cpu
