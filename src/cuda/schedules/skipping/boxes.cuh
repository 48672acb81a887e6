// The tree of boxes over the sorted columns: leaves of 32 columns, and four children to a node.
// It follows the formula's routines, and what source.cpp writes.

using u64 = unsigned long long;

constexpr int LEAF = 32, THREADS = 128;

// The least and the greatest of each value, as bounds.hpp describes.
struct Box {
  Column corners[2];
  i64 positions[2];
};

// Where coordinates are measured from, and in what unit.
struct Frame {
  Real centre[COORDINATES];
  Real inverse_radius;
};

// Of the rows or of the columns. Each array holds one batch element after another.
struct Side {
  Frame* frames;
  u64* keys;
  const unsigned* order;
};

// The intervals of a row's block of ranges.
struct Span {
  int first, end;
};

// steps.cpp writes these fields in this order.
struct Skipping {
  Launch launch;
  Side sides[2];
  Span* spans;  // of each row
  u64* cuts;    // see pieces.cuh
  Column* columns;
  i64* positions;
  Box* boxes;
  i64 cut_count;  // 0 without ranges
  i64 batches, nodes, levels;
  i64 argument;  // of the one kernel
};

struct Verdict {
  Real weights[2];
};

DEVICE Span span_of(const Skipping& skipping, int row) {
  return skipping.cut_count == 0 ? Span{0, 1} : skipping.spans[row];
}

DEVICE int nodes_at(const Launch& launch, int level) {
  return int(unsigned(launch.columns - 1) / LEAF >> 2 * level) + 1;
}

// A NaN wins. NVRTC takes a generic lambda for a host function, so these are classes.
struct Widen {
  template <typename T>
  DEVICE void operator()(T& low, T& high, T other_low, T other_high) const {
    if (other_low < low || other_low != other_low) low = other_low;
    if (other_high > high || other_high != other_high) high = other_high;
  }
};

struct WidenOverWarp {
  template <typename T>
  DEVICE void operator()(T& low, T& high, T, T) const {
#pragma unroll
    for (int lanes = 1; lanes < 32; lanes *= 2)
      Widen()(low, high, __shfl_xor_sync(~0u, low, lanes), __shfl_xor_sync(~0u, high, lanes));
  }
};

// Calls visit(task, parameters, batch, place) for THREADS places at a time of each batch element.
// The last ones may be past `count`.
template <typename Visit>
DEVICE void for_each_place(const Skipping& skipping, i64 count, Visit visit) {
  const i64 tiles = (count + THREADS - 1) / THREADS;
  for_each_tile(skipping.launch, skipping.batches, tiles,
                [&](const Task& task, i64 batch, i64 tile) {
                  Parameters parameters;
                  hoist_parameters(task, parameters);
                  visit(task, parameters, batch, tile * THREADS + threadIdx.x);
                });
}

template <int COUNT>
DEVICE void reduce_leaf(const Task& task, const Parameters& parameters, Row& row,
                        const Column* columns, const i64* positions, int count) {
  Guard<false> safe;
  int k = 0;
#pragma unroll 1
  for (; k + COUNT <= count; k += COUNT) {
    Column held[COUNT];
    // The compiler would read these again after each store to shared scratch memory.
    i64 held_positions[COUNT];
    const i64* const at = SHARES_SCRATCH ? held_positions : positions + k;
#pragma unroll
    for (int next = 0; next < COUNT; ++next) {
      held[next] = columns[k + next];
      if (KEEPS_POSITIONS && SHARES_SCRATCH) held_positions[next] = positions[k + next];
    }
#pragma unroll
    for (int next = 0; next < COUNT; next += GROUP) {
      if constexpr (GROUP > 1) {
        update_group(task, safe, parameters, row, held + next, at + next);
      } else {
        update(task, safe, parameters, row, held + next, at + next);
      }
    }
  }
#pragma unroll 1
  for (; k < count; ++k) update(task, safe, parameters, row, columns + k, positions + k);
  close_tile(task, row);
}

DEVICE void start_row(const Task& task, const Parameters& parameters, Row& row, i64 position,
                      i64 columns) {
  row.position = position;
  hoist_row(task, parameters, row);
  start(task, row);
  columns_of(row) = columns;
  open_row(task, row);
}
