// Ranges as a list of tiles. Those of the host are listed once.
#include <utility>

#include "cuda/prepare/live_tiles.hpp"
#include "cuda/prepare/tallies.hpp"

namespace kernfold::cuda {
namespace {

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

}  // namespace

TileList prepare_tiles(const plan::Problem& problem, int64_t rows_per_tile,
                       const plan::Planning& planning) {
  if (problem.live_ranges) return prepare_live_tiles(problem, rows_per_tile, planning);
  TileList list = uploaded_tiles(problem, rows_per_tile, Gpu::get(planning.info.device.index));
  if (problem.lifts_mask) list.intervals = {add_lifting(list.intervals, problem, planning)};
  return list;
}

}  // namespace kernfold::cuda
