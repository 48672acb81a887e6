#include "cpu/schedules/far_field/sums.hpp"

#include "cpu/schedules/far_field/grid.hpp"

namespace kernfold::cpu {
namespace {

using Node = BoxTree::Node;
using Run = std::span<const std::byte>;

std::vector<Position> positions_of(std::span<const BoxTree::Point> points) {
  std::vector<Position> positions(points.size());
  std::ranges::transform(points, positions.begin(), &BoxTree::Point::at);
  return positions;
}

std::vector<Position> positions_of(const Grid& grid) {
  std::vector<Position> positions(grid.size());
  for (int64_t k = 0; k < grid.size(); ++k) positions[k] = grid.node(k);
  return positions;
}

}  // namespace

FarSums::FarSums(const FarCall& call, const Geometry& geometry, const Trees& trees,
                 const Weights& weights)
    : call_(call),
      far_(call.far),
      code_(call.field_sums),
      trees_(trees),
      weights_(weights),
      parameters_(code_.parameters(geometry.parameters)),
      points_(trees[1].points.size() * code_.column_bytes()) {
  call.in_runs(std::ssize(trees[1].points), [&](Worker& /*worker*/, int64_t begin, int64_t end) {
    for (int64_t k = begin; k < end; ++k) {
      const BoxTree::Point& point = trees[1].points[k];
      set_column(&points_[k * code_.column_bytes()], point.at,
                 &weights[1][point.number * far_.weights(1)]);
    }
    hoist(&points_[begin * code_.column_bytes()], end - begin);
  });
}

void FarSums::set_column(std::byte* column, const Position& at, const double* charges) const {
  for (int axis = 0; axis < far_.coordinates; ++axis)
    code_.set(column, ir::OfColumn, axis, at[axis]);
  for (int k = 0; k < far_.weights(1); ++k)
    code_.set(column, ir::OfColumn, far_.coordinates + k, charges[k]);
}

void FarSums::hoist(std::byte* columns, int64_t count) const {
  code_.call(Entry::HoistTile, parameters_.data(), nullptr, columns, count);
}

void FarSums::add_fields(const Worker& worker, std::span<const Position> positions,
                         std::span<const Run> sources, double* fields) const {
  // The totals go to float64 this often, so that their rounding does not build up.
  constexpr int tiles_to_a_total = 32;
  const int64_t lanes = code_.layout.lanes;
  const int64_t width = std::ssize(far_.fields);
  const int64_t column_bytes = code_.column_bytes();
  std::byte* const rows = worker.spare();
  for (int64_t first = 0; first < std::ssize(positions) && !sources.empty(); first += lanes) {
    if (!worker.proceed()) return;
    const int64_t count = std::min(lanes, std::ssize(positions) - first);
    for (int64_t axis = 0; axis < far_.coordinates; ++axis) {
      for (int64_t lane = 0; lane < lanes; ++lane) {
        code_.set(rows, ir::OfRow, axis * lanes + lane,
                  positions[first + std::min(lane, count - 1)][axis]);
      }
    }
    code_.call(Entry::HoistRows, parameters_.data(), rows);
    int tiles = 0;
    const auto take_totals = [&] {
      for (int64_t lane = 0; lane < count; ++lane) {
        for (int64_t k = 0; k < width; ++k)
          fields[(first + lane) * width + k] +=
              code_.get(rows, far_.shapes.front().totals, k * lanes + lane);
      }
      tiles = 0;
    };
    for (Run rest : sources) {
      while (!rest.empty()) {
        const int64_t bytes = std::min(plan::most_tile_columns * column_bytes, std::ssize(rest));
        if (tiles == 0) code_.call(Entry::Start, parameters_.data(), rows);
        code_.call(Entry::ReduceTile, parameters_.data(), rows, rest.data(), bytes / column_bytes);
        if (++tiles == tiles_to_a_total) take_totals();
        rest = rest.subspan(bytes);
      }
    }
    if (tiles > 0) take_totals();
  }
}

void FarSums::combine(int64_t row, const double* fields, double* components) const {
  const double* const factors = &weights_[0][row * far_.weights(0)];
  for (const ir::FarField::Field& field : far_.fields)
    components[field.component] += factors[field.factor] * *fields++;
}

std::vector<double> FarSums::exactly(std::span<const BoxTree::Point> rows) const {
  const std::vector<Position> positions = positions_of(rows);
  const int64_t columns = std::ssize(trees_[1].points);
  const int64_t parts = std::min<int64_t>(enough_tasks, ceil_div(columns, 1024));
  const size_t width = far_.fields.size();
  std::vector<double> fields(parts * rows.size() * width);
  call_.each(parts, [&](Worker& worker, int64_t part) {
    const auto start_of = [&](int64_t k) {
      return points_.data() + columns * k / parts * code_.column_bytes();
    };
    add_fields(worker, positions, std::array{Run(start_of(part), start_of(part + 1))},
               &fields[part * rows.size() * width]);
  });
  std::vector<double> values(rows.size() * far_.components());
  for (size_t k = 0; k < parts * rows.size(); ++k) {
    const size_t row = k % rows.size();
    combine(rows[row].number, &fields[k * width], &values[row * far_.components()]);
  }
  return values;
}

std::vector<FarSums::Columns> FarSums::proxies(const Interactions& interactions) const {
  const BoxTree& tree = trees_[1];
  const int64_t width = far_.weights(1);
  const auto grid_of = [&](const Node& node) {
    return Grid(node, interactions.order, call_.is_double);
  };
  std::vector<Columns> columns(tree.nodes.size());
  std::vector<std::vector<double>> charges(tree.nodes.size());
  const auto fill = [&](Worker& /*worker*/, int32_t number) {
    const Node& node = tree.nodes[number];
    if (node.count() <= interactions.leaf) return;
    const Grid grid = grid_of(node);
    std::vector<double>& own = charges[number] = std::vector<double>(grid.size() * width);
    const auto spread_points = [&](const Node& of) {
      for (const BoxTree::Point& point : tree.points_of(of))
        grid.spread(point.at, &weights_[1][point.number * width], width, own.data());
    };
    if (node.child < 0) spread_points(node);
    for (int32_t child = node.child; node.child >= 0 && child < node.child + 2; ++child) {
      if (charges[child].empty()) {
        spread_points(tree.nodes[child]);
      } else {
        grid.spread(grid_of(tree.nodes[child]), std::move(charges[child]), width, own.data());
      }
    }
    columns[number].resize(grid.size() * code_.column_bytes());
    for (int64_t k = 0; k < grid.size(); ++k)
      set_column(&columns[number][k * code_.column_bytes()], grid.node(k), &own[k * width]);
    hoist(columns[number].data(), grid.size());
  };
  for (int level = tree.levels(); level-- > 0;) tree.each_at(call_, level, interactions.leaf, fill);
  return columns;
}

std::vector<double> FarSums::through(const Interactions& interactions) const {
  const std::vector<Columns> of_grids = proxies(interactions);
  const auto sources_of = [&](int32_t row) {
    std::vector<Run> runs;
    for (const int32_t number : interactions.sources[row]) {
      const Node& node = trees_[1].nodes[number];
      runs.push_back(node.count() > interactions.leaf
                         ? of_grids[number]
                         : Run(points_).subspan(node.begin * code_.column_bytes(),
                                                node.count() * code_.column_bytes()));
    }
    return runs;
  };

  const BoxTree& tree = trees_[0];
  const int64_t width = std::ssize(far_.fields);
  const int64_t components = far_.components();
  std::vector<double> results(tree.points.size() * components);
  const auto finish = [&](std::span<const BoxTree::Point> points,
                          const std::vector<double>& fields) {
    for (size_t k = 0; k < points.size(); ++k)
      combine(points[k].number, &fields[k * width], &results[points[k].number * components]);
  };

  // What each node gets from its parent's grid, at its own points or nodes.
  std::vector<std::vector<double>> inherited(tree.nodes.size());
  const auto visit = [&](Worker& worker, int32_t number) {
    const Node& node = tree.nodes[number];
    const std::span points = tree.points_of(node);
    std::vector<double> fields = std::move(inherited[number]);
    if (node.count() <= interactions.leaf) {
      fields.resize(node.count() * width);
      add_fields(worker, positions_of(points), sources_of(number), fields.data());
      return finish(points, fields);
    }
    const Grid grid(node, interactions.order, call_.is_double);
    fields.resize(grid.size() * width);
    add_fields(worker, positions_of(grid), sources_of(number), fields.data());
    const auto at_points = [&](const Node& of) {
      std::vector<double> values(of.count() * width);
      for (int64_t k = 0; k < of.count(); ++k)
        grid.interpolate(tree.points[of.begin + k].at, fields.data(), width, &values[k * width]);
      return values;
    };
    if (node.child < 0) return finish(points, at_points(node));
    for (const int32_t child : {node.child, node.child + 1}) {
      const Node& inner = tree.nodes[child];
      inherited[child] =
          inner.count() <= interactions.leaf
              ? at_points(inner)
              : grid.interpolate(Grid(inner, interactions.order, call_.is_double), fields, width);
    }
  };
  for (int level = 0; level < tree.levels(); ++level)
    tree.each_at(call_, level, interactions.leaf, visit);
  return results;
}

}  // namespace kernfold::cpu
