// What the schedules that sort do alike with points. It follows the formula's routines.

// Number `k` of a sequence that spreads evenly below `count`.
DEVICE i64 scattered(unsigned k, i64 count, unsigned step = 0x9e3779b9) {
  return i64(static_cast<unsigned long long>(k * step + 0x80000000u) * count >> 32);
}

// Calls visit(task, batch, tile) for the block's share of the `tiles` of each batch element.
template <typename Visit>
DEVICE void for_each_tile(const Launch& launch, i64 batches, i64 tiles, Visit visit) {
#pragma unroll 1
  for (i64 number = blockIdx.x; number < batches * tiles; number += gridDim.x) {
    const i64 batch = batches == 1 ? 0 : number / tiles;
    visit(make_task(launch, batch), batch, number - batch * tiles);
  }
}

// Hoists a row, on side 0, or a column, and hands it to the schedule's own `coordinates_of`.
template <typename... Results>
DEVICE void locate(const Task& task, const Parameters& parameters, int side, i64 position,
                   Results... results) {
  if (side == 0) {
    Row row;
    row.position = position;
    hoist_row(task, parameters, row);
    coordinates_of(parameters, row, results...);
  } else {
    Column column;
    hoist_column(task, parameters, &column, &position);
    coordinates_of(parameters, column, results...);
  }
}

// Among the values of the block's COUNT threads, none of which is NaN. A barrier must follow
// before it is called again.
template <int COUNT, typename Value>
DEVICE int rank_in_block(Value own) {
  __shared__ Value values[COUNT];
  values[threadIdx.x] = own;
  __syncthreads();
  int below = 0;
  for (unsigned k = 0; k < COUNT; ++k)
    below += values[k] < own || (values[k] == own && k < threadIdx.x);
  return below;
}
