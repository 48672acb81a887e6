#include "cpu/schedules/far_field/grid.hpp"

#include <cmath>
#include <numbers>
#include <numeric>

#include "base/fork_safety.hpp"

namespace kernfold::cpu {
namespace {

void add_multiple(double factor, const double* from, int64_t count, double* to) {
  for (int64_t k = 0; k < count; ++k) to[k] += factor * from[k];
}

}  // namespace

std::span<const double> chebyshev_nodes(int order) {
  const auto& all = once([] {
    std::array<std::array<double, highest_order>, highest_order + 1> nodes{};
    for (int count = 1; count <= highest_order; ++count) {
      for (int k = 0; k < count; ++k)
        nodes[count][k] = std::sin(std::numbers::pi * (2 * k + 1 - count) / (2 * count));
    }
    return nodes;
  });
  return std::span(all[order]).first(order);
}

double barycentric_weight(std::span<const double> nodes, size_t k, double unit) {
  double product = 1;
  for (size_t other = 0; other < nodes.size(); ++other)
    product *= other == k ? 1 : (nodes[k] - nodes[other]) * unit;
  return 1 / product;
}

Grid::Grid(const BoxTree::Node& box, int order, bool is_double) {
  for (size_t axis = 0; axis < counts_.size(); ++axis) {
    const double centre = std::midpoint(box.low[axis], box.high[axis]);
    const double radius = box.high[axis] - centre;
    int& count = counts_[axis];
    for (const double unit : chebyshev_nodes(order)) {
      const double exact = centre + radius * unit;
      const double node = is_double ? exact : static_cast<float>(exact);
      if (count == 0 || node != nodes_[axis][count - 1]) nodes_[axis][count++] = node;
    }
    inverse_radii_[axis] = radius > 0 ? 1 / radius : 0;
    for (int k = 0; k < count; ++k) {
      weights_[axis][k] =
          barycentric_weight(std::span(nodes_[axis]).first(count), k, inverse_radii_[axis]);
    }
  }
}

Position Grid::node(int64_t number) const {
  return {nodes_[0][number / counts_[2] / counts_[1]], nodes_[1][number / counts_[2] % counts_[1]],
          nodes_[2][number % counts_[2]]};
}

Grid::Line Grid::basis(size_t axis, double at) const {
  Line values;
  Line steps;
  double product = 1;
  for (int k = 0; k < counts_[axis]; ++k) {
    values[k] = product * weights_[axis][k];
    product *= steps[k] = (at - nodes_[axis][k]) * inverse_radii_[axis];
  }
  product = 1;
  for (int k = counts_[axis]; k-- > 0; product *= steps[k]) values[k] *= product;
  return values;
}

void Grid::spread(const Position& at, const double* charge, int64_t width, double* values) const {
  const std::array lines{basis(0, at[0]), basis(1, at[1]), basis(2, at[2])};
  const int64_t plane = int64_t{counts_[1]} * counts_[2];
  std::array<double, size_t{highest_order} * highest_order> across;
  for (int k = 0; k < counts_[1]; ++k) {
    for (int m = 0; m < counts_[2]; ++m) across[k * counts_[2] + m] = lines[1][k] * lines[2][m];
  }
  for (int k = 0; k < counts_[0]; ++k, values += plane * width) {
    if (width == 1) {
      add_multiple(lines[0][k] * *charge, across.data(), plane, values);
      continue;
    }
    for (int64_t m = 0; m < plane; ++m)
      add_multiple(lines[0][k] * across[m], charge, width, values + m * width);
  }
}

void Grid::interpolate(const Position& at, const double* values, int64_t width,
                       double* result) const {
  const std::array lines{basis(0, at[0]), basis(1, at[1]), basis(2, at[2])};
  const int64_t plane = int64_t{counts_[1]} * counts_[2] * width;
  thread_local std::vector<double> slice;
  slice.assign(plane, 0);
  for (int k = 0; k < counts_[0]; ++k)
    add_multiple(lines[0][k], values + k * plane, plane, slice.data());
  for (int64_t component = 0; component < width; ++component) {
    const double* value = &slice[component];
    for (int k = 0; k < counts_[1]; ++k) {
      double total = 0;
      for (int m = 0; m < counts_[2]; ++m, value += width) total += lines[2][m] * *value;
      result[component] += lines[1][k] * total;
    }
  }
}

std::vector<double> Grid::transfer(const Grid& inner, bool is_inwards, std::vector<double> values,
                                   int64_t width) const {
  const Grid& from = is_inwards ? *this : inner;
  const Grid& to = is_inwards ? inner : *this;
  int64_t before = 1;
  int64_t after = from.size() * width;
  for (size_t axis = 0; axis < counts_.size(); before *= to.counts_[axis++]) {
    after /= from.counts_[axis];
    std::vector<double> next(before * to.counts_[axis] * after);
    for (int k = 0; k < inner.counts_[axis]; ++k) {
      const Line line = basis(axis, inner.nodes_[axis][k]);
      for (int m = 0; m < counts_[axis]; ++m) {
        const auto [source, target] = is_inwards ? std::pair{m, k} : std::pair{k, m};
        for (int64_t outer = 0; outer < before; ++outer) {
          add_multiple(line[m], &values[(outer * from.counts_[axis] + source) * after], after,
                       &next[(outer * to.counts_[axis] + target) * after]);
        }
      }
    }
    values = std::move(next);
  }
  return values;
}

void Grid::spread(const Grid& inner, std::vector<double> charges, int64_t width,
                  double* values) const {
  add_multiple(1, transfer(inner, false, std::move(charges), width).data(), size() * width, values);
}

std::vector<double> Grid::interpolate(const Grid& inner, std::vector<double> values,
                                      int64_t width) const {
  return transfer(inner, true, std::move(values), width);
}

}  // namespace kernfold::cpu
