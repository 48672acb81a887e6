// A mask by position has the same value all over most tiles: leave-one-out only differs on the
// diagonal. So one test of a tile, by interval arithmetic, can spare that of each pair.
#pragma once

#include <map>
#include <optional>

#include "ir/kernel_spec.hpp"
#include "ir/program_builder.hpp"

namespace kernfold::ir {

class Lowering;

class PresumedMasks {
 public:
  explicit PresumedMasks(const KernelSpec& spec) : spec_(spec) {}

  /// `x`, with a Code::Presumed for its condition if it is such a mask's choice.
  Scalar rewrite(Scalar x);
  /// Fills Program::guard_masks.
  void add_guard(ProgramBuilder& builder, const Lowering& formula) const;

 private:
  /// Whether it follows from positions and parameters, by operations with tight bounds.
  bool is_of_positions(Scalar x);

  const KernelSpec& spec_;
  std::map<int, bool> are_of_positions_;
  std::vector<Scalar> positions_;
  std::map<int, Scalar> presumed_;  // by condition
};

/// sum + term, with a presumed mask taken outside, so that the term's last product still fuses.
Scalar accumulated(Scalar sum, Scalar term);

}  // namespace kernfold::ir
