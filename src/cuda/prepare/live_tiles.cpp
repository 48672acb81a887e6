#include "cuda/prepare/live_tiles.hpp"

#include <algorithm>
#include <bit>
#include <utility>

#include "base/arithmetic.hpp"
#include "cuda/codegen/footprint.hpp"
#include "cuda/prepare/index_kernels.hpp"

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

/// Lays arrays end to end in a buffer, and gives their offsets.
struct Arrays {
  int64_t add(int64_t count, int64_t size) { return std::exchange(bytes, bytes + count * size); }
  int64_t bytes = 0;
};

struct IntervalArrays : Arrays {
  explicit IntervalArrays(const Half& half)
      : summaries(add(half.blocks, summary_bytes)),
        spans(add(half.blocks, span_bytes)),
        joined(add(half.intervals + half.blocks + 1, span_bytes)),
        sorted(add(half.intervals, span_bytes)) {}
  int64_t summaries;
  int64_t spans;
  int64_t joined;
  int64_t sorted;
  int64_t counter = add(1, 8);
};

struct TileArrays : Arrays {
  TileArrays(int64_t blocks, int64_t most_tiles)
      : capacity(most_tiles),
        tiles(add(capacity, sizeof(plan::RowBlock))),
        order(add(blocks + 1, span_bytes)) {}
  int64_t capacity;
  int64_t tiles;
  int64_t order;
  int64_t fault = add(1, 8);
};

struct RunArrays : Arrays {
  /// An interval has two edges in each run of its block. Few short blocks lie in two runs, and long
  /// ones show in the stretches that the host expects.
  RunArrays(const Half& half, int64_t rows, int64_t expected_stretches)
      : count(ceil_div(rows, plan::joined_rows)),
        room(std::min<int64_t>(INT32_MAX,
                               3 * half.intervals + 2 * expected_stretches + 32 * count)) {}
  int64_t count;
  int64_t room;
  int64_t summaries = add(count, summary_bytes);
  int64_t spans = add(count, span_bytes);
  int64_t outlines = add(count, sizeof(plan::Outline));
  int64_t edges = add(room, span_bytes);
  int64_t intervals = add(room, sizeof(plan::Interval));
  int64_t stretches = add(room, sizeof(plan::Stretch));
};

/// The blocks' rows are then numbered within `window`.
plan::Buffer joined_intervals(const Half& half, bool distinct, int64_t rows, int64_t columns,
                              std::array<int64_t, 2> window, const plan::Planning& planning) {
  return planning.steps.meet({Need::Kind::Intervals, {half.index, int64_t{distinct}}}, [&] {
    const IndexKernel kernel(IndexKernel::JoinIntervals, planning);
    const IntervalArrays at(half);
    const plan::Buffer buffer = planning.steps.allocate(at.bytes);
    const int64_t blocks = std::clamp<int64_t>(half.blocks, 1, int64_t{1} << 20);
    planning.steps.add([=](const plan::Bindings& bindings) {
      const int64_t* const* const arrays = &(*bindings.live_indices)[size_t{3} * half.index];
      const int64_t memory = word_of(bindings[buffer]);
      kernel.launch(
          blocks, threads_for(half.intervals / blocks),
          {word_of(arrays[0]), word_of(arrays[1]), word_of(arrays[2]), half.blocks, half.intervals,
           rows, columns, half.index, int64_t{distinct}, window[0], window[1], memory + at.spans,
           memory + at.summaries, memory + at.joined, memory + at.sorted, memory + at.counter},
          bindings.stream);
    });
    return buffer;
  });
}

/// The steps for the live ranges of one stage.
class LiveTiles {
 public:
  LiveTiles(const plan::Problem& problem, int64_t rows_per_tile, const plan::Planning& planning)
      : live_(problem.live_ranges.value_or(plan::LiveRanges())),
        rows_(problem.rows),
        rows_per_tile_(rows_per_tile),
        planning_(planning),
        in_intervals_(live_.own),
        // Each block, and each gap beside one, may end in a short tile.
        in_tiles_(live_.own.blocks,
                  std::min(rows_, rows_ / rows_per_tile + 2 * live_.own.blocks + 1)),
        intervals_(joined_intervals(live_.own, live_.distinct, live_.all_rows, problem.columns,
                                    {live_.first_row, live_.first_row + rows_}, planning)) {
    const Need need{Need::Kind::Tiles, {live_.own.index, int64_t{live_.distinct}, rows_per_tile}};
    tiles_ = planning.steps.meet(need, [&] {
      const Summaries own{intervals_, live_.own.blocks};
      const Summaries others =
          live_.other ? Summaries{joined_intervals(*live_.other, live_.distinct, problem.columns,
                                                   live_.all_rows, {0, problem.columns}, planning),
                                  live_.other->blocks}
                      : own;
      return list_tiles(in_intervals_.spans, own, others, in_tiles_, {});
    });
  }

  TileList apart() const {
    return {{tiles_},
            {.buffer = intervals_, .offset = in_intervals_.joined},
            in_tiles_.capacity,
            {{.buffer = tiles_, .offset = in_tiles_.fault}, 1}};
  }

  JoinedTiles joined(const plan::Blocks& guess, const Location& gate) const {
    const RunArrays at(live_.own, rows_, std::ssize(guess.stretches));
    const Need need{Need::Kind::Runs, {live_.own.index, int64_t{live_.distinct}, at.room}};
    const plan::Buffer runs = planning_.steps.meet(need, [&] { return join_blocks(at); });
    const auto in_runs = [&](int64_t offset) { return Location{.buffer = runs, .offset = offset}; };
    const TileArrays in_tiles(at.count, at.count * ceil_div(plan::joined_rows, rows_per_tile_));
    const plan::Buffer tiles =
        list_tiles(at.spans, {runs, at.count}, {runs, at.count}, in_tiles, gate);
    return {{{tiles},
             in_runs(at.intervals),
             in_tiles.capacity,
             {},
             in_runs(at.outlines),
             in_runs(at.stretches)},
            {.buffer = tiles, .offset = in_tiles.fault}};
  }

 private:
  /// They start their buffer.
  struct Summaries {
    plan::Buffer buffer;
    int64_t count;
  };

  /// The blocks' rows are at an offset from their summaries.
  plan::Buffer list_tiles(int64_t spans, Summaries own, Summaries others, const TileArrays& at,
                          const Location& gate) const {
    const IndexKernel kernel(IndexKernel::ListTiles, planning_);
    const plan::Buffer buffer = planning_.steps.allocate(at.bytes);
    planning_.steps.add(
        [=, rows = rows_, rows_per_tile = rows_per_tile_](const plan::Bindings& bindings) {
          const int64_t memory = word_of(bindings[buffer]);
          const int64_t summaries = word_of(bindings[own.buffer]);
          kernel.launch(1, most_threads,
                        {summaries + spans, summaries, own.count, word_of(bindings[others.buffer]),
                         others.count, rows, rows_per_tile, at.capacity, memory + at.tiles,
                         memory + at.order, memory + at.fault, word_of(gate.in(bindings))},
                        bindings.stream);
        },
        {own.buffer, others.buffer, gate.buffer.value_or(buffer)});
    return buffer;
  }

  plan::Buffer join_blocks(const RunArrays& at) const {
    const IndexKernel kernel(IndexKernel::JoinBlocks, planning_);
    const plan::Buffer buffer = planning_.steps.allocate(at.bytes);
    planning_.steps.add(
        [=, half = live_.own, rows = rows_, of_intervals = intervals_, in_intervals = in_intervals_,
         of_tiles = tiles_, in_tiles = in_tiles_](const plan::Bindings& bindings) {
          const int64_t intervals = word_of(bindings[of_intervals]);
          const int64_t tiles = word_of(bindings[of_tiles]);
          const int64_t memory = word_of(bindings[buffer]);
          kernel.launch(
              at.count, plan::joined_rows,
              {intervals + in_intervals.spans, intervals + in_intervals.summaries,
               intervals + in_intervals.joined, tiles + in_tiles.order, tiles + in_tiles.fault,
               half.blocks, rows, at.room, intervals + in_intervals.counter, memory + at.edges,
               memory + at.intervals, memory + at.stretches, memory + at.spans,
               memory + at.summaries, memory + at.outlines},
              bindings.stream);
        },
        {intervals_, tiles_});
    return buffer;
  }

  plan::LiveRanges live_;
  int64_t rows_;
  int64_t rows_per_tile_;
  const plan::Planning& planning_;
  IntervalArrays in_intervals_;
  TileArrays in_tiles_;
  plan::Buffer intervals_;
  plan::Buffer tiles_;
};

}  // namespace

TileList prepare_live_tiles(const plan::Problem& problem, int64_t rows_per_tile,
                            const plan::Planning& planning) {
  return LiveTiles(problem, rows_per_tile, planning).apart();
}

JoinedTiles prepare_joined_tiles(const plan::Problem& problem, int64_t rows_per_tile,
                                 const Location& gate, const plan::Planning& planning) {
  return LiveTiles(problem, rows_per_tile, planning).joined(*problem.blocks, gate);
}

}  // namespace kernfold::cuda
