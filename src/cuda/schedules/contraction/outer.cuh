// A tile's share of the outer contractions.

// As in the reducer, the shift is always finite and follows the maximum only when terms grow large.
DEVICE void exponentiate(const Task& task, Sums& sums, Real (&exponents)[PAIRS]) {
  constexpr Real LARGEST_EXPONENT = 2;
  // Weights of 8 bits cannot feel the rounding of a moderate shift times log2(e), which saves each
  // pair a subtraction. Any other shift is subtracted first.
  constexpr bool SCALES_SHIFT = MAY_MULTIPLY && WEIGHT_LIMBS == 1;
  constexpr float LOG2_E = 1.44269504f;
  const bool is_large = SCALES_SHIFT && !(fmax(fabs(sums.shift[0]), fabs(sums.shift[1])) < 256);
  float scaled_shifts[2] = {float(sums.shift[0]) * -LOG2_E, float(sums.shift[1]) * -LOG2_E};
#pragma unroll
  for (int pair = 0; pair < PAIRS; ++pair)
    sums.maximum[row_of_pair(pair)] = fmax(sums.maximum[row_of_pair(pair)], exponents[pair]);
  if (in_any_lane(is_large || sums.maximum[0] - sums.shift[0] > LARGEST_EXPONENT ||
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
#pragma unroll
    for (int pair = 0; pair < PAIRS && SCALES_SHIFT; ++pair)
      exponents[pair] -= sums.shift[row_of_pair(pair)];
    scaled_shifts[0] = scaled_shifts[1] = 0;
  }
#pragma unroll
  for (int pair = 0; pair < PAIRS; ++pair) {
    Operands operands;
    operands.total = exponents[pair] - sums.shift[row_of_pair(pair)];
    exponential(task, operands);
    exponents[pair] =
        SCALES_SHIFT ? quick_exp2(fmaf(exponents[pair], LOG2_E, scaled_shifts[row_of_pair(pair)]))
                     : operands.total;
  }
}

// They need not be waited for to free a slot, nor to add a fresh sum.
constexpr bool AWAITS_SLICES_TOGETHER = JOINS_LOADS && WEIGHT_LIMBS < 3;

template <typename Float>
DEVICE void multiply_weights(Pipeline& pipeline, int fused, const Float (&weights)[PAIRS],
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
  const unsigned right = matrix_at(pipeline.take(slice_in_slot(fused)));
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
  if (AWAITS_SLICES_TOGETHER) return;
  await_products(sums);
  pipeline.release();
#pragma unroll
  for (int k = 0; k < TOTALS && IS_FULL; ++k) totals[k] = fmaf(fresh[k], 1 / MAGNIFIER, totals[k]);
}

// Leaves in `weights` what the tensor cores are to multiply.
template <bool MULTIPLIES>
DEVICE void add_unmultiplied(const Tile& tile, const Slice& slice, const Products& products,
                             Weights& weights, Sums& sums) {
  if constexpr (SHIFTS) exponentiate(tile.task, sums, weights.of[0]);
  Mask direct = 0;
#pragma unroll
  for (int k = 0; k < INNERS && MULTIPLIES; ++k) {
    if constexpr (LOCAL_CENTRES == 0) {
      direct = slice.distance == k ? products.cancelled[k] : direct;
    } else if (slice.distance == k) {
      const char* const radii = tile.pipeline.shared_header() + slice.radii * COLUMNS;
      direct = spend_slack(reinterpret_cast<const float*>(radii), products.of[k], weights.of[0],
                           sums.slack);
    }
  }
  if (!MULTIPLIES || (slice.distance >= 0 && in_any_lane(direct != 0))) {
    if (!MULTIPLIES) direct = tile.cursor.counted(tile.task.launch, tile.rows);
    if (!add_if_few(tile, slice, weights, direct, sums))
      add_directly(tile, slice, weights, direct, sums);
  }
  if (MULTIPLIES && LOCAL_CENTRES == 0 && slice.distance >= 0) {
    Real of_tile[2] = {};
#pragma unroll
    for (int pair = 0; pair < PAIRS; ++pair) of_tile[row_of_pair(pair)] += weights.of[0][pair];
#pragma unroll
    for (int r = 0; r < 2; ++r) sums.multiplied_weight[r] += of_tile[r];
  }
}

// The paths part before the exponentials, which can then be interleaved with their rounding.
template <bool MULTIPLIES = MAY_MULTIPLY>
DEVICE void contract_outer(const Tile& tile, const Slice (&slices)[FUSED], const Products& products,
                           Weights (&weights)[FUSED], Sums (&sums)[FUSED]) {
  if constexpr (MULTIPLIES) {
    if (!slices[0].is_multiplied())
      return contract_outer<false>(tile, slices, products, weights, sums);
  }
#pragma unroll
  for (int k = 0; k < FUSED; ++k)
    add_unmultiplied<MULTIPLIES>(tile, slices[k], products, weights[k], sums[k]);
  if constexpr (MULTIPLIES) {
#pragma unroll
    for (int k = 0; k < FUSED; ++k)
      multiply_weights(tile.pipeline, k, weights[k].of[0], sums[k].totals);
#pragma unroll
    for (int k = 0; k < FUSED && AWAITS_SLICES_TOGETHER; ++k) await_products(sums[k].totals);
  }
}
