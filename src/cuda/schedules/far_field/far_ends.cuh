// The kernels that read the call's arrays and write its results. They follow the routines of
// FarField::ends.

struct Ends {
  Launch launch;
  Far far;
};

// Calls visit(far, task, parameters, number) for `count` pieces of work in each batch element.
template <typename Visit>
DEVICE void for_each_piece(const Ends& ends, i64 count, Visit visit) {
  for_each_tile(ends.launch, ends.far.batches, count, [&](const Task& task, i64 batch, i64 piece) {
    Parameters parameters;
    hoist_parameters(task, parameters);
    visit(element_of(ends.far, batch), task, parameters, piece);
  });
}

// The same with a place of the side that `argument` names, for each thread.
template <typename Visit>
DEVICE void for_each_point(const Ends& ends, Visit visit) {
  const i64 count = side_of(ends.far, int(ends.far.argument)).count;
  for_each_piece(ends, (count + THREADS - 1) / THREADS,
                 [&](const Far& far, const Task& task, const Parameters& parameters, i64 tile) {
                   const i64 place = tile * THREADS + threadIdx.x;
                   if (place < count) visit(far, task, parameters, place);
                 });
}

// An operator's lists serve until its points or its parameters change.
extern "C" __global__ void __launch_bounds__(THREADS) kernfold_far_compare(const Ends ends) {
  if (__syncthreads_or(ends.far.gates[0] != 1 || latest(ends.far.gates[1]))) return;
  const int side = int(ends.far.argument);
  for_each_point(ends, [&](const Far& far, const Task& task, const Parameters& given, i64 place) {
    const Side own = side_of(far, side);
    Real at[AXES], parameters[PARAMETERS + 1], scales[AXES];
    locate(task, given, side, own.order[place], at);
    unpack(given, scales, parameters);
    bool differs = false;
#pragma unroll
    for (int axis = 0; axis < AXES; ++axis) differs |= at[axis] != own.places[place * AXES + axis];
#pragma unroll
    for (int k = 0; k < PARAMETERS; ++k) differs |= parameters[k] != far.state->parameters[k];
    if (differs) far.gates[1] = 1;
  });
}

// Two frames around the block's points: one leaves out the least and the greatest of each
// coordinate, and the other an eighth at each end.
DEVICE void widen_frames(double own, int axis, Frame (&frames)[2]) {
  __shared__ double sorted[THREADS];
  sorted[rank_in_block<THREADS>(own)] = own;
  __syncthreads();
#pragma unroll
  for (int k = 0; k < 2; ++k) {
    const int left_out = k == 0 ? 1 : THREADS / 8;
    const double side = sorted[THREADS - 1 - left_out] - sorted[left_out];
    // With this much room, an even cloud leaves no slivers outside the cell.
    const double room = k == 0 ? 0.05 : 0.25;
    frames[k].corner[axis] = sorted[left_out] - room * side;
    frames[k].side = max(frames[k].side, (1 + 2 * room) * side);
  }
}

extern "C" __global__ void __launch_bounds__(THREADS) kernfold_far_frame(const Ends ends) {
  if (is_off(ends.far)) return;
  for_each_piece(ends, 2, [&](const Far& far, const Task& task, const Parameters& given, i64 side) {
    Real at[AXES], parameters[PARAMETERS + 1], scales[AXES];
    unpack(given, scales, parameters);
    locate(task, given, int(side), scattered(threadIdx.x, side_of(far, int(side)).count), at);
    Frame frames[2] = {};
#pragma unroll
    for (int axis = 0; axis < AXES; ++axis) {
      const double scaled = double(at[axis]) * fabs(scales[axis]);
      widen_frames(isfinite(scaled) ? scaled : 0, axis, frames);
    }
    const bool has_outliers = frames[1].side > 0 && frames[0].side > 16 * frames[1].side;
    Frame frame = has_outliers ? frames[1] : frames[0];
    if (frame.side == 0) frame.side = 1;
    if (threadIdx.x != 0) return;
    State& state = *far.state;
    state.frames[side] = frame;
    if (side != 0) return;
    state.report = {};
    state.has_points = 1;
#pragma unroll
    for (int axis = 0; axis < AXES; ++axis) state.scales[axis] = fabs(scales[axis]);
#pragma unroll
    for (int k = 0; k < PARAMETERS; ++k) state.parameters[k] = parameters[k];
  });
}

// One grid over all points would give a dense core a single cell if there were a far outlier. So a
// key has four bits for a shell, each 16 times as wide as the last, and then the Morton code there.
DEVICE u64 key_of(const Real (&at)[AXES], const Frame& frame, const Real* scales) {
  constexpr int BITS = AXES == 1 ? 52 : 60 / AXES;
  double offsets[AXES], distance = 0;
#pragma unroll
  for (int axis = 0; axis < AXES; ++axis) {
    offsets[axis] = (double(at[axis]) * scales[axis] - frame.corner[axis]) / (2 * frame.side);
    distance = max(distance, fabs(offsets[axis]));
  }
  u64 key = 0;
  double half = double(1ull << (BITS - 1));
  for (; distance >= 1 && key < 15; ++key, distance /= 16) half /= 16;
  u64 cells[AXES];
#pragma unroll
  for (int axis = 0; axis < AXES; ++axis) {
    const double cell = offsets[axis] * half + double(1ull << (BITS - 1));
    cells[axis] = u64(min(max(cell, 0.0), double((1ull << BITS) - 1)));
  }
#pragma unroll
  for (int bit = BITS - 1; bit >= 0; --bit) {
#pragma unroll
    for (int axis = 0; axis < AXES; ++axis) key = 2 * key + (cells[axis] >> bit & 1);
  }
  return key;
}

extern "C" __global__ void __launch_bounds__(THREADS) kernfold_far_keys(const Ends ends) {
  if (is_off(ends.far)) return;
  const int side = int(ends.far.argument);
  for_each_point(ends, [&](const Far& far, const Task& task, const Parameters& given, i64 place) {
    Real at[AXES];
    locate(task, given, side, place, at);
    side_of(far, side).keys[place] = key_of(at, far.state->frames[side], far.state->scales);
  });
}

DEVICE Real random_sign(u64 number) {
  number = (number + 1) * 0x9e3779b97f4a7c15;
  number = (number ^ number >> 32) * 0xd6e8feb86659fd93;
  return (number ^ number >> 32) * 0xd6e8feb86659fd93 >> 63 ? 1 : -1;
}

// An operator's lists are found with random signs as weights. Its own come when it is applied.
// What is not finite here shows in the tallies, or in the results.
extern "C" __global__ void __launch_bounds__(THREADS) kernfold_far_gather(const Ends ends) {
  if (is_off(ends.far)) return;
  const int side = int(ends.far.argument), width = width_of(side);
  for_each_point(ends, [&](const Far& far, const Task& task, const Parameters& given, i64 place) {
    const Side own = side_of(far, side);
    const unsigned position = far.is_applying ? own.order[place] : own.sorted[place];
    Real at[AXES];
    Real* const weights = own.weights + place * width;
    locate(task, given, side, position, at, weights);
    if (far.is_applying) {
      if (!far.state->report.is_settled) sum_exactly(far);
      return;
    }
    own.order[place] = position;
#pragma unroll
    for (int axis = 0; axis < AXES; ++axis) own.places[place * AXES + axis] = at[axis];
    for (int k = 0; far.is_operator && k < width; ++k)
      weights[k] = random_sign((place * width + k) * 2 + side);
  });
}

// Sums the sample that `argument` names over parts of the columns. The formula as it was written
// also shows what separating it lost, to cancellation or to underflow.
extern "C" __global__ void __launch_bounds__(SAMPLED) kernfold_far_sample(const Ends ends) {
  constexpr int FITS = (16 << 10) / sizeof(Column);
  constexpr int TILE = FITS < 1 ? 1 : FITS < SAMPLED ? FITS : SAMPLED;
  __shared__ Column tile[TILE];
  __shared__ i64 positions[TILE];
  if (is_off(ends.far)) return;
  for_each_piece(
      ends, ends.far.sample_parts,
      [&](const Far& far, const Task& task, const Parameters& parameters, i64 part) {
        if (attempt_is_over(far)) return;
        Row row;
        row.position = far.rows.order[far.state->samples[far.argument].rows[threadIdx.x]];
        hoist_row(task, parameters, row);
        start(task, row);
        const Range columns = sampled_columns(far, part);
        Guard<false> safe;
        for (int done = 0; done < columns.count; done += TILE) {
          const int count = min(TILE, columns.count - done);
          __syncthreads();
          if (int(threadIdx.x) < count) {
            positions[threadIdx.x] = columns.first + done + threadIdx.x;
            hoist_column(task, parameters, tile + threadIdx.x, positions + threadIdx.x);
          }
          __syncthreads();
#pragma unroll SAMPLE_UNROLL
          for (int k = 0; k < count; ++k)
            update(task, safe, parameters, row, tile + k, positions + k);
          close_tile(task, row);
        }
        get_totals(task, row, far.sample_parts_sums + (part * SAMPLED + threadIdx.x) * COMPONENTS);
      });
}

extern "C" __global__ void __launch_bounds__(THREADS) kernfold_far_finish(const Ends ends) {
  if (is_off(ends.far)) return;
  for_each_point(ends, [&](const Far& far, const Task& task, const Parameters& given, i64 place) {
    Row row;
    row.position = far.rows.order[place];
    hoist_row(task, given, row);
    start(task, row);
    set_totals(task, row, far.values + place * VALUES, far.columns.count);
    deliver(task, row);
  });
}
