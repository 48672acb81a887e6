// The test of whether a tile's masks are as presumed: see ir::Program::guard_masks.
#pragma once

#include "cpu/launch/worker.hpp"

namespace kernfold::cpu {

void define_mask_guard(ModuleWriter& module, const ir::Program& program);

/// For a chunk of the task's rows, and `count` columns from the one at `columns`.
bool are_masks_as_presumed(const Worker& worker, Entry guard, const Task& task, std::byte* chunk,
                           std::byte* columns, int64_t count);

}  // namespace kernfold::cpu
