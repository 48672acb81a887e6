// Polynomial interpolation on the Chebyshev nodes of boxes: charges go up the columns' tree, and
// fields down the rows'. The last axis of a grid is the fastest.

struct Grid {
  int counts[AXES];
  Real nodes[AXES][MOST_ORDER], weights[AXES][MOST_ORDER];
  Real inverse_radii[AXES];
};

// The nodes are numbers of the kernel's own type. Those that round to the same one count once, so a
// flat box has a flat grid.
DEVICE void make_grid(const State& state, const Node& box, Grid& grid) {
  __syncthreads();
  if (threadIdx.x < AXES) {
    const int axis = threadIdx.x;
    const Real centre = box.low[axis] / 2 + box.high[axis] / 2;
    const Real radius = box.high[axis] / 2 - box.low[axis] / 2;
    int count = 0;
    for (int k = 0; k < state.report.order; ++k) {
      const Real node = radius > 0 ? fma(radius, state.chebyshev[k], centre) : box.low[axis];
      if (count == 0 || node != grid.nodes[axis][count - 1]) grid.nodes[axis][count++] = node;
    }
    grid.counts[axis] = count;
    grid.inverse_radii[axis] = radius > 0 ? 1 / radius : 0;
  }
  __syncthreads();
  for (int number = threadIdx.x; number < AXES * MOST_ORDER; number += blockDim.x) {
    const int axis = number / MOST_ORDER, k = number % MOST_ORDER;
    if (k >= grid.counts[axis]) continue;
    Real product = 1;
    for (int other = 0; other < grid.counts[axis]; ++other) {
      const Real step = (grid.nodes[axis][k] - grid.nodes[axis][other]) * grid.inverse_radii[axis];
      product *= other == k ? 1 : step;
    }
    grid.weights[axis][k] = 1 / product;
  }
  __syncthreads();
}

DEVICE void find_indices(const Grid& grid, int number, int (&indices)[AXES]) {
#pragma unroll
  for (int axis = AXES - 1; axis >= 0; --axis) {
    indices[axis] = number % grid.counts[axis];
    number /= grid.counts[axis];
  }
}

// Lagrange's polynomials at a point for each thread. The odd length spreads them over the banks.
using Basis = Real[AXES][MOST_ORDER][THREADS + 1];

DEVICE void find_basis(const Grid& grid, const Real* at, Basis& basis) {
#pragma unroll
  for (int axis = 0; axis < AXES; ++axis) {
    const Real x = at[axis], unit = grid.inverse_radii[axis];
    Real product = 1;
    for (int k = 0; k < grid.counts[axis]; ++k) {
      basis[axis][k][threadIdx.x] = product * grid.weights[axis][k];
      product *= (x - grid.nodes[axis][k]) * unit;
    }
    product = 1;
    for (int k = grid.counts[axis] - 1; k >= 0; --k) {
      basis[axis][k][threadIdx.x] *= product;
      product *= (x - grid.nodes[axis][k]) * unit;
    }
  }
}

// Charges of one sign count by their sum, since their errors add up.
DEVICE Real strength_of(const Far& far, int side, int number) {
  const Side own = side_of(far, side);
  if (far.is_operator) return Real(sqrt(double(own.nodes[number].count) / double(own.count)));
  const int width = width_of(side);
  double strength = 0;
  for (int k = threadIdx.x; k < width; k += 32) {
    const Tally tally = own.tallies[i64(number) * width + k];
    const double size = max(tally.norm, side == 1 ? fabs(tally.sum) : 0);
    strength = max(strength, ratio(size, own.tallies[k].norm));
  }
#pragma unroll
  for (int lanes = 1; lanes < 32; lanes *= 2)
    strength = max(strength, __shfl_xor_sync(~0u, strength, lanes));
  return Real(strength);
}

// Says what stands for each box in this attempt. A block is one warp.
extern "C" __global__ void __launch_bounds__(32) kernfold_far_grids(const Far all) {
  __shared__ Grid grid;
  const Far far = own_element(all);
  if (attempt_is_over(far)) return;
  State& state = *far.state;
  const int side = own_block(far) % 2;
  const Side own = side_of(far, side);
  for (int number = own_block(far) / 2; number < state.nodes[side]; number += own_blocks(far) / 2) {
    if (!is_in_use(own.nodes, number, state.leaf)) continue;
    Node& node = own.nodes[number];
    int first = node.begin, places = node.count;
    if (node.count > state.leaf) {
      make_grid(state, node, grid);
      places = 1;
#pragma unroll
      for (int axis = 0; axis < AXES; ++axis) places *= grid.counts[axis];
      if (threadIdx.x == 0) first = allocate(far, state.used_places[side], own.most_places, places);
      first = __shfl_sync(~0u, first, 0);
      if (first < 0) return;
      for (int k = threadIdx.x; k < places; k += 32) {
        int indices[AXES];
        find_indices(grid, k, indices);
#pragma unroll
        for (int axis = 0; axis < AXES; ++axis)
          own.places[i64(first + k) * AXES + axis] = grid.nodes[axis][indices[axis]];
      }
    }
    const Real strength = strength_of(far, side, number);
    if (threadIdx.x != 0) continue;
    node.first = first;
    node.places = places;
    node.strength = strength;
  }
}

// So many weights at a time share their products of the basis.
constexpr int SPREAD_TOGETHER = CHARGES < 8 ? CHARGES : 8;
constexpr int INTERPOLATED_TOGETHER = FIELDS < 8 ? FIELDS : 8;

// Adds the charges of the block's points to one node's.
DEVICE void spread(const Basis& basis, const int (&indices)[AXES], const Real* charges, int count,
                   Real* totals) {
#pragma unroll 1
  for (int first = 0; first < CHARGES; first += SPREAD_TOGETHER) {
    Real sums[SPREAD_TOGETHER] = {};
#pragma unroll 4
    for (int point = 0; point < count; ++point) {
      Real share = basis[0][indices[0]][point];
#pragma unroll
      for (int axis = 1; axis < AXES; ++axis) share *= basis[axis][indices[axis]][point];
#pragma unroll
      for (int k = 0; k < SPREAD_TOGETHER; ++k)
        sums[k] = fma(share, charges[point * CHARGES + min(first + k, CHARGES - 1)], sums[k]);
    }
#pragma unroll
    for (int k = 0; k < SPREAD_TOGETHER; ++k) {
      if (first + k < CHARGES) totals[first + k] += sums[k];
    }
  }
}

extern "C" __global__ void __launch_bounds__(THREADS) kernfold_far_spread(const Far all) {
  __shared__ Grid grid;
  __shared__ Basis basis;
  const Far far = own_element(all);
  if (attempt_is_over(far)) return;
  const State& state = *far.state;
  const Side& own = far.columns;
  for_each_node(far, 1, true, [&](int number) {
    Node& node = own.nodes[number];
    const bool is_too_large = node.count > state.largest_share * own.count && node.size > 0;
    if (node.count <= state.leaf || is_too_large) return;
    make_grid(state, node, grid);
    Real* const totals = own.weights + i64(node.first) * CHARGES;
    for (int k = threadIdx.x; k < node.places * CHARGES; k += THREADS) totals[k] = 0;
    for (int which = 1; which >= 0; --which) {
      const Node& child = own.nodes[node.child + which];
      if (child.count > state.leaf) wait_for(far, child);
      for (int done = 0; done < child.places; done += THREADS) {
        const i64 first = child.first + done;
        const int count = min(THREADS, child.places - done);
        if (int(threadIdx.x) < count)
          find_basis(grid, own.places + (first + threadIdx.x) * AXES, basis);
        __syncthreads();
        for (int k = threadIdx.x; k < node.places; k += THREADS) {
          int indices[AXES];
          find_indices(grid, k, indices);
          spread(basis, indices, own.weights + first * CHARGES, count, totals + k * CHARGES);
        }
        __syncthreads();
      }
    }
    publish(far, node);
  });
}

// Adds the values at this thread's point, from the axes that are left. It advances `values`.
template <int AXIS>
DEVICE void interpolate(const Grid& grid, const Basis& basis, const Real*& values, int first,
                        Real (&sums)[INTERPOLATED_TOGETHER]) {
  const int count = grid.counts[AXIS];
#pragma unroll(AXIS + 1 == AXES ? 4 : 1)
  for (int node = 0; node < count; ++node) {
    Real inner[INTERPOLATED_TOGETHER] = {};
    if constexpr (AXIS + 1 < AXES) {
      interpolate<AXIS + 1>(grid, basis, values, first, inner);
    } else {
#pragma unroll
      for (int k = 0; k < INTERPOLATED_TOGETHER; ++k) inner[k] = values[min(first + k, FIELDS - 1)];
      values += FIELDS;
    }
#pragma unroll
    for (int k = 0; k < INTERPOLATED_TOGETHER; ++k)
      sums[k] = fma(basis[AXIS][node][threadIdx.x], inner[k], sums[k]);
  }
}

DEVICE const Parts& parts_at(const Far& far, int place) {
  return *reinterpret_cast<const Parts*>(far.lists + place);
}

// A node's whole field takes the place of one of its parts.
DEVICE Real* fields_of(const Far& far, const Node& node) {
  return far.fields + i64(parts_at(far, node.parts).fields) * FIELDS;
}

// `inherited` is the field on the parent's grid, if it has one.
DEVICE void add_up_field(const Far& far, const Node& node, int place, const Grid& grid,
                         const Basis& basis, const Real* inherited) {
#pragma unroll 1
  for (int first = 0; first < FIELDS; first += INTERPOLATED_TOGETHER) {
    Real sums[INTERPOLATED_TOGETHER] = {};
    if (const Real* values = inherited) interpolate<0>(grid, basis, values, first, sums);
    for (int list = node.parts; list >= 0; list = parts_at(far, list).earlier) {
      const Parts parts = parts_at(far, list);
      for (int part = 0; part < parts.count; ++part) {
        const Real* const own =
            far.fields + i64(parts.fields + part * node.places + place) * FIELDS;
#pragma unroll
        for (int k = 0; k < INTERPOLATED_TOGETHER; ++k) sums[k] += own[min(first + k, FIELDS - 1)];
      }
    }
#pragma unroll
    for (int k = 0; k < INTERPOLATED_TOGETHER; ++k) {
      if (first + k < FIELDS) fields_of(far, node)[place * FIELDS + first + k] = sums[k];
    }
  }
}

template <typename Field>
DEVICE Field component_of(const Far& far, i64 row, const Field* fields, int component) {
  Field value = 0;
  for (int k = first_fields[component]; k < first_fields[component + 1]; ++k)
    value = fma(Field(far.rows.weights[row * FACTORS + factors_of_fields[k]]), fields[k], value);
  return value;
}

extern "C" __global__ void __launch_bounds__(THREADS) kernfold_far_descend(const Far all) {
  __shared__ Grid grid;
  __shared__ Basis basis;
  const Far far = own_element(all);
  if (attempt_is_over(far)) return;
  const State& state = *far.state;
  const Side& own = far.rows;
  for_each_node(far, 0, false, [&](int number) {
    if (!is_in_use(own.nodes, number, state.leaf)) return;
    Node& node = own.nodes[number];
    const bool is_leaf = node.count <= state.leaf;
    if (!is_leaf && !node.has_field) return;
    const Real* inherited = nullptr;
    if (number != 0 && own.nodes[node.parent].has_field) {
      const Node& parent = own.nodes[node.parent];
      make_grid(state, parent, grid);
      wait_for(far, parent);
      inherited = fields_of(far, parent);
    }
    for (int place = threadIdx.x; place < node.places; place += THREADS) {
      const i64 row = node.first + place;
      if (inherited != nullptr) find_basis(grid, own.places + row * AXES, basis);
      add_up_field(far, node, place, grid, basis, inherited);
      if (!is_leaf) continue;
      for (int k = 0; k < COMPONENTS; ++k) {
        const Real value = component_of(far, row, fields_of(far, node) + place * FIELDS, k);
        if (!isfinite(value)) sum_exactly(far);
        far.values[row * VALUES + k] = value;
      }
      far.values[row * VALUES + COMPONENTS] = Real(sqrt(node.density));
    }
    if (!is_leaf) publish(far, node);
  });
}
