// Outer contractions: a sum over the columns, for each component. A task computes one slice of the
// components of one of them, and a quad shares out that slice as it does a tile's columns.

constexpr int TOTALS = WIDTH / 2;
constexpr bool MAY_MULTIPLY = MULTIPLIES_OUTER && HAS_TENSOR_CORES;
// Without tensor cores the totals are seldom touched, and stay in local memory.
constexpr int TOTALS_UNROLLED = MAY_MULTIPLY ? TOTALS : 2;

// For loops that index an array: a copy in local memory, so that the original stays in registers.
// NVRTC would let a bare array share its place with one that belongs in registers.
template <typename T>
struct InMemory {
  T copy;
};

struct Weights {
  Real of[MOST_WEIGHTS][PAIRS];  // the first is the one that is multiplied, or exponentiated
};

struct Slice {
  int outer = 0;
  int first = 0;  // component
  int distance = -1;
  int radii = 0;                // in the header
  int count = 0;                // of the outer contraction's slices
  const char* limbs = nullptr;  // null if it is summed directly

  template <int NUMBER = 0>
  DEVICE void find(const Packed& packed, int number, bool may_multiply) {
    if constexpr (NUMBER < OUTERS) {
      using C = Outer<NUMBER>;
      if (NUMBER + 1 < OUTERS && number >= C::SLICES)
        return find<NUMBER + 1>(packed, number - C::SLICES, may_multiply);
      outer = NUMBER;
      first = number * SLICE;
      distance = C::DISTANCE;
      radii = C::RADII;
      count = C::SLICES;
      if (IS_MULTIPLIED<C> && may_multiply)
        limbs = packed.of_columns<char>(C::COLUMN_LIMBS) + number * SLICE_BYTES;
    }
  }

  DEVICE bool is_multiplied() const { return MAY_MULTIPLY && limbs != nullptr; }

  template <int NUMBER = 0>
  DEVICE void keep_weights(const Operands& operands, Weights& weights, int pair) const {
    if constexpr (NUMBER < OUTERS) {
      using C = Outer<NUMBER>;
#pragma unroll
      for (int k = 0; k < C::WEIGHTS; ++k) {
        if (NUMBER == 0 || outer == NUMBER)
          weights.of[k][pair] = operands.weights[C::FIRST_WEIGHT + C::WEIGHTS - 1 - k];
      }
      keep_weights<NUMBER + 1>(operands, weights, pair);
    }
  }
};

// Since they were last saved.
struct Sums {
  Real totals[TOTALS];
  Real multiplied_weight[2];
  Real slack[2] = {};  // see spend_slack
  Real shift[2] = {-LARGEST_REAL, -LARGEST_REAL};
  Real saved_shift[2];
  Real maximum[2] = {-INFINITE, -INFINITE};

  DEVICE void clear() {
#pragma unroll TOTALS_UNROLLED
    for (int k = 0; k < TOTALS; ++k) totals[k] = 0;
#pragma unroll
    for (int r = 0; r < 2; ++r) {
      multiplied_weight[r] = 0;
      saved_shift[r] = shift[r];
    }
  }
};

// As in the reducer, the shift is always finite and follows the maximum only when terms grow large.
DEVICE void exponentiate(const Task& task, Sums& sums, Real (&exponents)[PAIRS]) {
  constexpr Real LARGEST_EXPONENT = 2;
#pragma unroll
  for (int pair = 0; pair < PAIRS; ++pair)
    sums.maximum[row_of_pair(pair)] = fmax(sums.maximum[row_of_pair(pair)], exponents[pair]);
  if (in_any_lane(sums.maximum[0] - sums.shift[0] > LARGEST_EXPONENT ||
                  sums.maximum[1] - sums.shift[1] > LARGEST_EXPONENT)) {
    Real factors[2];
#pragma unroll
    for (int r = 0; r < 2; ++r) {
      const Real shift = fmax(sums.shift[r], fmin(largest_in_quad(sums.maximum[r]), LARGEST_REAL));
      factors[r] = exp(sums.shift[r] - shift);
      sums.shift[r] = shift;
      sums.multiplied_weight[r] *= factors[r];
      sums.slack[r] *= factors[r];
    }
#pragma unroll TOTALS_UNROLLED
    for (int k = 0; k < TOTALS; ++k)
      sums.totals[k] *= row_of_pair(k) == 0 ? factors[0] : factors[1];
  }
#pragma unroll
  for (int pair = 0; pair < PAIRS; ++pair) {
    Operands operands;
    operands.total = exponents[pair] - sums.shift[row_of_pair(pair)];
    exponential(task, operands);
    exponents[pair] = operands.total;
  }
}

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

template <typename Float>
DEVICE void multiply_weights(Pipeline& pipeline, const Float (&weights)[PAIRS],
                             Float (&totals)[TOTALS]) {
  // In float32 the weights are magnified, so that no limb of a tiny one underflows, and each tile
  // starts from 0, since tensor cores round towards zero.
  constexpr bool IS_FULL = WEIGHT_LIMBS == 3;
  constexpr float MAGNIFIER = IS_FULL ? 0x1p24f : 1;
  unsigned left[WEIGHT_LIMBS][COLUMNS / 16][4];
#pragma unroll
  for (int k = 0; k < PAIRS / 2; ++k) {
    float low = weights[2 * k] * MAGNIFIER;
    float high = weights[2 * k + 1] * MAGNIFIER;
#pragma unroll
    for (int limb = 0; limb < WEIGHT_LIMBS; ++limb)
      left[limb][k / 4][k % 4] = take_limb<true>(low, high);
  }

  float fresh[TOTALS];
  float(&sums)[TOTALS] = IS_FULL ? fresh : totals;
  const unsigned right = matrix_at(pipeline.take_slice());
  if constexpr (IS_FULL) {
    begin_products(left);
  } else {
    begin_products(left, totals);
  }
  bool adds = !IS_FULL;
#pragma unroll
  for (int smallness = WEIGHT_LIMBS - 1; smallness >= 0; --smallness) {
#pragma unroll
    for (int limb = 0; limb < VALUE_LIMBS; ++limb) {
#pragma unroll
      for (int step = 0; step < COLUMNS / 16; ++step) {
        if (limb > smallness) continue;
        multiply<true>(sums, left[smallness - limb][step], right,
                       (limb * COLUMNS + step * 16) * WIDTH * 2, adds);
        adds = true;
      }
    }
  }
  end_products();
  if (!JOINS_LOADS) pipeline.request();
  await_products(sums);
  pipeline.release();
#pragma unroll
  for (int k = 0; k < TOTALS && IS_FULL; ++k) totals[k] = fmaf(fresh[k], 1 / MAGNIFIER, totals[k]);
}

template <bool MULTIPLIES = MAY_MULTIPLY>
DEVICE void contract_outer(const Tile& tile, const Slice& slice, const Products& products,
                           Weights& weights, Sums& sums) {
  if constexpr (SHIFTS) exponentiate(tile.task, sums, weights.of[0]);
  Mask direct = 0;
#pragma unroll
  for (int k = 0; k < INNERS && MULTIPLIES; ++k) {
    if constexpr (LOCAL_CENTRES == 0) {
      direct = slice.distance == k ? products.cancelled[k] : direct;
    } else if (slice.distance == k && slice.is_multiplied()) {
      const char* const radii = tile.pipeline.shared_header() + slice.radii * COLUMNS;
      direct = spend_slack(reinterpret_cast<const float*>(radii), products.of[k], weights.of[0],
                           sums.slack);
    }
  }
  if (!slice.is_multiplied()) direct = tile.cursor.counted(tile.task.launch, tile.rows);
  if (in_any_lane(direct != 0)) add_directly(tile, slice, weights, direct, sums);
  if constexpr (MULTIPLIES) {
    if (!slice.is_multiplied()) return;
    if (LOCAL_CENTRES == 0 && slice.distance >= 0) {
      Real of_tile[2] = {};
#pragma unroll
      for (int pair = 0; pair < PAIRS; ++pair) of_tile[row_of_pair(pair)] += weights.of[0][pair];
#pragma unroll
      for (int r = 0; r < 2; ++r) sums.multiplied_weight[r] += of_tile[r];
    }
    multiply_weights(tile.pipeline, weights.of[0], sums.totals);
  }
}

// Where a row's unfinished state goes.
struct Destination {
  i64 place;
  bool exists;  // false for the rows that fill up a tile
};

// Adds the sums to the saved state. Returns whether they were all finite.
template <int NUMBER = 0>
DEVICE bool save_sums(const Tile& tile, const Parameters& parameters, const Slice& slice,
                      const Sums& sums, const Real (&totals)[TOTALS], int r,
                      Destination destination, int columns, bool is_first) {
  bool are_finite = true;
  if constexpr (NUMBER < OUTERS) {
    using C = Outer<NUMBER>;
    if (NUMBER + 1 < OUTERS && slice.outer != NUMBER)
      return save_sums<NUMBER + 1>(tile, parameters, slice, sums, totals, r, destination, columns,
                                   is_first);
    const Task& task = tile.task;
    const Real shift = r == 0 ? sums.shift[0] : sums.shift[1];
    const Real rescaling =
        SHIFTS ? exp((r == 0 ? sums.saved_shift[0] : sums.saved_shift[1]) - shift) : 1;
    const Real weight =
        sum_over_quad(r == 0 ? sums.multiplied_weight[0] : sums.multiplied_weight[1]);
    const Real maximum = largest_in_quad(r == 0 ? sums.maximum[0] : sums.maximum[1]);
    Real of_centres[LOCAL_CENTRES > 0 ? LOCAL_CENTRES : 1];
#pragma unroll
    for (int k = 0; k < LOCAL_CENTRES; ++k) {
      of_centres[k] =
          __shfl_sync(~0u, totals[pair_at(r, SLICE / 4 + k / 8 * 2 + k % 2)], k % 8 / 2, 4);
    }
    if (!destination.exists) return true;
    if (slice.first == 0 && lane_in_quad() == 0) {
      if (C::SHIFT >= 0) saved<Real>(task, C::SHIFT, 0, destination.place) = shift;
      if (C::MAXIMUM >= 0) saved<Real>(task, C::MAXIMUM, 0, destination.place) = maximum;
      if (C::COUNT >= 0) saved<i64>(task, C::COUNT, 0, destination.place) = columns;
    }
    Point<true> row(task, parameters, r == 0 ? tile.rows[0] : tile.rows[1]);
#pragma unroll 2
    for (int own = 0; own < SLICE / 4; ++own) {
      const int component = slice.first + column_of_pair(pair_at(0, own));
      if (component >= C::LENGTH) break;
      Real total = totals[pair_at(r, own)];
      if constexpr (IS_MULTIPLIED<C> && C::FORM == DIFFERENCE) {
        if (slice.is_multiplied() && LOCAL_CENTRES == 0)
          total = fmaf(-weight, row.centred<C>(tile.packed, component), total);
        if (slice.is_multiplied() && LOCAL_CENTRES > 0) {
          const Coordinate own = row.coordinate<C>(component);
          const float* const centres = local_centres<Inner<C::DISTANCE>>(tile.packed, component);
#pragma unroll
          for (int k = 0; k < LOCAL_CENTRES; ++k)
            total = fmaf(-of_centres[k], own.from(centres[k]), total);
        }
      }
      are_finite &= isfinite(total);
      Real& state = saved<Real>(task, C::TOTALS, component, destination.place);
      state = is_first ? total : fma(state, rescaling, total);
    }
  }
  return are_finite;
}
