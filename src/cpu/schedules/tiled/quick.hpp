// Tries ir::Program::quick_update on each tile, and takes `update` where a guard fails.
#pragma once

#include "cpu/launch/worker.hpp"

namespace kernfold::cpu {

/// The CPU gains only where factors leave the loop.
inline bool has_quick_form(const ir::Program& program) { return !program.settle_row.empty(); }

void define_quick_entries(ModuleWriter& module, const ir::Program& program);

/// The Blocking::spare_bytes that `reduce_quickly` needs.
int64_t quick_spare_bytes(const Layout& layout);

/// In place of Worker::reduce.
void reduce_quickly(Worker& worker, const Task& task);

}  // namespace kernfold::cpu
