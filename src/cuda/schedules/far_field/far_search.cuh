// Finds which boxes of columns act on each box of rows. Whether a grid is fine enough for a pair of
// boxes is measured on the kernels, so no rule assumes how they decay. A block takes a node of the
// rows, and each thread one of the boxes that are still open for it.

constexpr int MOST_OPEN = 4096, MOST_ACCEPTED = 512, MOST_DEFERRED = 512;

// The parameters of FarField::probe, but for those of its line.
struct Probing {
  Real parameters[PARAMETERS + KERNELS];
  Real chebyshev[MOST_ORDER], barycentric[MOST_ORDER];
  Real scales[AXES];
  int order;
};

DEVICE Real error_along(const Probing& probing, const Real* corners, int line, Real distance,
                        Real reach) {
  constexpr int FIRST = PARAMETERS + KERNELS;
  Real values[FIRST + 2 * AXES + 2], node[2], error;
#pragma unroll
  for (int k = 0; k < FIRST; ++k) values[k] = probing.parameters[k];
#pragma unroll
  for (int k = 0; k < 2 * AXES; ++k) values[FIRST + k] = k == line;
  values[FIRST + 2 * AXES] = distance;
  values[FIRST + 2 * AXES + 1] = reach;
  const Given given{{values, corners, node}, &error};
  Probe code;
  Probe::Parameters& parameters = code.parameters;
  Probe::Row row{};
  code.hoist_parameters(given, parameters);
  code.hoist_row(given, parameters, row);
  code.start(given, row);
  Guard<false> safe;
  const i64 position = 0;
#pragma unroll 1
  for (int k = 0; k < probing.order; ++k) {
    node[0] = probing.chebyshev[k];
    node[1] = probing.barycentric[k];
    Probe::Column column;
    code.hoist_column(given, parameters, &column, &position);
    code.update(given, safe, parameters, row, &column, &position);
  }
  code.finish(given, row, 0);
  return error;
}

// A box of rows and a box of columns.
struct Meeting {
  Real corners[4 * AXES];
  Real sizes[2], shares[2];
  bool is_exact[2];
  Real strength, gap, limit;
};

DEVICE Meeting meeting_of(const Far& far, const Probing& probing, const Node& row,
                          const Node& column) {
  Meeting meeting;
#pragma unroll
  for (int side = 0; side < 2; ++side) {
    const Node& node = side == 0 ? row : column;
#pragma unroll
    for (int axis = 0; axis < AXES; ++axis) {
      meeting.corners[2 * (side * AXES + axis)] = node.low[axis];
      meeting.corners[2 * (side * AXES + axis) + 1] = node.high[axis];
    }
    meeting.sizes[side] = node.size;
    meeting.shares[side] = Real(node.count) / Real(side_of(far, side).count);
    meeting.is_exact[side] = node.count <= far.state->leaf || !(node.size > 0);
  }
  meeting.strength = row.strength * column.strength;
  meeting.gap = 0;
#pragma unroll
  for (int axis = 0; axis < AXES; ++axis) {
    const Real apart =
        max(row.low[axis], column.low[axis]) - min(row.high[axis], column.high[axis]);
    meeting.gap = max(meeting.gap, probing.scales[axis] * apart);
  }
  // A box has about as many partners at each level, so the levels get equal squared errors.
  meeting.limit =
      Real(ALLOWANCE * far.state->aim) * sqrt(sqrt(meeting.shares[0] * meeting.shares[1]));
  return meeting;
}

// Of one side's grid, as a share of the results' norm. It stops once that is past the limit.
DEVICE Real error_of_grid(const Probing& probing, const Meeting& meeting, int side, int& lines) {
  const Real depth = min(Real(1), meeting.gap / (side == 0 ? meeting.sizes[0] : meeting.sizes[1]));
  Real worst = 0, share = 1;
#pragma unroll 1
  for (int zoom = 0; zoom < ZOOMS && depth <= share; ++zoom, share /= ZOOM) {
    Real error = 0;
#pragma unroll 1
    for (int number = 0; number < (zoom == 0 ? 3 : 1) * AXES; ++number, ++lines) {
      const int distance = number / AXES;
      const Real seen = error_along(probing, meeting.corners, side * AXES + number % AXES,
                                    Real(distance) / 2, 2 * share);
      error += (distance == 0 ? Real(OF_THE_NEAREST) : 1) * seen * meeting.strength;
      if (!(error <= meeting.limit)) return error;
    }
    worst = max(worst, error);
  }
  return worst;
}

struct Verdict {
  bool splits[2];
  Real squared_error;
};

DEVICE Verdict judge_meeting(const Far& far, const Probing& probing, const Node& row,
                             const Node& column, int& lines) {
  const Meeting meeting = meeting_of(far, probing, row, column);
  const bool is_larger[2] = {meeting.sizes[0] > Real(CLEARLY) * meeting.sizes[1],
                             meeting.sizes[1] > Real(CLEARLY) * meeting.sizes[0]};
  Verdict verdict{};
#pragma unroll 1
  for (int turn = 0; turn < 2; ++turn) {
    // A box that is clearly the larger comes first. If it fails, it alone is split.
    const int side = turn ^ (meeting.is_exact[0] || (is_larger[1] && !meeting.is_exact[1]));
    if (side == 0 ? meeting.is_exact[0] : meeting.is_exact[1]) continue;
    const int count = side == 0 ? row.count : column.count;
    bool failed = count > far.state->largest_share * side_of(far, side).count;
    if (!failed) {
      const Real error = error_of_grid(probing, meeting, side, lines);
      failed = !(error <= meeting.limit);
      verdict.squared_error += error * error;
    }
    verdict.splits[0] |= failed && side == 0;
    verdict.splits[1] |= failed && side == 1;
    if (failed && (side == 0 ? is_larger[0] : is_larger[1])) break;
  }
  return verdict;
}

// What a block has found for its node, and has not yet written out. All threads hold the same.
struct Found {
  int open = 0, accepted = 0, deferred = 0;
  i64 sources = 0;
  int last_parts = -1, last_deferred = -1;
  bool has_failed = false;
};

// A list is the place of the next one, a count and the boxes.
DEVICE void write_deferred(const Far& far, const int* deferred, Found& found) {
  __shared__ int list;
  __syncthreads();
  if (threadIdx.x == 0)
    list = allocate(far, far.state->used_lists, far.most_lists, 2 + found.deferred);
  __syncthreads();
  found.has_failed |= list < 0;
  if (found.has_failed) return;
  for (int k = threadIdx.x; k < 2 + found.deferred; k += THREADS)
    far.lists[list + k] = k == 0 ? found.last_deferred : k == 1 ? found.deferred : deferred[k - 2];
  found.last_deferred = list;
  found.deferred = 0;
}

DEVICE void write_accepted(const Far& far, const Node& node, const Range* accepted, Found& found) {
  __shared__ int firsts[5];
  State& state = *far.state;
  const i64 wanted = min(found.sources / (LEAVES_OF_A_PART * state.leaf) + 1, far.most_parts);
  const int parts = max(1, min(int(wanted), found.accepted)), items = count_items(node.places);
  __syncthreads();
  // Each warp waits for its own.
  if (threadIdx.x == 0)
    firsts[0] = allocate(far, state.used_ranges, far.most_ranges, found.accepted);
  if (threadIdx.x == 32) firsts[1] = allocate(far, state.used_lists, far.most_lists, 3);
  if (threadIdx.x == 64) firsts[2] = allocate(far, state.used_items, far.most_items, parts * items);
  if (threadIdx.x == 96)
    firsts[3] = allocate(far, state.used_fields, far.most_fields, parts * node.places);
  if (threadIdx.x == 0) {
    const u64 pairs = u64(found.sources) * ((node.places + 31) / 32 * 32);
    const bool is_long =
        (atomicAdd(&state.report.pairs, pairs) + pairs) * far.pair_cost > state.budget;
    if (is_long) state.has_overflowed = 1;
    firsts[4] = is_long ? -1 : 0;
  }
  __syncthreads();
  found.has_failed |= (firsts[0] | firsts[1] | firsts[2] | firsts[3] | firsts[4]) < 0;
  if (found.has_failed) return;
  for (int k = threadIdx.x; k < found.accepted; k += THREADS)
    far.ranges[firsts[0] + k] = accepted[k];
  for (int k = threadIdx.x; k < parts * items; k += THREADS) {
    const int part = k / items;
    const int begin = found.accepted * part / parts, end = found.accepted * (part + 1) / parts;
    far.items[firsts[2] + k] =
        item_of(k % items, {node.first, node.places}, {firsts[0] + begin, end - begin},
                firsts[3] + part * node.places);
  }
  if (threadIdx.x == 0)
    *reinterpret_cast<Parts*>(far.lists + firsts[1]) = {firsts[3], parts, found.last_parts};
  found.last_parts = firsts[1];
  found.accepted = 0;
  found.sources = 0;
}

DEVICE void search(const Far& far, const Probing& probing, Node& node, int inherited) {
  __shared__ int open[MOST_OPEN], deferred[MOST_DEFERRED];
  __shared__ Range accepted[MOST_ACCEPTED];
  Found found;
  if (node.parent < 0 && threadIdx.x == 0) open[0] = 0;
  found.open = node.parent < 0;
  int lines = 0;
  double squared_error = 0;
  bool has_field = false;
  while (!found.has_failed) {
    for (; found.open < THREADS && inherited >= 0; inherited = far.lists[inherited]) {
      const int count = far.lists[inherited + 1];
      for (int k = threadIdx.x; k < count; k += THREADS)
        open[found.open + k] = far.lists[inherited + 2 + k];
      found.open += count;
    }
    if (found.open == 0) break;
    __syncthreads();
    const int taken = min(found.open, THREADS);
    found.open -= taken;
    // Ten bits each for the boxes that stay open, are deferred and are accepted, then their places.
    u64 counts = 0, totals;
    int next = 0;
    Range range{};
    if (int(threadIdx.x) < taken) {
      next = open[found.open + threadIdx.x];
      const Node& column = far.columns.nodes[next];
      const Verdict verdict = judge_meeting(far, probing, node, column, lines);
      if (verdict.splits[1]) next = column.child;
      range = {column.first, column.places};
      counts = verdict.splits[0]   ? (1 + verdict.splits[1]) << 10
               : verdict.splits[1] ? 2
                                   : u64(range.count) << 30 | 1 << 20;
      if (counts >> 20) squared_error += verdict.squared_error;
    }
    const u64 before = sum_before(counts, totals);
    found.has_failed = found.open + int(totals & 1023) > MOST_OPEN;
    if (found.has_failed) break;
    for (int k = 0; k < int(counts & 1023); ++k) open[found.open + (before & 1023) + k] = next + k;
    for (int k = 0; k < int(counts >> 10 & 1023); ++k)
      deferred[found.deferred + (before >> 10 & 1023) + k] = next + k;
    if (counts >> 20) accepted[found.accepted + (before >> 20 & 1023)] = range;
    found.open += totals & 1023;
    found.deferred += totals >> 10 & 1023;
    found.accepted += totals >> 20 & 1023;
    found.sources += totals >> 30;
    has_field |= found.accepted > 0;
    if (found.deferred + 2 * THREADS > MOST_DEFERRED) write_deferred(far, deferred, found);
    if (found.accepted + THREADS > MOST_ACCEPTED) write_accepted(far, node, accepted, found);
  }
  const Node* const parent = node.parent < 0 ? nullptr : far.rows.nodes + node.parent;
  has_field |= parent != nullptr && parent->has_field;
  if (found.deferred > 0) write_deferred(far, deferred, found);
  if (found.accepted > 0 || (has_field && found.last_parts < 0))
    write_accepted(far, node, accepted, found);
  int all_lines;
  double all_errors;
  sum_before(lines, all_lines);
  sum_before(squared_error, all_errors);
  if (threadIdx.x != 0) return;
  State& state = *far.state;
  const u64 probes = u64(all_lines) * (probing.order + 3);
  const double cost = (atomicAdd(&state.probes, probes) + probes) * far.probe_cost;
  if (found.has_failed || cost > far.budget * SEARCHING_SHARE) state.has_overflowed = 1;
  node.deferred = found.last_deferred;
  node.parts = found.last_parts;
  node.has_field = has_field;
  node.density = (parent == nullptr ? 0 : parent->density) + all_errors / node.count;
}

extern "C" __global__ void __launch_bounds__(THREADS, sizeof(Real) == 4 ? 6 : 3)
    kernfold_far_search(const Far all) {
  __shared__ Probing probing;
  const Far far = own_element(all);
  if (attempt_is_over(far)) return;
  const State& state = *far.state;
  for (int k = threadIdx.x; k < PARAMETERS + KERNELS; k += THREADS)
    probing.parameters[k] =
        k < PARAMETERS ? state.parameters[k] : state.importances[k - PARAMETERS];
  if (threadIdx.x < state.report.order) {
    probing.chebyshev[threadIdx.x] = state.chebyshev[threadIdx.x];
    probing.barycentric[threadIdx.x] = state.barycentric[threadIdx.x];
  }
  if (threadIdx.x < AXES) probing.scales[threadIdx.x] = state.scales[threadIdx.x];
  if (threadIdx.x == 0) probing.order = int(state.report.order);
  for_each_node(far, 0, false, [&](int number) {
    Node* const nodes = far.rows.nodes;
    if (!is_in_use(nodes, number, state.leaf)) return;
    Node& node = nodes[number];
    if (number != 0) wait_for(far, nodes[node.parent]);
    if (!__syncthreads_or(latest(state.has_overflowed)))
      search(far, probing, node, number == 0 ? -1 : nodes[node.parent].deferred);
    publish(far, node);
  });
}
