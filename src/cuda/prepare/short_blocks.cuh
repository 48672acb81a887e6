// Joins the short blocks of ranges that lie on the GPU, as plan/joining.cpp does on the host. It
// follows indices.cuh.

#ifndef ONLY_REDUCE

constexpr int JOINED_ROWS = 128;

struct Outline {
  int first_stretch, end_stretch, common_begin, common_end;
};

struct Stretch {
  int begin, end;
  u64 rows[2];
};

struct ShortBlocks {
  const Span* blocks;
  const Summary* summaries;
  const Interval* intervals;
  const Span* order;  // and the fault: see Listing
  const i64* fault;
  i64 block_count, rows;
  // A run takes the same places in each of these three, one for each edge and one more.
  i64 room;
  u64* taken;
  Span* edges;
  Interval* run_intervals;
  Stretch* stretches;
  // Of each run, as if it were a block. One that cannot be joined counts as faulty.
  Span* runs;
  Summary* run_summaries;
  Outline* outlines;
};

// Where an interval starts or ends, for some rows of a run. At one column the ends sort first.
DEVICE Span edge_at(i64 column, bool starts, Span rows) {
  return {2 * column + starts, rows.begin << 8 | rows.end};
}

// The bits of rows `begin` to `end`, in one half of a run.
DEVICE u64 bits_of(int begin, int end, int half) {
  const auto below = [&](int row) {
    const int count = min(max(row - 64 * half, 0), 64);
    return count == 64 ? ~u64(0) : (u64(1) << count) - 1;
  };
  return below(end) & ~below(begin);
}

// The block that holds the row, or -1.
DEVICE i64 block_at(const ShortBlocks& job, i64 row) {
  i64 low = 0;
  for (i64 high = job.block_count; low < high;) {
    const i64 middle = (low + high) / 2;
    const bool is_before = job.order[middle].begin <= row;
    low = is_before ? middle + 1 : low;
    high = is_before ? high : middle;
  }
  return low > 0 && row < job.blocks[job.order[low - 1].end].end ? job.order[low - 1].end : -1;
}

// Returns where the run's edges lie, in ascending order, or an end of -1 if they have no room.
DEVICE Span list_edges(const ShortBlocks& job, Span run) {
  // The first row that a block has in the run speaks for it.
  const i64 row = run.begin + threadIdx.x;
  const i64 block = row < run.end ? block_at(job, row) : -1;
  const bool speaks = block >= 0 && max(job.blocks[block].begin, run.begin) == row;
  const Summary own = speaks ? job.summaries[block] : Summary{};

  u64 count = 0, first = 0;
  const u64 place = scan(2 * u64(own.end_interval - own.first_interval), count);
  scan(threadIdx.x == 0 ? atomicAdd(job.taken, count + 1) : 0, first);
  if (first + count + 1 > job.room) return {0, -1};
  Span* edge = job.edges + first + place;
  for (int k = own.first_interval; k < own.end_interval; ++k) {
    const Span rows{threadIdx.x, min(job.blocks[block].end, run.end) - run.begin};
    const Interval interval = job.intervals[k];
    *edge++ = edge_at(interval.column, true, rows);
    *edge++ =
        edge_at(interval.column + job.intervals[k + 1].position - interval.position, false, rows);
  }
  sort(job.edges + first, count);
  return {i64(first), i64(first + count)};
}

// A block for each run.
extern "C" __global__ void __launch_bounds__(JOINED_ROWS)
    kernfold_join_blocks(const ShortBlocks job) {
  const i64 first_row = i64(blockIdx.x) * JOINED_ROWS;
  const Span run{first_row, min(job.rows, first_row + JOINED_ROWS)};
  if (threadIdx.x == 0) {
    job.runs[blockIdx.x] = run;
    job.run_summaries[blockIdx.x] = {-1, 0, 0, 0};
  }
  if (*job.fault) return;
  const Span listed = list_edges(job, run);
  if (listed.end < 0) return;

  // Until a row meets a column twice, adding and subtracting sets of rows carries nothing.
  u64 open[2] = {}, stretches = listed.begin, intervals = listed.begin;
  u64 furthest = 0, columns = 0, longest_common = 0;
  bool is_a_set = true;
#pragma unroll 1
  for (i64 k = listed.begin + threadIdx.x; k - threadIdx.x < listed.end; k += JOINED_ROWS) {
    const Span edge = k < listed.end ? job.edges[k] : Span{0, 0};
    const bool starts = edge.begin & 1;
    Stretch own{int(edge.begin >> 1), k + 1 < listed.end ? int(job.edges[k + 1].begin >> 1) : 0};
    bool is_common = true;
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const u64 rows = bits_of(int(edge.end >> 8), int(edge.end & 255), half);
      const u64 before = scan(starts ? rows : -rows, open[half]);
      is_a_set &= !starts || (before & rows) == 0;
      own.rows[half] = before ^ rows;
      is_common &= own.rows[half] == bits_of(0, int(run.end - run.begin), half);
    }
    const bool exists = own.begin < own.end && (own.rows[0] | own.rows[1]) != 0;
    const u64 length = exists ? own.end - own.begin : 0;
    const u64 stretch = scan(exists, stretches);
    if (exists) job.stretches[stretch] = own;

    const u64 reached = scan<true>(exists ? own.end : 0, furthest);
    const bool starts_interval = exists && (stretch == listed.begin || reached < own.begin);
    const u64 position = scan(length, columns);
    const u64 interval = scan(starts_interval, intervals);
    if (starts_interval) job.run_intervals[interval] = {own.begin, i64(position)};
    // The first among equals.
    scan<true>(exists && is_common ? length << 32 | ~unsigned(own.begin) : 0, longest_common);
  }
  if (!__syncthreads_and(is_a_set) || threadIdx.x != 0) return;
  const int common = longest_common == 0 ? 0 : int(~unsigned(longest_common));
  job.outlines[blockIdx.x] = {int(listed.begin), int(stretches), common,
                              common + int(longest_common >> 32)};
  job.run_intervals[intervals] = {0, i64(columns)};
  job.run_summaries[blockIdx.x] = {i64(columns), int(listed.begin), int(intervals), 0};
}

#endif
