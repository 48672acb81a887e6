// Inner contractions in float64, whose tensor cores round as a fused multiply-add does. So the
// coordinates are neither scaled nor split.

template <typename C>
struct Multiplier<C, DOUBLES> {
  // A step of a tile, in shared memory: for each 8 columns, two halves of the lanes' components.
  static constexpr int STEP_BYTES = COLUMNS * 16 * 8;

  static constexpr int HALF_STEPS = 2 * C::STEPS;
  static constexpr int STEPS_IN_LAST_CHUNK = (C::LENGTH + 15) / 16 - (C::CHUNKS - 1) * C::STEPS;

  // Each 8 rows lie together, in the order in which a warp reads them. Returns a lane's first
  // coordinate; the next are 32 apart.
  static DEVICE double* own_of_row(const Packed& packed, int row) {
    return packed.of_rows<double>(C::ROW_LIMBS) + i64(row / 8) * (C::CHUNKS * C::STEPS * 128) +
           row % 8 * 4 + lane_in_quad();
  }

  const double* own_rows[2];
  double fragments[HALF_STEPS][4];  // of the chunk to come
  double norms[2];                  // squared, or 0 in a product; NaN for a point that is left out

  template <bool IS_ROW>
  static DEVICE void pack(Point<IS_ROW>& point, const Packed& packed, int number, Choice choice) {
    constexpr int STEPS = C::CHUNKS * C::STEPS;
    // A norm's error is in all of its point's pairs, so it is compensated.
    double norm = 0, lost = 0;
    bool is_zero = true;
#pragma unroll 1
    for (int step = 0; step < STEPS; ++step) {
      Four four;
#pragma unroll
      for (int e = 0; e < 4; ++e) {
        const double value = four.values[e] =
            point.template centred<C>(packed, own_component(step, e));
        const double sum = fma(value, value, norm);
        lost += fma(value, value, norm - sum);
        norm = sum;
        is_zero &= value == 0;
      }
      copy_step<C>(point, packed, number, step);
      if constexpr (IS_ROW) {
#pragma unroll
        for (int e = 0; e < 4; ++e)
          own_of_row(packed, number)[(4 * step + e) * 32] = four.values[e];
      } else {
        double2* const halves =
            reinterpret_cast<double2*>(packed.of_columns<char>(C::COLUMN_LIMBS) +
                                       (i64(number / COLUMNS) * STEPS + step) * STEP_BYTES) +
            number % COLUMNS / 8 * 64 + threadIdx.x % 32;
        halves[0] = {four.values[0], four.values[1]};
        halves[32] = {four.values[2], four.values[3]};
      }
    }
    norm = sum_over_quad(norm + lost);
    const bool is_in_range =
        sum_over_quad(int(is_zero)) == 4 || (norm > 0x1p-900 && norm < 0x1p900);
    const bool fits = is_in_range && !choice.is_all_direct;
    put_scales<C, IS_ROW>(packed, number,
                          !fits                   ? NOT_A_NUMBER
                          : C::FORM == DIFFERENCE ? norm
                                                  : 0.0);
  }

  DEVICE void read(const Packed& packed, const int (&rows)[2], Choice) {
#pragma unroll
    for (int r = 0; r < 2; ++r) {
      own_rows[r] = own_of_row(packed, rows[r]);
      norms[r] = packed.of_rows<double>(C::ROW_SCALES)[rows[r]];
    }
#pragma unroll
    for (int k = 0; k < HALF_STEPS; ++k) read_half_step(0, k);
  }

  DEVICE void read_half_step(int chunk, int k) {
#pragma unroll
    for (int e = 0; e < 4; ++e)
      fragments[k][e] = own_rows[e % 2][chunk * (HALF_STEPS * 64) + (2 * k + e / 2) * 32];
  }

  DEVICE void hold(const Launch&) const {}

  DEVICE Mask contract(const Tile& tile, double (&products)[PAIRS]) {
#pragma unroll
    for (double& total : products) total = 0;
#pragma unroll 1
    for (int chunk = 1; chunk <= C::CHUNKS; ++chunk)
      multiply_chunk(tile.pipeline, chunk == C::CHUNKS ? 0 : chunk, products);

    const double* const columns =
        reinterpret_cast<const double*>(tile.pipeline.shared_header() + C::COLUMN_SCALES * COLUMNS);
    Mask cancelled = 0;
#pragma unroll
    for (int pair = 0; pair < PAIRS; ++pair) {
      const double both = norms[row_of_pair(pair)] + columns[column_of_pair(pair)];
      if (C::FORM == DIFFERENCE) products[pair] = fma(products[pair], -2.0, both);
      if (!(fabs(products[pair]) >= both * LEAST_SHARE_OF_NORMS)) cancelled |= Mask(1) << pair;
    }
    if (in_any_lane(cancelled != 0)) recompute_singly<C>(tile, cancelled, products);
    return 0;
  }

  // Registers hold one chunk of the rows, so each part is replaced as soon as it has been used. The
  // assembler would move those reads to the end of the chunk, if they could cross a barrier.
  DEVICE void multiply_chunk(Pipeline& pipeline, int next_chunk, double (&sums)[PAIRS]) {
    const double2* const right =
        reinterpret_cast<const double2*>(shared_memory +
                                         (pipeline.take(C::IN_SLOT) - shared_address(0))) +
        threadIdx.x % 32;
    if (C::REQUESTS) pipeline.request();
#pragma unroll
    for (int k = 0; k < HALF_STEPS; ++k) {
#pragma unroll
      for (int group = 0; group < COLUMNS / 8; ++group) {
        if (k / 2 >= STEPS_IN_LAST_CHUNK && next_chunk == 0) break;
        const double2 two = right[k / 2 * (STEP_BYTES / 16) + group * 64 + k % 2 * 32];
        mma_m16n8k8(sums + 4 * group, fragments[k], {two.x, two.y});
      }
      if constexpr (C::CHUNKS > 1) {
        read_half_step(next_chunk, k);
        __syncwarp();
      }
    }
    __syncwarp();
    pipeline.release();
  }
};
