// Cheaper forms of `update` for the tiles that pass their guards: ir::Program::quick_update, and
// either of the two with its masks presumed.
#pragma once

#include "cpu/launch/worker.hpp"

namespace kernfold::cpu {

/// The CPU gains only where factors leave the loop.
inline bool has_quick_form(const ir::Program& program) { return !program.settle_row.empty(); }

void define_shortcuts(ModuleWriter& module, const ir::Program& program);

struct Shortcuts {
  bool is_quick = false;
  bool presumes_masks = false;

  /// For Blocking::spare_bytes.
  int64_t spare_bytes(const Layout& layout) const {
    return is_quick ? layout.bytes(ir::Scope::Row) : 0;
  }
  /// In place of Worker::reduce.
  void operator()(Worker& worker, const Task& task) const;
};

}  // namespace kernfold::cpu
