// The rules by which both back ends choose a far field's order, probe it and check it.
#pragma once

#include "ir/far_field/far_field.hpp"
#include "plan/schedule.hpp"

namespace kernfold::plan::far {

/// The code, if the kernel has a tolerance that the check can tell from rounding, and suits it.
std::optional<ir::FarField> code_for(const Lowered& kernel, ir::Summing summing);
/// Whether the problem's sums may be interpolated at all.
bool fits(const Problem& problem);
/// `exact` with the far field in front of it.
Explanation explained(Explanation exact, int order);

constexpr int lowest_order = 3;
constexpr int highest_order = 20;

/// The nodes along each axis follow from the digits that are wanted.
struct OrderRule {
  explicit OrderRule(int coordinates);
  int operator()(double relative_error) const;

  double of_1;
  double of_a_digit;
};

/// Of the exact sum's time, for all attempts. An operator is found once and used many times.
constexpr double most_spent(bool is_operator) { return is_operator ? 0.75 : 0.25; }
constexpr int most_attempts = 4;
/// What the probes may see, as a share of an attempt's aim. On smooth and on singular kernels the
/// error is then a half to a twentieth of the aim.
constexpr double allowance = 0.5;
/// In the first attempt, a box with more of its side's points is split: a few lines tell too
/// little.
constexpr double largest_share = 1.0 / 16;
/// A kernel that oscillates needs enough nodes to a wave before any grid serves. So the order rises
/// by this where the lists grow too long.
constexpr int raise = 3;
/// After an attempt that fails, the aim falls by a factor between these.
constexpr double least_aim = 0.02;
constexpr double greatest_aim = 0.3;
/// A total is first judged by a loose bound, and then by its difference from so fine an attempt.
constexpr double aim_for_a_total = 0.1;

/// A peak that is much narrower than a box hides between its nodes, and is sought ever closer to
/// where the boxes meet.
constexpr int zooms = 9;
constexpr int bits_of_a_zoom = 3;
/// The weight of the line through two boxes' nearest points, since few pairs are as close.
constexpr double of_the_nearest = 0.25;
/// If both grids fail and one box is larger by this factor, only that one is split.
constexpr double clearly = 1.25;

/// In each of the check's two samples.
constexpr int64_t sampled_rows = 96;
/// Every row's importance, where the others add up to 1.
constexpr double even_share = 0.25;
/// For the chance in the sampling.
constexpr double margin = 2;
/// In which two attempts at a total are compared.
constexpr int regions = 64;

}  // namespace kernfold::plan::far
