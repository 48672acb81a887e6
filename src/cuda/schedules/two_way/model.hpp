// The choices that shape the two-way kernel, and whether it beats two passes.
//
// A task is a tile of rows against a share of the columns. The columns are cut in `splits`, each
// with its own copy of the rows' states, and the tiles of rows form `groups`, each with its own
// copy of the columns' sums. A split has a share for each turn, and in each turn the tiles of a
// group take different shares. A task waits for the two that last added to its sums, so all orders
// are fixed.
#pragma once

#include "cuda/launch/launcher.hpp"
#include "plan/two_way.hpp"

namespace kernfold::cuda {

/// What is compiled into the kernel. It depends on the program alone.
struct TwoWayShape {
  TwoWayShape(const ir::Program& program, const Footprint& footprint);

  bool fits() const { return rows_per_thread > 1 && tile_columns > 0; }
  int64_t shared_bytes(int warps) const {
    return tile_columns * (2 * column_bytes + warps * sum_bytes);
  }

  int64_t column_bytes;
  int64_t sum_bytes;  // of one column
  int rows_per_thread;
  int unroll;
  int min_blocks;  // on a multiprocessor, which limits the registers
  int64_t tile_columns;
};

struct TwoWayGrid {
  int warps = 1;
  int64_t row_tiles = 0;
  int64_t splits = 1;
  int64_t turns = 1;
  int64_t groups = 1;
  int64_t tasks_of_a_turn = 0;
  int64_t tasks_of_a_block = 1;
};

TwoWayGrid choose_turns(const ir::Program& program, const TwoWayShape& shape,
                        const plan::Problem& problem, const plan::DeviceInfo& gpu,
                        const plan::Overrides& forced);

bool beats_two_passes(const ir::Program& program, const TwoWayShape& shape, const TwoWayGrid& grid,
                      const plan::Problem& problem, const plan::Ways<const ir::Program*>& apart,
                      const plan::DeviceInfo& gpu);

}  // namespace kernfold::cuda
