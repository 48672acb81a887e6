// Ranges whose blocks are too short to fill a warp or a vector, such as a band's single rows.
//
// Runs of `joined_rows` rows become one block, over all the columns that any of them meets. Its
// stretches say which rows meet which columns, and a kernel leaves the other pairs out.
#pragma once

#include "plan/problem.hpp"

namespace kernfold::plan {

/// Of a schedule, in the time of one of its rows against one column.
struct JoiningCosts {
  int64_t rows_together = 1;  // a shorter block takes as long as so many rows
  double stretch = 0;
  double uncommon_column = 1;  // outside the block's common stretch
};

/// The problem with its blocks joined, if that is quicker. For live ranges that is their guess, and
/// asks for them to be joined in each run.
Problem joined(Problem problem, const JoiningCosts& costs);

}  // namespace kernfold::plan
