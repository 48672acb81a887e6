#include <algorithm>

#include "base/format.hpp"
#include "formulas/definitions.hpp"
#include "kernfold/error.hpp"

namespace kernfold::formulas {
namespace {

int64_t volume(const Integers& shape) {
  int64_t total = 1;
  for (const int64_t size : shape) total = checked_dim(total * checked_dim(size));
  return total;
}

void require_shape_fits(const Tensor& tensor) {
  if (volume(tensor.shape) != tensor.values.dim()) {
    throw FormulaError(text("shape [{}] does not hold a vector of dimension {}", join(tensor.shape),
                            tensor.values.dim()));
  }
}

Integers sizes_of(const Tensor& tensor, const Integers& axes) {
  Integers sizes;
  for (const int64_t axis : axes) sizes.push_back(tensor.shape[axis]);
  return sizes;
}

Integers joined(Integers first, const Integers& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

/// The axes below `rank` that `axes` leaves out. Those in `axes` must be distinct and exist.
Integers other_axes(const Integers& axes, int64_t rank) {
  std::vector<bool> named(rank);
  for (const int64_t axis : axes) {
    if (axis < 0 || axis >= rank || named[axis]) {
      throw FormulaError(
          text("the axes [{}] must be distinct and between 0 and {}", join(axes), rank - 1));
    }
    named[axis] = true;
  }
  Integers others;
  for (int64_t axis = 0; axis < rank; ++axis) {
    if (!named[axis]) others.push_back(axis);
  }
  return others;
}

}  // namespace

Expr tensor_dot(const Tensor& f, const Tensor& g, const Integers& f_axes, const Integers& g_axes,
                const Integers& destinations) {
  require_shape_fits(f);
  require_shape_fits(g);
  const Integers f_free = other_axes(f_axes, std::ssize(f.shape));
  const Integers g_free = other_axes(g_axes, std::ssize(g.shape));
  if (sizes_of(f, f_axes) != sizes_of(g, g_axes)) {
    throw FormulaError(text("the contracted axes must have equal sizes, got [{}] and [{}]",
                            join(sizes_of(f, f_axes)), join(sizes_of(g, g_axes))));
  }
  const int64_t depth = volume(sizes_of(f, f_axes));
  const Expr rows = permute(f.values, f.shape, joined(f_free, f_axes));
  const Expr columns = permute(g.values, g.shape, joined(g_free, g_axes));
  const Expr products = repeat(rows, columns.dim() / depth, depth) *
                        repeat(columns, rows.dim() / depth, columns.dim());
  const Expr result = fold(Fn::Add, products, depth);
  if (destinations.empty()) return result;

  const Integers shape = joined(sizes_of(f, f_free), sizes_of(g, g_free));
  if (!other_axes(destinations, std::ssize(shape)).empty()) {
    throw FormulaError(text("the permutation must place all {} free axes, got [{}]", shape.size(),
                            join(destinations)));
  }
  Integers order(shape.size());
  for (int64_t axis = 0; axis < std::ssize(shape); ++axis) order[destinations[axis]] = axis;
  return permute(result, shape, order);
}

Expr kronecker(const Tensor& f, const Tensor& g) {
  require_shape_fits(f);
  require_shape_fits(g);
  const int64_t rank = std::ssize(f.shape);
  if (rank != std::ssize(g.shape)) {
    throw FormulaError(text("the two shapes must have the same rank, got [{}] and [{}]",
                            join(f.shape), join(g.shape)));
  }
  Integers order;
  for (int64_t axis = 0; axis < rank; ++axis) order.insert(order.end(), {axis, rank + axis});
  return permute(outer_product(f.values, g.values), joined(f.shape, g.shape), order);
}

}  // namespace kernfold::formulas
