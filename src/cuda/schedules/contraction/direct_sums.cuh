// The terms of an outer contraction that tensor cores do not add.

// Eight components, over those of the thread's pairs that are `chosen`.
template <typename C>
DEVICE void add_eight(const Tile& tile, const Weights& weights, Mask chosen, int first,
                      Real (&sums)[2][8]) {
  constexpr int UNROLLED = IS_MULTIPLIED<C> ? 1 : 4;
  const Packed& packed = tile.packed;
  const int groups[2] = {min(first / 4, (C::LENGTH - 1) / 4),
                         min(first / 4 + 1, (C::LENGTH - 1) / 4)};
  PlainCopy<C::ROW_OPERANDS> rows[2][2];
#pragma unroll
  for (int k = 0; k < 4; ++k)
    rows[k / 2][k % 2].read(packed.of_rows<Four>(C::ROW_COPY), packed.rows, groups[k % 2],
                            tile.rows[k / 2]);
#pragma unroll UNROLLED
  for (int own = 0; own < COLUMNS / 4; ++own) {
    if (IS_MULTIPLIED<C> && (chosen >> pair_at(0, own) & 5) == 0) continue;
    PlainCopy<C::COLUMN_OPERANDS> column[2];
#pragma unroll
    for (int k = 0; k < 2; ++k) {
      column[k].read(packed.of_columns<Four>(C::COLUMN_COPY), packed.columns, groups[k],
                     tile.cursor.tile() * COLUMNS + column_of_pair(pair_at(0, own)));
    }
#pragma unroll
    for (int r = 0; r < 2; ++r) {
      const int pair = pair_at(r, own);
      Operands operands;
#pragma unroll
      for (int k = 0; k < C::WEIGHTS; ++k)
        operands.weights[C::WEIGHTS - 1 - k] = weights.of[k][pair];
      if (C::IS_MASKED && weights.of[0][pair] == 0 && signbit(weights.of[0][pair])) continue;
      if ((chosen >> pair & 1) == 0) continue;
#pragma unroll
      for (int k = 0; k < 8; ++k) {
        rows[r][k / 4].give(k % 4, operands.of_row);
        column[k / 4].give(k % 4, operands.of_column);
        operands.total = sums[r][k];
        C::add_term(tile.task, operands);
        sums[r][k] = operands.total;
      }
    }
  }
}

template <int NUMBER = 0>
DEVICE void sum_directly(const Tile& tile, const Slice& slice, const Weights& weights, Mask chosen,
                         Real (&totals)[TOTALS]) {
  if constexpr (NUMBER < OUTERS) {
    using C = Outer<NUMBER>;
    if (NUMBER + 1 < OUTERS && slice.outer != NUMBER)
      return sum_directly<NUMBER + 1>(tile, slice, weights, chosen, totals);
#pragma unroll 1
    for (int done = 0; done < SLICE && slice.first + done < C::LENGTH; done += 8) {
      Real sums[2][8] = {};
      add_eight<C>(tile, weights, chosen, slice.first + done, sums);
#pragma unroll
      for (int k = 0; k < 4; ++k) {
        // Each exchange halves the components that a lane is left with.
        const Real* const all = sums[k / 2] + k % 2;
        const bool is_upper = lane_in_quad() >= 2;
        const bool is_odd = lane_in_quad() % 2 == 1;
        const Real even =
            (is_upper ? all[4] : all[0]) + __shfl_xor_sync(~0u, is_upper ? all[0] : all[4], 2);
        const Real odd =
            (is_upper ? all[6] : all[2]) + __shfl_xor_sync(~0u, is_upper ? all[2] : all[6], 2);
        totals[done / 2 + k] +=
            (is_odd ? odd : even) + __shfl_xor_sync(~0u, is_odd ? even : odd, 1);
      }
    }
  }
}

// For differences that are few and scattered. A quad takes its pairs one by one, and each lane adds
// its own components, with all their loads under way at once.
template <typename C>
DEVICE void add_singly(const Tile& tile, const Slice& slice, const Real (&weights)[PAIRS],
                       Mask chosen, int r, Real (&totals)[TOTALS]) {
  const Packed& packed = tile.packed;
  Real sums[SLICE / 4] = {};
  Mask left = chosen & Mask(0x33333333) << 2 * r;
#pragma unroll 1
  for (unsigned lanes; (lanes = __ballot_sync(~0u, left != 0)) != 0;) {
    const unsigned in_quad = lanes >> (threadIdx.x & 28) & 15;
    const int giver = max(__ffs(in_quad) - 1, 0), own = max(__ffsll(left) - 1, 0);
    Real weight = 0;
#pragma unroll
    for (int k = 0; k < COLUMNS / 4; ++k)
      weight = pair_at(r, k) == own ? weights[pair_at(r, k)] : weight;
    Operands operands;
    operands.weights[0] = weight = __shfl_sync(~0u, weight, giver, 4);
    const int column =
        tile.cursor.tile() * COLUMNS + __shfl_sync(~0u, column_of_pair(own), giver, 4);
    if (lane_in_quad() == giver) left &= left - 1;
    const bool counts = in_quad != 0 && !(C::IS_MASKED && weight == 0 && signbit(weight));
#pragma unroll
    for (int k = 0; k < SLICE / 4; k += 2) {
      const int group = min((slice.first + column_of_pair(pair_at(0, k))) / 4, (C::LENGTH - 1) / 4);
      PlainCopy<C::ROW_OPERANDS> of_row;
      PlainCopy<C::COLUMN_OPERANDS> of_column;
      of_row.read_half(packed.of_rows<Four>(C::ROW_COPY), packed.rows, group, tile.rows[r]);
      of_column.read_half(packed.of_columns<Four>(C::COLUMN_COPY), packed.columns, group, column);
#pragma unroll
      for (int e = 0; e < 2; ++e) {
        of_row.give(e, operands.of_row);
        of_column.give(e, operands.of_column);
        operands.total = sums[k + e];
        C::add_term(tile.task, operands);
        sums[k + e] = counts ? operands.total : sums[k + e];
      }
    }
  }
#pragma unroll
  for (int k = 0; k < SLICE / 4; ++k) totals[pair_at(r, k)] += sums[k];
}

// Returns whether it did.
template <int NUMBER = 0>
DEVICE bool add_if_few(const Tile& tile, const Slice& slice, Weights& weights, Mask chosen,
                       Sums& sums) {
  constexpr int MOST_IN_A_QUAD = 8;
  if constexpr (NUMBER < OUTERS) {
    using C = Outer<NUMBER>;
    if (NUMBER + 1 < OUTERS && slice.outer != NUMBER)
      return add_if_few<NUMBER + 1>(tile, slice, weights, chosen, sums);
    if constexpr (IS_MULTIPLIED<C> && C::FORM == DIFFERENCE) {
      if (!slice.is_multiplied() || in_any_lane(sum_over_quad(__popcll(chosen)) > MOST_IN_A_QUAD))
        return false;
#pragma unroll
      for (int r = 0; r < 2; ++r) add_singly<C>(tile, slice, weights.of[0], chosen, r, sums.totals);
#pragma unroll
      for (int pair = 0; pair < PAIRS; ++pair)
        weights.of[0][pair] = chosen >> pair & 1 ? 0 : weights.of[0][pair];
      return true;
    }
  }
  return false;
}

DEVICE void add_directly(const Tile& tile, const Slice& slice, Weights& weights, Mask chosen,
                         Sums& sums) {
  Weights in_memory;
#pragma unroll
  for (int k = 0; k < MOST_WEIGHTS * PAIRS; ++k)
    in_memory.of[k / PAIRS][k % PAIRS] = weights.of[k / PAIRS][k % PAIRS];
  if constexpr (MAY_MULTIPLY) {
    InMemory<Real[TOTALS]> indexed;
    auto& totals = indexed.copy;
#pragma unroll
    for (int k = 0; k < TOTALS; ++k) totals[k] = sums.totals[k];
    sum_directly(tile, slice, in_memory, chosen, totals);
#pragma unroll
    for (int k = 0; k < TOTALS; ++k) sums.totals[k] = totals[k];
#pragma unroll
    for (int pair = 0; pair < PAIRS; ++pair)
      weights.of[0][pair] = chosen >> pair & 1 ? 0 : in_memory.of[0][pair];
  } else {
    sum_directly(tile, slice, in_memory, chosen, sums.totals);
  }
}
