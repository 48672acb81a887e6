// Opens the gate if at most `argument` of a sample of pairs can change their row's result. Each
// warp reduces THREADS scattered columns, and then judges every one of them as a box of its own.

extern "C" __global__ void __launch_bounds__(THREADS) kernfold_sample(const Skipping skipping) {
  __shared__ int needed;
  if (threadIdx.x == 0) needed = 0;
  const Launch& launch = skipping.launch;
  const int warp = threadIdx.x / 32;
  const Task task = make_task(launch, scattered(warp, skipping.batches));
  Parameters parameters;
  hoist_parameters(task, parameters);

  // There are at least so many tiles, and any spare ones come last.
  const RowBlock block =
      launch.blocks == nullptr
          ? RowBlock{0, launch.rows}
          : launch.blocks[scattered(warp, (launch.rows + THREADS - 1) / THREADS)];
  i64 begin, end;
  find_share<1>(launch, block, 0, begin, end);

  Column* const columns = skipping.columns + warp * THREADS;
  i64* const positions = skipping.positions + warp * THREADS;
#pragma unroll 1
  for (int k = threadIdx.x % 32; k < THREADS; k += 32) {
    // Another step than the rows', or equal point sets would meet themselves.
    const i64 place = begin + scattered(warp * THREADS + k + 1, end - begin, 0xc13fa9a9);
    const i64 position = begin < end ? column_at(launch, block, place) : 0;
    Column column{};
    hoist_column(task, parameters, &column, &position);
    columns[k] = column;
    positions[k] = position;
  }
  Row row;
  start_row(task, parameters, row,
            block.row_begin + scattered(threadIdx.x, block.row_end - block.row_begin), THREADS);
  __syncthreads();

  reduce_leaf<GROUP>(task, parameters, row, columns, positions, THREADS);
  int own = 0;
#pragma unroll 1
  for (int k = 0; k < THREADS; ++k) {
    const Box box{{columns[k], columns[k]}, {positions[k], positions[k]}};
    Verdict verdict;
    judge(task, parameters, row, box.corners, box.positions, verdict);
    own += verdict.weights[MATTERS] != 0;
  }
  if (begin < end) atomicAdd(&needed, own);
  __syncthreads();
  if (threadIdx.x == 0) *const_cast<int*>(launch.gate) = needed <= skipping.argument;
}
