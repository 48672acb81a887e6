// The reduction of a contracting program. For each tile of pairs it computes the inner
// contractions, applies `update` to them in registers, and gives the resulting weights to an outer
// contraction.

#define NO_WEIGHT (SHIFTS ? -INFINITE : 0)

// What a thread's formula works on.
struct Formula {
  const Task (&tasks)[2];
  const Parameters& parameters;
  Row (&rows)[2];
  const Slice (&slices)[FUSED];
};

// Computes directly the products that the formula is about to cancel.
template <int NUMBER = 0>
DEVICE void clear_products(const Formula& formula, const Tile& tile, Products& products) {
  if constexpr (NUMBER < INNERS) {
    using C = Inner<NUMBER>;
    if constexpr (IS_MULTIPLIED<C> && C::NEEDS_CLEARANCE) {
      const Column* const columns = tile.pipeline.columns(tile.packed, tile.cursor.tile());
      const auto cancels = [&](int pair) {
        const int r = row_of_pair(pair);
        const i64 position = min(i64(tile.cursor.tile() * COLUMNS + column_of_pair(pair)),
                                 tile.task.launch.columns - 1);
        Operands operands;
        operands.total = products.of[NUMBER][pair];
        C::clearance(formula.tasks[r], formula.parameters, formula.rows[r],
                     columns + column_of_pair(pair), &position, operands);
        return operands.total < 0;
      };
      bool any_cancels = false;
#pragma unroll
      for (int pair = 0; pair < PAIRS; ++pair) any_cancels |= cancels(pair);
      if (in_any_lane(any_cancels)) {
        Mask cancelled = 0;
#pragma unroll
        for (int pair = 0; pair < PAIRS; ++pair) {
          if (cancels(pair)) cancelled |= Mask(1) << pair;
        }
        recompute_singly<C>(tile, cancelled, products.of[NUMBER]);
      }
    }
    clear_products<NUMBER + 1>(formula, tile, products);
  }
}

// COUNT of the thread's columns, from its column number `own`.
template <int COUNT, bool SPECULATES>
DEVICE void update_columns(const Formula& formula, const Tile& tile, Guard<SPECULATES>& guard,
                           int own, const Real (&products)[INNERS_OR_ONE][PAIRS],
                           Weights (&weights)[FUSED], unsigned rows = 3) {
  Column columns[COUNT];
  i64 positions[COUNT];
#pragma unroll
  for (int k = 0; k < COUNT; ++k) {
    const int in_tile = column_of_pair(pair_at(0, own + k));
    columns[k] = tile.pipeline.columns(tile.packed, tile.cursor.tile())[in_tile];
    positions[k] = unsigned(tile.cursor.tile() * COLUMNS + in_tile);
  }
#pragma unroll
  for (int r = 0; r < 2; ++r) {
    if ((rows >> r & 1) == 0) continue;
    Operands operands;
#pragma unroll
    for (int k = 0; k < COUNT * INNERS; ++k)
      operands.products[k % COUNT][k / COUNT] = products[k / COUNT][pair_at(r, own + k % COUNT)];
    if constexpr (COUNT > 1) {
      update_group(formula.tasks[r], guard, formula.parameters, formula.rows[r], columns, positions,
                   operands);
    } else {
      update(formula.tasks[r], guard, formula.parameters, formula.rows[r], columns, positions,
             operands);
#pragma unroll
      for (int k = 0; k < FUSED; ++k)
        formula.slices[k].keep_weights(operands, weights[k], pair_at(r, own));
    }
  }
}

// A branch around each exponential in float64 would leave them one after the other. So they go
// without, and this returns false, with nothing changed, if an argument needed it.
DEVICE bool update_unrolled(const Formula& formula, const Tile& tile, const Products& products,
                            bool is_whole, Weights (&weights)[FUSED]) {
  Guard<SPECULATES_TILE> guard;
  const Row before[2] = {formula.rows[0], formula.rows[1]};
#pragma unroll
  for (int own = 0; own < COLUMNS / 4; own += GROUP)
    update_columns<GROUP>(formula, tile, guard, own, products.of, weights);
  if (SPECULATES_TILE && in_any_lane(guard.has_failed())) {
    formula.rows[0] = before[0];
    formula.rows[1] = before[1];
    return false;
  }
  if (ONLY_WEIGHS && !is_whole) {
    const Mask counted = tile.cursor.counted(tile.task.launch, tile.rows);
#pragma unroll
    for (int k = 0; k < FUSED * PAIRS; ++k) {
      if ((counted >> k % PAIRS & 1) == 0) weights[k / PAIRS].of[0][k % PAIRS] = NO_WEIGHT;
    }
  }
  return true;
}

DEVICE void update_tile(const Formula& formula, const Tile& tile, const Products& products,
                        Weights (&weights)[FUSED]) {
  const bool is_whole = tile.cursor.is_whole(tile.task.launch, tile.rows[0]);
  if (UNROLLS_TILE && (ONLY_WEIGHS || is_whole)) {
    if (update_unrolled(formula, tile, products, is_whole, weights)) return;
  }
  InMemory<Real[INNERS_OR_ONE][PAIRS]> indexed;
  auto& products_in_memory = indexed.copy;
  Weights in_memory[FUSED];
  Guard<false> safe;
#pragma unroll
  for (int k = 0; k < INNERS * PAIRS; ++k)
    products_in_memory[k / PAIRS][k % PAIRS] = products.of[k / PAIRS][k % PAIRS];
#pragma unroll 1
  for (int own = 0; own < COLUMNS / 4; ++own) {
    const unsigned rows = tile.cursor.meeting(tile.task.launch, tile.rows, own);
    if (OUTERS > 0 && rows != 3) {
#pragma unroll
      for (int k = 0; k < 2 * FUSED; ++k) in_memory[k / 2].of[0][pair_at(k % 2, own)] = NO_WEIGHT;
    }
    if (rows != 0) update_columns<1>(formula, tile, safe, own, products_in_memory, in_memory, rows);
  }
  __syncwarp();
#pragma unroll
  for (int k = 0; k < FUSED * MOST_WEIGHTS * PAIRS && OUTERS > 0; ++k) {
    const int fused = k / PAIRS / MOST_WEIGHTS, weight = k / PAIRS % MOST_WEIGHTS;
    weights[fused].of[weight][k % PAIRS] = in_memory[fused].of[weight][k % PAIRS];
  }
}

// Returns whether the multiplied sums, if there are any, were finite.
DEVICE bool reduce_part(const Task& task, const Packed& packed, const RowBlock& block, i64 split,
                        int slice_number, Choice choice, bool may_multiply, Turn& turn) {
  // A lane adds 256 terms at most before they join the total, and an outer contraction 64 tiles,
  // or 1,024 if its weights are rounded to 8 bits anyway.
  constexpr int TILES_IN_A_BLOCK = 1024 / COLUMNS;
  constexpr int BLOCKS_BETWEEN_SAVES = MULTIPLIES_OUTER && WEIGHT_LIMBS == 1 ? 64 : 4;
  const Launch& launch = task.launch;
  const Task tasks[2] = {task_for_row(task, 0), task_for_row(task, 1)};
  Parameters parameters;
  hoist_parameters(tasks[0], parameters);

  const int first_row = int(block.row_begin) + threadIdx.x / 32 * 16 + threadIdx.x % 32 / 4;
  const int last_row = int(block.row_end) - 1;
  const int row_numbers[2] = {min(first_row, last_row), min(first_row + 8, last_row)};
  // Without an outer contraction, each lane of a quad makes a part of its own.
  const i64 part = OUTERS > 0 ? split : 4 * split + lane_in_quad();
  const auto destination = [&](int r) {
    const int row = first_row + 8 * r;
    return Destination{
        part * launch.folds * launch.elements + task.destination + row * launch.destination.row,
        row <= last_row};
  };
  Row rows[2];
#pragma unroll
  for (int r = 0; r < 2; ++r) {
    rows[r].position = row_numbers[r];
    hoist_row(tasks[r], parameters, rows[r]);
    start(tasks[r], rows[r]);
  }
  InnerRows<> inner_rows;
  inner_rows.read(packed, row_numbers, choice);
  Slice slices[FUSED];
  Sums sums[FUSED];
#pragma unroll
  for (int k = 0; k < FUSED; ++k) {
    slices[k].find(packed, FUSED > 1 ? k : slice_number, may_multiply);
    sums[k].clear();
  }

  i64 begin, end;
  find_share<COLUMNS>(launch, block, split, begin, end);
  Cursor cursor(launch, block, begin, end);
  const int columns = cursor.left;
  Pipeline pipeline{
      launch, {packed, cursor, slices[0].limbs, slices[0].count, choice.has_third_limb}, turn};
  pipeline.open();
  const Tile tile{tasks[0], packed, pipeline, cursor, row_numbers};
  bool are_finite = true;
#pragma unroll 1
  for (int blocks = 1; blocks == 1 || !cursor.is_done(); ++blocks) {
#pragma unroll 1
    for (int tiles = 0; tiles < TILES_IN_A_BLOCK && !cursor.is_done(); ++tiles) {
      Products products;
      Weights weights[FUSED];
      inner_rows.contract(tile, products);
      clear_products({tasks, parameters, rows, slices}, tile, products);
      update_tile({tasks, parameters, rows, slices}, tile, products, weights);
      if constexpr (OUTERS > 0) contract_outer(tile, slices, products, weights, sums);
      pipeline.leave_tile();
      cursor.advance(launch);
    }
#pragma unroll
    for (int r = 0; r < 2; ++r) close_tile(tasks[r], rows[r]);
    if (OUTERS == 0 || (blocks % BLOCKS_BETWEEN_SAVES != 0 && !cursor.is_done())) continue;
#pragma unroll
    for (int fused = 0; fused < FUSED; ++fused) {
      InMemory<Real[TOTALS]> indexed;
      auto& totals = indexed.copy;
#pragma unroll TOTALS_UNROLLED
      for (int k = 0; k < TOTALS; ++k) totals[k] = sums[fused].totals[k];
#pragma unroll 1
      for (int r = 0; r < 2; ++r) {
        are_finite &= save_sums({task_for_row(task, r), packed, pipeline, cursor, row_numbers},
                                parameters, slices[fused], sums[fused], totals, r, destination(r),
                                columns, blocks <= BLOCKS_BETWEEN_SAVES);
        __syncwarp();
      }
      sums[fused].clear();
    }
  }

#pragma unroll
  for (int r = 0; r < 2; ++r) {
    if (OUTERS > 0) gather_quad(tasks[r], rows[r]);
    if (destination(r).exists && (OUTERS == 0 || (slice_number == 0 && lane_in_quad() == 0)))
      save(tasks[r], rows[r], destination(r).place);
  }
  inner_rows.hold(launch);
  __syncwarp();
  pipeline.close();
  return !in_any_lane(!are_finite) || !slices[0].is_multiplied();
}

// Neighbouring blocks take different rows over the same columns, which they then find in the cache.
// Rows that are read for every tile must stay there too, so then the blocks share those.
extern "C" __global__ void __launch_bounds__(THREADS, LEAST_BLOCKS)
    kernfold_reduce(const BatchGroup batch_group) {
  constexpr int ROWS = THREADS / 2;
  const Launch& launch = batch_group.launch;
  if (is_shut(launch)) return;
  make_barriers();
  Turn turn;
#pragma unroll 1
  for (i64 number = launch.first_task + blockIdx.x; number < launch.tasks; number += gridDim.x) {
    i64 batch = number / SLICES;
    i64 split = REREADS_ROWS ? take_digit(batch, launch.splits) : 0;
    const i64 row_tile = take_digit(batch, launch.row_runs);
    if (!REREADS_ROWS) split = take_digit(batch, launch.splits);
    const Choice choice(batch_group, batch);
    if (!choice.is_for_this_source) continue;
    const RowBlock block =
        launch.blocks != nullptr
            ? launch.blocks[row_tile]
            : RowBlock{row_tile * ROWS, min(launch.rows, (row_tile + 1) * ROWS), 0, 0};
    if (block.row_begin == block.row_end) continue;
    const Task task = make_task(launch, batch_group.first_batch + batch);
    // Limbs turn an infinity into NaN, and spread a NaN to pairs that are left out. So sums that
    // are not finite are computed again, directly.
#pragma unroll 1
    for (bool may_multiply = true;; may_multiply = false) {
      const bool is_right = reduce_part(task, Packed(batch_group, batch), block, split,
                                        number % SLICES, choice, may_multiply, turn);
      if (!MAY_MULTIPLY || __syncthreads_and(is_right)) break;
    }
  }
}
