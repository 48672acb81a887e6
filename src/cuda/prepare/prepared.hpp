// What is prepared for a kernel besides its arrays, whatever its schedule.
#pragma once

#include "cuda/driver/table.hpp"
#include "plan/schedule.hpp"

namespace kernfold::cuda {

/// In a buffer of the workspace, in a table, or nowhere.
struct Location {
  std::optional<plan::Buffer> buffer;
  std::shared_ptr<const Table> table;
  int64_t offset = 0;

  const std::byte* in(const plan::Bindings& bindings) const {
    return buffer ? bindings[*buffer] + offset : table ? table->data() + offset : nullptr;
  }
};

/// Flags on the GPU, of which one is set if ranges or pairs failed their check there.
struct Faults {
  Location flags;
  int64_t count = 0;
};

/// The blocks of a sparse problem cut into tiles, the longest-running first: plan::RowBlock and
/// plan::Interval give the layouts.
struct TileList {
  Location tiles;
  Location intervals;
  /// For live ranges, the most that they can have. The tiles that they leave over are empty.
  int64_t capacity = 0;
  Faults faults;
  // Of joined blocks.
  Location outlines;
  Location stretches;
};

struct ListedPairs {
  std::array<Location, 2> lists;
  Faults faults;
};

/// For a problem with blocks.
TileList prepare_tiles(const plan::Problem& problem, int64_t rows_per_tile,
                       const plan::Planning& planning);
/// For a problem with a list of pairs.
ListedPairs prepare_pairs(const plan::Problem& problem, const plan::Planning& planning);
/// Copies an input that is given as numbers to the GPU, in the type of the arithmetic.
Location prepare_numbers(const ir::Program& program, size_t input, const plan::Planning& planning);

}  // namespace kernfold::cuda
