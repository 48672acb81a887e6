// A warp takes up to 32 sorted rows through the tree: depth first and the most promising child
// first, so that the rows soon know what they can ignore.

// Every lane reads every column, which is twice as quick from shared memory.
struct Leaf {
  Column columns[LEAF];
  i64 positions[LEAF];
};

// What a warp's walk works with.
struct Walker {
  const Skipping& skipping;
  const Task& task;
  const Parameters& parameters;
  i64 batch;
  Leaf& leaf;
};

// Where few columns change a row and each of those costs much, the rows would all wait for one
// another's. So each first marks its own, and they then take those side by side.
DEVICE void sift_leaf(const Walker& walker, Row& row, int count) {
  const Leaf& leaf = walker.leaf;
  unsigned marked = 0;
#pragma unroll SIFT_UNROLL
  for (int k = 0; k < LEAF; ++k) {
    const Column column = leaf.columns[k];
    Verdict verdict;
    sift(walker.task, walker.parameters, row, &column, leaf.positions + k, verdict);
    if (verdict.weights[MATTERS] != 0) marked |= 1u << k;
  }
  Guard<false> safe;
#pragma unroll 1
  for (marked &= ~0u >> (LEAF - count); marked != 0; marked &= marked - 1) {
    const int k = __ffs(marked) - 1;
    const Column column = leaf.columns[k];
    update(walker.task, safe, walker.parameters, row, &column, leaf.positions + k);
  }
  __syncwarp();  // or the whole walk would lose its uniform registers
}

// Of the sorted columns from `begin` to `end`.
DEVICE void visit_leaf(const Walker& walker, Row& row, int begin, int end) {
  const Skipping& skipping = walker.skipping;
  const int lane = threadIdx.x;
  const i64 own = walker.batch * skipping.launch.columns + begin + min(lane, end - begin - 1);
  __syncwarp();
  walker.leaf.columns[lane] = skipping.columns[own];
  if (KEEPS_POSITIONS) walker.leaf.positions[lane] = skipping.positions[own];
  __syncwarp();
  if constexpr (SIFTS) {
    sift_leaf(walker, row, end - begin);
  } else {
    reduce_leaf<GROUP * UNROLL>(walker.task, walker.parameters, row, walker.leaf.columns,
                                walker.leaf.positions, end - begin);
  }
}

// The squared distance from the leading row to the box's furthest corner.
DEVICE Real remoteness_of(const Walker& walker, const Row& row, const Box& box, int leader) {
  Real at[COORDINATES], low[COORDINATES], high[COORDINATES];
  coordinates_of(walker.parameters, row, at);
  coordinates_of(walker.parameters, box.corners[0], low);
  coordinates_of(walker.parameters, box.corners[1], high);
  Real total = 0;
#pragma unroll
  for (int axis = 0; axis < COORDINATES; ++axis) {
    const Real own = __shfl_sync(~0u, at[axis], leader);
    const Real furthest = max(fabs(low[axis] - own), fabs(high[axis] - own));
    total += furthest * furthest;
  }
  return total == total ? total : 0;
}

// A list of siblings still to be visited has three bits for each, the next one lowest: 4 plus its
// number. Lane `level` keeps that level's list, so the walk needs no stack.
DEVICE unsigned list_children(const Walker& walker, Row& row, const Box* children, int first,
                              int last, int leader) {
  const int own = threadIdx.x % 4;
  unsigned wanted = 0;
  Real promise = 0;
#pragma unroll JUDGE_UNROLL
  for (int child = 0; child < 4; ++child) {
    const Box box = children[min(child, last)];
    Verdict verdict;
    judge(walker.task, walker.parameters, row, box.corners, box.positions, verdict);
    if (in_any_lane(verdict.weights[MATTERS] != 0)) wanted |= 1 << child;
    const Real found = __shfl_sync(~0u, verdict.weights[PROMISE], leader);
    if (child == own && found == found) promise = found;
  }
  wanted &= (2 << last) - (1 << first);
  unsigned better = 0, tied = 0;
#pragma unroll
  for (int child = 0; child < 4; ++child) {
    const Real other = __shfl_sync(~0u, promise, child);
    better |= (other > promise) << child;
    tied |= (other == promise) << child;
  }
  tied &= wanted;
  // Boxes overlap, and of those that hold the row the tightest has its neighbours.
  if (SELECTS && in_any_lane(__popc(tied) > 1)) {
    const Real remoteness = remoteness_of(walker, row, children[min(own, last)], leader);
#pragma unroll
    for (int child = 0; child < 4; ++child) {
      const Real other = __shfl_sync(~0u, remoteness, child);
      better |= tied & (other < remoteness) << child;
      tied &= ~((other != remoteness) << child);
    }
  }
  const int rank = __popc(wanted & (better | (tied & ((1 << own) - 1))));
  unsigned list = wanted >> own & 1 ? (4 + own) << 3 * rank : 0;
  list |= __shfl_xor_sync(~0u, list, 1);
  return list | __shfl_xor_sync(~0u, list, 2);
}

// Over the sorted columns from `begin` to `end`, of which there is one at least.
DEVICE void walk(const Walker& walker, Row& row, int begin, int end) {
  const Launch& launch = walker.skipping.launch;
  const int lane = threadIdx.x;
  const int first_leaf = unsigned(begin) / LEAF, last_leaf = unsigned(end - 1) / LEAF;
  int level = 0;
  const Box* boxes = walker.skipping.boxes + walker.batch * walker.skipping.nodes;  // of the level
  while (first_leaf >> 2 * level != last_leaf >> 2 * level) boxes += nodes_at(launch, level++);
  const int top = level;
  int parent = first_leaf >> (2 * top + 2);
  unsigned pending = lane == top ? 4 + (first_leaf >> 2 * top & 3) : 0;
  // The levels whose next box is judged again. A selection's threshold keeps falling, but a sum's
  // hardly moves after its first leaf.
  unsigned stale = 0;
  bool has_begun = false;
  // One row's promises order the boxes, since an outlier would dominate any total. It is the middle
  // one, until a box is entered for the sake of others.
  int leader = 16;
  while (true) {
    const unsigned list = __shfl_sync(~0u, pending, level);
    if (list == 0) {
      if (level == top) return;
      boxes += nodes_at(launch, level++);
      parent >>= 2;
      continue;
    }
    if (lane == level) pending >>= 3;
    const int node = 4 * parent + (list & 3);
    if (stale >> level & 1) {
      const Box box = boxes[node];
      Verdict verdict;
      judge(walker.task, walker.parameters, row, box.corners, box.positions, verdict);
      const unsigned wanting = __ballot_sync(~0u, verdict.weights[MATTERS] != 0);
      if (wanting == 0) continue;
      if ((wanting >> leader & 1) == 0) leader = __ffs(wanting) - 1;
    }
    if (level == 0) {
      visit_leaf(walker, row, max(begin, node * LEAF), node == last_leaf ? end : (node + 1) * LEAF);
      if (SELECTS || !has_begun) stale = ~0u;
      has_begun = true;
      continue;
    }
    boxes -= nodes_at(launch, --level);
    parent = node;
    const unsigned children =
        list_children(walker, row, boxes + 4 * node, max(0, (first_leaf >> 2 * level) - 4 * node),
                      min(3, (last_leaf >> 2 * level) - 4 * node), leader);
    if (lane == level) pending = children;
    stale &= ~(1u << level);
  }
}

// The rows of a warp share their intervals.
DEVICE void reduce_row(const Walker& walker, Row& row, i64 position, Span span) {
  const Launch& launch = walker.skipping.launch;
  const Interval* const intervals = launch.intervals;
  start_row(walker.task, walker.parameters, row, position,
            intervals == nullptr ? launch.columns
                                 : intervals[span.end].position - intervals[span.first].position);
#pragma unroll 1
  for (int k = span.first; k < span.end; ++k) {
    int begin = 0;
    int count = int(launch.columns);
    if (intervals != nullptr) {
      begin = int(intervals[k].column);
      count = int(intervals[k + 1].position - intervals[k].position);
    }
    if (count > 0) walk(walker, row, begin, begin + count);
  }
}

// A block is one warp, since warps take unequally long and a block holds its place until it ends.
// It has `argument` rows.
extern "C" __global__ void __launch_bounds__(32) kernfold_walk(const Skipping skipping) {
  __shared__ Leaf leaf;
  __shared__ i64 shared_scratch[SHARES_SCRATCH ? 32 * SCRATCH_BYTES / 8 : 1];
  const Launch& launch = skipping.launch;
  if (is_shut(launch)) return;
  const int lane = threadIdx.x;
  const i64 tiles = (launch.rows + skipping.argument - 1) / skipping.argument;
#pragma unroll 1
  for (i64 number = launch.first_task + blockIdx.x; number < launch.tasks; number += gridDim.x) {
    const i64 batch = skipping.batches == 1 ? 0 : number / tiles;
    const i64 place = (number - batch * tiles) * skipping.argument + lane;
    Task task = make_task(launch, batch);
    if (SHARES_SCRATCH) task.scratch = reinterpret_cast<char*>(shared_scratch);
    Parameters parameters;
    hoist_parameters(task, parameters);

    const int own = skipping.sides[0].order[batch * launch.rows + min(place, launch.rows - 1)];
    // Rows of several blocks of ranges go in turns. The other lanes repeat the turn's first row.
#pragma unroll 1
    for (unsigned waiting = __ballot_sync(~0u, lane < skipping.argument && place < launch.rows);
         waiting != 0;) {
      const int first = __shfl_sync(~0u, own, __ffs(waiting) - 1);
      const Span span = span_of(skipping, first), own_span = span_of(skipping, own);
      const bool goes =
          (waiting >> lane & 1) && own_span.first == span.first && own_span.end == span.end;
      waiting &= ~__ballot_sync(~0u, goes);
      Row row;
      reduce_row({skipping, task, parameters, batch, leaf}, row, goes ? own : first, span);
      if (goes) deliver(task, row);
    }
  }
}
