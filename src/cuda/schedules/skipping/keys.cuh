// Each point's place along a Hilbert curve.
//
// A grid over the bounding box would give a dense core a single cell if there were one far outlier.
// So the grid is centred on a sample's median, is even out to a few times the radius of most of the
// sample, and is logarithmic beyond.

constexpr int BITS = 64 / COORDINATES < 24 ? 64 / COORDINATES : 24;
// The doublings of the distance that the grid reaches.
constexpr int OCTAVES = 1 << BITS / 4;

DEVICE i64 points_of(const Launch& launch, int side) {
  return side == 0 ? launch.rows : launch.columns;
}

// Of the values of the block's threads, none of which is NaN.
DEVICE Real value_of_rank(Real own, int rank) {
  __shared__ Real found;
  if (rank_in_block<THREADS>(own) == rank) found = own;
  __syncthreads();
  return found;
}

extern "C" __global__ void __launch_bounds__(THREADS) kernfold_frame(const Skipping skipping) {
  if (is_shut(skipping.launch)) return;
  for_each_place(
      skipping, 2 * THREADS, [&](const Task& task, Parameters& parameters, i64 batch, i64 place) {
        const int side = int(place / THREADS);
        Real at[COORDINATES];
        locate(task, parameters, side, scattered(threadIdx.x, points_of(task.launch, side)), at);
        Frame frame;
        Real distance = 0;
#pragma unroll
        for (int axis = 0; axis < COORDINATES; ++axis) {
          if (!isfinite(at[axis])) at[axis] = 0;
          frame.centre[axis] = value_of_rank(at[axis], THREADS / 2);
          distance = max(distance, fabs(at[axis] - frame.centre[axis]));
        }
        // Most of the sample may be one point.
        const Real radius = value_of_rank(distance, THREADS * 3 / 4);
        const Real furthest = value_of_rank(distance, THREADS - 1);
        frame.inverse_radius = Real(0.25) / (radius > 0 ? radius : furthest > 0 ? furthest : 1);
        if (threadIdx.x == 0)
          (side == 0 ? skipping.sides[0] : skipping.sides[1]).frames[batch] = frame;
      });
}

// From the coarsest bit down, each orthant turns and mirrors the finer bits so that its part of the
// curve joins the next. The bits, interleaved, are then the Gray code of the place.
DEVICE u64 hilbert_key(unsigned (&cell)[COORDINATES]) {
  u64 key = 0;
#pragma unroll
  for (int level = BITS - 1; level >= 0; --level) {
    const unsigned bit = 1u << level;
#pragma unroll
    for (int axis = 0; axis < COORDINATES; ++axis) {
      const bool is_upper = (cell[axis] & bit) != 0;
      const unsigned exchanged = is_upper ? 0 : (cell[0] ^ cell[axis]) & (bit - 1);
      cell[0] ^= is_upper ? bit - 1 : exchanged;
      cell[axis] ^= exchanged;
      key |= u64(is_upper) << (level * COORDINATES + COORDINATES - 1 - axis);
    }
  }
#pragma unroll
  for (int shift = 1; shift < 64; shift *= 2) key ^= key >> shift;
  return key;
}

// For the side that `argument` names.
extern "C" __global__ void __launch_bounds__(THREADS) kernfold_keys(const Skipping skipping) {
  if (is_shut(skipping.launch)) return;
  const int side = int(skipping.argument);
  const Side own = side == 0 ? skipping.sides[0] : skipping.sides[1];
  const i64 count = points_of(skipping.launch, side);
  for_each_place(
      skipping, count, [&](const Task& task, Parameters& parameters, i64 batch, i64 place) {
        if (place >= count) return;
        Real at[COORDINATES];
        locate(task, parameters, side, place, at);
        const Frame frame = own.frames[batch];
        constexpr int HALF = 1 << (BITS - 1);
        unsigned cell[COORDINATES];
#pragma unroll
        for (int axis = 0; axis < COORDINATES; ++axis) {
          const float offset = float((at[axis] - frame.centre[axis]) * frame.inverse_radius);
          // NaNs gather at the far end, where they spoil few boxes.
          const int cells = int(fminf(log2f(1 + fabsf(offset)) * (HALF / OCTAVES), HALF - 1));
          cell[axis] = offset < 0 ? HALF - 1 - cells : HALF + cells;
        }
        own.keys[batch * count + place] =
            within_piece(skipping, side, place, hilbert_key(cell) << (64 - BITS * COORDINATES));
      });
}
