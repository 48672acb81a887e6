// Evaluates the kernels, between points and the nodes of grids alike. A warp takes an item, for one
// group of the fields, with up to ROWS targets in each lane and its own tile of columns.

constexpr int TILE = COLUMN_BYTES <= 64 ? 64 : 32;

struct Work {
  const Far& far;
  Item item;
  int group;
  const Real* parameters;
  void* tile;
};

// Spare places repeat the last column, with no charge.
template <typename Sums>
DEVICE void load_tile(const Work& work, const typename Sums::Parameters& parameters, i64 first,
                      int count) {
  const Side& columns = work.far.columns;
  __syncwarp();
#pragma unroll
  for (int done = 0; done < TILE; done += 32) {
    const int place = done + threadIdx.x % 32;
    const i64 column = first + min(place, count - 1);
    Real values[AXES + Sums::SLOTS];
#pragma unroll
    for (int axis = 0; axis < AXES; ++axis)
      values[axis] = fetch(columns.places + column * AXES + axis);
#pragma unroll
    for (int k = 0; k < Sums::SLOTS; ++k) {
      const int charge = GROUPS == 1 ? k : charges_of_slots[first_slots[work.group] + k];
      const Real value = fetch(columns.weights + column * CHARGES + charge);
      values[AXES + k] = place < count ? value : 0;
    }
    typename Sums::Column hoisted{};
    Sums().hoist_column(Given{{work.parameters, nullptr, values}}, parameters, &hoisted, &column);
    static_cast<typename Sums::Column*>(work.tile)[place] = hoisted;
  }
  __syncwarp();
}

// Left to itself, the compiler reads a column's values one by one.
template <typename Sums>
DEVICE typename Sums::Column read_column(const void* tile, int place) {
  using Word = typename Sums::ColumnWord;
  constexpr int WORDS = sizeof(typename Sums::Column) / sizeof(Word);
  typename Sums::Column column;
#pragma unroll
  for (int k = 0; k < WORDS; ++k) {
    const Word word = static_cast<const Word*>(tile)[place * WORDS + k];
    memcpy(reinterpret_cast<Word*>(&column) + k, &word, sizeof word);
  }
  return column;
}

// Takes COUNT warps of the item's targets, from `done`. Returns false if a guard failed.
template <typename Sums, int COUNT, bool SPECULATES>
DEVICE bool sum_targets(const Work& work, int done) {
  constexpr int STEP = SPECULATES != RETRIES ? 1 : COUNT > 2 || UNROLL < 4 ? UNROLL : 2 * UNROLL;
  const Far& far = work.far;
  const Item& item = work.item;
  Sums code;
  typename Sums::Parameters parameters;
  code.hoist_parameters(Given{{work.parameters}}, parameters);
  typename Sums::Row rows[COUNT];
  Real at[COUNT][AXES];
#pragma unroll
  for (int r = 0; r < COUNT; ++r) {
    const int target = min(done + 32 * r + int(threadIdx.x % 32), item.targets.count - 1);
#pragma unroll
    for (int axis = 0; axis < AXES; ++axis)
      at[r][axis] = fetch(far.rows.places + i64(item.targets.first + target) * AXES + axis);
    rows[r].position = 0;
    code.hoist_row(Given{{work.parameters, at[r]}}, parameters, rows[r]);
    code.start(Given{}, rows[r]);
  }
  Guard<SPECULATES> guard;
  const i64 position = 0;
#pragma unroll 1
  for (int number = 0; number < item.ranges.count; ++number) {
    const Range range = far.ranges[item.ranges.first + number];
#pragma unroll 1
    for (int passed = 0; passed < range.count; passed += TILE) {
      const int count = min(TILE, range.count - passed);
      load_tile<Sums>(work, parameters, range.first + passed, count);
#pragma unroll 1
      for (int first = 0; first < count; first += STEP) {
#pragma unroll
        for (int k = 0; k < STEP; ++k) {
          const auto column = read_column<Sums>(work.tile, first + k);
#pragma unroll
          for (int r = 0; r < COUNT; ++r)
            code.update(Given{{work.parameters, at[r]}}, guard, parameters, rows[r], &column,
                        &position);
        }
      }
#pragma unroll
      for (int r = 0; r < COUNT; ++r) code.close_tile(Given{}, rows[r]);
    }
    if (SPECULATES && in_any_lane(guard.has_failed())) return false;
  }
#pragma unroll
  for (int r = 0; r < COUNT; ++r) {
    const int target = done + 32 * r + threadIdx.x % 32;
    if (target >= item.targets.count) break;
    const int first = GROUPS == 1 ? 0 : first_fields_of_groups[work.group];
    code.get_totals(rows[r], far.fields + i64(item.fields + target) * FIELDS + first);
  }
  return true;
}

template <typename Sums, int COUNT>
DEVICE bool sum_all_targets(const Work& work) {
  if constexpr (COUNT > 1) {
    if (work.item.targets.count <= 32 * (COUNT - 1)) return sum_all_targets<Sums, COUNT - 1>(work);
  }
  return sum_targets<Sums, COUNT, RETRIES>(work, 0);
}

template <typename Sums>
DEVICE void sum_item(const Work& work) {
  if (sum_all_targets<Sums, ROWS>(work)) return;
  if constexpr (RETRIES) {
#pragma unroll 1
    for (int done = 0; done < work.item.targets.count; done += 32)
      sum_targets<Sums, 1, false>(work, done);
  }
}

template <int SHAPE>
DEVICE void sum_group(const Work& work) {
  if constexpr (SHAPE + 1 < SHAPES) {
    if (shapes_of_groups[work.group] != SHAPE) return sum_group<SHAPE + 1>(work);
  }
  sum_item<FieldSums<SHAPE>>(work);
}

// With an `argument`, it takes the items of an operator's sample.
extern "C" __global__ void __launch_bounds__(THREADS) kernfold_far_pairs(const Far all) {
  __shared__ uint4 tiles[THREADS / 32][TILE * COLUMN_BYTES / sizeof(uint4)];
  Far far = own_element(all);
  if (attempt_is_over(far)) return;
  State& state = *far.state;
  const unsigned items = far.argument ? far.sample_parts * count_items(SAMPLED) : state.used_items;
  if (far.argument) {
    far.items = far.sample_items;
    far.ranges = far.sample_ranges;
    far.fields = far.sample_parts_sums;
  }
  Real parameters[PARAMETERS + 1] = {};
#pragma unroll
  for (int k = 0; k < PARAMETERS; ++k) parameters[k] = state.parameters[k];
  while (true) {
    unsigned ticket = 0;
    if (threadIdx.x % 32 == 0) ticket = atomicAdd(&state.tickets[far.pass][0], 1u);
    ticket = __shfl_sync(~0u, ticket, 0);
    if (ticket / GROUPS >= items) return;
    sum_group<0>({far, far.items[ticket / GROUPS], int(ticket % GROUPS), parameters,
                  tiles[threadIdx.x / 32]});
  }
}
