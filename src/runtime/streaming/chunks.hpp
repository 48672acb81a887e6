// A problem cut into chunks: a run of its output elements, against a range of its columns.
#pragma once

#include "ir/program.hpp"
#include "plan/problem.hpp"

namespace kernfold::runtime::streaming {

/// The rows, then the batch axes: the order in which output elements are numbered, fastest first.
using KeptAxes = std::array<int64_t, 1 + plan::most_batch_axes>;

KeptAxes kept_sizes(const plan::Problem& problem);

struct Chunk {
  KeptAxes first{};
  KeptAxes count{};
  int64_t first_element = 0;
  int64_t elements = 0;
  int64_t first_column = 0;
  int64_t columns = 0;
};

/// A run takes the kept axes before `axis` whole, `step` positions of that one, and one of each
/// later axis. So it is a box of the arguments, and contiguous in the outputs.
struct Chunking {
  KeptAxes sizes{};
  size_t axis = 0;
  int64_t step = 1;
  int64_t columns = 0;
  int64_t column_step = 1;

  int64_t runs() const;
  /// For each run; at least 1.
  int64_t parts() const;
  /// The first is the largest.
  Chunk chunk(int64_t run, int64_t part) const;
};

}  // namespace kernfold::runtime::streaming
