// Whether skipping repays its sorting on a GPU.
#pragma once

#include "plan/skipping.hpp"

namespace kernfold::cuda {

/// The columns in the smallest box, and the most rows that walk the tree together.
constexpr int64_t leaf = 32;

class SkippingCosts {
 public:
  SkippingCosts(const plan::Lowered& kernel, const plan::Problem& problem,
                const plan::DeviceInfo& info);

  /// From the shapes alone, if nearly all could be skipped.
  bool may_pay() const;
  /// Once the formula's bounds are known.
  bool pays(const ir::SkippingProgram& skipping) const;
  /// It pays if at most this share of a row's columns can change its result; negative if never.
  double most_needed(const ir::SkippingProgram& skipping) const;
  /// Likewise of the leaves that a warp visits, if a trial of those costs little enough.
  std::optional<double> most_visited(const ir::SkippingProgram& skipping) const;

 private:
  double affordable(const ir::SkippingProgram& skipping) const;

  const ir::KernelSpec& spec_;
  const plan::Problem& problem_;
  double dense_seconds_;
  double sorting_seconds_;
};

/// Fewer than a warp has lanes, where rows are too few to fill the GPU or lie far apart.
int64_t rows_of_a_warp(const ir::SkippingProgram& skipping, const plan::Problem& problem,
                       const plan::DeviceInfo& info);

}  // namespace kernfold::cuda
