// Bounds over boxes may be much looser than over points. So once the tree stands, this shuts the
// gate if over `argument` of a sample of leaves would be visited. Each warp first reduces the
// columns that promise its rows most.

constexpr int TRIED_COLUMNS = 8 * LEAF, TRIED_LEAVES = 32;

extern "C" __global__ void __launch_bounds__(THREADS) kernfold_try(const Skipping skipping) {
  __shared__ int visited;
  const Launch& launch = skipping.launch;
  if (is_shut(launch)) return;
  if (threadIdx.x == 0) visited = 0;
  const int warp = threadIdx.x / 32;
  const i64 batch = scattered(warp, skipping.batches);
  const Task task = make_task(launch, batch);
  Parameters parameters;
  hoist_parameters(task, parameters);
  const i64 place = min(launch.rows - 1, scattered(warp, launch.rows) + threadIdx.x % 32);
  Row row;
  start_row(task, parameters, row, skipping.sides[0].order[batch * launch.rows + place],
            launch.columns);
  const auto verdict_on = [&](const Box box) {
    Verdict verdict;
    judge(task, parameters, row, box.corners, box.positions, verdict);
    return verdict;
  };

  const Box* boxes = skipping.boxes + (batch + 1) * skipping.nodes - 1;  // of the level
  int node = 0;
#pragma unroll 1
  for (int level = int(skipping.levels) - 2; level >= 0; --level) {
    const int first = 4 * node, count = nodes_at(launch, level);
    boxes -= count;
    Real most = 0;
#pragma unroll 1
    for (int child = first; child < min(count, first + 4); ++child) {
      const Real promise = __shfl_sync(~0u, verdict_on(boxes[child]).weights[PROMISE], 16);
      if (child != first && !(promise > most)) continue;
      most = promise;
      node = child;
    }
  }
  const int count = int(min(i64(TRIED_COLUMNS), launch.columns));
  const i64 first = batch * launch.columns +
                    min(launch.columns - count, i64(max(0, node * LEAF - TRIED_COLUMNS / 2)));
  reduce_leaf<GROUP>(task, parameters, row, skipping.columns + first, skipping.positions + first,
                     count);

  int own = 0;
#pragma unroll JUDGE_UNROLL
  for (int k = 0; k < TRIED_LEAVES; ++k) {
    const i64 leaf = scattered(warp * TRIED_LEAVES + k, nodes_at(launch, 0), 0xc13fa9a9);
    own += in_any_lane(verdict_on(boxes[leaf]).weights[MATTERS] != 0);
  }
  __syncthreads();
  if (threadIdx.x % 32 == 0) atomicAdd(&visited, own);
  __syncthreads();
  if (threadIdx.x == 0) *const_cast<int*>(launch.gate) = visited <= skipping.argument;
}
