// A component of a long vector, seen as a product. This is how contractions are recognised,
// whatever operators spelt them.
#pragma once

#include <optional>
#include <vector>

#include "plan/scalar.hpp"

namespace kernfold::plan {

bool depends_on(Scalar x, Scalar counter);

/// The value is `coefficient` times all of `vectors` where `live` holds, and 0 elsewhere.
struct Factors {
  Scalar coefficient;
  Scalar live;
  std::vector<Scalar> vectors;

  /// Of the vectors of one level; 1 if there are none.
  Scalar product_at(Level level) const;
  std::vector<Scalar> at(Level level) const;
};

/// Whatever does not depend on `counter` goes into the coefficient; with no counter, only
/// constants do.
Factors factorise(Scalar x, std::optional<Scalar> counter);

/// sign * (row - column)
struct Difference {
  Scalar row;
  Scalar column;
  double sign = 1;
};

/// A sum counts too, with its operand of level `negated` negated.
std::optional<Difference> as_difference(Scalar x, Level negated);

}  // namespace kernfold::plan
