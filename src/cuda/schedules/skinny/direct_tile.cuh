// The inner contractions of TILE points of the long side with FEW of the short one, term by term in
// the order of the scalar code.
//
// A thread holds one point of the long side. A warp reads its points a chunk of components at a
// time, coalesced, and shared memory transposes them. The next chunk is in flight meanwhile.

// direct.cpp lays out shared memory: the chunks, the totals, then the tile's columns.
constexpr int SUM_STRIDE = TILE + 1;

DEVICE Real& total_of(int inner, int few, int point) {
  return in_shared_memory<Real>(TOTALS_AT)[(inner * FEW + few) * SUM_STRIDE + point];
}

DEVICE Column* tile_columns() { return in_shared_memory<Column>(COLUMNS_AT); }

// What one load from shared memory brings.
struct alignas(16) Vector {
  static constexpr int SIZE = 16 / sizeof(Real);
  Real values[SIZE];
};

template <int NUMBER, bool ROWS_ARE_FEW>
struct Chunks {
  using C = Inner<NUMBER>;
  using Long = Point<!ROWS_ARE_FEW>;
  using Short = Point<ROWS_ARE_FEW>;
  static constexpr int LONG_OPERANDS = Long::template OPERANDS<C>;
  static constexpr int SHORT_OPERANDS = Short::template OPERANDS<C>;
  static constexpr int CHUNK = ROWS_ARE_FEW ? C::COLUMN_CHUNK : C::ROW_CHUNK;
  static constexpr int STRIDE = CHUNK + Vector::SIZE;  // which avoids bank conflicts
  static constexpr int POINTS_IN_A_LOAD = 32 / CHUNK;
  static constexpr int SHORT_LOADS = (FEW * CHUNK + TILE - 1) / TILE;

  Real of_long[CHUNK][LONG_OPERANDS];
  Real of_short[SHORT_LOADS][SHORT_OPERANDS];
  Real sums[FEW / 2][2] = {};  // of the block of terms so far

  static DEVICE Real* long_chunk(int operand, int point) {
    return in_shared_memory<Real>(0) + (operand * TILE + point) * STRIDE;
  }
  static DEVICE Real* short_chunk(int operand, int point) {
    return long_chunk(LONG_OPERANDS, 0) + (operand * FEW + point) * CHUNK;
  }
  static DEVICE int long_lane(int load) { return load * POINTS_IN_A_LOAD + own_lane() / CHUNK; }
  static DEVICE int short_point(int load) { return (load * TILE + threadIdx.x) / CHUNK; }

  DEVICE void read(const Task& task, const Parameters& parameters, Long& own, Short& few,
                   int first) {
    const int component = first + threadIdx.x % CHUNK;
#pragma unroll
    for (int load = 0; load < CHUNK; ++load)
      read_operands<C>(task, parameters, own, long_lane(load), component, of_long[load]);
#pragma unroll
    for (int load = 0; load < SHORT_LOADS; ++load)
      read_operands<C>(task, parameters, few, short_point(load) % FEW, component, of_short[load]);
  }

  DEVICE void stage() const {
    const int component = threadIdx.x % CHUNK;
    __syncthreads();
#pragma unroll
    for (int k = 0; k < CHUNK * LONG_OPERANDS; ++k) {
      long_chunk(k / CHUNK, threadIdx.x / 32 * 32 + long_lane(k % CHUNK))[component] =
          of_long[k % CHUNK][k / CHUNK];
    }
#pragma unroll
    for (int k = 0; k < SHORT_LOADS * SHORT_OPERANDS; ++k) {
      const int point = short_point(k % SHORT_LOADS);
      if (point < FEW)
        short_chunk(k / SHORT_LOADS, point)[component] = of_short[k % SHORT_LOADS][k / SHORT_LOADS];
    }
    __syncthreads();
  }

  // The first TERMS of the staged chunk. Loads from shared memory set the pace, so two warps pool
  // their points, and each takes every other one of the few.
  template <int TERMS>
  DEVICE void add(const Task& task, int first, int count) {
    // Half a chunk of two points fits in registers.
    constexpr int HALF = CHUNK > Vector::SIZE ? CHUNK / 2 : CHUNK;
#pragma unroll 1
    for (int begin = 0; begin + HALF <= TERMS; begin += HALF) add_terms<HALF>(task, begin, count);
    if constexpr (TERMS % HALF > 0) add_terms<TERMS % HALF>(task, TERMS / HALF * HALF, count);
    if ((first + CHUNK) % TERMS_IN_A_BLOCK != 0 && first + CHUNK < C::LENGTH) return;
#pragma unroll
    for (int k = 0; k < FEW; ++k) {
      if (pooled_few(k / 2) >= count) break;
      Real& total = total_of(NUMBER, pooled_few(k / 2), pooled_point(k % 2));
      total = (first < TERMS_IN_A_BLOCK ? 0 : total) + sums[k / 2][k % 2];
      sums[k / 2][k % 2] = 0;
    }
  }

  static DEVICE int pooled_few(int own) { return 2 * own + threadIdx.x / 32 % 2; }
  static DEVICE int pooled_point(int n) { return threadIdx.x / 64 * 64 + 32 * n + own_lane(); }

  template <int TERMS>
  DEVICE void add_terms(const Task& task, int begin, int count) {
    constexpr int VECTORS = (TERMS + Vector::SIZE - 1) / Vector::SIZE;
    Vector own[2][LONG_OPERANDS][VECTORS];
#pragma unroll
    for (int k = 0; k < 2 * LONG_OPERANDS * VECTORS; ++k) {
      const int n = k % 2, operand = k / 2 / VECTORS, vector = k / 2 % VECTORS;
      own[n][operand][vector] =
          reinterpret_cast<const Vector*>(long_chunk(operand, pooled_point(n)) + begin)[vector];
    }
#pragma unroll
    for (int pooled = 0; pooled < FEW / 2; ++pooled) {
      const int few = pooled_few(pooled);
      if (few >= count) break;
      Operands operands[2];
#pragma unroll
      for (int n = 0; n < 2; ++n) operands[n].total = sums[pooled][n];
#pragma unroll
      for (int vector = 0; vector < VECTORS; ++vector) {
        Vector other[SHORT_OPERANDS];
#pragma unroll
        for (int k = 0; k < SHORT_OPERANDS; ++k)
          other[k] = reinterpret_cast<const Vector*>(short_chunk(k, few) + begin)[vector];
#pragma unroll
        for (int step = 0; step < 2 * Vector::SIZE; ++step) {
          const int n = step % 2, term = step / 2;
          if (vector * Vector::SIZE + term >= TERMS) break;
#pragma unroll
          for (int k = 0; k < LONG_OPERANDS; ++k)
            Long::side(operands[n])[k] = own[n][k][vector].values[term];
#pragma unroll
          for (int k = 0; k < SHORT_OPERANDS; ++k)
            Short::side(operands[n])[k] = other[k].values[term];
          C::add_term(task, operands[n]);
        }
      }
#pragma unroll
      for (int n = 0; n < 2; ++n) sums[pooled][n] = operands[n].total;
    }
  }
};

// Lane k of each warp holds point k of the few, of which the first `count` matter. The totals
// are written after a barrier, and need another before they are read.
template <bool ROWS_ARE_FEW, int NUMBER = 0>
DEVICE void contract_tile(const Task& task, const Parameters& parameters, Point<!ROWS_ARE_FEW>& own,
                          Point<ROWS_ARE_FEW>& few, int count) {
  if constexpr (NUMBER < INNERS) {
    using Staged = Chunks<NUMBER, ROWS_ARE_FEW>;
    constexpr int LENGTH = Inner<NUMBER>::LENGTH, CHUNK = Staged::CHUNK;
    Staged chunks;
    chunks.read(task, parameters, own, few, 0);
#pragma unroll 1
    for (int first = 0; first < LENGTH; first += CHUNK) {
      chunks.stage();
      if (first + CHUNK < LENGTH) chunks.read(task, parameters, own, few, first + CHUNK);
      if (LENGTH % CHUNK == 0 || first + CHUNK <= LENGTH) {
        chunks.template add<CHUNK>(task, first, count);
      } else if constexpr (LENGTH % CHUNK != 0) {
        chunks.template add<LENGTH % CHUNK>(task, first, count);
      }
    }
    contract_tile<ROWS_ARE_FEW, NUMBER + 1>(task, parameters, own, few, count);
  }
}

// Leaves the totals, and the columns' hoisted values, for every thread to read.
DEVICE void contract_with_few_rows(const Task& task, const Parameters& parameters,
                                   Point<true>& rows, int count, int first_column) {
  Point<false> column;
  column.hoist(task, parameters,
               min(first_column + int(threadIdx.x), int(task.launch.columns) - 1));
  contract_tile<true>(task, parameters, column, rows, count);
  if constexpr (!__is_empty(Column)) tile_columns()[threadIdx.x] = column.hoisted;
  __syncthreads();
}

// Reduces one pair of the tile into the row.
DEVICE void update_with_totals(const Task& task, const Parameters& parameters, Row& row, int few,
                               int point, const Column& column, i64 position) {
  Operands operands;
#pragma unroll
  for (int inner = 0; inner < INNERS; ++inner)
    operands.products[0][inner] = total_of(inner, few, point);
  Guard<false> safe;
  update(task, safe, parameters, row, &column, &position, operands);
}
