// What every schedule does to launch a stage: addressing, and merging the parts.
#pragma once

#include "cuda/launch/words.hpp"
#include "cuda/prepare/prepared.hpp"

namespace kernfold::cuda {

/// How a schedule covers a problem.
struct Grid {
  int64_t row_runs = 0;
  int64_t run_length = 1;  // the tiles of rows that one task takes in turn
  int64_t tasks = 0;
  int64_t most_blocks = 0;  // a block takes several tasks if there are more
  int64_t tile_columns = 0;
  plan::Split split;
};

/// The tiles of that many rows which the problem has, or with live ranges is expected to have.
int64_t count_row_tiles(const plan::Problem& problem, int64_t rows_per_tile);

/// The steps of a stage share it. The program and the footprint must outlive their runs.
class Launcher : public std::enable_shared_from_this<Launcher> {
 public:
  /// Adds the steps that prepare the problem's tiles, pairs and numbers. `grid` is for
  /// count_row_tiles, and `scratch_bytes` for all the threads of any launch.
  Launcher(const ir::Program& program, const Footprint& footprint, plan::Problem problem,
           int64_t rows_per_tile, const Grid& grid, int64_t scratch_bytes,
           const plan::Planning& planning);

  /// Before any step is added: the kernels that heed it work only if this int holds `key`.
  void set_gate(const Location& gate, int key);

  /// For a schedule that joins blocks: the launchers of its reducing kernel, which must heed the
  /// gate. Live ranges may turn out not to join, so they have two, of which one works.
  std::vector<std::shared_ptr<const Launcher>> ways_to_reduce(const plan::Planning& planning) const;

  const plan::Problem& problem() const { return problem_; }
  /// With room for the most tiles that live ranges can have.
  const Grid& grid() const { return grid_; }
  /// The buffers that every launch uses, and then `others`.
  std::vector<plan::Buffer> buffers(std::initializer_list<plan::Buffer> others = {}) const;

  void write(LaunchWords& words, int64_t tasks, const plan::Bindings& bindings) const;
  void launch(const KernelLaunch& kernel, const LaunchWords& words, void* stream) const {
    gpu_.launch(kernel, words.data(), stream, synchronizes_);
  }
  /// For a kernel that starts at `first_task`: as many launches as it takes, of `most_tasks` each.
  void launch_in_turns(KernelLaunch kernel, LaunchWords& words, int64_t tasks, int64_t most_tasks,
                       void* stream) const;
  /// Adds the stage's last steps, with the passes of the merge if there are parts. `merge` gives
  /// the most blocks that a pass may have.
  void finish(const KernelLaunch& merge, const plan::Planning& planning) const;

 private:
  void set_tiles(TileList tiles);

  const ir::Program& program_;
  const Footprint& footprint_;
  plan::Problem problem_;
  int64_t rows_per_tile_;
  Grid grid_;
  Gpu& gpu_;
  bool synchronizes_;
  TileList tiles_;
  ListedPairs pairs_;
  std::vector<Location> numbers_;  // for each input
  Location gate_;
  int key_ = 0;
  plan::Buffer memory_;  // the parts' states, then scratch memory
};

/// For kernels in which a thread takes all of a row's columns. The grid's `most_blocks` is lower
/// than the given one if scratch memory needs that.
std::shared_ptr<Launcher> unsplit_launcher(const ir::Program& program, const Footprint& footprint,
                                           const plan::Problem& problem, int threads,
                                           int64_t most_blocks, const plan::Planning& planning);

/// Of the largest pass of a merge.
int64_t blocks_to_merge(const plan::Problem& problem, const plan::Split& split, int threads);

}  // namespace kernfold::cuda
