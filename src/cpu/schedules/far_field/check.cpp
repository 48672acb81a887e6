#include "cpu/schedules/far_field/check.hpp"

#include <cmath>
#include <limits>
#include <numbers>
#include <numeric>

#include "cpu/schedules/far_field/model.hpp"

namespace kernfold::cpu {
namespace {

Square square(Square x) { return x * x; }

/// 0 where there is nothing to share.
double ratio(Square part, Square whole) {
  return part == 0 ? 0 : static_cast<double>(part / whole);
}

double total_of(const std::vector<double>& values) {
  return std::accumulate(values.begin(), values.end(), 0.0);
}

/// Each box's largest share of any weight's norm. Charges of one sign count by their sum, since
/// their errors add up.
std::vector<double> strengths(const BoxTree& tree, const std::vector<double>& weights,
                              const std::vector<Square>& squared_norms, bool may_add_up) {
  const size_t width = squared_norms.size();
  std::vector<double> sums(tree.nodes.size() * width);
  std::vector<Square> squares(tree.nodes.size() * width);
  std::vector<double> shares(tree.nodes.size());
  for (size_t number = tree.nodes.size(); number-- > 0;) {
    const BoxTree::Node& node = tree.nodes[number];
    double* const sum = &sums[number * width];
    Square* const own = &squares[number * width];
    for (int64_t place = node.begin; node.child < 0 && place < node.end; ++place) {
      const double* const weight = &weights[tree.points[place].number * width];
      for (size_t k = 0; k < width; ++k) {
        sum[k] += weight[k];
        own[k] += square(weight[k]);
      }
    }
    for (size_t k = 0; k < width; ++k) {
      const Square size = std::max(own[k], may_add_up ? square(sum[k]) : 0);
      shares[number] = std::max(shares[number], std::sqrt(ratio(size, squared_norms[k])));
      if (node.parent < 0) continue;
      sums[node.parent * width + k] += sum[k];
      squares[node.parent * width + k] += own[k];
    }
  }
  return shares;
}

}  // namespace

Check::Check(const FarCall& call, const Trees& trees, const Weights& weights, SumExactly exactly)
    : call_(call), far_(call.far), trees_(trees), weights_(weights), exactly_(std::move(exactly)) {
  for (const int side : {0, 1}) {
    std::vector<Square>& squares = squared_weights_[side];
    squares.resize(far_.weights(side));
    for (auto weight = weights[side].begin(); weight != weights[side].end();) {
      for (Square& total : squares) total += square(*weight++);
    }
  }
  // An upstream gradient may be 0 in all rows but a few.
  const size_t factors = squared_weights_[0].size();
  std::vector<double> importance;
  importance.reserve(trees[0].points.size());
  for (const BoxTree::Point& row : trees[0].points) {
    double share = 0;
    for (size_t k = 0; k < factors; ++k)
      share += ratio(square(weights[0][row.number * factors + k]), squared_weights_[0][k]);
    importance.push_back(share / static_cast<double>(factors));
  }
  first_ = draw(importance, 0.5);
}

Check::Sample Check::draw(const std::vector<double>& importance, double phase) const {
  // One from each of equal stretches of the tree's order, which covers the whole cloud.
  const double even = plan::far::even_share / static_cast<double>(importance.size());
  const double stretch = (total_of(importance) + plan::far::even_share) / sampled_rows;
  Sample sample;
  double passed = 0;
  for (size_t place = 0; place < importance.size(); ++place) {
    passed += importance[place] + even;
    while (std::ssize(sample.rows) < sampled_rows &&
           (static_cast<double>(sample.rows.size()) + phase) * stretch < passed) {
      phase = std::fmod(phase + std::numbers::phi, 1);
      sample.rows.push_back(trees_[0].points[place]);
      sample.weights.push_back(stretch / (importance[place] + even));
    }
  }
  sample.exact = exactly_(sample.rows);
  return sample;
}

std::vector<Square> Check::squared_norms(const Sample& sample,
                                         std::span<const double> values) const {
  // Only if the importance overflowed.
  const double start = sample.rows.empty() ? std::numeric_limits<double>::quiet_NaN() : 0;
  std::vector<Square> norms(far_.sums.size(), start);
  const double* exact = sample.exact.data();
  for (size_t k = 0; k < sample.rows.size(); ++k) {
    int64_t place = sample.rows[k].number * far_.components();
    for (size_t sum = 0; sum < norms.size(); ++sum) {
      for (int component = 0; component < far_.sums[sum].components; ++component)
        norms[sum] += sample.weights[k] * square(*exact++ - (values.empty() ? 0 : values[place++]));
    }
  }
  return norms;
}

Sensitivities Check::sensitivities(bool ignores_weights) const {
  const Square largest = call_.is_double ? 1e300 : 1e30;  // finite, so a kernel of 0 has no error
  const std::vector<Square> norms = squared_norms(first_, {});
  std::vector<Square> squares(norms.size() * far_.kernels);
  for (const ir::FarField::Product& product : far_.products) {
    const ir::FarField::Field& field = far_.fields[product.field];
    const Square weights = squared_weights_[0][field.factor] * squared_weights_[1][product.charge];
    if (weights > 0)
      squares[field.sum * far_.kernels + product.kernel] += weights / norms[field.sum];
  }
  Sensitivities found{std::vector<double>(far_.kernels)};
  for (size_t k = 0; k < squares.size(); ++k) {
    double& own = found.of_kernels[k % far_.kernels];
    own = std::max(own, static_cast<double>(std::min(largest, std::sqrt(squares[k]))));
  }
  for (const int side : {0, 1}) {
    const BoxTree& tree = trees_[side];
    found.of_nodes[side] = ignores_weights
                               ? strengths(tree, std::vector<double>(tree.points.size(), 1),
                                           {static_cast<Square>(tree.points.size())}, false)
                               : strengths(tree, weights_[side], squared_weights_[side], side == 1);
  }
  return found;
}

std::vector<double> Check::suspicion(std::span<const double> values,
                                     const std::vector<Square>& norms,
                                     const Interactions& interactions) const {
  const BoxTree& tree = trees_[0];
  const double all_errors = total_of(interactions.squared_errors);
  std::vector<double> densities(tree.nodes.size());
  std::vector<double> importance(tree.points.size());
  for (size_t number = 0; number < tree.nodes.size(); ++number) {
    const BoxTree::Node& node = tree.nodes[number];
    densities[number] =
        (node.parent < 0 ? 0 : densities[node.parent]) +
        ratio(interactions.squared_errors[number], all_errors) / static_cast<double>(node.count());
    for (int64_t place = node.begin; node.child < 0 && place < node.end; ++place) {
      const double* value = &values[tree.points[place].number * far_.components()];
      double share = 0;
      for (size_t sum = 0; sum < norms.size(); ++sum) {
        for (int k = 0; k < far_.sums[sum].components; ++k)
          share += ratio(square(*value++), norms[sum]);
      }
      importance[place] = (2 * densities[number] + share / static_cast<double>(norms.size())) / 3;
    }
  }
  return importance;
}

double Check::error_of_total(const ir::FarField::Sum& sum, Square error,
                             std::span<const double> values,
                             std::span<const double> coarser) const {
  // Neighbouring rows have like errors, so those add up faster than random ones would. The changes
  // in whole regions show by how much, even if the regions happen to cancel.
  constexpr size_t regions = plan::far::regions;
  const std::vector<BoxTree::Point>& rows = trees_[0].points;
  Square size = 0;
  Square change = 0;
  for (int k = sum.first_component; k < sum.first_component + sum.components; ++k) {
    double total = 0;
    std::array<double, regions> changes{};
    for (size_t place = 0; place < rows.size(); ++place) {
      const int64_t at = rows[place].number * far_.components() + k;
      total += values[at];
      if (!coarser.empty()) changes[place * regions / rows.size()] += values[at] - coarser[at];
    }
    Square of_regions = 0;
    for (const double region : changes) of_regions += square(region);
    size += square(total);
    change += std::max(of_regions, square(std::reduce(changes.begin(), changes.end())));
  }
  const Square at_most = error * static_cast<Square>(rows.size());
  return std::sqrt(
      ratio(coarser.empty() ? at_most : std::min(at_most, std::max(4 * error, change)), size));
}

Check::Errors Check::errors_of(std::span<const double> values, std::span<const double> coarser,
                               const Interactions& interactions) const {
  constexpr double not_a_number = std::numeric_limits<double>::quiet_NaN();
  std::vector<Square> norms(far_.sums.size());
  for (auto value = values.begin(); value != values.end();) {
    for (size_t sum = 0; sum < norms.size(); ++sum) {
      for (int k = 0; k < far_.sums[sum].components; ++k) norms[sum] += square(*value++);
    }
  }
  if (!std::isfinite(std::reduce(norms.begin(), norms.end()))) return {not_a_number};

  const std::array sampled{
      squared_norms(first_, values),
      squared_norms(draw(suspicion(values, norms, interactions), 0.25), values)};
  Errors worst;
  for (size_t sum = 0; sum < norms.size(); ++sum) {
    if (std::isnan(sampled[0][sum] + sampled[1][sum])) return {not_a_number};
    const Square error = square(plan::far::margin) * std::max(sampled[0][sum], sampled[1][sum]);
    worst.of_rows = std::max(worst.of_rows, std::sqrt(ratio(error, norms[sum])));
    if (!far_.sums[sum].is_added_over_rows) continue;
    worst.of_totals =
        std::max(worst.of_totals, error_of_total(far_.sums[sum], error, values, coarser));
  }
  return worst;
}

}  // namespace kernfold::cpu
