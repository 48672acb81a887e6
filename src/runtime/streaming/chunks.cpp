#include "runtime/streaming/chunks.hpp"

#include <algorithm>

#include "base/arithmetic.hpp"

namespace kernfold::runtime::streaming {

KeptAxes kept_sizes(const plan::Problem& problem) {
  KeptAxes sizes;
  sizes.fill(1);
  sizes[0] = problem.rows;
  std::copy_n(problem.batch.begin(), problem.batch_rank, sizes.begin() + 1);
  return sizes;
}

int64_t Chunking::runs() const {
  int64_t total = ceil_div(sizes[axis], step);
  for (size_t later = axis + 1; later < sizes.size(); ++later) total *= sizes[later];
  return total;
}

int64_t Chunking::parts() const { return std::max<int64_t>(1, ceil_div(columns, column_step)); }

Chunk Chunking::chunk(int64_t run, int64_t part) const {
  Chunk chunk{.elements = 1, .first_column = part * column_step};
  chunk.columns = std::min(column_step, columns - chunk.first_column);
  int64_t stride = 1;
  for (size_t k = 0; k < sizes.size(); stride *= sizes[k++]) {
    const int64_t length = k < axis ? sizes[k] : k == axis ? step : 1;
    const int64_t places = ceil_div(sizes[k], length);
    chunk.first[k] = run % places * length;
    run /= places;
    chunk.count[k] = std::min(length, sizes[k] - chunk.first[k]);
    chunk.first_element += chunk.first[k] * stride;
    chunk.elements *= chunk.count[k];
  }
  return chunk;
}

}  // namespace kernfold::runtime::streaming
