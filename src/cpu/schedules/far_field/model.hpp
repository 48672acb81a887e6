// The choice of order, and whether interpolation repays its set-up. Costs are instructions of one
// row, for one batch element.
#pragma once

#include "plan/far_field.hpp"

namespace kernfold::cpu {

using plan::far::sampled_rows;

/// A box of at most this many points is cheaper without a grid.
int64_t leaf_for(int order, int coordinates);

double pair_cost(const ir::FarField& far, int64_t leaf);
/// Of reading the points, the trees and the first sample.
double cost_to_start(const ir::FarField& far, const plan::Problem& problem);
/// Of all in an attempt but its interactions.
double cost_of_attempt(const ir::FarField& far, const plan::Problem& problem, int order);
/// For a kernel like Coulomb's.
double usual_cost(const ir::FarField& far, const plan::Problem& problem, double tolerance);

}  // namespace kernfold::cpu
