// A second form of a kernel's sums, with fewer operations for each pair: invariant factors wait for
// the end of the tile, and exponentials flush. Its values have another range than those of the
// formula as written, so guards decide whether a tile's result stands: see Program::quick_update.
#pragma once

#include "ir/assembly.hpp"
#include "ir/invariants.hpp"

namespace kernfold::ir {

class QuickSums {
 public:
  /// Empty unless the kernel has only plain sums of short vectors, and they gain.
  static std::optional<QuickSums> find(const KernelSpec& spec, Lowering& formula);

  void add_routines(ProgramBuilder& builder, const Reducers& reducers) const;

 private:
  /// For the summands of one term.
  void add_term(ProgramBuilder& builder, const BlockSums& sums, size_t begin, size_t end) const;

  std::vector<Summand> summands_;
  std::vector<std::vector<Scalar>> addends_;
  std::set<int> as_written_;
};

}  // namespace kernfold::ir
