// A problem scheduled on a GPU.
#pragma once

#include <functional>
#include <memory>

#include "cuda/gpu.hpp"
#include "cuda/schedule.hpp"

namespace kernfold::cuda {

/// A program with the choices that depend on nothing else.
struct Kernel {
  explicit Kernel(const plan::Program& scalar_code)
      : program(scalar_code), footprint(program), variants(cuda::variants(program)) {}

  const plan::Program& program;
  Footprint footprint;
  std::vector<Variant> variants;
};

/// How a schedule covers a problem.
struct Grid {
  int64_t row_runs = 0;
  int64_t run_length = 1;  // the tiles of rows that one task takes in turn
  int64_t tasks = 0;
  int64_t most_blocks = 0;  // a block takes several tasks if there are more
  int64_t tile_columns = 0;
  plan::Split split;
};

Grid choose_grid(const Kernel& kernel, const plan::Problem& problem, const Schedule& schedule,
                 int64_t row_tiles, int multiprocessors, const plan::ForcedSchedule& forced);

/// Chooses the schedule, and asks `module_of` for that variant's code. The kernel and the module
/// must outlive the result.
std::unique_ptr<plan::Launch> prepare(
    const Kernel& kernel, plan::Problem problem, Gpu& gpu, const Toolchain& toolchain,
    const plan::ForcedSchedule& forced,
    const std::function<const Module&(size_t variant)>& module_of);

}  // namespace kernfold::cuda
