// Ranges as a list of tiles. Those of the host are listed once; those of the GPU in each run.
#include <algorithm>
#include <bit>
#include <utility>

#include "base/arithmetic.hpp"
#include "cuda/codegen/footprint.hpp"
#include "cuda/prepare/index_kernels.hpp"
#include "cuda/prepare/tallies.hpp"

namespace kernfold::cuda {
namespace {

using plan::Need;
using Half = plan::LiveRanges::Half;

constexpr int most_threads = 1024;
// The sizes of the structs in indices.cuh.
constexpr int64_t span_bytes = 16;
constexpr int64_t summary_bytes = 24;

int threads_for(int64_t items) {
  return static_cast<int>(std::bit_ceil<uint64_t>(std::clamp<int64_t>(items, warp, most_threads)));
}

TileList uploaded_tiles(const plan::Problem& problem, int64_t rows_per_tile, Gpu& gpu) {
  const plan::Blocks& blocks = *problem.blocks;
  return *std::static_pointer_cast<const TileList>(
      blocks.derived({gpu.info().ordinal, problem.rows, rows_per_tile}, [&] {
        const std::vector<plan::RowBlock> tiles = blocks.tiles(problem.rows, rows_per_tile);
        const auto bytes_of = [](const auto& list) { return std::as_bytes(std::span(list)); };
        const std::shared_ptr<const Table> table(
            new Table(gpu, {bytes_of(tiles), bytes_of(blocks.intervals), bytes_of(blocks.outlines),
                            bytes_of(blocks.stretches)}));
        int64_t offset = 0;
        const auto next = [&](const auto& list) {
          const int64_t own = std::exchange(offset, offset + std::ssize(bytes_of(list)));
          return list.empty() ? Location{} : Location{.table = table, .offset = own};
        };
        return std::make_shared<TileList>(TileList{next(tiles),
                                                   next(blocks.intervals),
                                                   std::ssize(tiles),
                                                   {},
                                                   next(blocks.outlines),
                                                   next(blocks.stretches)});
      }));
}

/// The buffer holds a Summary for each block, the joined intervals, and room to sort them.
plan::Buffer joined_intervals(const Half& half, bool distinct, int64_t rows, int64_t columns,
                              const plan::Planning& planning) {
  return planning.steps.meet({Need::Kind::Intervals, {half.index, int64_t{distinct}}}, [&] {
    const IndexKernel kernel(IndexKernel::JoinIntervals, planning);
    const int64_t joined = half.blocks * summary_bytes;
    const int64_t sorted = joined + (half.intervals + half.blocks + 1) * span_bytes;
    const plan::Buffer buffer = planning.steps.allocate(sorted + half.intervals * span_bytes);
    const int64_t blocks = std::clamp<int64_t>(half.blocks, 1, int64_t{1} << 20);
    planning.steps.add([=](const plan::Bindings& bindings) {
      const int64_t* const* const arrays = &(*bindings.live_indices)[size_t{3} * half.index];
      const std::byte* const memory = bindings[buffer];
      kernel.launch(blocks, threads_for(half.intervals / blocks),
                    {word_of(arrays[0]), word_of(arrays[1]), word_of(arrays[2]), half.blocks,
                     half.intervals, rows, columns, half.index, int64_t{distinct}, word_of(memory),
                     word_of(memory + joined), word_of(memory + sorted)},
                    bindings.stream);
    });
    return buffer;
  });
}

TileList live_tiles(const plan::Problem& problem, const plan::LiveRanges& live,
                    int64_t rows_per_tile, const plan::Planning& planning) {
  const int64_t rows = problem.rows;
  const int64_t blocks = live.own.blocks;
  const plan::Buffer intervals =
      joined_intervals(live.own, live.distinct, rows, problem.columns, planning);
  // Each block, and each gap beside one, may end in a short tile.
  const int64_t capacity = std::min(rows, rows / rows_per_tile + 2 * blocks + 1);
  // The buffer holds the tiles, room to sort the blocks, and the flag.
  const int64_t order = capacity * int64_t{sizeof(plan::RowBlock)};
  const int64_t flag = order + (blocks + 1) * span_bytes;

  const Need need{Need::Kind::Tiles, {live.own.index, int64_t{live.distinct}, rows_per_tile}};
  const plan::Buffer tiles = planning.steps.meet(need, [&] {
    const IndexKernel kernel(IndexKernel::ListTiles, planning);
    const plan::Buffer others =
        live.other ? joined_intervals(*live.other, live.distinct, problem.columns, rows, planning)
                   : intervals;
    const plan::Buffer buffer = planning.steps.allocate(flag + 8);
    planning.steps.add(
        [=](const plan::Bindings& bindings) {
          const std::byte* const memory = bindings[buffer];
          kernel.launch(1, most_threads,
                        {word_of((*bindings.live_indices)[size_t{3} * live.own.index]),
                         word_of(bindings[intervals]), blocks, word_of(bindings[others]),
                         live.other ? live.other->blocks : blocks, rows, rows_per_tile, capacity,
                         word_of(memory), word_of(memory + order), word_of(memory + flag)},
                        bindings.stream);
        },
        {intervals, others});
    return buffer;
  });
  return {{tiles},
          {.buffer = intervals, .offset = blocks * summary_bytes},
          capacity,
          {{.buffer = tiles, .offset = flag}, 1}};
}

}  // namespace

TileList prepare_tiles(const plan::Problem& problem, int64_t rows_per_tile,
                       const plan::Planning& planning) {
  if (problem.live_ranges)
    return live_tiles(problem, *problem.live_ranges, rows_per_tile, planning);
  TileList list = uploaded_tiles(problem, rows_per_tile, Gpu::get(planning.info.device.index));
  if (problem.lifts_mask) list.intervals = {add_lifting(list.intervals, problem, planning)};
  return list;
}

}  // namespace kernfold::cuda
