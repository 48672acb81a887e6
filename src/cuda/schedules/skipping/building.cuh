// Packs the sorted columns, and puts the boxes around them.

extern "C" __global__ void __launch_bounds__(THREADS) kernfold_pack(const Skipping skipping) {
  if (is_shut(skipping.launch)) return;
  const i64 count = skipping.launch.columns;
  for_each_place(
      skipping, count, [&](const Task& task, Parameters& parameters, i64 batch, i64 place) {
        // Spare lanes repeat the last column, which is in their leaf if that exists.
        const i64 position = skipping.sides[1].order[batch * count + min(place, count - 1)];
        Column column{};
        hoist_column(task, parameters, &column, &position);
        if (place < count) {
          skipping.columns[batch * count + place] = column;
          if (KEEPS_POSITIONS) skipping.positions[batch * count + place] = position;
        }
        Box box{{column, column}, {position, position}};
        for_each_boxed(box, box, WidenOverWarp());
        if (place % LEAF == 0 && place < count)
          skipping.boxes[batch * skipping.nodes + place / LEAF] = box;
      });
}

// A block takes 64 nodes of the level above `argument`, and then their ancestors up to one.
extern "C" __global__ void __launch_bounds__(64) kernfold_enclose(const Skipping skipping) {
  if (is_shut(skipping.launch)) return;
  const Launch& launch = skipping.launch;
  int level = int(skipping.argument);
  const unsigned runs = nodes_at(launch, level + 4);
  Box* children = skipping.boxes + blockIdx.x / runs * skipping.nodes;
  for (int below = 0; below < level; ++below) children += nodes_at(launch, below);
#pragma unroll 1
  for (unsigned share = 64; share > 0 && level + 1 < skipping.levels; share /= 4, ++level) {
    const int count = nodes_at(launch, level);
    const int node = blockIdx.x % runs * share + threadIdx.x;
    if (threadIdx.x < share && 4 * node < count) {
      Box box = children[4 * node];
      for (int child = 4 * node + 1; child < min(count, 4 * node + 4); ++child)
        for_each_boxed(box, children[child], Widen());
      children[count + node] = box;
    }
    children += count;
    __syncthreads();
  }
}
