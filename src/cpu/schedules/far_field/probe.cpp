#include "cpu/schedules/far_field/probe.hpp"

#include "cpu/schedules/far_field/grid.hpp"

namespace kernfold::cpu {

Probe::Probe(const FarCall& call, const std::vector<double>& parameters,
             const std::vector<double>& importances, int order)
    : code_(call.probe), far_(call.far), order_(order), nodes_(order * code_.column_bytes()) {
  const auto add = [&](int line, int zoom, double distance, double weight) {
    std::vector<double> values = parameters;
    values.insert(values.end(), importances.begin(), importances.end());
    for (int other = 0; other < 2 * far_.coordinates; ++other)
      values.push_back(other == line ? 1 : 0);
    values.insert(values.end(), {distance, 2 * share_at(zoom)});
    lines_[line / far_.coordinates][zoom].push_back({weight, code_.parameters(values)});
  };
  for (int line = 0; line < 2 * far_.coordinates; ++line) {
    for (int zoom = 0; zoom < zooms; ++zoom) add(line, zoom, 0, plan::far::of_the_nearest);
    // The far ends show a cutoff that passes between the boxes, and a periodic image.
    for (const double distance : {0.5, 1.0}) add(line, 0, distance, 1);
  }
  for (int k = 0; k < order; ++k) {
    std::byte* const column = &nodes_[k * code_.column_bytes()];
    code_.set(column, ir::OfColumn, 0, chebyshev_nodes(order)[k]);
    code_.set(column, ir::OfColumn, 1, barycentric_weight(chebyshev_nodes(order), k));
  }
  code_.call(Entry::HoistTile, lines_[0][0][0].parameters.data(), nullptr, nodes_.data(), order);
}

void Probe::set_box(std::byte* region, int side, int64_t lane, const BoxTree::Node& box) const {
  const int64_t lanes = code_.layout.lanes;
  for (int64_t axis = 0; axis < far_.coordinates; ++axis) {
    const int64_t first = 2 * (side * int64_t{far_.coordinates} + axis) * lanes + lane;
    code_.set(region, ir::OfRow, first, box.low[axis]);
    code_.set(region, ir::OfRow, first + lanes, box.high[axis]);
  }
}

Probe::Errors Probe::errors(std::byte* region, int side, int zoom) const {
  Errors errors{};
  for (const Line& line : lines_[side][zoom]) {
    for (const Entry entry : {Entry::HoistRows, Entry::Start, Entry::ReduceTile, Entry::Finish})
      code_.call(entry, line.parameters.data(), region, nodes_.data(), order_);
    for (int lane = 0; lane < code_.layout.lanes; ++lane)
      errors[lane] += line.weight * code_.get(region, far_.probe_error, lane);
  }
  return errors;
}

int64_t Probe::cost(int zoom) const {
  constexpr double of_a_line = 150;
  return static_cast<int64_t>(static_cast<double>(lines_[0][zoom].size() * code_.layout.lanes) *
                              (of_a_line + (order_ + 3) * far_.probe.pair_cost));
}

}  // namespace kernfold::cpu
