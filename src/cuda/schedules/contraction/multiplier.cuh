// What the ways to compute an inner contraction share. Each is a specialisation of Multiplier:
// `pack` prepares a point, `read` takes up a thread's two rows, and `contract` computes a tile.

// The order of components within a step is free, as long as rows and columns agree on it.
DEVICE int own_component(int step, int k) { return 16 * step + 4 * lane_in_quad() + k; }

// To the plain copy. Where limbs are made of the same step, one read of the arrays serves both.
template <typename C, bool IS_ROW>
DEVICE void copy_step(Point<IS_ROW>& point, const Packed& packed, int number, int step) {
  constexpr int OPERANDS = IS_ROW ? C::ROW_OPERANDS : C::COLUMN_OPERANDS;
  Four* const copy =
      IS_ROW ? packed.of_rows<Four>(C::ROW_COPY) : packed.of_columns<Four>(C::COLUMN_COPY);
  const int points = IS_ROW ? packed.rows : packed.columns;
  const int group = 4 * step + lane_in_quad();
  PlainCopy<OPERANDS> plain;
#pragma unroll
  for (int e = 0; e < 4; ++e) {
    Operands operands;
    const Real* const values = point.template evaluate<C>(own_component(step, e), operands);
#pragma unroll
    for (int k = 0; k < OPERANDS; ++k) plain.of[k].values[e] = values[k];
  }
#pragma unroll
  for (int k = 0; k < OPERANDS && 4 * group < C::LENGTH; ++k)
    copy[i64(group * OPERANDS + k) * points + number] = plain.of[k];
}

template <typename C, bool IS_ROW>
DEVICE void copy_operands(Point<IS_ROW>& point, const Packed& packed, int number) {
#pragma unroll 1
  for (int step = 0; 16 * step < C::LENGTH; ++step) copy_step<C>(point, packed, number, step);
}

template <typename C, Operand = IS_MULTIPLIED<C> ? C::OPERAND : PLAIN>
struct Multiplier {
  template <bool IS_ROW>
  static DEVICE void pack(Point<IS_ROW>& point, const Packed& packed, int number, Choice) {
    copy_operands<C>(point, packed, number);
  }
  DEVICE void read(const Packed&, const int (&)[2], Choice) {}
  DEVICE void hold(const Launch&) const {}
  DEVICE Mask contract(const Tile& tile, Real (&products)[PAIRS]) {
    contract_in_registers<C>(tile, products);
    return 0;
  }
};

DEVICE i64 place_of_row(const Packed& packed, int step, int row) {
  return (i64(step) * packed.rows + row) * 4 + lane_in_quad();
}

// A use of the rows' fragments after the last tile, which never runs. If wgmma alone reads them,
// ptxas 12.4 to 13.0 may give their registers to the weights of an outer contraction, and every
// tile but the first is wrong.
template <int LIMBS, int STEPS>
DEVICE void hold_fragments(const Launch& launch, const unsigned (&words)[LIMBS][STEPS][4]) {
  if (!HAS_WARPGROUPS || !MULTIPLIES_OUTER || launch.rows >= 0) return;
#pragma unroll
  for (int k = 0; k < LIMBS * STEPS * 4; ++k)
    *reinterpret_cast<volatile unsigned*>(launch.states) =
        words[k / 4 / STEPS][k / 4 % STEPS][k % 4];
}

// Of one limb of one step of a tile's columns.
constexpr int MATRIX_BYTES = COLUMNS * 32;

DEVICE void put_cores(char* matrices, i64 matrix, int column, const unsigned* words) {
  unsigned* const cores = reinterpret_cast<unsigned*>(matrices + matrix * MATRIX_BYTES) +
                          column % COLUMNS / 8 * 64 + threadIdx.x % 32;
  cores[0] = words[0];
  cores[32] = words[1];
}

template <typename C, bool IS_ROW, typename Scales>
DEVICE void put_scales(const Packed& packed, int number, Scales scales) {
  if (lane_in_quad() != 0) return;
  (IS_ROW ? packed.of_rows<Scales>(C::ROW_SCALES)[number]
          : packed.in_header<Scales>(C::COLUMN_SCALES, number)) = scales;
}

// For kernels with few registers to spare, and for tiles whose pairs all fail.
template <typename C>
DEVICE void recompute_by_fours(const Tile& tile, Mask cancelled, Real (&products)[PAIRS]) {
#pragma unroll 1
  while (cancelled != 0) {
    const int first = (__ffsll(cancelled) - 1) & -4;
    Real direct[1][4];
    contract_directly<C, false>(tile, tile.rows, tile.cursor.tile() * COLUMNS + 2 * first, direct);
    const Mask taken = cancelled & Mask(15) << first;
    cancelled ^= taken;
#pragma unroll
    for (int pair = 0; pair < PAIRS; ++pair)
      products[pair] = taken >> pair & 1 ? direct[0][pair % 4] : products[pair];
  }
  __syncwarp();
}

// For pairs that are few and scattered. The lanes work side by side, each on one of its own.
template <typename C>
DEVICE void recompute_singly(const Tile& tile, Mask cancelled, Real (&products)[PAIRS]) {
  if (tile.cursor.count() < COLUMNS) cancelled &= tile.cursor.covered();
#pragma unroll 1
  for (; cancelled != 0; cancelled &= cancelled - 1) {
    const int own = __ffsll(cancelled) - 1;
    const Real direct = contract_pair<C>(tile, row_of_pair(own) == 0 ? tile.rows[0] : tile.rows[1],
                                         tile.cursor.tile() * COLUMNS + column_of_pair(own));
#pragma unroll
    for (int pair = 0; pair < PAIRS; ++pair) products[pair] = pair == own ? direct : products[pair];
  }
  __syncwarp();
}
