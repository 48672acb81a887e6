#include "cpu/schedules/far_field/interactions.hpp"

#include <atomic>
#include <cmath>
#include <ranges>

#include "cpu/schedules/far_field/model.hpp"
#include "cpu/schedules/far_field/probe.hpp"

namespace kernfold::cpu {
namespace {

using Node = BoxTree::Node;

class Search {
 public:
  Search(const FarCall& call, const Geometry& geometry, const Trees& trees,
         const Sensitivities& sensitivities, const Accuracy& accuracy, double budget)
      : found{accuracy.order, accuracy.leaf},
        call_(call),
        trees_(trees),
        sensitivities_(sensitivities),
        probe_(call, geometry.parameters, sensitivities.of_kernels, accuracy.order),
        scales_(geometry.scales),
        accuracy_(accuracy),
        budget_(budget),
        left_to_children_(trees[0].nodes.size()) {
    found.sources.resize(trees[0].nodes.size());
    found.squared_errors.resize(trees[0].nodes.size());
  }

  void visit(const Worker& worker, int32_t row) {
    const int32_t parent = trees_[0].nodes[row].parent;
    std::vector<int32_t> open = parent < 0 ? std::vector{0} : left_to_children_[parent];
    const int64_t lanes = call_.probe.layout.lanes;
    for (int64_t lane = 0; lane < lanes; ++lane) {
      for (const int side : {0, 1})
        probe_.set_box(worker.spare(), side, lane, trees_[0].nodes[row]);
    }
    while (!open.empty() && !has_failed() && worker.proceed()) {
      std::array<int32_t, most_lanes> columns;
      int64_t count = 0;
      for (; count < lanes && !open.empty(); open.pop_back()) {
        if (is_exact(0, row) && is_exact(1, open.back())) {
          accept(row, open.back());
          continue;
        }
        probe_.set_box(worker.spare(), 1, count, trees_[1].nodes[open.back()]);
        columns[count++] = open.back();
      }
      const std::span batch = std::span(columns).first(count);
      const std::array errors{measure(worker, 0, row, batch), measure(worker, 1, row, batch)};
      for (int64_t k = 0; k < count; ++k)
        decide(row, columns[k], {errors[0][k], errors[1][k]}, open);
    }
    for (const int32_t column : found.sources[row])
      pairs += round_up(size_of(0, row), call_.field_sums.layout.lanes) * size_of(1, column);
    entries_ += std::ssize(found.sources[row]) + std::ssize(left_to_children_[row]);
  }

  double cost() const {
    return static_cast<double>(searching) +
           static_cast<double>(pairs) * pair_cost(call_.far, found.leaf);
  }
  /// Once it is true it stays so, and whether it ends so does not depend on the threads.
  bool has_failed() const {
    constexpr int64_t most_entries_for_a_point = 64;
    return cost() > budget_ || entries_ > most_entries_for_a_point * (std::ssize(trees_[0].points) +
                                                                      std::ssize(trees_[1].points));
  }

  Interactions found;
  std::atomic<int64_t> searching = 0;
  std::atomic<int64_t> pairs = 0;

 private:
  bool is_exact(int side, int32_t number) const {
    const Node& node = trees_[side].nodes[number];
    return node.count() <= found.leaf || node.child < 0;
  }

  /// How many points or nodes stand for a box.
  int64_t size_of(int side, int32_t number) const {
    const Node& node = trees_[side].nodes[number];
    if (node.count() <= found.leaf) return node.count();
    int64_t size = 1;
    for (size_t axis = 0; axis < node.low.size(); ++axis)
      size *= node.low[axis] < node.high[axis] ? found.order : 1;
    return size;
  }

  double share_of(int side, int32_t node) const {
    return static_cast<double>(trees_[side].nodes[node].count()) /
           static_cast<double>(trees_[side].points.size());
  }

  void accept(int32_t row, int32_t column) { found.sources[row].push_back(column); }

  /// A box has about as many partners at each level, so the levels get equal squared errors.
  double limit_for(int32_t row, int32_t column) const {
    return accuracy_.allowance * std::sqrt(std::sqrt(share_of(0, row) * share_of(1, column)));
  }

  double gap_between(const Node& a, const Node& b) const {
    double gap = 0;
    for (size_t axis = 0; axis < scales_.size(); ++axis) {
      gap = std::max(gap, scales_[axis] * (std::max(a.low[axis], b.low[axis]) -
                                           std::min(a.high[axis], b.high[axis])));
    }
    return gap;
  }

  /// The errors of one side's grids, as shares of the results' norm. The boxes are in the worker.
  Probe::Errors measure(const Worker& worker, int side, int32_t row,
                        std::span<const int32_t> columns) {
    Probe::Errors errors{};
    // The finest scale, as a share of the box, at which the pair's points may meet a peak.
    std::array<double, most_lanes> depths;
    for (size_t k = 0; k < columns.size(); ++k) {
      const std::array nodes{&trees_[0].nodes[row], &trees_[1].nodes[columns[k]]};
      const int32_t own = side == 0 ? row : columns[k];
      if (!is_exact(side, own) && share_of(side, own) > accuracy_.largest_share)
        errors[k] = INFINITY;
      depths[k] = is_exact(side, own)
                      ? INFINITY
                      : std::min(1.0, gap_between(*nodes[0], *nodes[1]) / nodes[side]->size);
    }
    for (int zoom = 0; zoom < Probe::zooms; ++zoom) {
      const auto is_open = [&](size_t k) {
        return depths[k] <= Probe::share_at(zoom) && errors[k] <= limit_for(row, columns[k]);
      };
      if (std::ranges::none_of(std::views::iota(size_t{0}, columns.size()), is_open)) break;
      const Probe::Errors seen = probe_.errors(worker.spare(), side, zoom);
      searching += probe_.cost(zoom);
      for (size_t k = 0; k < columns.size(); ++k) {
        const double error =
            seen[k] * (sensitivities_.of_nodes[0][row] * sensitivities_.of_nodes[1][columns[k]]);
        if (is_open(k) && !(error <= errors[k])) errors[k] = error;
      }
    }
    return errors;
  }

  void decide(int32_t row, int32_t column, std::array<double, 2> errors,
              std::vector<int32_t>& open) {
    const std::array nodes{row, column};
    const auto fails = [&](int side) { return !(errors[side] <= limit_for(row, column)); };
    const auto splits = [&](int side) {
      const auto size = [&](int of) { return trees_[of].nodes[nodes[of]].size; };
      const bool yields = fails(1 - side) && size(1 - side) > plan::far::clearly * size(side);
      return fails(side) && !yields;
    };
    if (splits(1)) {
      const int32_t child = trees_[1].nodes[column].child;
      std::vector<int32_t>& list = splits(0) ? left_to_children_[row] : open;
      list.insert(list.end(), {child, child + 1});
    } else if (splits(0)) {
      left_to_children_[row].push_back(column);
    } else {
      accept(row, column);
      found.squared_errors[row] += errors[0] * errors[0] + errors[1] * errors[1];
    }
  }

  const FarCall& call_;
  const Trees& trees_;
  const Sensitivities& sensitivities_;
  Probe probe_;
  Position scales_;
  Accuracy accuracy_;
  double budget_;
  std::vector<std::vector<int32_t>> left_to_children_;
  std::atomic<int64_t> entries_ = 0;
};

}  // namespace

std::optional<Interactions> find_interactions(const FarCall& call, const Geometry& geometry,
                                              const Trees& trees,
                                              const Sensitivities& sensitivities,
                                              const Accuracy& accuracy, double& budget) {
  Search search(call, geometry, trees, sensitivities, accuracy, budget);
  for (int level = 0; level < trees[0].levels(); ++level) {
    const auto before = static_cast<double>(search.searching);
    trees[0].each_at(call, level, search.found.leaf,
                     [&](Worker& worker, int32_t node) { search.visit(worker, node); });
    if (!search.has_failed()) continue;
    // How far the last level got depends on the threads.
    budget -= 2 * before;
    return std::nullopt;
  }
  budget -= search.cost();
  search.found.pairs = search.pairs;
  return std::move(search.found);
}

}  // namespace kernfold::cpu
