// Rows in registers against a tile of columns in shared memory. It follows the formula's routines,
// which program.hpp describes, and the constants that source.cpp writes.

// Left to itself, the compiler reads some of a column's values twice, or one by one.
template <int COUNT>
DEVICE void read_columns(const Column* tile, Column (&columns)[COUNT]) {
  if constexpr (__is_empty(Column)) return;  // nothing was hoisted
#pragma unroll
  for (int k = 0; k < COUNT * sizeof(Column) / sizeof(ColumnWord); ++k) {
    const ColumnWord word = reinterpret_cast<const ColumnWord*>(tile)[k];
    memcpy(reinterpret_cast<ColumnWord*>(columns) + k, &word, sizeof word);
  }
}

// What one thread reduces a tile with.
struct Pairs {
  const Task& task;
  const Parameters& parameters;
  Row (&rows)[ROWS];
  const Column* tile;
  const i64* positions;
};

// Takes STEP columns at a time from `k`, as long as there are so many before `end`.
template <int STEP, bool QUICKLY = false, bool SPECULATES>
DEVICE void reduce_columns(const Pairs& pairs, Guard<SPECULATES>& guard, int& k, int end) {
  constexpr int AT_ONCE = STEP % GROUP == 0 ? GROUP : 1;
  // Short of registers, the compiler would work out the tile's address in each step.
  constexpr bool WALKS = sizeof(Row) * ROWS > 512;
  const Column* walk = pairs.tile + k;
#pragma unroll 1
  for (; k + STEP <= end; k += STEP, walk += STEP) {
#pragma unroll
    for (int next = 0; next < STEP; next += AT_ONCE) {
      Column columns[AT_ONCE];
      read_columns((WALKS ? walk : pairs.tile + k) + next, columns);
#pragma unroll
      for (Row& row : pairs.rows) {
        const i64* const positions = pairs.positions + k + next;
        if constexpr (QUICKLY) {
          quick_update(pairs.task, guard, pairs.parameters, row, columns, positions);
        } else if constexpr (AT_ONCE > 1) {
          update_group(pairs.task, guard, pairs.parameters, row, columns, positions);
        } else {
          update(pairs.task, guard, pairs.parameters, row, columns, positions);
        }
      }
    }
  }
}

// What a warp has learnt from its earlier tiles. It decides as one, or it would run both loops.
struct Experience {
  int retries_in_a_row = 0;
  bool sums_are_large = false;
};

template <int STEP, bool QUICKLY = false>
DEVICE void speculate(const Pairs& pairs, Experience& experience, int& k, int end) {
  if (experience.retries_in_a_row == 2) return;
  const int first = k;
  Row before[ROWS];
#pragma unroll
  for (int r = 0; r < ROWS; ++r) {
    if (QUICKLY) close_tile(pairs.task, pairs.rows[r]);
    before[r] = pairs.rows[r];
  }
  Guard<true> guard;
  reduce_columns<STEP, QUICKLY>(pairs, guard, k, end);
  bool fails = guard.has_failed();
#pragma unroll
  for (Row& row : pairs.rows) {
    if (QUICKLY) settle_row(pairs.task, pairs.parameters, row, fails);
  }
  if (!in_any_lane(fails)) {
    experience.retries_in_a_row = 0;
    return;
  }
  ++experience.retries_in_a_row;
  k = first;
#pragma unroll
  for (int r = 0; r < ROWS; ++r) pairs.rows[r] = before[r];
}

DEVICE void wait_for_large_sums(const Pairs& pairs, Experience& experience, bool columns_fail,
                                int& k, int count) {
  constexpr int STEP = ROWS < 8 ? 8 / ROWS : 1;
  constexpr int COLUMNS_BETWEEN_TESTS = 16;
  while ((columns_fail || !experience.sums_are_large) && k + STEP <= count) {
    // Some sums stay 0 for good, so a loop that is nearly as fast is tested less and less often.
    const int first = k;
    const int end = min(count, k + max(COLUMNS_BETWEEN_TESTS, RETRIES ? 3 * k : 0));
    if constexpr (RETRIES) {
      speculate<STEP>(pairs, experience, k, end);
      if (k == first) return;
    } else {
      Guard<false> safe;
      reduce_columns<STEP>(pairs, safe, k, end);
    }
    bool fails = false;
#pragma unroll
    for (Row& row : pairs.rows) guard_row(pairs.task, pairs.parameters, row, fails);
    experience.sums_are_large = !in_any_lane(fails);
  }
}

DEVICE void reduce_tile(const Pairs& pairs, Experience& experience, bool columns_fail, int count) {
  int k = 0;
  Guard<false> safe;
  if constexpr (IS_QUICK) {
    wait_for_large_sums(pairs, experience, columns_fail, k, count);
    if (!columns_fail && experience.sums_are_large)
      speculate<UNROLL, true>(pairs, experience, k, count);
  } else if constexpr (RETRIES) {
    speculate<GROUP * UNROLL>(pairs, experience, k, count);
  } else if constexpr (FLUSHES) {
    wait_for_large_sums(pairs, experience, columns_fail, k, count);
    Guard<true> speculative;
    if (!columns_fail && experience.sums_are_large)
      reduce_columns<UNROLL>(pairs, speculative, k, count);
  } else if constexpr (GROUP * UNROLL > 1) {
    reduce_columns<GROUP * UNROLL>(pairs, safe, k, count);
  }
  reduce_columns<1>(pairs, safe, k, count);
#pragma unroll
  for (Row& row : pairs.rows) close_tile(pairs.task, row);
}

// A tile of a joined block, which not all rows meet. Each lane looks up one column for the warp.
DEVICE void reduce_uncommon(const Pairs& pairs, const RowBlock& block, i64 position, int count) {
  const Launch& launch = pairs.task.launch;
  const int lane = threadIdx.x % 32;
  Row& row = pairs.rows[0];
  Guard<false> safe;
  unsigned found = 0;
#pragma unroll 1
  for (int k = 0; k < count; ++k) {
    if (k % 32 == 0) {
      found = rows_meeting(launch, row.position,
                           column_at(launch, block, position + min(k + lane, count - 1)));
    }
    if (__shfl_sync(~0u, found, k % 32) >> lane & 1)
      update(pairs.task, safe, pairs.parameters, row, pairs.tile + k, pairs.positions + k);
  }
  close_tile(pairs.task, row);
}

DEVICE bool may_presume_masks(const Pairs& pairs, const RowBlock& block, i64 position, int count) {
  // The columns of several intervals may come in any order.
  if (block.end_interval - block.first_interval > 1) return false;
  const i64 first = column_at(pairs.task.launch, block, position);
  return are_masks_as_presumed(pairs.task, pairs.parameters, pairs.rows,
                               {pairs.tile[0], pairs.tile[count - 1]}, {first, first + count - 1});
}

// Returns whether some column fails its guard.
DEVICE bool load_tile(const Task& task, const Parameters& parameters, const RowBlock& block,
                      i64 position, int count, Column* tile, i64* positions) {
  bool fails = false;
  __syncthreads();
#pragma unroll 1
  for (int k = threadIdx.x; k < count; k += blockDim.x) {
    const i64 column = column_at(task.launch, block, position + k);
    hoist_column(task, parameters, tile + k, &column);
    if (KEEPS_POSITIONS) positions[k] = column;
    if (FLUSHES || IS_QUICK) guard_column(task, parameters, tile + k, &column, fails);
  }
  if (FLUSHES || IS_QUICK) return __syncthreads_or(fails);
  __syncthreads();
  return false;
}

DEVICE RowBlock row_block(const Launch& launch, i64 row_run) {
  if (launch.blocks != nullptr) return launch.blocks[row_run];
  const i64 rows = launch.run_length * (blockDim.x * ROWS);
  return {row_run * rows, min(launch.rows, (row_run + 1) * rows), 0, 0};
}

// A task is a run of tiles of rows, over one split of their columns, in one batch element. A run is
// longer than one tile only if the columns fit in one.
extern "C" __global__ void __launch_bounds__(128) kernfold_reduce(const Launch launch) {
  extern __shared__ Column tile[];
  if (is_shut(launch)) return;
  i64* const positions = reinterpret_cast<i64*>(tile + launch.tile_columns);

  for (i64 number = launch.first_task + blockIdx.x; number < launch.tasks; number += gridDim.x) {
    i64 batch = number;
    const i64 split = take_digit(batch, launch.splits);
    const RowBlock block = row_block(launch, take_digit(batch, launch.row_runs));
    Task task = make_task(launch, batch);
    if constexpr (SHARES_SCRATCH) {
      task.scratch =
          reinterpret_cast<char*>(positions + (KEEPS_POSITIONS ? launch.tile_columns : 0)) +
          threadIdx.x / 32 * (32 * SCRATCH_BYTES);
    }

    i64 begin, end;
    // Whole groups, and no columns outside the unrolled loop.
    find_share<16>(launch, block, split, begin, end);
    Parameters parameters;
    hoist_parameters(task, parameters);
    Experience experience;
    bool columns_fail = false;

    // A warp's rows are consecutive, so that in a short block whole warps have nothing to do.
    const int warp_begin = threadIdx.x / 32 * (32 * ROWS);
    const int first_row = warp_begin + threadIdx.x % 32;
    const int run_rows = int(block.row_end - block.row_begin);
    for (int done = 0; done < run_rows; done += blockDim.x * ROWS) {
      Row rows[ROWS];
#pragma unroll
      for (int r = 0; r < ROWS; ++r) {
        rows[r].position = block.row_begin + min(done + first_row + 32 * r, run_rows - 1);
        hoist_row(task, parameters, rows[r]);
        start(task, rows[r]);
      }

      experience.sums_are_large = false;
      for (i64 position = begin; position < end; position += launch.tile_columns) {
        const int count = int(min(launch.tile_columns, end - position));
        if (done == 0)
          columns_fail = load_tile(task, parameters, block, position, count, tile, positions);
        if (done + warp_begin >= run_rows) continue;
        const Pairs pairs{task, parameters, rows, tile, positions};
        if (TAKES_JOINED_BLOCKS && launch.outlines != nullptr &&
            !are_common(launch, block.row_begin, column_at(launch, block, position),
                        column_at(launch, block, position + count - 1))) {
          reduce_uncommon(pairs, block, position, count);
          continue;
        }
        if constexpr (PRESUMES_MASKS) {
          if (may_presume_masks(pairs, block, position, count)) {
            reduce_tile({presuming_masks(task), parameters, rows, tile, positions}, experience,
                        columns_fail, count);
            continue;
          }
        }
        reduce_tile(pairs, experience, columns_fail, count);
      }

      const i64 first_place =
          task.destination + (block.row_begin + done + first_row) * launch.destination.row;
#pragma unroll
      for (int r = 0; r < ROWS; ++r) {
        if (done + first_row + 32 * r >= run_rows) break;
        const i64 place = first_place + 32 * r * launch.destination.row;
        if (launch.plane == 0) {
          finish(task, rows[r], place);
        } else {
          save(task, rows[r], split * launch.folds * launch.elements + place);
        }
      }
    }
  }
}
