#include "cuda/schedules/contraction/model.hpp"

#include <algorithm>
#include <limits>

#include "base/arithmetic.hpp"
#include "cuda/launch/duration.hpp"

namespace kernfold::cuda {
namespace {

// The kernels count points in 32 bits.
constexpr int64_t most_points = int64_t{1} << 30;

/// Each of a quad's lanes makes a part of its own, unless they share an outer contraction.
int64_t parts_of_a_task(const Tiling& tiling) { return tiling.outer.empty() ? quad : 1; }

/// Blocks are few and take equally long, so what counts is how full their last round is.
int64_t choose_splits(const ContractingKernel& kernel, const plan::Problem& problem, int64_t tasks,
                      int64_t at_once) {
  const Tiling& tiling = kernel.tiling;
  const int64_t columns = problem.columns_per_row();
  const int64_t tiles = ceil_div(columns, tiling.columns);
  const int64_t bytes_each =
      parts_of_a_task(tiling) * problem.batches() * problem.rows * kernel.program.state_bytes();
  const int64_t most = std::max<int64_t>(
      1,
      std::min({tiles, 4 * at_once, problem.most_state_bytes / std::max<int64_t>(1, bytes_each)}));

  // In tiles. Starting a task takes about as long as two loads, and saving its sums as two more.
  constexpr double instructions_in_a_tile = 1000;
  const double overhead =
      ((tiling.outer.empty() ? 3 : 6) + kernel.program.part_cost / instructions_in_a_tile) /
      static_cast<double>(std::max<int64_t>(1, tiling.inner_loads));
  const auto time = [&](int64_t splits) {
    // Ranges make tasks unequal, and the longest start first.
    const double rounds =
        problem.blocks ? static_cast<double>(tasks * splits) / static_cast<double>(at_once) + 0.5
                       : static_cast<double>(ceil_div(tasks * splits, at_once));
    return rounds * (static_cast<double>(ceil_div(tiles, splits)) + overhead);
  };
  // Blocks that share their rows leave room for them in the cache.
  constexpr int64_t cached_bytes = int64_t{12} << 20;
  const int64_t sharing = std::min(
      tiles / 4, std::min(tasks, at_once) * tiling.rows() * tiling.reread_row_bytes / cached_bytes);
  int64_t best =
      std::clamp<int64_t>(std::max(sharing, ceil_div(columns, plan::longest_part)), 1, most);
  for (int64_t splits = best + 1; splits <= most; ++splits) {
    if (time(splits) < 0.98 * time(best)) best = splits;
  }
  return best;
}

/// The plain kernel copies nothing, so it runs what this one has no room for.
bool has_room(const ContractingKernel& kernel, const plan::Problem& problem, size_t memory_bytes) {
  const ir::Program& program = kernel.program;
  const auto room = static_cast<int64_t>(memory_bytes / 3);
  if (program.shares_rounding() && !program.inner.empty()) {
    // Roughly what the largest of the derivatives' kernels needs, so that all decide alike.
    constexpr int64_t bytes_a_component = 28;
    return (problem.all_rows() + problem.columns) * program.inner.front().length *
               bytes_a_component <=
           room;
  }
  const int64_t states =
      plan::saved_parts(program, problem, 1, parts_of_a_task(kernel.tiling)).state_bytes;
  return kernel.packed_bytes(problem) + states <= room;
}

bool can_contract(const ContractingKernel& kernel, const plan::Problem& problem) {
  const auto is_too_long = [&](const plan::RowBlock& block) {
    return problem.blocks->columns_of(block) >= most_points;
  };
  return std::min({problem.rows, problem.columns, problem.batches()}) > 0 &&
         std::max(problem.all_rows(), problem.columns) < most_points &&
         problem.batch_rank <= kernel.footprint.batch_axes &&
         block_scratch_bytes(kernel.tiling) <= scratch_budget &&
         !(problem.blocks && std::ranges::any_of(problem.blocks->blocks, is_too_long));
}

/// Where float64 is slow, tensor cores have no more units for it than the rest of the card. They
/// then gain only the subtractions of a distance, and lose the products of their padding.
bool saves_float64_instructions(const ContractingKernel& kernel) {
  constexpr int64_t step = 16;
  int64_t saved = 0;
  for (size_t k = 0; k < kernel.program.inner.size(); ++k) {
    const ir::Contraction& inner = kernel.program.inner[k];
    const Packing& packing = kernel.tiling.inner[k];
    if (packing.chunks == 0) continue;
    saved += inner.length * (inner.form == ir::Contraction::Form::Difference ? 2 : 1) -
             packing.chunks * packing.steps * step;
  }
  return saved > 0;
}

}  // namespace

// A softmax's derivatives must round its exponents as it did, so they must decide alike: nothing
// here that changes a rounding tells rows from columns, or looks at the ranges.
bool should_contract(const ContractingKernel& kernel, const Footprint& plain,
                     const plan::Problem& problem, const plan::DeviceInfo& gpu,
                     const plan::Overrides& forced) {
  const Tiling& tiling = kernel.tiling;
  if (!can_contract(kernel, problem) || !has_room(kernel, problem, gpu.memory_bytes)) return false;
  if (problem.contracts_directly && std::ranges::any_of(tiling.inner, &Packing::is_stored))
    return false;
  if (forced.contracts) return *forced.contracts;
  // Four lanes would each keep a long list of neighbours, or a table.
  constexpr int64_t most_row_scratch_bytes = 2048;
  if (tiling.row_scratch_bytes > most_row_scratch_bytes && !kernel.program.shares_rounding())
    return false;
  // Packing a point costs about as much as 100 pairs whose vectors are in registers.
  const auto is_long = [](const ir::Contraction& contraction) { return contraction.length > 64; };
  const bool has_rival = plain.scratch_bytes == 0 && !kernel.program.shares_rounding() &&
                         std::ranges::none_of(kernel.program.inner, is_long);
  if (has_rival && float64_slowdown(kernel.program, gpu) > 1 && !saves_float64_instructions(kernel))
    return false;
  const int64_t fewest_points = has_rival ? 128 : 32;
  if (std::min(problem.all_rows(), problem.columns) < fewest_points) return false;
  return (tiling.slot_bytes > 0 && !problem.contracts_directly &&
          gpu.capability >= first_with_tensor_cores) ||
         plain.scratch_bytes > 0;
}

Grid choose_grid(const ContractingKernel& kernel, const plan::Problem& problem, int multiprocessors,
                 const plan::Overrides& forced) {
  const Tiling& tiling = kernel.tiling;
  const int64_t row_tiles = count_row_tiles(problem, tiling.rows());
  Grid grid{.row_runs = row_tiles,
            .tasks = row_tiles * tiling.slices,
            .most_blocks = std::numeric_limits<int32_t>::max(),
            .tile_columns = tiling.columns};
  int64_t at_once = int64_t{multiprocessors} * tiling.blocks_per_multiprocessor;
  if (tiling.row_scratch_bytes > 0)
    at_once = std::min(at_once, scratch_budget / block_scratch_bytes(tiling));
  const int64_t splits =
      forced.splits
          ? *forced.splits
          : choose_splits(kernel, problem, grid.tasks * batch_group_size(kernel, problem), at_once);
  grid.tasks *= splits;
  if (tiling.row_scratch_bytes > 0)
    grid.most_blocks = std::min(at_once, grid.tasks * batch_group_size(kernel, problem));
  grid.split = plan::saved_parts(kernel.program, problem, splits, parts_of_a_task(tiling));
  return grid;
}

// The same for rows and columns exchanged. A sampled pair costs about as much as packing two
// points.
int64_t count_voters(const plan::Problem& problem) {
  constexpr int64_t points_for_each = 1024;
  return std::clamp<int64_t>((problem.all_rows() + problem.columns) / points_for_each, 1,
                             Tiling::most_voters);
}

int64_t block_scratch_bytes(const Tiling& tiling) {
  return 2 * tiling.row_scratch_bytes * tiling.threads;
}

int64_t batch_group_size(const ContractingKernel& kernel, const plan::Problem& problem) {
  constexpr int64_t budget = int64_t{256} << 20;
  return std::max<int64_t>(1, std::min(problem.batches(), budget / (kernel.tiling.centre_bytes +
                                                                    kernel.packed_bytes(problem))));
}

}  // namespace kernfold::cuda
