// The interpolation errors between pairs of boxes, one pair in each lane: see FarField::probe.
#pragma once

#include <cmath>

#include "cpu/schedules/far_field/tree.hpp"
#include "plan/far_field.hpp"

namespace kernfold::cpu {

class Probe {
 public:
  using Errors = std::array<double, most_lanes>;

  static constexpr int zooms = plan::far::zooms;
  static double share_at(int zoom) { return std::ldexp(1, -plan::far::bits_of_a_zoom * zoom); }

  Probe(const FarCall& call, const std::vector<double>& parameters,
        const std::vector<double>& importances, int order);

  void set_box(std::byte* region, int side, int64_t lane, const BoxTree::Node& box) const;
  /// Of one side's grid.
  Errors errors(std::byte* region, int side, int zoom) const;
  /// Of `errors`, in instructions of one row.
  int64_t cost(int zoom) const;

 private:
  struct Line {
    double weight;
    std::vector<std::byte> parameters;
  };

  const Loaded& code_;
  const ir::FarField& far_;
  int order_;
  std::vector<std::byte> nodes_;
  std::array<std::array<std::vector<Line>, zooms>, 2> lines_;
};

}  // namespace kernfold::cpu
