// The sums of the rows and of the columns in one pass; model.hpp describes the tasks.
//
// A warp takes 32 columns at a time, one in each lane. A lane adds the terms of its ROWS rows to
// its column's sums, and hands those to its neighbour. After 32 steps every sum has met all the
// warp's rows, in a fixed order.

// schedule.cpp writes these fields in this order.
struct TwoWay {
  Launch launch;
  Output outputs[COLUMN_OUTPUTS];
  Real* sums;  // by group, component, batch element and column
  i64 all_columns, groups, turns, tasks_of_a_turn, tasks_of_a_block;
  unsigned long long* counters;  // of the tasks taken; then of each task's finished turns
  const int* gates[2];
  int* gates_alone[2];
};

#ifndef WITHOUT_REDUCE
constexpr int WORDS = sizeof(Column) / sizeof(ColumnWord);

// Each 32 columns lie twice in a row, a word at a time, so that a lane's walk need not wrap round
// and no two lanes share a bank.
DEVICE int word_of(int first, int word) { return 2 * (first * WORDS + 32 * word); }

DEVICE Column read_column(const ColumnWord* place) {
  Column column;
#pragma unroll
  for (int word = 0; word < WORDS; ++word) {
    const ColumnWord value = place[word_of(0, word)];
    memcpy(reinterpret_cast<ColumnWord*>(&column) + word, &value, sizeof value);
  }
  return column;
}

// Returns whether some column fails its guard. The last column fills up the last 32.
DEVICE bool load_tile(const Task& task, const Parameters& parameters, i64 position, int count,
                      ColumnWord* tile) {
  bool fails = false;
#pragma unroll 1
  for (int k = threadIdx.x; k < (count + 31) / 32 * 32; k += blockDim.x) {
    const i64 at = position + min(k, count - 1);
    Column column{};
    hoist_column(task, parameters, &column, &at);
    if (IS_QUICK) guard_column(task, parameters, &column, &at, fails);
#pragma unroll
    for (int word = 0; word < WORDS; ++word) {
      ColumnWord value;
      memcpy(&value, reinterpret_cast<ColumnWord*>(&column) + word, sizeof value);
      tile[word_of(k & ~31, word) + k % 32] = value;
      tile[word_of(k & ~31, word) + k % 32 + 32] = value;
    }
  }
  return __syncthreads_or(fails);
}

struct Tile {
  const Task& task;
  const Parameters& parameters;
  Row (&rows)[ROWS];
  int own_rows;  // the others repeat the last row of all
  const ColumnWord* words;
  i64 position;
  int count;
  Real* sums;  // the warp's
};

enum Path { QUICK, SAFE, RAGGED };

// Returns whether a guard has failed. Only the ragged path leaves out rows and columns.
template <Path PATH>
DEVICE bool reduce_columns(const Tile& tile, int begin, int end) {
  constexpr int AT_ONCE = PATH == QUICK ? UNROLL : 1;
  const int lane = threadIdx.x % 32;
  Guard<PATH == QUICK> guard;
  bool fails = false;
#pragma unroll 1
  for (int first = begin; first < end; first += 32) {
    Operands operands{};
    const ColumnWord* walk = tile.words + word_of(first, 0) + lane;
#pragma unroll 1
    for (int steps = 0; steps < 32; steps += AT_ONCE, walk += AT_ONCE) {
#pragma unroll
      for (int step = 0; step < AT_ONCE; ++step) {
        const Column column = read_column(walk + step);
        const int number = first + (lane + steps + step) % 32;
        const i64 position = tile.position + number;
#pragma unroll
        for (int r = 0; r < ROWS; ++r) {
          Row& row = tile.rows[r];
          if constexpr (PATH == QUICK) {
            quick_update(tile.task, guard, tile.parameters, row, &column, &position, operands);
          } else if (PATH == SAFE || (r < tile.own_rows && number < tile.count)) {
            update(tile.task, guard, tile.parameters, row, &column, &position, operands);
          }
        }
#pragma unroll
        for (Real& sum : operands.column_sums) sum = __shfl_sync(~0u, sum, (lane + 1) % 32);
      }
    }
    if constexpr (PATH == QUICK) {
      const Column column = read_column(walk);
      const i64 position = tile.position + first + lane;
      settle_column(tile.task, tile.parameters, &column, &position, operands, fails);
    }
#pragma unroll
    for (int k = 0; k < COLUMN_SUMS; ++k)
      tile.sums[k * TILE_COLUMNS + first + lane] = operands.column_sums[k];
  }
  return fails || guard.has_failed();
}

// If a guard fails in any lane, it leaves the rows as they were and returns false.
DEVICE bool speculate(const Tile& tile, int begin, int end) {
  Row before[ROWS];
#pragma unroll
  for (int r = 0; r < ROWS; ++r) {
    close_tile(tile.task, tile.rows[r]);
    before[r] = tile.rows[r];
  }
  bool fails = reduce_columns<QUICK>(tile, begin, end);
#pragma unroll
  for (Row& row : tile.rows) {
    settle_row(tile.task, tile.parameters, row, fails);
    guard_row(tile.task, tile.parameters, row, fails);
  }
  if (!in_any_lane(fails)) return true;
#pragma unroll
  for (int r = 0; r < ROWS; ++r) tile.rows[r] = before[r];
  return false;
}

// A try that fails is lost. So a warp starts with few columns, takes more each time, and after a
// failure tries none.
DEVICE void reduce_tile(const Tile& tile, bool columns_fail, int& columns_to_try) {
  const int whole = in_any_lane(tile.own_rows < ROWS) ? 0 : tile.count & ~31;
  int done = 0;
#pragma unroll 1
  while (IS_QUICK && !columns_fail && columns_to_try > 0 && done < whole) {
    const int end = min(whole, done + columns_to_try);
    const bool stands = speculate(tile, done, end);
    columns_to_try = stands ? min(TILE_COLUMNS, 4 * columns_to_try) : 0;
    if (stands) done = end;
  }
  if (done == tile.count) return;
#pragma unroll
  for (Row& row : tile.rows) close_tile(tile.task, row);
  reduce_columns<SAFE>(tile, done, whole);
  reduce_columns<RAGGED>(tile, whole, tile.count);
}

DEVICE bool may_presume_masks(const Tile& tile) {
  const int last = tile.count - 1;
  return are_masks_as_presumed(
      tile.task, tile.parameters, tile.rows,
      {read_column(tile.words), read_column(tile.words + word_of(last & ~31, 0) + last % 32)},
      {tile.position, tile.position + last});
}

// Adds the sums of the block's warps to those of its group.
DEVICE void add_sums(const TwoWay& two_way, const Real* of_warps, int warps, Real* of_group,
                     int count, bool is_first) {
#pragma unroll 1
  for (int column = threadIdx.x; column < count; column += blockDim.x) {
    Real earlier[COLUMN_SUMS];
#pragma unroll
    for (int k = 0; k < COLUMN_SUMS; ++k)
      earlier[k] = is_first ? 0 : of_group[k * two_way.all_columns + column];
#pragma unroll
    for (int k = 0; k < COLUMN_SUMS; ++k) {
      Real sum = 0;
#pragma unroll
      for (int warp = 0; warp < 4; ++warp) {
        if (warp < warps) sum += of_warps[(warp * COLUMN_SUMS + k) * TILE_COLUMNS + column];
      }
      of_group[k * two_way.all_columns + column] = earlier[k] + sum;
    }
  }
}

// Before a barrier. Tasks are taken in order, so the block that has that one is running, or has
// finished.
DEVICE void wait_for(const TwoWay& two_way, i64 task, unsigned turn) {
  if (threadIdx.x != 0) return;
  while (atomicAdd(two_way.counters + 1 + task, 0ull) <= turn) {
  }
  __threadfence();
}

DEVICE void do_task(const TwoWay& two_way, i64 number, unsigned turn, ColumnWord* words) {
  const Launch& launch = two_way.launch;
  Real* const sums = reinterpret_cast<Real*>(words + word_of(TILE_COLUMNS, 0));
  i64 batch = number;
  const i64 split = take_digit(batch, launch.splits);
  const unsigned row_tile = unsigned(take_digit(batch, launch.row_runs));
  const Task task = make_task(launch, batch);

  // A tile takes over the share of the next one in its group. The last takes over the first one's,
  // which lies some turns back if the group is short, or has not been begun.
  const unsigned turns = unsigned(two_way.turns), member = row_tile % turns;
  const bool is_last = member + 1 == turns || row_tile + 1 == launch.row_runs.value;
  const unsigned turns_back = is_last ? turns - member : 1;
  const bool is_first = turn < turns_back;
  const i64 other = number + (is_last ? -i64(member) : 1) * launch.splits.value;
  const i64 share = split * turns + (member + turn) % turns;
  const i64 shares = launch.splits.value * turns, steps = (launch.columns + 31) / 32;
  const i64 begin = share * steps / shares * 32;
  const i64 end = min(launch.columns, (share + 1) * steps / shares * 32);
  Real* const of_group =
      two_way.sums + row_tile / turns * COLUMN_SUMS * two_way.all_columns + batch * launch.columns;

  const i64 block_begin = i64(row_tile) * (blockDim.x * ROWS);
  const int block_rows = int(min(launch.rows - block_begin, i64(blockDim.x * ROWS)));
  const int warp = threadIdx.x / 32, warps = (block_rows + 32 * ROWS - 1) / (32 * ROWS);
  const int first_row = warp * (32 * ROWS) + threadIdx.x % 32;
  const int own_rows = (block_rows - first_row + 31) / 32;
  Parameters parameters;
  hoist_parameters(task, parameters);
  Row rows[ROWS];
#pragma unroll
  for (int r = 0; r < ROWS; ++r) {
    rows[r].position = block_begin + min(first_row + 32 * r, block_rows - 1);
    hoist_row(task, parameters, rows[r]);
    start(task, rows[r]);
  }

  int columns_to_try = 32;
  for (i64 position = begin; position < end; position += TILE_COLUMNS) {
    const int count = int(min(i64(TILE_COLUMNS), end - position));
    const bool columns_fail = load_tile(task, parameters, position, count, words);
    if (in_any_lane(warp < warps)) {
      Real* const own_sums = sums + warp * (COLUMN_SUMS * TILE_COLUMNS);
      const Tile tile{task, parameters, rows, own_rows, words, position, count, own_sums};
      if (PRESUMES_MASKS && may_presume_masks(tile)) {
        reduce_tile(
            {presuming_masks(task), parameters, rows, own_rows, words, position, count, own_sums},
            columns_fail, columns_to_try);
      } else {
        reduce_tile(tile, columns_fail, columns_to_try);
      }
    }
    if (position == begin && !is_first) wait_for(two_way, other, turn - turns_back);
    __syncthreads();
    add_sums(two_way, sums, warps, of_group + position, count, is_first);
  }

  if (turn > 0) wait_for(two_way, number, turn - 1);
  __syncthreads();
  const i64 first_place = split * launch.elements + task.destination + block_begin + first_row;
#pragma unroll
  for (int r = 0; r < ROWS; ++r) {
    close_tile(task, rows[r]);
    if (r < own_rows && turn > 0) merge(task, rows[r], first_place + 32 * r);
  }
#pragma unroll
  for (int r = 0; r < ROWS; ++r) {
    if (r < own_rows) save(task, rows[r], first_place + 32 * r);
  }
}

extern "C" __global__ void __launch_bounds__(128, MIN_BLOCKS)
    kernfold_two_way(const TwoWay two_way) {
  extern __shared__ ColumnWord words[];
  __shared__ unsigned taken;
  if (is_shut(two_way.launch)) return;
  const unsigned tasks_of_a_turn = unsigned(two_way.tasks_of_a_turn);
  // Schedulers favour old warps, so blocks that stayed for good would starve the youngest, whose
  // task others wait for.
#pragma unroll 1
  for (int left = int(two_way.tasks_of_a_block); left > 0; --left) {
    if (threadIdx.x == 0) taken = unsigned(atomicAdd(two_way.counters, 1ull));
    __syncthreads();
    const unsigned ticket = taken;
    if (ticket >= two_way.launch.tasks) {
      if (threadIdx.x == 0) atomicAdd(two_way.counters, ~0ull);  // the next launch starts here
      return;
    }
    do_task(two_way, ticket % tasks_of_a_turn, ticket / tasks_of_a_turn, words);
    __syncthreads();
    if (threadIdx.x == 0) {
      __threadfence();
      atomicAdd(two_way.counters + 1 + ticket % tasks_of_a_turn, 1ull);
    }
  }
}
#endif

#ifndef ONLY_REDUCE
// Clears the counters, and tells the later launches which of them have work.
extern "C" __global__ void __launch_bounds__(256) kernfold_open(const TwoWay two_way) {
  if (thread_number() <= two_way.tasks_of_a_turn) two_way.counters[thread_number()] = 0;
  if (thread_number() > 0 || two_way.launch.gate == nullptr) return;
  bool is_due[2];
#pragma unroll
  for (int way = 0; way < 2; ++way)
    is_due[way] = two_way.gates[way] == nullptr || *two_way.gates[way] == 0;
  *const_cast<int*>(two_way.launch.gate) = !(is_due[0] && is_due[1]);
#pragma unroll
  for (int way = 0; way < 2; ++way) {
    if (two_way.gates_alone[way] != nullptr)
      *two_way.gates_alone[way] = !(is_due[way] && !is_due[1 - way]);
  }
}

DEVICE void write_sum(const TwoWay& two_way, i64 column, int component, Real sum) {
#pragma unroll
  for (int output = 0; output < COLUMN_OUTPUTS; ++output) {
    const int dim = dim_of_column_output(output);
    const Output& target = two_way.outputs[output];
    if (component >= 0 && component < dim) {
      if (target.computed) {
        static_cast<Real*>(target.data)[column * dim + component] = sum;
      } else {
        put(static_cast<Stored*>(target.data) + column * dim + component, sum);
      }
    }
    component -= dim;
  }
}

// Where there are many groups, a warp takes each sum; otherwise a thread does.
extern "C" __global__ void __launch_bounds__(256) kernfold_add_groups(const TwoWay two_way) {
  if (is_shut(two_way.launch)) return;
  const int lanes = two_way.groups > MOST_GROUPS_OF_A_THREAD ? 32 : 1;
  const int lane = threadIdx.x & (lanes - 1);
  const i64 count = COLUMN_SUMS * two_way.all_columns;
#pragma unroll 1
  for (i64 number = thread_number() / lanes; number < count; number += gridDim.x * (256 / lanes)) {
    const i64 column = number / COLUMN_SUMS;
    const int component = int(number % COLUMN_SUMS);
    const Real* const sums = two_way.sums + component * two_way.all_columns + column;
    double sum = 0;
#pragma unroll 4
    for (i64 group = lane; group < two_way.groups; group += lanes) sum += sums[group * count];
    for (int bit = 1; bit < lanes; bit *= 2) sum += __shfl_xor_sync(~0u, sum, bit);
    if (lane == 0) write_sum(two_way, column, component, Real(sum));
  }
}
#endif
