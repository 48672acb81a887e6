// Polynomial interpolation on the Chebyshev nodes of a box.
//
// Values on a grid lie node after node, the last axis fastest, each with `width` components.
#pragma once

#include "cpu/schedules/far_field/tree.hpp"
#include "plan/far_field.hpp"

namespace kernfold::cpu {

using plan::far::highest_order;

/// The `order` nodes from -1 to 1.
std::span<const double> chebyshev_nodes(int order);
/// Of node `k` among these.
double barycentric_weight(std::span<const double> nodes, size_t k, double unit = 1);

class Grid {
 public:
  /// The nodes are numbers of the kernel's own type. Those that round to the same one count once,
  /// so a flat box has a flat grid.
  Grid(const BoxTree::Node& box, int order, bool is_double);

  int64_t size() const { return int64_t{counts_[0]} * counts_[1] * counts_[2]; }
  Position node(int64_t number) const;

  /// Adds a charge at a point to the nodes' charges.
  void spread(const Position& at, const double* charge, int64_t width, double* values) const;
  /// Adds the value at a point to `result`. This is the transpose of `spread`.
  void interpolate(const Position& at, const double* values, int64_t width, double* result) const;
  /// The same for all the nodes of a grid inside this one, an axis at a time.
  void spread(const Grid& inner, std::vector<double> charges, int64_t width, double* values) const;
  std::vector<double> interpolate(const Grid& inner, std::vector<double> values,
                                  int64_t width) const;

 private:
  using Line = std::array<double, highest_order>;

  /// Lagrange's polynomials.
  Line basis(size_t axis, double at) const;
  std::vector<double> transfer(const Grid& inner, bool is_inwards, std::vector<double> values,
                               int64_t width) const;

  std::array<int, 3> counts_{};
  std::array<Line, 3> nodes_;
  std::array<Line, 3> weights_;
  Position inverse_radii_{};
};

}  // namespace kernfold::cpu
