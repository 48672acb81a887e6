// Where the data of a launch is: strides, batches, blocks, scratch memory and unfinished states.
// It follows the constants INPUTS, OUTPUTS, BATCH_AXES and SCRATCH_BYTES.

// In elements.
struct Strides {
  i64 row;
  i64 component;
  i64 batch[BATCH_AXES];
};

// A parameter given as a number has no data, and the bits of a double in `strides.row`. A vector
// of numbers has 1 there, and is in the type of the arithmetic.
struct Input {
  const void* data;
  Strides strides;
};

struct Output {
  void* data;
  i64 computed;  // holds float32, though the call's dtype has 16 bits; or see totals.cuh
};

struct RowBlock {
  i64 row_begin, row_end, first_interval, end_interval;
};

struct Interval {
  i64 column, position;
};

// Of joined blocks: see joining.hpp.
struct Outline {
  int first_stretch, end_stretch, common_begin, common_end;
};

struct Stretch {
  int begin, end;
  unsigned rows[4];
};

struct Divisor {
  i64 value;
  unsigned long long reciprocal;  // (2^64 - 1) / value
};

// The kernels' one parameter. launcher.cpp writes these fields in this order.
struct Launch {
  i64 parts, groups;      // of a merge pass
  i64 first_task, tasks;  // a launch takes those in between
  Divisor row_runs, splits;
  i64 run_length;
  i64 rows, columns, tile_columns;
  i64 elements, folds, plane;
  const RowBlock* blocks;  // null if every pair counts
  const Interval* intervals;
  const Outline* outlines;  // null unless the blocks are joined
  const Stretch* stretches;
  const i64* pair_lists[2];
  char* states;
  char* scratch;
  const int* gate;  // if there is one, the launch does its work only where it holds `key`
  i64 key;
  i64 batch_rank;
  Divisor batch[BATCH_AXES];
  Strides destination;
  Input inputs[INPUTS];
  Output outputs[OUTPUTS];
};

// One thread's view of the launch, for one batch element.
struct Task {
  const Launch& launch;
  char* scratch;  // the warp's
  i64 destination;
  i64 offsets[INPUTS];
  bool presumes_masks;  // always known to the compiler
};

// A true division is a long subroutine, slow to compile and to run.
DEVICE i64 take_digit(i64& number, const Divisor& base) {
  const i64 rest = __umul64hi(number, base.reciprocal);  // right, or too small by 1
  const i64 digit = number - rest * base.value;
  const bool carries = digit >= base.value;
  number = rest + carries;
  return carries ? digit - base.value : digit;
}

DEVICE i64 thread_number() { return i64(blockIdx.x) * blockDim.x + threadIdx.x; }

DEVICE bool in_any_lane(bool condition) { return __any_sync(~0u, condition); }

DEVICE bool is_shut(const Launch& launch) {
  return launch.gate != nullptr && *launch.gate != launch.key;
}

DEVICE Task blank_task(const Launch& launch) {
  return {launch, launch.scratch + (thread_number() & ~i64(31)) * SCRATCH_BYTES, 0, {}, false};
}

DEVICE Task make_task(const Launch& launch, i64 batch) {
  Task task = blank_task(launch);
#pragma unroll 1
  for (int axis = 0; axis < int(launch.batch_rank); ++axis) {
    const i64 index = take_digit(batch, launch.batch[axis]);
    task.destination += index * launch.destination.batch[axis];
#pragma unroll
    for (int k = 0; k < INPUTS; ++k)
      task.offsets[k] += index * launch.inputs[k].strides.batch[axis];
  }
  return task;
}

template <typename Stored>
DEVICE auto read(const Task& task, int input, i64 row, int component) {
  const Input& source = task.launch.inputs[input];
  return fetch(static_cast<const Stored*>(source.data) + task.offsets[input] +
               row * source.strides.row + component * source.strides.component);
}

template <typename Stored, typename Real>
DEVICE Real read_parameter(const Task& task, int input, int component) {
  const Input& source = task.launch.inputs[input];
  if (source.data == nullptr) return Real(__longlong_as_double(source.strides.row));
  if (sizeof(Stored) != sizeof(Real) && source.strides.row != 0)
    return fetch(static_cast<const Real*>(source.data) + component);
  return read<Stored>(task, input, 0, component);
}

DEVICE i64 listed(const Task& task, int list, i64 row) {
  const i64* const rows = task.launch.pair_lists[list];
  return rows == nullptr ? row : fetch(rows + row);
}

template <typename Stored, typename Computed>
DEVICE void write(const Task& task, int output, i64 place, Computed value) {
  const Output& target = task.launch.outputs[output];
  if (sizeof(Stored) != sizeof(Computed) && target.computed) {
    static_cast<Computed*>(target.data)[place] = value;
  } else {
    put(static_cast<Stored*>(target.data) + place, value);
  }
}

// The threads of a warp keep each component side by side, so their accesses coalesce.
template <typename T>
DEVICE T& scratch(const Task& task, int array_offset, int component) {
  return reinterpret_cast<T*>(task.scratch + array_offset * 32)[component * 32 + threadIdx.x % 32];
}

// splitting.hpp describes the planes.
template <typename T>
DEVICE T& saved(const Task& task, int array_offset, int component, i64 place) {
  const Launch& launch = task.launch;
  return reinterpret_cast<T*>(launch.states +
                              array_offset * launch.plane)[component * launch.plane + place];
}

DEVICE i64 interval_at(const Launch& launch, const RowBlock& block, i64 position) {
  i64 low = block.first_interval;
  for (i64 high = block.end_interval; high - low > 1;) {
    const i64 middle = (low + high) / 2;
    const bool is_before = fetch(&launch.intervals[middle].position) <= position;
    low = is_before ? middle : low;
    high = is_before ? high : middle;
  }
  return low;
}

DEVICE i64 column_at(const Launch& launch, const RowBlock& block, i64 position) {
  if (launch.blocks == nullptr) return position;
  const Interval& interval = launch.intervals[interval_at(launch, block, position)];
  return fetch(&interval.column) + position - fetch(&interval.position);
}

// Of a joined block: whether all its rows meet the columns from `first` to `last`.
DEVICE bool are_common(const Launch& launch, i64 row, i64 first, i64 last) {
  const Outline& outline = launch.outlines[row >> 7];
  return outline.common_begin <= first && last < outline.common_end;
}

// Of a joined block: a bit for each of the 32 rows around `row` that meets one of its columns.
DEVICE unsigned rows_meeting(const Launch& launch, i64 row, i64 column) {
  const Outline& outline = launch.outlines[row >> 7];
  int low = outline.first_stretch;
  for (int high = outline.end_stretch - 1; low < high;) {
    const int middle = (low + high) / 2;
    const bool is_before = launch.stretches[middle].end <= column;
    low = is_before ? middle + 1 : low;
    high = is_before ? high : middle;
  }
  return launch.stretches[low].rows[row >> 5 & 3];
}

// The positions that one split of a block's columns covers. All but the last split have a multiple
// of MULTIPLE.
template <int MULTIPLE>
DEVICE void find_share(const Launch& launch, const RowBlock& block, i64 split, i64& begin,
                       i64& end) {
  begin = 0;
  end = launch.columns;
  if (launch.blocks != nullptr) {
    begin = launch.intervals[block.first_interval].position;
    end = launch.intervals[block.end_interval].position;
  }
  if (launch.splits.value > 1) {
    i64 share = end - begin + launch.splits.value - 1;
    take_digit(share, launch.splits);
    share = (share + MULTIPLE - 1) & -i64(MULTIPLE);
    begin += split * share;
    end = min(end, begin + share);
  }
}
