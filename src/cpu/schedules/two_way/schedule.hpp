// The sums of the rows and those of the columns, in one pass: see plan/two_way.hpp.
#pragma once

#include "plan/two_way.hpp"

namespace kernfold::cpu {

/// Null for a kernel that it cannot serve.
std::unique_ptr<plan::TwoWaySchedule> make_two_way(const plan::Lowered& kernel);

}  // namespace kernfold::cpu
