// The choices that shape the two-way kernel, and whether it beats two passes.
//
// A job is a run of tiles of rows against one split of the columns. Each run has its own copy of
// the columns' sums, and each split of the rows' states. Neither count depends on the threads.
#pragma once

#include "cpu/launch/worker.hpp"
#include "plan/two_way.hpp"

namespace kernfold::cpu {

struct TwoWayGrid {
  /// Its spare bytes hold a sum for each lane, for a strip of the tile's columns.
  Blocking blocking;
  int64_t strip_columns = 1;
  int64_t row_tiles = 0;
  int64_t runs = 1;
  int64_t splits = 1;

  int64_t first_tile(int64_t run) const { return ceil_div(run * row_tiles, runs); }
  int64_t run_of(int64_t tile) const { return tile * runs / row_tiles; }
};

TwoWayGrid choose_runs(const ir::Program& program, const Layout& layout,
                       const plan::Problem& problem, const plan::Overrides& forced);

bool beats_two_passes(const ir::Program& program, const Layout& layout, const TwoWayGrid& grid,
                      const plan::Problem& problem, const plan::Ways<const ir::Program*>& apart);

}  // namespace kernfold::cpu
