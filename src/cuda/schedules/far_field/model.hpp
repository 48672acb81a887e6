// Whether interpolation repays its set-up on a GPU, and the room that its lists get. Costs are
// seconds of the whole device, for one batch element.
#pragma once

#include "cuda/schedules/far_field/source.hpp"

namespace kernfold::cuda {

/// Of the budget, for the probes of one attempt.
constexpr double searching_share = 0.4;
/// A list is cut into parts of about so many leaves' columns, so that no warp runs long.
constexpr int leaves_of_a_part = 12;

/// Whether tensor cores may take the exact sum.
bool has_long_vectors(const plan::Lowered& kernel);

/// Of the exact sum's time, for a kernel like Coulomb's.
double usual_share(const FarKernel& kernel, const plan::Lowered& lowered,
                   const plan::Problem& problem);

struct FarModel {
  FarModel(const FarKernel& kernel, const plan::Lowered& lowered, const plan::Problem& problem,
           const plan::DeviceInfo& gpu);

  bool may_pay() const { return cost_to_start + attempt_cost < 0.7 * (cost_to_start + budget); }

  double tolerance = 0;
  bool is_operator = false;
  int order = 0;  // of the first attempt
  /// A box is cheaper without a grid if it has at most `leaf` points, or so many for each node.
  double leaf_per_node = 0;
  int64_t leaf = 0;

  double pair_cost = 0;
  double probe_cost = 0;     // of one point of a line
  double cost_to_start = 0;  // of the trees and the first sample
  double attempt_cost = 0;   // of all in an attempt but its probes and its pairs
  double exact_cost = 0;
  double budget = 0;  // for the attempts

  /// How many times the usual room the trees and the lists have.
  int64_t roominess = 1;
  int64_t most_parts = 0;    // into which a list is cut at a time
  int64_t sample_parts = 0;  // of the columns
};

}  // namespace kernfold::cuda
