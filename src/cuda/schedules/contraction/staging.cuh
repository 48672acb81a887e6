// Long results on their way out of the merge, whose blocks are one warp with a row in each lane.
// Written as they come, each number would take a sector of the cache to itself.

DEVICE Real& staged(int row, int component) {
  __shared__ Real rows[32][33];  // so that no two lanes share a bank
  return rows[row][component];
}

// The components must come in order. The last warp may have fewer lanes.
template <typename Stored, int LENGTH>
DEVICE void write_staged(const Task& task, int output, i64 place, int component, Real value) {
  const int lane = threadIdx.x, width = component % 32 + 1;
  staged(lane, width - 1) = value;
  if (width < 32 && component < LENGTH - 1) return;
  const int rows = int(min(i64(32), task.launch.elements - (place - lane)));
  const i64 corner = (place - lane) * LENGTH + component + 1 - width;
  __syncwarp(~0u >> (32 - rows));
#pragma unroll 4
  for (int k = lane; k < rows * width; k += rows) {
    const int row = k / width;
    write<Stored>(task, output, corner + row * LENGTH + k % width, staged(row, k % width));
  }
  __syncwarp(~0u >> (32 - rows));
}
