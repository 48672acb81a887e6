// A row's bins would fill a thread's share of shared memory many times over. So all the threads of
// a block count for the same few rows, with atomic additions, whose order cannot change an integer.
// It follows the formula's routines, and what schedule.cpp writes.

constexpr int SHARERS = THREADS / ROWS;  // of a row

extern "C" __global__ void __launch_bounds__(THREADS, 4) kernfold_reduce(const Launch launch) {
  __shared__ int bins[BINS][ROWS];
  __shared__ Column tile[TILE];
  __shared__ i64 positions[TILE];
  __shared__ Edge edges[EDGES > 0 ? EDGES : 1];
  if (is_shut(launch)) return;
  const int own_row = threadIdx.x % ROWS;

#pragma unroll 1
  for (i64 number = launch.first_task + blockIdx.x; number < launch.tasks; number += gridDim.x) {
    i64 batch = number;
    const i64 split = take_digit(batch, launch.splits);
    const i64 run = take_digit(batch, launch.row_runs);
    const RowBlock block = launch.blocks != nullptr
                               ? launch.blocks[run]
                               : RowBlock{run * ROWS, min(launch.rows, (run + 1) * ROWS), 0, 0};
    const int rows = int(block.row_end - block.row_begin);
    if (rows == 0) continue;
    const Task task = make_task(launch, batch);
    Parameters parameters;
    hoist_parameters(task, parameters);
    Row row;
    row.position = block.row_begin + min(own_row, rows - 1);
    hoist_row(task, parameters, row);
    __syncthreads();
    for (int k = threadIdx.x; k < EDGES; k += THREADS) edges[k] = read_edge(task, k);
    for (int bin = threadIdx.x / ROWS; bin < BINS; bin += SHARERS) bins[bin][own_row] = 0;

    i64 begin, end;
    find_share<TILE>(launch, block, split, begin, end);
#pragma unroll 1
    for (i64 position = begin; position < end; position += TILE) {
      const int count = int(min(i64(TILE), end - position));
      __syncthreads();
      // The last column fills up its group.
      for (int k = threadIdx.x; k < min(TILE, count + GROUP - 1); k += THREADS) {
        const i64 column = positions[k] = column_at(launch, block, position + min(k, count - 1));
        hoist_column(task, parameters, tile + k, &column);
      }
      __syncthreads();
#pragma unroll 1
      for (int k = threadIdx.x / ROWS * GROUP; k < count; k += SHARERS * GROUP) {
        Column columns[GROUP];
#pragma unroll
        for (int next = 0; next < GROUP; ++next) columns[next] = tile[k + next];
        Guard<false> safe;
        Finder{edges}.find_bins(task, safe, parameters, row, columns, positions + k);
#pragma unroll
        for (int next = 0; next < GROUP; ++next)
          atomicAdd(&bins[bin_found(row, next)][own_row],
                    k + next < count ? count_found(row, next) : 0);
      }
    }
    __syncthreads();

#pragma unroll 1
    for (int k = threadIdx.x; k < rows * BINS; k += THREADS) {
      const i64 place = task.destination + (block.row_begin + k / BINS) * launch.destination.row;
      const int count = bins[k % BINS][k / BINS];
      if (launch.plane == 0) {
        write_bin<i64, BINS, 0, 1>(task, 0, place, k % BINS, i64(count));
      } else {
        saved<int>(task, 0, k % BINS, split * launch.folds * launch.elements + place) = count;
      }
    }
  }
}
