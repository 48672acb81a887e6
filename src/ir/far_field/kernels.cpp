#include "ir/far_field/kernels.hpp"

#include <algorithm>
#include <set>

#include "ir/assembly.hpp"
#include "kernfold/error.hpp"

namespace kernfold::ir {
namespace {

/// Of the row and of the column.
using Points = std::array<std::vector<Scalar>, 2>;

KernelSpec spec_of(DType real, int64_t parameters, int64_t row, int64_t column) {
  return {.inputs = {{Scope::Parameters, real, std::max<int64_t>(1, parameters)},
                     {Scope::Row, real, row},
                     {Scope::Column, real, column}},
          .numerics = {real}};
}

Scalar read(ProgramBuilder& builder, FarInput input, const Index& k) {
  return builder.input(input, k.scalar(builder.pool()));
}

/// Expressions of the kernels' program in another, given the copies of all but the parameters.
std::vector<Scalar> copied(const std::vector<Scalar>& originals, std::map<int, Scalar> copies,
                           const Kernels& kernels, ProgramBuilder& builder) {
  int64_t number = 0;
  for (const Scalar parameter : kernels.parameters())
    copies[parameter.id] = read(builder, OfParameters, number++);
  const std::function<Scalar(Scalar)> copy = [&](Scalar x) {
    if (const auto known = copies.find(x.id); known != copies.end()) return known->second;
    ScalarNode node{.code = x.node().code, .type = x.type(), .value = x.node().value};
    node.fn = x.node().fn;
    for (size_t k = 0; k < 3 && x.node().operands[k] >= 0; ++k)
      node.operands[k] = copy(x.operand(k)).id;
    return copies[x.id] = builder.pool().intern(std::move(node));
  };
  std::vector<Scalar> values(originals.size());
  std::ranges::transform(originals, values.begin(), copy);
  return values;
}

std::vector<Scalar> evaluate(const Kernels& kernels, ProgramBuilder& builder, const Points& at) {
  std::map<int, Scalar> coordinates;
  for (size_t axis = 0; axis < kernels.axes.size(); ++axis) {
    coordinates[kernels.axes[axis].row.id] = at[0][axis];
    coordinates[kernels.axes[axis].column.id] = at[1][axis];
  }
  return copied(kernels.values, std::move(coordinates), kernels, builder);
}

std::vector<Scalar> jumps_between_boxes(const Kernels& kernels, ProgramBuilder& builder) {
  std::map<int, Scalar> corners;
  for (const Scalar corner : kernels.corners) {
    const Scalar end = read(builder, OfRow, std::ssize(corners));
    corners[corner.id] = end;
  }
  return copied(kernels.jumps, std::move(corners), kernels, builder);
}

Scalar halfway(Scalar a, Scalar b) { return (a + b) * a.like(0.5); }
Scalar larger(Scalar a, Scalar b) { return select(less(a, b), b, a); }
Scalar smaller(Scalar a, Scalar b) { return select(less(a, b), a, b); }

/// A line through a box, parallel to an axis, seen from a point of another box.
class Line {
 public:
  Line(ProgramBuilder& builder, int64_t coordinates, int64_t first_parameter) {
    const Scalar distance = read(builder, OfParameters, first_parameter + 2 * coordinates);
    anchor = distance.like(0);
    for (const int64_t side : {0, 1}) {
      for (int64_t axis = 0; axis < coordinates; ++axis) {
        const auto end = [&](int64_t of, int64_t which) {
          return read(builder, OfRow, 2 * (of * coordinates + axis) + which);
        };
        const auto centre = [&](int64_t of) { return halfway(end(of, 0), end(of, 1)); };
        const Scalar low = end(side, 0);
        const Scalar high = end(side, 1);
        const Scalar between = halfway(larger(end(0, 0), end(1, 0)), smaller(end(0, 1), end(1, 1)));
        const Scalar nearest = smaller(larger(between, low), high);
        const Scalar furthest = select(less(centre(side), centre(1 - side)), low, high);
        const Scalar chosen =
            read(builder, OfParameters, first_parameter + side * coordinates + axis);
        const Coordinate& own = sides_[side].emplace_back(
            Coordinate{less(low.like(0), chosen), nearest + (furthest - nearest) * distance,
                       centre(side), halfway(high, -low)});
        anchor = select(both(own.varies, less(low, high)), (own.fixed - own.centre) / own.radius,
                        anchor);
      }
    }
  }

  /// From -1 to 1. At the anchor if there is no `position`.
  Points at(std::optional<Scalar> position) const {
    Points points;
    for (const int side : {0, 1}) {
      for (const Coordinate& own : sides_[side]) {
        points[side].push_back(
            position ? select(own.varies, own.centre + own.radius * *position, own.fixed)
                     : own.fixed);
      }
    }
    return points;
  }

  /// The position at which the line was put through its box. A narrow peak there may fall between
  /// the nodes.
  Scalar anchor;

 private:
  struct Coordinate {
    Scalar varies;
    Scalar fixed;
    Scalar centre;
    Scalar radius;
  };

  std::array<std::vector<Coordinate>, 2> sides_;
};

}  // namespace

std::vector<Scalar> Kernels::parameters() const {
  std::vector<Scalar> found;
  std::set<int> seen;
  for (const Axis& axis : axes) seen.insert({axis.row.id, axis.column.id});
  for (const Scalar corner : corners) seen.insert(corner.id);
  const std::function<void(Scalar)> visit = [&](Scalar x) {
    if (x.is(Code::Constant) || !seen.insert(x.id).second) return;
    if (x.level() == Level::Parameters && is_real(x.type())) return found.push_back(x);
    if (x.node().array >= 0 || x.is(Code::Fold) || x.is(Code::Read))
      throw FormulaError("its kernel depends on integers or tables");
    for (size_t k = 0; k < 3 && x.node().operands[k] >= 0; ++k) visit(x.operand(k));
  };
  std::ranges::for_each(values, visit);
  std::ranges::for_each(jumps, visit);
  return found;
}

FieldSums sum_fields(const Kernels& kernels, DType real, std::vector<FarField::Product> products) {
  constexpr int64_t unroll_limit = 24;
  const int64_t coordinates = std::ssize(kernels.axes);
  const int fields = std::ranges::max(products, {}, &FarField::Product::field).field + 1;
  const int charges = std::ranges::max(products, {}, &FarField::Product::charge).charge + 1;
  const KernelSpec spec =
      spec_of(real, std::ssize(kernels.parameters()), coordinates, coordinates + charges);
  ProgramBuilder builder(spec, unroll_limit);
  const int totals = builder.add_array({Scope::Row, Role::State, spec.numerics.real(), fields});
  const int of_tile = builder.add_array({Scope::Row, Role::Value, spec.numerics.real(), fields});
  const Scalar zero = builder.pool().constant(spec.numerics.real(), 0);
  builder.start.each(fields, [&](const Index& k) {
    for (const int array : {totals, of_tile}) builder.start.store(array, k, zero);
  });
  builder.close_tile.each(fields, [&](const Index& k) {
    RoutineBuilder& code = builder.close_tile;
    code.store(totals, k, code.load(totals, k) + code.load(of_tile, k));
    code.store(of_tile, k, zero);
  });

  Points at;
  for (int64_t axis = 0; axis < coordinates; ++axis) {
    at[0].push_back(read(builder, OfRow, axis));
    at[1].push_back(read(builder, OfColumn, axis));
  }
  const std::vector<Scalar> values = evaluate(kernels, builder, at);
  // Wide weights give runs of products, which become loops.
  const auto key = [](const FarField::Product& product) {
    return std::array{product.kernel, product.field - product.charge, product.charge};
  };
  std::ranges::sort(products, {}, key);
  for (auto first = products.begin(); first != products.end();) {
    int count = 1;
    while (first + count != products.end() &&
           key(first[count]) == key({first->field + count, first->kernel, first->charge + count}))
      ++count;
    builder.update.each(count, [&](const Index& k) {
      const Scalar charge = read(builder, OfColumn, k + (coordinates + first->charge));
      const Scalar so_far = builder.update.load(of_tile, k + first->field);
      builder.update.store(of_tile, k + first->field, so_far + values[first->kernel] * charge);
    });
    first += count;
  }
  return {finished(builder, {}, 1), totals, fields, charges};
}

void add_probe(const Kernels& kernels, DType real, FarField& far) {
  constexpr int64_t tests = 3;
  const int64_t first_importance = std::ssize(far.parameters);
  const int64_t first_of_line = first_importance + far.kernels;
  const int64_t coordinates = far.coordinates;
  const KernelSpec spec = spec_of(real, first_of_line + 2 * coordinates + 2, 4 * coordinates, 2);
  ProgramBuilder builder(spec, 1);
  const Type type = spec.numerics.real();
  const Line line(builder, coordinates, first_of_line);
  const Scalar one = line.anchor.like(1);
  const Scalar reach = read(builder, OfParameters, first_of_line + 2 * coordinates + 1);
  const std::array<Scalar, tests> tested{line.anchor, larger(-one, line.anchor - reach),
                                         smaller(one, line.anchor + reach)};

  // Lagrange's form, a node at a time, with no division.
  const int products = builder.add_array({Scope::Row, Role::State, type, tests});
  const int interpolants = builder.add_array({Scope::Row, Role::State, type, tests * far.kernels});
  const Scalar node = read(builder, OfColumn, 0);
  const std::vector<Scalar> at_node = evaluate(kernels, builder, line.at(node));
  Scalar error = one.like(0);
  int64_t importance = first_importance;
  for (const Scalar jump : jumps_between_boxes(kernels, builder))
    error = error + jump * read(builder, OfParameters, importance++);
  for (int64_t test = 0; test < tests; ++test) {
    const std::vector<Scalar> exact =
        evaluate(kernels, builder, line.at(test == 0 ? std::nullopt : std::optional(tested[test])));
    const Scalar step = tested[test] - node;
    const Scalar product = builder.update.load(products, test);
    builder.start.store(products, test, one);
    builder.update.store(products, test, product * step);
    for (int64_t kernel = 0; kernel < far.kernels; ++kernel) {
      const int64_t k = test * far.kernels + kernel;
      builder.start.store(interpolants, k, one.like(0));
      builder.update.store(interpolants, k,
                           builder.update.load(interpolants, k) * step +
                               product * read(builder, OfColumn, 1) * at_node[kernel]);
      const Scalar miss = builder.finish.load(interpolants, k) - exact[kernel];
      error = error + call(formulas::Fn::Abs, miss) *
                          read(builder, OfParameters, first_importance + kernel);
    }
  }
  far.probe_error = builder.add_output(type, 1, false);
  builder.finish.store(far.probe_error, Index(), error);
  far.probe = finished(builder, {}, 1);
}

}  // namespace kernfold::ir
