// Inner contractions of a tile: a sum over the components, for each pair.

// What a thread's contractions work on.
struct Tile {
  const Task& task;
  const Packed& packed;
  Feed& feed;
  const Cursor& cursor;
  const int (&rows)[2];
};

template <typename C, int COMPONENTS, int COUNT>
DEVICE void add_components(const Tile& tile, int group, int first_column, Real (&sums)[COUNT]) {
  const Packed& packed = tile.packed;
  Operands<C::ROW_OPERANDS> rows[2];
#pragma unroll
  for (int r = 0; r < 2; ++r)
    rows[r].read(packed.of_rows<Four>(C::ROW_COPY), packed.rows, group, tile.rows[r]);
#pragma unroll
  for (int own = 0; own < COUNT / 2; ++own) {
    Operands<C::COLUMN_OPERANDS> column;
    column.read(packed.of_columns<Four>(C::COLUMN_COPY) + first_column + column_of_pair(0),
                packed.columns, group, own / 2 * 8 + own % 2);
#pragma unroll
    for (int k = 0; k < 2 * COMPONENTS; ++k) {
      Ports ports;
      rows[k % 2].give(k / 2, ports.of_row);
      column.give(k / 2, ports.of_column);
      ports.total = sums[pair_at(k % 2, own)];
      C::add_term(tile.task, ports);
      sums[pair_at(k % 2, own)] = ports.total;
    }
  }
}

// The thread's first COUNT pairs from `first_column` on, term by term in the order of the scalar
// code.
template <typename C, int COUNT>
DEVICE void contract_directly(const Tile& tile, int first_column, Real (&totals)[COUNT]) {
  constexpr int GROUPS_IN_A_BLOCK = 32;
  constexpr int WHOLE_GROUPS = C::LENGTH / 4;
  constexpr int UNROLLED = COUNT == 4 ? 2 : 1;
#pragma unroll
  for (Real& total : totals) total = 0;
#pragma unroll 1
  for (int first = 0; 4 * first < C::LENGTH; first += GROUPS_IN_A_BLOCK) {
    Real sums[COUNT] = {};
#pragma unroll UNROLLED
    for (int group = first; group < min(WHOLE_GROUPS, first + GROUPS_IN_A_BLOCK); ++group)
      add_components<C, 4>(tile, group, first_column, sums);
    if (C::LENGTH % 4 != 0 && first + GROUPS_IN_A_BLOCK > WHOLE_GROUPS)
      add_components<C, C::LENGTH % 4>(tile, WHOLE_GROUPS, first_column, sums);
#pragma unroll
    for (int k = 0; k < COUNT; ++k)
      totals[k] = C::LENGTH <= 4 * GROUPS_IN_A_BLOCK ? sums[k] : totals[k] + sums[k];
  }
}

template <typename C>
struct Fragments {
  unsigned words[C::PIECES][C::STEPS][4];

  DEVICE void read(const Packed& packed, const int (&rows)[2], int chunk) {
    using Words = typename C::RowWords;
#pragma unroll
    for (int k = 0; k < 2 * C::STEPS; ++k) {
      const Words together = __ldg(packed.of_rows<Words>(C::ROW_PIECES) + lane_in_quad() +
                                   (i64(chunk * C::STEPS + k / 2) * packed.rows + rows[k % 2]) * 4);
      unsigned apart[2 * C::PIECES];
      memcpy(apart, &together, sizeof together);
#pragma unroll
      for (int w = 0; w < 2 * C::PIECES; ++w) words[w / 2][k / 2][w % 2 * 2 + k % 2] = apart[w];
    }
  }
};

// What a thread keeps of its rows from tile to tile, for this contraction and those after it.
template <int NUMBER = 0>
struct InnerRows {
  using C = Inner<NUMBER>;
  Fragments<C> fragments;  // of the chunk to come
  Facts facts[2];
  InnerRows<NUMBER + 1> rest;

  DEVICE void read(const Packed& packed, const int (&rows)[2]) {
    if constexpr (IS_MULTIPLIED<C>) {
      fragments.read(packed, rows, 0);
#pragma unroll
      for (int r = 0; r < 2 && !C::IS_STORED; ++r)
        facts[r] = packed.of_rows<Facts>(C::ROW_FACTS)[rows[r]];
    }
    rest.read(packed, rows);
  }
};

template <>
struct InnerRows<INNERS> {
  DEVICE void read(const Packed&, const int (&)[2]) {}
};

// Tensor cores round towards zero, so the small products come first and a chunk is short.
template <typename C>
DEVICE void multiply_chunk(Feed& feed, Fragments<C>& left, float (&sums)[PAIRS]) {
  constexpr int PRODUCTS = 2 * C::PIECES - 1;
  const unsigned right = matrix_at(feed.take());
  begin_products(left.words);
#pragma unroll
  for (int k = 0; k < PRODUCTS * C::STEPS; ++k) {
    const int product = k / C::STEPS;
    const bool is_small = product < PRODUCTS - 1;
    const int left_piece = is_small && product == IS_TRANSPOSED;
    const int right_piece = is_small && product != IS_TRANSPOSED;
    multiply<C::IS_BFLOAT>(sums, left.words[left_piece][k % C::STEPS], right,
                           (k % C::STEPS * C::PIECES + right_piece) * (COLUMNS * 32), k > 0);
  }
  end_products();
  feed.request();
  await_products(sums);
  feed.release();
}

template <typename C>
DEVICE void multiply_tile(const Tile& tile, Fragments<C>& fragments, float (&totals)[PAIRS]) {
  if constexpr (C::CHUNKS == 1) {
    multiply_chunk(tile.feed, fragments, totals);
  } else {
#pragma unroll
    for (float& total : totals) total = 0;
#pragma unroll 1
    for (int chunk = 1; chunk <= C::CHUNKS; ++chunk) {
      Fragments<C> left = fragments;
      fragments.read(tile.packed, tile.rows, chunk == C::CHUNKS ? 0 : chunk);
      float sums[PAIRS];
      multiply_chunk(tile.feed, left, sums);
#pragma unroll
      for (int pair = 0; pair < PAIRS; ++pair) totals[pair] += sums[pair];
    }
  }
}

// A distance is in doubt if it is small beside the norms that it was computed from, and a product
// if the rounding of tiny coordinates could show in it.
template <typename C>
DEVICE bool is_in_doubt(float value, float margins) {
  return C::FORM == DIFFERENCE ? !(value >= margins * LEAST_SHARE_OF_NORMS)
                               : !(fabsf(value) >= margins);
}

template <typename C>
DEVICE void correct_doubted(const Tile& tile, Mask doubted, float (&products)[PAIRS]) {
#pragma unroll 1
  while (doubted != 0) {
    const int first = (__ffsll(doubted) - 1) & -4;
    float direct[4];
    contract_directly<C>(tile, tile.cursor.tile() * COLUMNS + 2 * first, direct);
    const Mask taken = doubted & Mask(15) << first;
    doubted ^= taken;
#pragma unroll
    for (int pair = 0; pair < PAIRS; ++pair)
      products[pair] = taken >> pair & 1 ? direct[pair % 4] : products[pair];
  }
}

// Turns sums of pieces into the contraction's values. Returns the pairs that it computed directly.
template <typename C>
DEVICE Mask unscale(const Tile& tile, const Facts (&rows)[2], float (&products)[PAIRS]) {
  Facts columns[PAIRS / 2];
  const char* const facts = tile.feed.staged_header() + C::COLUMN_FACTS * COLUMNS;
#pragma unroll
  for (int k = 0; k < PAIRS / 4; ++k) {
    const float4 two = reinterpret_cast<const float4*>(facts)[4 * k + lane_in_quad()];
    columns[2 * k] = {two.x, two.y};
    columns[2 * k + 1] = {two.z, two.w};
  }
  bool doubts = false;
#pragma unroll
  for (int pair = 0; pair < PAIRS; ++pair) {
    const Facts& row = rows[row_of_pair(pair)];
    const Facts& column = columns[pair / 4 * 2 + pair % 2];
    const float margins = row.margin + column.margin;
    if (C::FORM == DIFFERENCE)
      products[pair] = fmaf(products[pair] * row.factor, column.factor, margins);
    doubts |= is_in_doubt<C>(products[pair], margins);
  }

  Mask doubted = 0;
  const bool any_doubts = in_any_lane(doubts);
  if (any_doubts) {
    // Read anew, so that the usual path need not keep anything for this one.
#pragma unroll
    for (int pair = 0; pair < PAIRS; ++pair) {
      const float margin =
          reinterpret_cast<const volatile Facts*>(facts)[column_of_pair(pair)].margin;
      if (is_in_doubt<C>(products[pair], rows[row_of_pair(pair)].margin + margin))
        doubted |= Mask(1) << pair;
    }
    if (tile.cursor.count() < COLUMNS) doubted &= tile.cursor.covered();
  }
#pragma unroll
  for (int pair = 0; pair < PAIRS && C::FORM == PRODUCT; ++pair)
    products[pair] =
        products[pair] * rows[row_of_pair(pair)].factor * columns[pair / 4 * 2 + pair % 2].factor;
  if (any_doubts) {
    correct_doubted<C>(tile, doubted, products);
    __syncwarp();
  }
  return doubted;
}

constexpr int INNERS_OR_ONE = INNERS > 0 ? INNERS : 1;

struct Products {
  Real of[INNERS_OR_ONE][PAIRS];
  Mask doubted[INNERS_OR_ONE];
};

template <int NUMBER = 0>
DEVICE void contract_inner(const Tile& tile, InnerRows<NUMBER>& rows, Products& products) {
  if constexpr (NUMBER < INNERS) {
    using C = Inner<NUMBER>;
    if constexpr (IS_MULTIPLIED<C>) {
      multiply_tile(tile, rows.fragments, products.of[NUMBER]);
      if constexpr (!C::IS_STORED)
        products.doubted[NUMBER] = unscale<C>(tile, rows.facts, products.of[NUMBER]);
    } else {
      contract_directly<C>(tile, tile.cursor.tile() * COLUMNS, products.of[NUMBER]);
    }
    contract_inner(tile, rows.rest, products);
  }
}
