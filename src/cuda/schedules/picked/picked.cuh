// A thread takes a row, and the columns that it picked or that picked it. It follows the constants
// PICKS, the saved indices of a point, INDICES, their input, and ROWS_PICK.
//
// All the columns may pick one row. So earlier launches, one for each level, sum every span of the
// sorted picks that belongs to a single row. A span is made of 32 of those of the level below.

using u64 = unsigned long long;

constexpr int THREADS = 128;

// schedule.cpp writes these fields in this order. Where columns pick, each pick is a key: its row.
struct Picking {
  Launch launch;
  u64* keys;
  const unsigned* places;
  i64 may_repeat;
  i64 level, levels;
  i64 spans;  // of all levels, in one batch element
};

DEVICE int span_bits(int level) { return FIRST_SPAN_BITS + LEVEL_BITS * level; }

// Calls visit(task, batch, number) for the numbers below `count` in each batch element.
template <typename Visit>
DEVICE void for_each_number(const Launch& launch, i64 count, Visit visit) {
  const i64 tiles = (count + THREADS - 1) / THREADS;
  for_each_tile(launch, launch.tasks, tiles, [&](const Task& task, i64 batch, i64 tile) {
    const i64 number = tile * THREADS + threadIdx.x;
    if (number < count) visit(task, batch, number);
  });
}

#ifndef WITHOUT_REDUCE
struct Visitor {
  const Task& task;
  const Parameters& parameters;
  Row& row;
  int visits = 0;

  DEVICE void operator()(i64 position) {
    Column column;
    hoist_column(task, parameters, &column, &position);
    Guard<false> safe;
    update(task, safe, parameters, row, &column, &position);
    if (++visits % 64 == 0) close_tile(task, row);
  }
};

// Each column once, though several components, or ranges that overlap, may have picked it.
DEVICE void add_own_picks(const Picking& picking, Visitor& visit) {
  const Task& task = visit.task;
#pragma unroll 1
  for (int k = 0; k < PICKS; ++k) {
    const i64 column = read<i64>(task, INDICES, visit.row.position, k);
    bool is_new = column >= 0 && column < task.launch.columns;
#pragma unroll 1
    for (int earlier = 0; picking.may_repeat && earlier < k; ++earlier)
      is_new &= read<i64>(task, INDICES, visit.row.position, earlier) != column;
    if (is_new) visit(column);
  }
}

// The sorted picks of one batch element.
struct Picks {
  const u64* keys;
  const unsigned* places;
  i64 count;
  i64 first_state;

  DEVICE i64 first_of(i64 row) const {
    unsigned k = 0;
    for (unsigned end = unsigned(count); k < end;) {
      const unsigned middle = (k + end) / 2;
      if (keys[middle] < u64(row)) {
        k = middle + 1;
      } else {
        end = middle;
      }
    }
    return k;
  }

  DEVICE bool is_one_span(i64 k, int level, i64 row) const {
    const i64 span = i64(1) << span_bits(level);
    return (k & (span - 1)) == 0 && k + span <= count && keys[k + span - 1] == u64(row);
  }

  DEVICE i64 state_of(i64 k, int level) const {
    i64 place = first_state + (k >> span_bits(level));
#pragma unroll 1
    for (int below = 0; below < level; ++below) place += count >> span_bits(below);
    return place;
  }
};

// Those from `k` up to `end` that picked the row, as far as possible by the spans below `level`.
DEVICE void add_others_picks(const Picks& picks, Visitor& visit, i64 k, i64 end, int level) {
  const i64 row = visit.row.position;
#pragma unroll 1
  while (k < end && picks.keys[k] == u64(row)) {
    int levels = 0;
    while (levels < level && picks.is_one_span(k, levels, row)) ++levels;
    if (levels > 0) {
      merge(visit.task, visit.row, picks.state_of(k, levels - 1));
      k += i64(1) << span_bits(levels - 1);
      continue;
    }
    const unsigned column = picks.places[k] / PICKS;
    if (k == 0 || picks.keys[k - 1] != u64(row) || picks.places[k - 1] / PICKS != column)
      visit(column);
    ++k;
  }
}

extern "C" __global__ void __launch_bounds__(THREADS) kernfold_picked(const Picking picking) {
  const Launch& launch = picking.launch;
  const i64 count = launch.columns * PICKS;
  const int level = int(picking.level);
  const bool sums_spans = !ROWS_PICK && level < picking.levels;
  const i64 numbers = sums_spans ? count >> span_bits(level) : launch.rows;
  for_each_number(launch, numbers, [&](const Task& task, i64 batch, i64 number) {
    const Picks picks{picking.keys + batch * count, picking.places + batch * count, count,
                      batch * picking.spans};
    const i64 first = sums_spans ? number << span_bits(level) : 0;
    Row row;
    row.position = sums_spans ? i64(picks.keys[first]) : number;
    if (sums_spans &&
        !(u64(row.position) < u64(launch.rows) && picks.is_one_span(first, level, row.position)))
      return;
    Parameters parameters;
    hoist_parameters(task, parameters);
    hoist_row(task, parameters, row);
    start(task, row);
    Visitor visit{task, parameters, row};
    if constexpr (ROWS_PICK) {
      add_own_picks(picking, visit);
    } else {
      add_others_picks(picks, visit, sums_spans ? first : picks.first_of(number),
                       sums_spans ? (number + 1) << span_bits(level) : count, level);
    }
    close_tile(task, row);
    if (sums_spans) {
      save(task, row, picks.state_of(first, level));
    } else {
      finish(task, row, task.destination + number * launch.destination.row);
    }
  });
}
#endif

#ifndef ONLY_REDUCE
extern "C" __global__ void __launch_bounds__(THREADS) kernfold_list_picks(const Picking picking) {
  const i64 count = picking.launch.columns * PICKS;
  for_each_number(picking.launch, count, [&](const Task& task, i64 batch, i64 pick) {
    picking.keys[batch * count + pick] = read<i64>(task, INDICES, pick / PICKS, int(pick % PICKS));
  });
}
#endif
