// Rows in registers against a tile of columns in shared memory. It follows the formula's routines,
// which program.hpp describes, and the constants ROWS, GROUP, UNROLL and KEEPS_POSITIONS.

// Left to itself, the compiler reads some of a column's values twice, or one by one.
template <int COUNT>
DEVICE void read_columns(const Column* tile, Column (&columns)[COUNT]) {
#pragma unroll
  for (int k = 0; k < COUNT * sizeof(Column) / sizeof(ColumnWord); ++k) {
    const ColumnWord word = reinterpret_cast<const ColumnWord*>(tile)[k];
    memcpy(reinterpret_cast<ColumnWord*>(columns) + k, &word, sizeof word);
  }
}

DEVICE void reduce_tile(const Task& task, const Parameters& parameters, Row (&rows)[ROWS],
                        const Column* tile, const i64* positions, int count) {
  int k = 0;
  if (GROUP > 1) {
#pragma unroll UNROLL
    for (; k + GROUP <= count; k += GROUP) {
      Column columns[GROUP];
      read_columns(tile + k, columns);
#pragma unroll
      for (int r = 0; r < ROWS; ++r)
        update_group(task, parameters, rows[r], columns, positions + k);
    }
  }
#pragma unroll(GROUP > 1 ? 1 : UNROLL)
  for (; k < count; ++k) {
    Column columns[1];
    read_columns(tile + k, columns);
#pragma unroll
    for (int r = 0; r < ROWS; ++r) update(task, parameters, rows[r], columns, positions + k);
  }
#pragma unroll
  for (int r = 0; r < ROWS; ++r) close_tile(task, rows[r]);
}

DEVICE RowBlock row_block(const Launch& launch, i64 row_tile) {
  if (launch.blocks != nullptr) return launch.blocks[row_tile];
  const i64 begin = row_tile * (blockDim.x * ROWS);
  return {begin, min(launch.rows, begin + blockDim.x * ROWS), 0, 0};
}

// A task is one tile of rows, over one split of their columns, in one batch element.
extern "C" __global__ void __launch_bounds__(128) kernfold_reduce(const Launch launch) {
  extern __shared__ Column tile[];
  i64* const positions = reinterpret_cast<i64*>(tile + launch.tile_columns);

  for (i64 number = blockIdx.x; number < launch.tasks; number += gridDim.x) {
    i64 batch = number;
    const i64 split = take_digit(batch, launch.splits);
    const RowBlock block = row_block(launch, take_digit(batch, launch.row_tiles));
    const Task task = make_task(launch, batch);

    i64 begin = 0;
    i64 end = launch.columns;
    if (launch.blocks != nullptr) {
      begin = launch.intervals[block.first_interval].position;
      end = launch.intervals[block.end_interval].position;
    }
    if (launch.splits > 1) {
      i64 share = end - begin + launch.splits - 1;
      take_digit(share, launch.splits);
      share = (share + 7) & ~i64(7);  // whole groups, and few columns outside the unrolled loop
      begin += split * share;
      end = min(end, begin + share);
    }

    // A warp's rows are consecutive, so that in a short block whole warps have nothing to do.
    const i64 warp_begin = block.row_begin + threadIdx.x / 32 * (32 * ROWS);
    const i64 first_row = warp_begin + threadIdx.x % 32;
    const bool has_rows = warp_begin < block.row_end;
    Parameters parameters;
    stage_parameters(task, parameters);
    Row rows[ROWS];
#pragma unroll
    for (int r = 0; r < ROWS; ++r) {
      rows[r].position = min(first_row + 32 * r, block.row_end - 1);
      stage_row(task, parameters, rows[r]);
      start(task, rows[r]);
    }

    for (i64 position = begin; position < end; position += launch.tile_columns) {
      const int count = int(min(launch.tile_columns, end - position));
      __syncthreads();
      for (int k = threadIdx.x; k < count; k += blockDim.x) {
        const i64 column = column_at(launch, block, position + k);
        stage_column(task, parameters, tile + k, &column);
        if (KEEPS_POSITIONS) positions[k] = column;
      }
      __syncthreads();
      if (has_rows) reduce_tile(task, parameters, rows, tile, positions, count);
    }

#pragma unroll
    for (int r = 0; r < ROWS; ++r) {
      const i64 row = first_row + 32 * r;
      if (row >= block.row_end) continue;
      const i64 place = task.destination + row * launch.destination.row;
      if (launch.plane == 0) {
        finish(task, rows[r], place);
      } else {
        save(task, rows[r], split * launch.folds * launch.elements + place);
      }
    }
  }
}

extern "C" __global__ void __launch_bounds__(128) kernfold_merge(const Launch launch) {
  const Task task = make_task(launch, 0);
  const i64 step = launch.groups * launch.elements;
  for (i64 first = thread_number(); first < step; first += i64(gridDim.x) * blockDim.x) {
    Row row;
    start(task, row);
#pragma unroll MERGE_UNROLL
    for (i64 place = first; place < launch.parts * launch.elements; place += step) {
      merge(task, row, place);
    }
    if (launch.groups == 1) {
      finish(task, row, first);
    } else {
      save(task, row, first);
    }
  }
}
