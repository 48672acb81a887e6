// The memory of a far field, and how its kernels share out the nodes of a tree. It follows the
// constants that source.cpp writes. far_field.hpp in src/ir has the words for weights and fields.

using u64 = unsigned long long;

constexpr int THREADS = 128;

// Nodes are numbered level by level, and two children lie side by side.
struct alignas(16) Node {
  int begin, count;   // its points
  int parent, child;  // or -1
  Real low[AXES], high[AXES];
  Real size;          // the longest side, in the kernel's own units
  Real strength;      // its largest share of any weight's norm
  double density;     // of the squared errors that the probes saw, for each of its rows
  int first, places;  // what stands for it in this attempt: its points, or its grid
  int deferred;       // the list of the boxes that it leaves to its children, or -1
  int parts;          // its last Parts, in `lists`
  int has_field;      // some box acts on it or on an ancestor
  unsigned stamp;     // of the last launch that finished it
};
static_assert(sizeof(Node) == NODE_BYTES);

// Of one weight or result, over a node's points. Squares could leave the range, and norms do not.
struct Tally {
  double norm, sum;
};

struct alignas(8) Range {
  int first, count;
};

// A warp's work: some rows or nodes of a grid, against a list of ranges of columns or proxies.
struct Item {
  Range targets, ranges;
  int fields;  // the slot of its first target
  int unused;
};

// A long list is cut into parts. Each has a slot for each of the node's places.
struct Parts {
  int fields, count, earlier;
};

// The cell that holds most points. Keys are measured from its corner.
struct Frame {
  double corner[AXES];
  double side;
};

struct Sample {
  int rows[SAMPLED];
  double weights[SAMPLED];  // the root of how many rows each stands for
};

// steps.cpp reads this.
struct Report {
  i64 is_settled, attempt, order;
  u64 pairs;
  double error;
};

// Of one batch element.
struct State {
  Report report;
  double aim, budget, last_error, largest_share;
  int raised, leaf, has_coarser;
  int has_overflowed;  // this attempt is too long, or too large for its memory
  u64 probes;
  u64 used_places[2], used_ranges, used_lists, used_items, used_fields;
  int nodes[2];
  int has_points;
  unsigned runs;
  unsigned tickets[MOST_PASSES][2];
  Real parameters[PARAMETERS + 1], scales[AXES], importances[KERNELS];
  Real chebyshev[MOST_ORDER], barycentric[MOST_ORDER];
  Frame frames[2];
  Sample samples[2];
};
static_assert(sizeof(State) <= STATE_BYTES);

// Of the rows or of the columns.
struct Side {
  i64 count, most_nodes, most_places;
  u64* keys;  // these two are a sort's, which has all batch elements side by side
  const unsigned* sorted;
  Node* nodes;
  unsigned* order;
  Real* places;   // the sorted points, room for a sample, and then the grids
  Real* weights;  // the rows' factors; or the charges, of the grids too
  Tally* tallies;
};

// memory.cpp writes these fields in this order. The arrays are those of the first batch element.
struct Far {
  const int* gate;  // the launch does nothing unless this is 1
  int* gates;       // whether the sum is interpolated, and whether the lists are being built
  i64* is_exact;    // the opposite of the first, as Problem::lifts_mask takes it
  i64 pass, argument;
  i64 is_applying;  // an operator, whose lists have been settled
  i64 batches, stride;
  double tolerance, budget, pair_cost, probe_cost, attempt_cost, leaf_per_node;
  i64 is_operator, tree_leaf, most_parts, sample_parts;
  i64 most_ranges, most_lists, most_items, most_fields;
  Side rows, columns;
  State* state;
  Range* ranges;
  int* lists;
  Item* items;
  Real* fields;
  Real* values;  // of each sorted row: its components, and how much the probes suspect it
  Tally* value_tallies;
  Range* sample_ranges;
  Item* sample_items;
  Real* sample_parts_sums;
  double* exact;
  double* regions;
};

constexpr int VALUES = COMPONENTS + 1;
constexpr int SAMPLE_WIDTH = FIELDS > COMPONENTS ? FIELDS : COMPONENTS;

template <typename T>
DEVICE void shift(T*& array, i64 bytes) {
  array = (T*)((char*)array + bytes);
}

DEVICE void shift_side(Side& side, i64 batch, i64 bytes) {
  side.keys += batch * side.count;
  side.sorted += batch * side.count;
  shift(side.nodes, bytes);
  shift(side.order, bytes);
  shift(side.places, bytes);
  shift(side.weights, bytes);
  shift(side.tallies, bytes);
}

DEVICE Far element_of(Far far, i64 batch) {
  const i64 bytes = batch * far.stride;
  shift_side(far.rows, batch, bytes);
  shift_side(far.columns, batch, bytes);
  shift(far.state, bytes);
  shift(far.ranges, bytes);
  shift(far.lists, bytes);
  shift(far.items, bytes);
  shift(far.fields, bytes);
  shift(far.values, bytes);
  shift(far.value_tallies, bytes);
  shift(far.sample_ranges, bytes);
  shift(far.sample_items, bytes);
  shift(far.sample_parts_sums, bytes);
  shift(far.exact, bytes);
  shift(far.regions, bytes);
  return far;
}

// The batch elements take turns at the blocks.
DEVICE Far own_element(const Far& far) {
  return element_of(far, blockIdx.x % unsigned(far.batches));
}
DEVICE int own_block(const Far& far) { return blockIdx.x / unsigned(far.batches); }
DEVICE int own_blocks(const Far& far) { return gridDim.x / unsigned(far.batches); }

DEVICE Side side_of(const Far& far, int side) { return side == 0 ? far.rows : far.columns; }
DEVICE int width_of(int side) { return side == 0 ? FACTORS : CHARGES; }

template <typename T>
DEVICE T latest(const T& value) {
  return *static_cast<const volatile T*>(&value);
}

// Other blocks may shut a gate at any time, so a block decides as one.
DEVICE bool is_off(const Far& far) { return __syncthreads_or(latest(*far.gate) != 1); }
DEVICE void sum_exactly(const Far& far) {
  far.gates[0] = far.gates[1] = 0;
  *far.is_exact = 1;
}

DEVICE bool attempt_is_over(const Far& far) {
  if (is_off(far)) return true;
  const State& state = *far.state;
  return __syncthreads_or(!far.is_applying &&
                          (latest(state.report.is_settled) || latest(state.has_overflowed)));
}

// Returns -1 if there is no room. Where things lie depends on timing, and no result does.
DEVICE int allocate(const Far& far, u64& used, i64 most, i64 count) {
  const u64 first = atomicAdd(&used, u64(count));
  if (first + count <= u64(most)) return int(first);
  far.state->has_overflowed = 1;
  return -1;
}

// Blocks take the nodes in order, so one that a block waits for is in the hands of a running one.
template <typename Visit>
DEVICE void for_each_node(const Far& far, int side, bool is_upwards, Visit visit) {
  __shared__ unsigned ticket;
  const unsigned count = far.state->nodes[side];
  while (true) {
    __syncthreads();
    if (threadIdx.x == 0) ticket = atomicAdd(&far.state->tickets[far.pass][side], 1u);
    __syncthreads();
    if (ticket >= count) return;
    visit(int(is_upwards ? count - 1 - ticket : ticket));
  }
}

DEVICE unsigned stamp_of(const Far& far) {
  return far.state->runs * MOST_PASSES + unsigned(far.pass) + 1;
}

DEVICE void wait_for(const Far& far, const Node& node) {
  if (threadIdx.x == 0) {
    const unsigned stamp = stamp_of(far);
    while (latest(node.stamp) != stamp) {
    }
    __threadfence();
  }
  __syncthreads();
}

DEVICE void publish(const Far& far, Node& node) {
  __syncthreads();
  if (threadIdx.x != 0) return;
  __threadfence();
  atomicExch(&node.stamp, stamp_of(far));
}

// The tree is as fine as the first attempt needs. Later ones stop higher up.
DEVICE bool is_in_use(const Node* nodes, int number, int leaf) {
  return number == 0 || nodes[nodes[number].parent].count > leaf;
}

DEVICE double square(double x) { return x * x; }
// 0 where there is nothing to share.
DEVICE double ratio(double part, double whole) { return part == 0 ? 0 : part / whole; }

template <typename T>
DEVICE T sum_over_warp(T value) {
#pragma unroll
  for (int lanes = 1; lanes < 32; lanes *= 2) value += __shfl_xor_sync(~0u, value, lanes);
  return value;
}

// Of the lanes up to this one.
template <typename T>
DEVICE T sum_so_far(T value) {
#pragma unroll
  for (int lanes = 1; lanes < 32; lanes *= 2) {
    const T other = __shfl_up_sync(~0u, value, lanes);
    if (int(threadIdx.x % 32) >= lanes) value += other;
  }
  return value;
}

// Of the block's threads before this one.
template <typename T>
DEVICE T sum_before(T value, T& total) {
  __shared__ T of_warps[32];
  T before = sum_so_far(value);
  __syncthreads();
  if (threadIdx.x % 32 == 31) of_warps[threadIdx.x / 32] = before;
  __syncthreads();
  before -= value;
  total = 0;
  for (unsigned warp = 0; warp < blockDim.x / 32; ++warp) {
    if (warp < threadIdx.x / 32) before += of_warps[warp];
    total += of_warps[warp];
  }
  return before;
}

// The items for one part of a list. Each has whole warps of targets, up to ROWS and all about
// equal.
DEVICE int count_items(int targets) { return (targets + 32 * ROWS - 1) / (32 * ROWS); }
DEVICE Item item_of(int number, Range targets, Range ranges, int fields) {
  const int warps = (targets.count + 31) / 32, items = count_items(targets.count);
  const int begin = warps * number / items * 32;
  const int end = min(targets.count, warps * (number + 1) / items * 32);
  return {{targets.first + begin, end - begin}, ranges, fields + begin, 0};
}

// The columns of one part of an exact sum.
DEVICE Range sampled_columns(const Far& far, i64 part) {
  const i64 begin = far.columns.count * part / far.sample_parts;
  return {int(begin), int(far.columns.count * (part + 1) / far.sample_parts - begin)};
}
