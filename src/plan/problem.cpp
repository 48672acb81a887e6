#include "plan/problem.hpp"

#include <algorithm>

#include "base/arithmetic.hpp"

namespace kernfold::plan {

int64_t Problem::batches() const {
  int64_t total = 1;
  for (int axis = 0; axis < batch_rank; ++axis) total *= batch[axis];
  return total;
}

double Problem::pairs(int64_t row_multiple) const {
  const double each =
      blocks ? blocks->pairs(row_multiple)
             : static_cast<double>(round_up(rows, row_multiple)) * static_cast<double>(columns);
  return static_cast<double>(batches()) * each;
}

int64_t Problem::columns_per_row() const {
  if (!blocks) return columns;
  return static_cast<int64_t>(blocks->pairs(1) / static_cast<double>(std::max<int64_t>(rows, 1)));
}

Problem Problem::of_rows(int64_t first, int64_t count) const {
  Problem part = *this;
  if (count == rows) return part;
  part.rows = count;
  part.rows_before += first;
  part.rows_after += rows - first - count;
  part.is_added_over_batch = true;
  if (blocks) part.blocks = blocks->within(first, count, 0, columns);
  if (mask) part.mask = mask->within(first, count, 0, columns);
  if (part.live_ranges) part.live_ranges->first_row += first;
  return part;
}

}  // namespace kernfold::plan
