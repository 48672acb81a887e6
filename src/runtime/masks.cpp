#include "runtime/masks.hpp"

#include <algorithm>
#include <cmath>

#include "ir/bounds/skipping.hpp"
#include "runtime/settings.hpp"

namespace kernfold::runtime {

std::optional<double> number_for_masks(const ArrayView& view) {
  const double number = view.number.value_or(1);
  return view.integer || number == 0 || std::isinf(number) ? view.number : std::nullopt;
}

plan::Mask mask_of(const Call& call, const Kernel& kernel, const plan::Problem& problem,
                   const Route& route) {
  const formulas::Pipeline& pipeline = call.computation().pipeline();
  // A chunk's positions are given by its caller.
  const auto is_given = [&](int slot) { return std::ranges::count(pipeline.inputs, slot) > 0; };
  if (pipeline.positions.empty() || std::ranges::any_of(pipeline.positions, is_given) ||
      !kernel.spec().reduces || problem.blocks) {
    return {};
  }
  plan::KnownNumbers known;
  for (size_t k = 0; k < call.arguments.size() && !call.numbers_vary; ++k) {
    if (const auto number = number_for_masks(call.arguments[k]))
      known[pipeline.inputs[k]] = *number;
  }
  plan::Mask mask = plan::find_mask(kernel.spec(), known, problem.rows, problem.columns);
  if (mask.is_guarded && route.kind == Route::Kind::Streamed) return {};
  // No sort may cross the blocks, and a cut-off in space usually leaves out more than half.
  constexpr double share_that_beats_sorting = 0.1;
  if (mask.blocks && mask.share > share_that_beats_sorting && settings().skip) {
    const auto built = ir::build_skipping_program(kernel.spec());
    const auto* const skipping = std::get_if<ir::SkippingProgram>(&built);
    mask.yields_to_sorting = skipping != nullptr && skipping->coordinates.size() > 1;
  }
  return mask.yields_to_sorting && route.kind == Route::Kind::Streamed ? plan::Mask{} : mask;
}

}  // namespace kernfold::runtime
