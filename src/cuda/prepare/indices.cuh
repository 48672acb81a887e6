// Ranges and pairs that lie on the GPU, checked and brought into the form that reductions read.
// The tiles and intervals equal those that the host would make, so the results have the same bits.
// Whatever the arrays hold, nothing here or after it goes out of bounds.

#define DEVICE __device__ __forceinline__

using i64 = long long;
using u64 = unsigned long long;

struct Span {
  i64 begin, end;
};

struct RowBlock {
  i64 row_begin, row_end, first_interval, end_interval;
};

struct Interval {
  i64 column, position;
};

// Of one block of the ranges.
struct Summary {
  i64 columns;  // -1 if the block is faulty
  int first_interval, end_interval;
  u64 hash;  // of its pairs; the sum over the blocks is the same however a mask is cut up
};

// Every thread of the block calls it. Returns `total` combined with the values of the threads
// before this one, and leaves `total` combined with them all.
template <bool TAKES_LARGEST = false>
DEVICE u64 scan(u64 value, u64& total) {
  __shared__ u64 of_warps[32];
  const auto combine = [](u64 a, u64 b) { return !TAKES_LARGEST ? a + b : a > b ? a : b; };
  const int lane = threadIdx.x % 32;
#pragma unroll
  for (int step = 1; step < 32; step *= 2) {
    const u64 earlier = __shfl_sync(~0u, value, (lane - step) & 31);
    if (lane >= step) value = combine(value, earlier);
  }
  const u64 earlier = __shfl_sync(~0u, value, (lane - 1) & 31);
  u64 before = lane == 0 ? 0 : earlier;
  __syncthreads();
  if (lane == 31) of_warps[threadIdx.x / 32] = value;
  __syncthreads();
#pragma unroll 1
  for (int warp = 0; warp < blockDim.x / 32; ++warp) {
    if (warp == threadIdx.x / 32) before = combine(before, total);
    total = combine(total, of_warps[warp]);
  }
  return before;
}

DEVICE bool precedes(Span a, Span b) {
  return a.begin < b.begin || (a.begin == b.begin && a.end < b.end);
}

// A bitonic network, by the whole block. Ranges nearly always come sorted.
DEVICE void sort(Span* spans, i64 count) {
  __syncthreads();
  bool is_sorted = true;
  for (i64 k = threadIdx.x + 1; k < count; k += blockDim.x)
    is_sorted &= !precedes(spans[k], spans[k - 1]);
  if (__syncthreads_and(is_sorted)) return;
#pragma unroll 1
  for (i64 size = 2; size < 2 * count; size *= 2) {
#pragma unroll 1
    for (i64 step = size / 2; step > 0; step /= 2) {
#pragma unroll 1
      for (i64 k = threadIdx.x; k < count; k += blockDim.x) {
        const i64 other = k ^ (2 * step == size ? size - 1 : step);
        if (other < k || other >= count) continue;
        const Span low = spans[k], high = spans[other];
        if (!precedes(high, low)) continue;
        spans[k] = high;
        spans[other] = low;
      }
      __syncthreads();
    }
  }
}

#ifndef WITHOUT_REDUCE

struct Joining {
  const Span* blocks;
  const i64* ends;
  const Span* intervals;
  i64 block_count, interval_count, rows, columns;
  i64 index;        // 0 if the rows are i, and 1 if they are j
  i64 distinct;     // overlapping intervals are merged
  Span window;      // the rows that the launch has
  Span* in_window;  // each block's rows there
  Summary* summaries;
  Interval* joined;  // each block's are followed by one that marks their end
  Span* sorted;
  u64* counter;  // is cleared, for short_blocks.cuh
};

DEVICE bool is_within(Span span, i64 size) {
  return 0 <= span.begin && span.begin <= span.end && span.end <= size;
}

// A sum of random weights over the span's indices, so that spans which adjoin add up.
DEVICE u64 weight_of(Span span, i64 index) {
  const auto up_to = [&](i64 end) {
    u64 bits = (2 * u64(end) + index + 1) * 0x9e3779b97f4a7c15;
    bits = (bits ^ bits >> 32) * 0xd6e8feb86659fd93;
    return bits ^ bits >> 29;
  };
  return up_to(span.end) - up_to(span.begin);
}

// Each block's intervals in ascending order, with neighbours joined and empty ones left out.
extern "C" __global__ void __launch_bounds__(1024) kernfold_join_intervals(const Joining job) {
  // Contractions count columns in 32 bits, where the arrays allow it.
  const u64 most_columns = u64(1) << (job.columns < 1 << 30 ? 30 : 62);
  // Tiles with nothing to reduce read this one.
  if (blockIdx.x == 0 && threadIdx.x == 0) {
    job.joined[0] = {0, 0};
    *job.counter = 0;
  }
#pragma unroll 1
  for (i64 block = blockIdx.x; block < job.block_count; block += gridDim.x) {
    const Span rows = job.blocks[block];
    const Span listed{block == 0 ? 0 : job.ends[block - 1], job.ends[block]};
    bool is_sound = is_within(rows, job.rows) && is_within(listed, job.interval_count);
    const i64 first = is_sound ? listed.begin : 0;
    const i64 count = is_sound ? listed.end - first : 0;
    if (threadIdx.x == 0) {
      const auto place_of = [&](i64 row) {
        return min(max(row, job.window.begin), job.window.end) - job.window.begin;
      };
      job.in_window[block] = {place_of(rows.begin), place_of(rows.end)};
    }
    Span* const sorted = job.sorted + first;
    Interval* const joined = job.joined + first + block;

    u64 own_weight = 0, weight = 0;
    for (i64 k = threadIdx.x; k < count; k += blockDim.x) {
      const Span span = job.intervals[first + k];
      is_sound &= is_within(span, job.columns);
      own_weight += weight_of(span, 1 - job.index);
      sorted[k] = span.begin < span.end ? span : Span{job.columns, job.columns};
    }
    scan(own_weight, weight);
    if (!__syncthreads_and(is_sound)) {
      if (threadIdx.x == 0) job.summaries[block] = {-1, 0, 0, 0};
      continue;
    }
    sort(sorted, count);

    u64 furthest = 0, columns = 0, made = 0;
#pragma unroll 1
    for (i64 k = threadIdx.x; k - threadIdx.x < count; k += blockDim.x) {
      Span span = k < count ? sorted[k] : Span{0, 0};
      i64 reached = k > 0 && k < count ? sorted[k - 1].end : 0;
      if (job.distinct) {
        reached = scan<true>(span.end, furthest);
        span.begin = min(max(span.begin, reached), span.end);
      }
      const bool starts = span.begin < span.end && (k == 0 || span.begin != reached);
      const i64 position = scan(span.end - span.begin, columns);
      const i64 place = scan(starts, made);
      if (starts) joined[place] = {span.begin, position};
    }
    if (threadIdx.x != 0) continue;
    joined[made] = {0, i64(columns)};
    job.summaries[block] = {columns < most_columns ? i64(columns) : -1, int(first + block),
                            int(first + block + made), weight * weight_of(rows, job.index)};
  }
}

#endif
#ifndef ONLY_REDUCE

struct Listing {
  const Span* blocks;
  const Summary* summaries;
  i64 block_count;
  const Summary* others;  // of the half that must describe the same mask
  i64 other_count;
  i64 rows, rows_per_tile, capacity;
  RowBlock* tiles;
  Span* order;      // each block's first row, and its number
  i64* fault;       // 0 or 1; or 2 where the gate is shut
  const int* gate;  // if there is one, it is open at 0
};

// Tiles are ordered by their columns to within an eighth, which is enough to balance the load.
constexpr int RANKS = 512;

DEVICE int rank_of(i64 columns) {
  return RANKS - 1 - (int(__float_as_uint(float(columns + 1)) >> 20) - 127 * 8);
}

// The rows of block number k in ascending order, or the gap before them. One past the last block,
// and empty blocks, stand at the end of the rows.
DEVICE RowBlock stretch(const Listing& job, i64 k, bool is_gap, i64& columns) {
  const auto end_of = [&](Span entry) {
    return entry.begin == job.rows ? job.rows : job.blocks[entry.end].end;
  };
  const Span entry = job.order[k];
  columns = 0;
  if (is_gap) return {k == 0 ? 0 : end_of(job.order[k - 1]), entry.begin, 0, 0};
  if (entry.begin == job.rows) return {0, 0, 0, 0};
  const Summary summary = job.summaries[entry.end];
  columns = summary.columns;
  return {entry.begin, end_of(entry), summary.first_interval, summary.end_interval};
}

DEVICE unsigned count_tiles(const Listing& job, const RowBlock& rows) {
  return unsigned((rows.row_end - rows.row_begin + job.rows_per_tile - 1) / job.rows_per_tile);
}

// Each lane has a stretch of rows. It writes the first tile, and the warp writes the others.
DEVICE void write_tiles(const Listing& job, const RowBlock& own, unsigned place) {
  const auto write = [&](RowBlock tile, unsigned first, i64 number) {
    tile.row_begin += number * job.rows_per_tile;
    tile.row_end = min(tile.row_end, tile.row_begin + job.rows_per_tile);
    job.tiles[first + number] = tile;
  };
  if (own.row_begin < own.row_end) write(own, place, 0);
  u64 lanes = __ballot_sync(~0u, own.row_end - own.row_begin > job.rows_per_tile);
  for (; lanes != 0; lanes &= lanes - 1) {
    const auto of_lane = [&](i64 value) { return __shfl_sync(~0u, value, __ffsll(lanes) - 1); };
    const RowBlock rows{of_lane(own.row_begin), of_lane(own.row_end), of_lane(own.first_interval),
                        of_lane(own.end_interval)};
    const unsigned first = of_lane(place);
    for (i64 number = 1 + threadIdx.x % 32;
         rows.row_begin + number * job.rows_per_tile < rows.row_end; number += 32) {
      write(rows, first, number);
    }
  }
}

// One block of at least RANKS threads. After a fault, no row has anything to reduce.
extern "C" __global__ void __launch_bounds__(1024) kernfold_list_tiles(const Listing job) {
  __shared__ unsigned places[RANKS];
  if (threadIdx.x < RANKS) places[threadIdx.x] = 0;

  bool is_sound = true;
  u64 own_difference = 0, difference = 0;
  for (i64 k = threadIdx.x; k < job.other_count; k += blockDim.x) {
    is_sound &= job.others[k].columns >= 0;
    own_difference -= job.others[k].hash;
  }
  for (i64 k = threadIdx.x; k < job.block_count; k += blockDim.x) {
    const Span rows = job.blocks[k];
    is_sound &= job.summaries[k].columns >= 0;
    own_difference += job.summaries[k].hash;
    job.order[k] = {rows.begin < rows.end ? rows.begin : job.rows, k};
  }
  if (threadIdx.x == 0) job.order[job.block_count] = {job.rows, 0};
  scan(own_difference, difference);
  sort(job.order, job.block_count);
  i64 columns;
  for (i64 k = threadIdx.x; k <= job.block_count; k += blockDim.x) {
    const RowBlock gap = stretch(job, k, true, columns);
    is_sound &= gap.row_begin <= gap.row_end;
  }
  is_sound = __syncthreads_and(is_sound && difference == 0);
  if (threadIdx.x == 0) {
    *job.fault = job.gate != nullptr && *job.gate != 0 ? 2 : !is_sound;
    if (!is_sound) job.order[0] = {job.rows, 0};
  }
  __syncthreads();

  const i64 stretches = is_sound ? 2 * job.block_count + 1 : 1;
  for (i64 k = threadIdx.x; k < stretches; k += blockDim.x) {
    const RowBlock rows = stretch(job, k / 2, k % 2 == 0, columns);
    if (rows.row_begin < rows.row_end) atomicAdd(places + rank_of(columns), count_tiles(job, rows));
  }
  __syncthreads();
  u64 tiles = 0;
  const u64 before = scan(threadIdx.x < RANKS ? places[threadIdx.x] : 0, tiles);
  if (threadIdx.x < RANKS) places[threadIdx.x] = unsigned(before);
  __syncthreads();
#pragma unroll 1
  for (i64 k = threadIdx.x; k - threadIdx.x % 32 < stretches; k += blockDim.x) {
    const RowBlock rows = k < stretches ? stretch(job, k / 2, k % 2 == 0, columns) : RowBlock{};
    const bool has_rows = rows.row_begin < rows.row_end;
    write_tiles(job, rows,
                has_rows ? atomicAdd(places + rank_of(columns), count_tiles(job, rows)) : 0);
  }
  for (i64 k = tiles + threadIdx.x; k < job.capacity; k += blockDim.x) job.tiles[k] = {};
}

struct Copying {
  const i64* lists[2];
  i64 ends[2];
  i64 pairs;
  i64* copies;
  i64* faults;  // one for each block
};

extern "C" __global__ void __launch_bounds__(256) kernfold_copy_pairs(const Copying job) {
  bool is_sound = true;
  for (i64 k = i64(blockIdx.x) * blockDim.x + threadIdx.x; k < job.pairs;
       k += i64(gridDim.x) * blockDim.x) {
#pragma unroll
    for (int list = 0; list < 2; ++list) {
      const i64 index = job.lists[list][k];
      const bool is_inside = 0 <= index && index < job.ends[list];
      job.copies[list * job.pairs + k] = is_inside ? index : 0;
      is_sound &= is_inside;
    }
  }
  is_sound = __syncthreads_and(is_sound);
  if (threadIdx.x == 0) job.faults[blockIdx.x] = !is_sound;
}

struct Spoiling {
  const i64* faults;
  i64 fault_count;
  unsigned short* output;
  i64 bytes;
  i64* on_the_host;
};

// With every bit set, a float of any width is NaN, and an index is -1.
extern "C" __global__ void __launch_bounds__(256) kernfold_spoil(const Spoiling job) {
  bool is_faulty = false;
  for (i64 k = threadIdx.x; k < job.fault_count; k += blockDim.x) is_faulty |= job.faults[k] != 0;
  if (!__syncthreads_or(is_faulty)) return;
  const i64 first = i64(blockIdx.x) * blockDim.x + threadIdx.x;
  if (first == 0) *job.on_the_host = 1;
  for (i64 k = first; k < job.bytes / 2; k += i64(gridDim.x) * blockDim.x) job.output[k] = 0xffff;
}

#endif
