// Takes the factors that do not vary with the reduced index out of a kernel's sums, where that
// leaves a pair fewer operations.
#pragma once

#include <functional>
#include <set>
#include <vector>

#include "ir/scalar.hpp"

namespace kernfold::ir {

/// One component of a sum. With S the sum of `value`, and T that of the other component of a
/// complex number, the sum that is wanted is own * S + cross * T.
struct Summand {
  size_t term = 0;
  int64_t component = 0;
  bool may_be_complex = false;  // its vector has an even length
  Level kept = Level::Row;
  Scalar value;
  Scalar own;
  Scalar cross;
};

/// The other part of the complex number that this summand may belong to.
size_t partner_of(const std::vector<Summand>& summands, size_t number);

/// The summands come with factors of 1 and 0. Only new values that are `allowed` are taken, and a
/// product of factors that underflows is NaN.
std::vector<Summand> without_invariants(std::vector<Summand> summands,
                                        const std::function<bool(const Summand&)>& allowed);

/// For each summand, what to add to its sum in turn: see addends_of.
std::vector<std::vector<Scalar>> addends_of_all(const std::vector<Summand>& summands);

/// The operations of a pair.
int64_t count_operations(const std::vector<Summand>& summands);

/// The ids of all that the summands compute for each pair.
std::set<int> pair_values(const std::vector<Summand>& summands);

}  // namespace kernfold::ir
