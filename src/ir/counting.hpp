// The scalar code of a kernel that only counts pairs in bins, for a back end that adds them itself.
#pragma once

#include "ir/kernel_spec.hpp"

namespace kernfold::ir {

struct CountingProgram {
  /// Its whole state is the bins, of Int32.
  Program program;
  int64_t bins = 0;
  /// For each column of a group, it writes the bin and what is added to it in these two Row arrays.
  Routine find_bins;
  int found_bins = -1;
  int found_counts = -1;
  /// The input that each pair searches, if that is a parameter of reals.
  std::optional<int> edges;
};

/// If the spec is such a kernel's.
std::optional<CountingProgram> build_counting_program(const KernelSpec& spec);

}  // namespace kernfold::ir
