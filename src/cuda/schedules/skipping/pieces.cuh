// With ranges, no point may be sorted out of its block or its interval. The ends of all intervals
// cut the columns into pieces, and a key starts with its piece's number, so each piece stays where
// it is. A row's key starts with its block's first interval.

extern "C" __global__ void __launch_bounds__(THREADS) kernfold_clear_cuts(const Skipping skipping) {
  if (is_shut(skipping.launch)) return;
  for (i64 k = thread_number(); k < skipping.cut_count; k += i64(gridDim.x) * THREADS)
    skipping.cuts[k] = 0;
}

// A tile has up to THREADS rows. Those of one block write the same cuts.
extern "C" __global__ void __launch_bounds__(THREADS) kernfold_find_cuts(const Skipping skipping) {
  const Launch& launch = skipping.launch;
  if (is_shut(launch)) return;
  for (i64 number = blockIdx.x; number < launch.row_runs.value; number += gridDim.x) {
    const RowBlock tile = launch.blocks[number];
    if (const i64 row = tile.row_begin + threadIdx.x; row < tile.row_end)
      skipping.spans[row] = {int(tile.first_interval), int(tile.end_interval)};
    for (i64 k = tile.first_interval + threadIdx.x; k < tile.end_interval; k += THREADS) {
      const Interval* const interval = launch.intervals + k;
      skipping.cuts[2 * k] = interval->column;
      skipping.cuts[2 * k + 1] = interval->column + interval[1].position - interval->position;
    }
  }
}

// The cuts are sorted by now.
DEVICE u64 within_piece(const Skipping& skipping, int side, i64 place, u64 key) {
  if (skipping.cut_count == 0) return key;
  u64 piece = 0;
  if (side == 0) {
    piece = skipping.spans[place].first;
  } else {
    for (u64 high = skipping.cut_count; piece < high;) {
      const u64 middle = (piece + high) / 2;
      const bool is_before = skipping.cuts[middle] <= u64(place);
      piece = is_before ? middle + 1 : piece;
      high = is_before ? high : middle;
    }
  }
  const int key_bits = __clzll(skipping.cut_count);
  return piece << key_bits | key >> (64 - key_bits);
}
