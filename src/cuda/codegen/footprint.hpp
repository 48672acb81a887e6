// Sizes that follow from a program, for its source and its launches to agree on.
#pragma once

#include "ir/program.hpp"

namespace kernfold::cuda {

constexpr int warp = 32;

/// For the scratch memory of all threads together, unless one warp alone needs more.
constexpr int64_t scratch_budget = int64_t{160} << 20;
/// The 8-byte words that a kernel's parameter may have.
constexpr int64_t most_launch_words = 4096 / 8;

/// What the unrolled loop leaves out; approximations.cuh explains.
enum class Speculation : uint8_t { None, Retried, Flushing };

struct Footprint {
  /// `own_words` are those that the schedule adds to the struct Launch. Throws FormulaError if the
  /// program has too many arrays.
  explicit Footprint(const ir::Program& program, int64_t own_words = 0);

  int64_t column_bytes = 0;
  int64_t column_alignment = 0;
  bool keeps_positions = false;  // the pair's code needs its column's index
  int64_t scratch_bytes = 0;     // for each thread
  Speculation speculation = Speculation::None;
  bool is_quick = false;  // the unrolled loop takes `quick_update` where it can
  int batch_axes = 0;     // that fit in the launch parameters
};

/// Of the values that the program keeps for one row, or for one column.
int64_t hoisted_bytes(const ir::Program& program, ir::Scope scope);

}  // namespace kernfold::cuda
