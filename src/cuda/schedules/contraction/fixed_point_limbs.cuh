// Inner contractions in fixed point, for data with close or aligned points.
//
// Each point is scaled by a power of 2 so that its norm is just under 2^12 units, and its first
// limb is rounded to whole units. So the sum of the first limbs' products is an integer under 2^24,
// which tensor cores add exactly, and it cancels exactly in a distance. The products of the other
// limbs, some thousand times smaller, have an accumulator of their own.

// Of one point, in one inner contraction.
struct alignas(16) FixedPointScales {
  float factor;  // undoes the scaling of its limbs
  // Of a distance: the squared norm of the first limb, what the other limbs add to it, and the
  // least distance that is accurate. Of a product: unused; the least accurate product, given its
  // tiniest coordinates; and the same given all that are small. The last two are NaN if the point
  // does not fit.
  float high, low, least;
};

template <typename C>
struct Multiplier<C, FIXED_POINT_LIMBS> {
  // It takes the limbs to the top of float16's range.
  static constexpr float UNIT = 8;
  static constexpr int ALL_STEPS = C::CHUNKS * C::STEPS;
  static constexpr int ROW_THIRD_LIMBS = C::ROW_LIMBS + ALL_STEPS * 16 * 4;

  struct Fragments {
    unsigned words[3][C::STEPS][4];

    DEVICE void read(const Packed& packed, const int (&rows)[2], int chunk, bool has_third_limb) {
#pragma unroll
      for (int k = 0; k < 2 * C::STEPS; ++k) {
        const i64 place = place_of_row(packed, chunk * C::STEPS + k / 2, rows[k % 2]);
        const uint4 two = __ldg(packed.of_rows<uint4>(C::ROW_LIMBS) + place);
        uint2 third = {};
        if (has_third_limb) third = __ldg(packed.of_rows<uint2>(ROW_THIRD_LIMBS) + place);
        const unsigned apart[6] = {two.x, two.y, two.z, two.w, third.x, third.y};
#pragma unroll
        for (int w = 0; w < 6; ++w) words[w / 2][k / 2][w % 2 * 2 + k % 2] = apart[w];
      }
    }
  };

  Fragments fragments;  // of the chunk to come
  FixedPointScales scales[2];

  // Where the error reaches 2 or 3 ulp, in squared units. With two limbs it comes from the
  // coordinates' last bits, and with three from the second accumulator, which is cut off at each
  // step.
  static DEVICE float least_distance(bool has_third_limb) {
    constexpr float WITH_THREE = 0x1p12f * (ALL_STEPS <= 4 ? 1 : 0.375f * ALL_STEPS);
    return has_third_limb ? WITH_THREE : fmaxf(WITH_THREE, 0x1.8p17f);
  }

  // Sums over a point's coordinates, which give its scales.
  struct Sizes {
    double first_limbs = 0, all_limbs = 0;  // squared
    int nonzero = 0, tiny = 0, small = 0, short_of_digits = 0;

    DEVICE void count(float size) {
      nonzero += size != 0;
      tiny += size != 0 && size < 0x1p-2f;
      small += size < UNIT * 24 / sqrtf(sqrtf(C::LENGTH));
      short_of_digits += size != 0 && size < UNIT * 0x1p9f;
    }

    // A tiny coordinate loses digits to float16's range. A small one loses them to the products
    // that are left out, which show only if the two points have few large ones in common.
    DEVICE FixedPointScales of_product(float factor) const {
      const float for_tiny = 0x1p12f * sum_over_quad(tiny);
      const float for_small = 0x1p9f * UNIT * UNIT * sqrtf(sum_over_quad(nonzero));
      const bool is_uneven = sum_over_quad(small) > C::LENGTH / 4;
      const bool is_short = sum_over_quad(short_of_digits) > 0;
      return {factor, 0, for_tiny, for_tiny + (is_uneven && is_short ? for_small : 0)};
    }

    // Closer pairs have no larger an error, so they pass if the formula cannot feel that one.
    DEVICE FixedPointScales of_distance(float factor, bool has_third_limb,
                                        float sensitivity) const {
      const double square = double(factor) * factor;
      const float least = least_distance(has_third_limb) * UNIT * UNIT * square;
      return {factor, float(sum_over_quad(first_limbs) * square),
              float(sum_over_quad(all_limbs - first_limbs) * square),
              least * sensitivity <= 0.35f ? -INFINITE : least};
    }
  };

  template <bool IS_ROW>
  static DEVICE void pack(Point<IS_ROW>& point, const Packed& packed, int number, Choice choice) {
    // Rounding to units may lengthen a point by 132 of them.
    constexpr double LONGEST = UNIT * (4096 - 132);
    const bool has_third_limb = C::FORM == PRODUCT || choice.has_third_limb;
    double norm = 0;
#pragma unroll 8
    for (int k = 0; k < (C::LENGTH + 15) / 16 * 4; ++k) {
      const double value = point.template centred_exactly<C>(packed, own_component(k / 4, k % 4));
      norm = fma(value, value, norm);
    }
    norm = sum_over_quad(norm);
    const int binade = (__double2hiint(norm / (LONGEST * LONGEST)) >> 20 & 0x7ff) - 1023;
    const int exponent = norm == 0 ? -15 : (binade + 2) >> 1;
    const bool fits = abs(exponent + 15) <= 50;
    const float factor = fits ? __int_as_float((127 + exponent) << 23) : 1;

    Sizes sizes;
#pragma unroll 1
    for (int step = 0; step < ALL_STEPS; ++step) {
      double values[4], rests[4];
#pragma unroll
      for (int e = 0; e < 4; ++e) {
        const double value = point.template centred_exactly<C>(packed, own_component(step, e));
        rests[e] = values[e] = fits ? value * (1 / factor) : 0;
        // A coordinate too small for a float is tiny all the same.
        if (C::FORM == PRODUCT && own_component(step, e) < C::LENGTH)
          sizes.count(values[e] == 0 ? 0 : fmaxf(fabs(values[e]), 0x1p-100f));
      }
      copy_step<C>(point, packed, number, step);
      unsigned words[6];
#pragma unroll
      for (int k = 0; k < 6; ++k) {
        double* const rest = rests + k % 2 * 2;
        float wanted[2], lost[2];
#pragma unroll
        for (int e = 0; e < 2; ++e)
          lost[e] = wanted[e] = k < 2 ? UNIT * rintf(float(rest[e]) / UNIT) : float(rest[e]);
        words[k] = take_limb<false>(lost[0], lost[1]);
#pragma unroll
        for (int e = 0; e < 2; ++e) {
          const double limb = wanted[e] - lost[e];
          if (k < 4 || has_third_limb) rest[e] -= limb;
          if (k < 2) sizes.first_limbs = fma(limb, limb, sizes.first_limbs);
        }
      }
#pragma unroll
      for (int e = 0; e < 4; ++e)
        sizes.all_limbs = fma(values[e] - rests[e], values[e] - rests[e], sizes.all_limbs);
      put_limbs<IS_ROW>(packed, step, number, words, has_third_limb);
    }

    FixedPointScales own = C::FORM == PRODUCT ? sizes.of_product(factor)
                                              : sizes.of_distance(factor, has_third_limb,
                                                                  point.template sensitivity<C>());
    if (!fits) own.low = own.least = NOT_A_NUMBER;
    put_scales<C, IS_ROW>(packed, number, own);
  }

  // The third limbs lie last, so that a kernel which needs none does not load them.
  template <bool IS_ROW>
  static DEVICE void put_limbs(const Packed& packed, int step, int number,
                               const unsigned (&words)[6], bool has_third_limb) {
    if constexpr (IS_ROW) {
      const i64 place = place_of_row(packed, step, number);
      packed.of_rows<uint4>(C::ROW_LIMBS)[place] = {words[0], words[1], words[2], words[3]};
      if (has_third_limb) packed.of_rows<uint2>(ROW_THIRD_LIMBS)[place] = {words[4], words[5]};
    } else {
      const i64 chunk = i64(number / COLUMNS) * C::CHUNKS + step / C::STEPS;
#pragma unroll
      for (int limb = 0; limb < 3; ++limb) {
        if (limb < 2 || has_third_limb)
          put_cores(packed.of_columns<char>(C::COLUMN_LIMBS),
                    (chunk * 3 + limb) * C::STEPS + step % C::STEPS, number, words + 2 * limb);
      }
    }
  }

  DEVICE void read(const Packed& packed, const int (&rows)[2], Choice choice) {
    fragments.read(packed, rows, 0, C::FORM == PRODUCT || choice.has_third_limb);
#pragma unroll
    for (int r = 0; r < 2; ++r)
      scales[r] = packed.of_rows<FixedPointScales>(C::ROW_SCALES)[rows[r]];
  }

  DEVICE void hold(const Launch& launch) const { hold_fragments(launch, fragments.words); }

  DEVICE Mask contract(const Tile& tile, float (&products)[PAIRS]) {
    float small[PAIRS];
    if (C::FORM == PRODUCT || tile.pipeline.requests.has_third_limb) {
      multiply_tile<3>(tile, products, small);
    } else {
      multiply_tile<2>(tile, products, small);
    }
    const auto* const columns = reinterpret_cast<const FixedPointScales*>(
        tile.pipeline.shared_header() + C::COLUMN_SCALES * COLUMNS);
    if constexpr (C::FORM == PRODUCT) {
      join_products(tile, columns, products, small);
    } else {
      join_distances(tile, columns, products, small);
    }
    return 0;  // weighted sums of differences have a guard of their own here
  }

  template <int LIMBS>
  DEVICE void multiply_tile(const Tile& tile, float (&exact)[PAIRS], float (&small)[PAIRS]) {
    if constexpr (C::CHUNKS == 1) {
      multiply_chunk<LIMBS>(tile.pipeline, fragments, exact, small);
    } else {
#pragma unroll
      for (int pair = 0; pair < PAIRS; ++pair) exact[pair] = small[pair] = 0;
#pragma unroll 1
      for (int chunk = 1; chunk <= C::CHUNKS; ++chunk) {
        Fragments left = fragments;
        fragments.read(tile.packed, tile.rows, chunk == C::CHUNKS ? 0 : chunk, LIMBS == 3);
        multiply_chunk<LIMBS>(tile.pipeline, left, exact, small);
      }
    }
  }

  template <int LIMBS>
  static DEVICE void multiply_chunk(Pipeline& pipeline, Fragments& left, float (&exact)[PAIRS],
                                    float (&small)[PAIRS]) {
    // The limbs of the root's row and column, from the smallest product to the exact one.
    constexpr int PRODUCTS[6][2] = {{0, 2}, {2, 0}, {1, 1}, {0, 1}, {1, 0}, {0, 0}};
    constexpr int FIRST = LIMBS == 3 ? 0 : 2;
    const unsigned right = matrix_at(pipeline.take(C::IN_SLOT));
    if constexpr (HAS_WARPGROUPS) {
#pragma unroll
      for (int limb = 0; limb < LIMBS; ++limb) pin(left.words[limb]);
    }
    if constexpr (C::CHUNKS == 1) {
      begin_products();
    } else {
      begin_products(exact, small);
    }
#pragma unroll
    for (int k = FIRST * C::STEPS; k < 6 * C::STEPS; ++k) {
      const int product = k / C::STEPS;
      const int step = k % C::STEPS;
      const bool is_first = C::CHUNKS == 1 && step == 0 && (product == FIRST || product == 5);
      multiply<false>(
          product == 5 ? exact : small, left.words[PRODUCTS[product][IS_TRANSPOSED]][step], right,
          (PRODUCTS[product][!IS_TRANSPOSED] * C::STEPS + step) * MATRIX_BYTES, !is_first);
    }
    end_products();
    if (C::REQUESTS) pipeline.request();
    await_products(exact, small);
    pipeline.release();
  }

  // For close points both `high - product` are exact. No step tells the row from the column, so
  // a derivative's kernel gets the same bits.
  DEVICE void join_distances(const Tile& tile, const FixedPointScales* columns,
                             float (&sums)[PAIRS], const float (&small)[PAIRS]) const {
    bool cancels = false;
#pragma unroll
    for (int own = 0; own < COLUMNS / 4; ++own) {
      const FixedPointScales column = columns[column_of_pair(pair_at(0, own))];
#pragma unroll
      for (int r = 0; r < 2; ++r) {
        const int pair = pair_at(r, own);
        const FixedPointScales& row = scales[r];
        const float product = sums[pair] * -row.factor;
        sums[pair] =
            (fmaf(product, column.factor, row.high) + fmaf(product, column.factor, column.high)) +
            fmaf(small[pair] * (-2 * row.factor), column.factor, row.low + column.low);
        cancels |= !(sums[pair] >= row.least);
      }
    }
    if (!in_any_lane(cancels)) return;
    // Close points have like scales, so the verdict of either will do.
    Mask cancelled = 0;
#pragma unroll
    for (int pair = 0; pair < PAIRS; ++pair) {
      const float least =
          static_cast<const volatile FixedPointScales*>(columns)[column_of_pair(pair)].least;
      if (!(sums[pair] >= fminf(least, scales[row_of_pair(pair)].least)))
        cancelled |= Mask(1) << pair;
    }
    recompute_singly<C>(tile, cancelled, sums);
  }

  DEVICE void join_products(const Tile& tile, const FixedPointScales* columns, float (&sums)[PAIRS],
                            const float (&small)[PAIRS]) const {
    bool cancels = false;
#pragma unroll
    for (int pair = 0; pair < PAIRS; ++pair) {
      sums[pair] += small[pair];
      cancels |= !(fabsf(sums[pair]) >=
                   scales[row_of_pair(pair)].least + columns[column_of_pair(pair)].least);
    }
    Mask cancelled = 0;
    const bool any_cancels = in_any_lane(cancels);
    if (any_cancels) {
#pragma unroll
      for (int pair = 0; pair < PAIRS; ++pair) {
        const FixedPointScales& row = scales[row_of_pair(pair)];
        const volatile FixedPointScales& column = columns[column_of_pair(pair)];
        // Sparse points often share no coordinate, and then no product is left out.
        const float least = sums[pair] == 0 ? row.low + column.low : row.least + column.least;
        if (!(fabsf(sums[pair]) >= least)) cancelled |= Mask(1) << pair;
      }
    }
#pragma unroll
    for (int pair = 0; pair < PAIRS; ++pair)
      sums[pair] =
          sums[pair] * scales[row_of_pair(pair)].factor * columns[column_of_pair(pair)].factor;
    if (any_cancels) recompute_singly<C>(tile, cancelled, sums);
  }
};
