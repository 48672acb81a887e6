#include "cuda/schedules/far_field/memory.hpp"

#include <utility>

#include "base/arithmetic.hpp"

namespace kernfold::cuda {

FarMemory::FarMemory(const FarKernel& kernel, const FarModel& model, const plan::Problem& problem)
    : model_(model), batches_(problem.batches()) {
  constexpr int64_t tally_bytes = 16;
  constexpr int64_t range_bytes = 8;
  constexpr int64_t item_bytes = 24;
  constexpr int64_t sampled = plan::far::sampled_rows;
  const ir::FarField& far = kernel.far;
  const int64_t real = kernel.real_bytes;
  const auto take = [&](int64_t bytes) {
    return std::exchange(stride_, stride_ + round_up(bytes, alignment));
  };
  // An even cloud has about three nodes for a leaf's points, and as many places in grids as points.
  // The long chains that lead down to a dense core need more.
  constexpr int64_t chained = 512;
  for (const int side : {0, 1}) {
    Side& own = sides_[side];
    own.count = side == 0 ? problem.rows : problem.columns;
    own.most_nodes = 8 * own.count / model.leaf + chained;
    own.most_places =
        own.count + sampled + 3 * model.roominess * own.count + chained * model.leaf / 2;
    own.offsets = {take(own.most_nodes * kernel.node_bytes), take(own.count * 4),
                   take(own.most_places * far.coordinates * real),
                   take((side == 0 ? own.count : own.most_places) * far.weights(side) * real),
                   take(own.most_nodes * far.weights(side) * tally_bytes)};
  }
  most_entries_ = model.roominess * 64 * (sides_[0].most_nodes + sides_[1].most_nodes);
  most_fields_ = (model.most_parts + 1) * sides_[0].most_places * 3 / 4;
  most_items_ = most_fields_ / warp + model.most_parts * sides_[0].most_nodes;

  const int64_t fields = std::ssize(far.fields);
  const int64_t values = far.components() + 1;
  const int64_t sample_width = std::max(fields, values);
  offsets_ = {take(kernel.state_bytes),
              take(most_entries_ * range_bytes),
              take(most_entries_ * 4),
              take(most_items_ * item_bytes),
              take(most_fields_ * fields * real),
              take(problem.rows * values * real),
              take(sides_[0].most_nodes * values * tally_bytes),
              take(model.sample_parts * range_bytes),
              take(model.sample_parts * sampled / warp * item_bytes),
              take(model.sample_parts * sampled * sample_width * real),
              take(2 * sampled * sample_width * 8),
              take(values * plan::far::regions * 8)};
}

bool FarMemory::can_be_indexed() const {
  return std::max({most_entries_, most_fields_, sides_[1].most_places}) < INT32_MAX;
}

const std::byte* FarMemory::state_of(const std::byte* memory, int64_t batch) const {
  const auto address = std::bit_cast<int64_t>(memory);
  return memory + (round_up(address, alignment) - address) + batch * stride_ + offsets_.front();
}

void FarMemory::write(LaunchWords& words, const std::byte* memory, const FarPass& pass) const {
  const int64_t first = round_up(std::bit_cast<int64_t>(memory), alignment);
  words.add(pass.gate);
  words.add(pass.gates);
  words.add(pass.is_exact);
  for (const int64_t word :
       {pass.number, pass.argument, int64_t{pass.is_applying}, batches_, stride_})
    words.add(word);
  for (const double number : {model_.tolerance, model_.budget, model_.pair_cost, model_.probe_cost,
                              model_.attempt_cost, model_.leaf_per_node})
    words.add(std::bit_cast<int64_t>(number));
  for (const int64_t word :
       {int64_t{model_.is_operator}, model_.leaf, model_.most_parts, model_.sample_parts,
        most_entries_, most_entries_, most_items_, most_fields_})
    words.add(word);
  for (const int side : {0, 1}) {
    const Side& own = sides_[side];
    for (const int64_t word : {own.count, own.most_nodes, own.most_places}) words.add(word);
    words.add(pass.keys[side]);
    words.add(pass.sorted[side]);
    for (const int64_t offset : own.offsets) words.add(first + offset);
  }
  for (const int64_t offset : offsets_) words.add(first + offset);
}

}  // namespace kernfold::cuda
