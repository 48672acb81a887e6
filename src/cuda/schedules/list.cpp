#include "cuda/schedules/list.hpp"

#include <array>

#include "cuda/schedules/contraction/schedule.hpp"
#include "cuda/schedules/counting/schedule.hpp"
#include "cuda/schedules/far_field/schedule.hpp"
#include "cuda/schedules/neighbours/schedule.hpp"
#include "cuda/schedules/picked/schedule.hpp"
#include "cuda/schedules/skinny/schedule.hpp"
#include "cuda/schedules/skipping/schedule.hpp"
#include "cuda/schedules/tiled/schedule.hpp"

namespace kernfold::cuda {

std::span<const plan::MakeSchedule> schedules() {
  static constexpr auto list = std::to_array<plan::MakeSchedule>({
      make_picked,
      make_skipping,
      make_far_field,
      make_neighbours,
      make_skinny,
      make_contraction,
      make_counting,
      make_tiled,
  });
  return list;
}

}  // namespace kernfold::cuda
