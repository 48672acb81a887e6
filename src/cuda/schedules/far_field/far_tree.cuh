// Builds each side's tree on its sorted keys, and adds up boxes and tallies from the leaves.

// `argument` says whether the memory is new, or holds an operator's lists. The gate here is
// another schedule's, if any. Where that one does the work, so does neither this nor the exact sum.
extern "C" __global__ void __launch_bounds__(THREADS) kernfold_far_open(const Far all) {
  State& state = *own_element(all).state;
  for (int pass = threadIdx.x; pass < MOST_PASSES; pass += THREADS)
    state.tickets[pass][0] = state.tickets[pass][1] = 0;
  if (threadIdx.x != 0) return;
  state.runs = all.argument ? 0 : state.runs + 1;
  if (all.argument) state.has_points = 0;
  if (blockIdx.x != 0) return;
  const bool works = all.gate == nullptr || *all.gate == 0;
  *all.is_exact = 0;
  all.gates[0] = works ? 1 : 2;
  all.gates[1] = works && !state.has_points;
}

// Of the first child: the keys that have a 0 in the highest bit in which they differ.
DEVICE int count_before_cut(const u64* keys, int count) {
  const u64 differing = keys[0] ^ keys[count - 1];
  if (differing == 0) return count / 2;
  const u64 bit = 1ull << (63 - __clzll(differing));
  int low = 0, high = count - 1;
  while (high - low > 1) {
    const int middle = low + (high - low) / 2;
    if (keys[middle] & bit) {
      high = middle;
    } else {
      low = middle;
    }
  }
  return high;
}

DEVICE void start_node(Node& node, int begin, int count, int parent) {
  node.begin = begin;
  node.count = count;
  node.parent = parent;
  node.child = -1;
  node.stamp = 0;
}

// A block for each side.
extern "C" __global__ void __launch_bounds__(1024) kernfold_far_tree(const Far all) {
  if (is_off(all)) return;
  const Far far = own_element(all);
  const int side = own_block(far);
  const Side own = side_of(far, side);
  if (threadIdx.x == 0) start_node(own.nodes[0], 0, int(own.count), -1);
  int count = 1;
  for (int done = 0; done < count;) {
    __syncthreads();
    const int number = done + threadIdx.x;
    done = min(count, done + int(blockDim.x));
    const bool splits = number < done && own.nodes[number].count > far.tree_leaf;
    int children;
    const int child = count + sum_before(splits ? 2 : 0, children);
    count += children;
    if (count > own.most_nodes) return sum_exactly(far);
    if (!splits) continue;
    Node& node = own.nodes[number];
    const int cut = count_before_cut(own.keys + node.begin, node.count);
    node.child = child;
    start_node(own.nodes[child], node.begin, cut, number);
    start_node(own.nodes[child + 1], node.begin + cut, node.count - cut, number);
  }
  if (threadIdx.x != 0) return;
  far.state->nodes[side] = count;
  far.state->has_overflowed = 0;
}

DEVICE double norm_over_warp(double norm) {
#pragma unroll 1
  for (int lanes = 1; lanes < 32; lanes *= 2) norm = hypot(norm, __shfl_xor_sync(~0u, norm, lanes));
  return norm;
}

DEVICE Tally tally_of(const Real* values, int count, int width) {
  Tally tally{0, 0};
  constexpr bool SQUARES_FIT = sizeof(Real) < sizeof(double);
  for (int k = threadIdx.x; k < count; k += 32) {
    const double value = values[i64(k) * width];
    tally = {SQUARES_FIT ? tally.norm + value * value : hypot(tally.norm, value),
             tally.sum + value};
  }
  return {SQUARES_FIT ? sqrt(sum_over_warp(tally.norm)) : norm_over_warp(tally.norm),
          sum_over_warp(tally.sum)};
}

DEVICE void enclose(const Far& far, const Side& own, Node& node) {
  Real low[AXES], high[AXES], size = 0;
  bool is_finite = true;
#pragma unroll
  for (int axis = 0; axis < AXES; ++axis) {
    if (node.child >= 0) {
      const Node* const children = own.nodes + node.child;
      low[axis] = min(children[0].low[axis], children[1].low[axis]);
      high[axis] = max(children[0].high[axis], children[1].high[axis]);
    } else {
      const Real* const points = own.places + i64(node.begin) * AXES + axis;
      low[axis] = high[axis] = points[0];
      for (int k = threadIdx.x; k < node.count; k += 32) {
        is_finite &= isfinite(points[k * AXES]);
        low[axis] = min(low[axis], points[k * AXES]);
        high[axis] = max(high[axis], points[k * AXES]);
      }
#pragma unroll
      for (int lanes = 1; lanes < 32; lanes *= 2) {
        low[axis] = min(low[axis], __shfl_xor_sync(~0u, low[axis], lanes));
        high[axis] = max(high[axis], __shfl_xor_sync(~0u, high[axis], lanes));
      }
    }
    size = max(size, (high[axis] - low[axis]) * far.state->scales[axis]);
  }
  if (!is_finite) sum_exactly(far);
  if (threadIdx.x != 0) return;
#pragma unroll
  for (int axis = 0; axis < AXES; ++axis) {
    node.low[axis] = low[axis];
    node.high[axis] = high[axis];
  }
  node.size = size;
}

// A block is one warp. It measures both sides' boxes and weights, or with an `argument` the rows'
// values.
extern "C" __global__ void __launch_bounds__(32) kernfold_far_measure(const Far all) {
  const Far far = own_element(all);
  if (attempt_is_over(far)) return;
  const bool is_of_values = far.argument != 0;
  const int side = is_of_values ? 0 : own_block(far) % 2;
  const Side own = side_of(far, side);
  const int width = is_of_values ? VALUES : width_of(side);
  const Real* const values = is_of_values ? far.values : own.weights;
  Tally* const tallies = is_of_values ? far.value_tallies : own.tallies;
  for_each_node(far, side, true, [&](int number) {
    Node& node = own.nodes[number];
    Tally* const found = tallies + i64(number) * width;
    if (node.child >= 0) {
      wait_for(far, own.nodes[node.child + 1]);
      wait_for(far, own.nodes[node.child]);
      const Tally* const below = tallies + i64(node.child) * width;
      for (int k = threadIdx.x; k < width; k += 32)
        found[k] = {hypot(below[k].norm, below[width + k].norm),
                    below[k].sum + below[width + k].sum};
    }
    for (int k = 0; node.child < 0 && k < width; ++k) {
      const Tally tally = tally_of(values + i64(node.begin) * width + k, node.count, width);
      if (!isfinite(tally.norm)) sum_exactly(far);
      if (threadIdx.x == 0) found[k] = tally;
    }
    if (!is_of_values) enclose(far, own, node);
    publish(far, node);
  });
}
