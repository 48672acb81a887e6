// Outer contractions: a sum over the columns, for each component. A task computes one slice of the
// components of one of them, and a quad shares out that slice as it does a tile's columns. Where
// there are two of one slice each, as for attention's keys and values, FUSED is 2, and a task
// computes both from the same inner products.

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

// Where a row's unfinished state goes.
struct Destination {
  i64 place;
  bool exists;  // false for the rows that fill up a tile
};

// The compiler would not move a load ahead of the store before it, so they come in batches.
template <typename C>
DEVICE void add_to_saved(const Task& task, const Slice& slice, const Real (&totals)[TOTALS], int r,
                         i64 place, bool is_first, Real rescaling) {
  constexpr int BATCH = 6;
  const int end = min(slice.first + SLICE, C::LENGTH);
#pragma unroll 1
  for (int first = 0; first < SLICE / 4; first += BATCH) {
    const auto component = [&](int k) {
      return slice.first + column_of_pair(pair_at(0, first + k));
    };
    Real before[BATCH] = {};
#pragma unroll
    for (int k = 0; k < BATCH; ++k) {
      if (!is_first && component(k) < end)
        before[k] = saved<Real>(task, C::TOTALS, component(k), place);
    }
#pragma unroll
    for (int k = 0; k < BATCH; ++k) {
      if (component(k) >= end) continue;
      const Real total = totals[pair_at(r, first + k)];
      saved<Real>(task, C::TOTALS, component(k), place) =
          is_first ? total : fma(before[k], rescaling, total);
    }
  }
}

// Adds the sums to the saved state. Returns whether they were all finite.
template <int NUMBER = 0>
DEVICE bool save_sums(const Tile& tile, const Parameters& parameters, const Slice& slice,
                      const Sums& sums, Real (&totals)[TOTALS], int r, Destination destination,
                      int columns, bool is_first) {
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
      totals[pair_at(r, own)] = total;
    }
    add_to_saved<C>(task, slice, totals, r, destination.place, is_first, rescaling);
  }
  return are_finite;
}
