// The programs of far_field.hpp that evaluate its kernels.
#pragma once

#include "ir/bounds/coordinates.hpp"
#include "ir/far_field/far_field.hpp"

namespace kernfold::ir {

/// As expressions of FarField::ends.
struct Kernels {
  std::vector<Axis> axes;
  std::vector<Scalar> values;
  /// Stand for two boxes, laid out like a row of FarField::probe.
  std::vector<Scalar> corners;
  /// For each kernel, the most that it may jump between those boxes.
  std::vector<Scalar> jumps;

  /// What they read besides the coordinates and the corners.
  std::vector<Scalar> parameters() const;
};

/// The products number their fields and their charges from 0.
FieldSums sum_fields(const Kernels& kernels, DType real, std::vector<FarField::Product> products);
void add_probe(const Kernels& kernels, DType real, FarField& far);

}  // namespace kernfold::ir
