// Inner contractions in floating-point limbs: the quickest way, for data whose points are far
// apart.
//
// Each point is scaled by a power of 2 to the top of float16's range, where two limbs hold 22 bits
// of all but its tiniest coordinates.

// Of one point, in one inner contraction.
struct alignas(8) ScaleAndMargin {
  float factor;  // undoes the scaling of its limbs
  float margin;  // its squared norm, or the least product that is accurate; NaN if it does not fit
};

template <typename C>
struct Multiplier<C, FLOATING_LIMBS> {
  using Words = typename C::RowWords;

  struct Fragments {
    unsigned words[C::LIMBS][C::STEPS][4];

    DEVICE void read(const Packed& packed, const int (&rows)[2], int chunk) {
#pragma unroll
      for (int k = 0; k < 2 * C::STEPS; ++k) {
        const Words together =
            __ldg(packed.of_rows<Words>(C::ROW_LIMBS) + lane_in_quad() +
                  (i64(chunk * C::STEPS + k / 2) * packed.rows + rows[k % 2]) * 4);
        unsigned apart[2 * C::LIMBS];
        memcpy(apart, &together, sizeof together);
#pragma unroll
        for (int w = 0; w < 2 * C::LIMBS; ++w) words[w / 2][k / 2][w % 2 * 2 + k % 2] = apart[w];
      }
    }
  };

  Fragments fragments;  // of the chunk to come
  ScaleAndMargin scales[2];

  // The biased exponent of the largest coordinate; that of 1 if all are 0.
  template <bool IS_ROW>
  static DEVICE int largest_exponent(Point<IS_ROW>& point, const Packed& packed) {
    unsigned largest = 0;
#pragma unroll 8
    for (int k = 0; k < (C::LENGTH + 15) / 16 * 4; ++k) {
      const float value = point.template centred<C>(packed, own_component(k / 4, k % 4));
      largest = max(largest, bits_of_size<false>(value));
    }
    largest = largest_in_quad(largest);
    return largest == 0 ? 127 : largest >> 23;
  }

  template <bool IS_ROW>
  static DEVICE void pack(Point<IS_ROW>& point, const Packed& packed, int number, Choice choice) {
    constexpr int STEPS = C::CHUNKS * C::STEPS;
    constexpr float TINY = 0x1p-3f;
    constexpr float PRODUCT_THAT_HIDES_A_TINY_ONE = 0x1p13f;
    int exponent = 127 + 13;
    if constexpr (!C::IS_STORED) exponent = largest_exponent(point, packed);
    const bool fits = !choice.is_all_direct && abs(exponent - 127) <= 50;
    const float magnifier = fits ? __int_as_float((2 * 127 + 13 - exponent) << 23) : 1;

    double margin = 0;
#pragma unroll 1
    for (int step = 0; step < STEPS; ++step) {
      float values[4];
#pragma unroll
      for (int e = 0; e < 4; ++e) {
        const float value = point.template centred<C>(packed, own_component(step, e));
        values[e] = fits ? value * magnifier : 0;
      }
      if constexpr (!C::IS_STORED || C::NEEDS_CLEARANCE) copy_step<C>(point, packed, number, step);
      float rests[4] = {values[0], values[1], values[2], values[3]};
      unsigned words[2 * C::LIMBS];
#pragma unroll
      for (int k = 0; k < 2 * C::LIMBS; ++k)
        words[k] = take_limb<C::IS_BFLOAT>(rests[k % 2 * 2], rests[k % 2 * 2 + 1]);
#pragma unroll
      for (int e = 0; e < 4; ++e) {
        const double held = values[e] - rests[e];
        if (C::FORM == DIFFERENCE) margin = fma(held, held, margin);
        if (C::FORM == PRODUCT && C::LIMBS > 1 && values[e] != 0 && fabsf(values[e]) < TINY)
          margin += PRODUCT_THAT_HIDES_A_TINY_ONE;
      }
      if constexpr (IS_ROW) {
        Words together;
        memcpy(&together, words, sizeof together);
        packed.of_rows<Words>(C::ROW_LIMBS)[place_of_row(packed, step, number)] = together;
      } else {
        const i64 first = (i64(number / COLUMNS) * STEPS + step) * C::LIMBS;
#pragma unroll
        for (int limb = 0; limb < C::LIMBS; ++limb)
          put_cores(packed.of_columns<char>(C::COLUMN_LIMBS), first + limb, number,
                    words + 2 * limb);
      }
    }
    if constexpr (!C::IS_STORED) {
      const float factor = fits ? __int_as_float((exponent - 13) << 23) : 1;
      margin = sum_over_quad(margin) * (C::FORM == DIFFERENCE ? double(factor) * factor : 1);
      put_scales<C, IS_ROW>(packed, number,
                            ScaleAndMargin{IS_ROW && C::FORM == DIFFERENCE ? -2 * factor : factor,
                                           fits ? float(margin) : NOT_A_NUMBER});
    }
  }

  DEVICE void read(const Packed& packed, const int (&rows)[2], Choice) {
    fragments.read(packed, rows, 0);
#pragma unroll
    for (int r = 0; r < 2 && !C::IS_STORED; ++r)
      scales[r] = packed.of_rows<ScaleAndMargin>(C::ROW_SCALES)[rows[r]];
  }

  DEVICE void hold(const Launch& launch) const { hold_fragments(launch, fragments.words); }

  // Returns the pairs that it computed directly.
  DEVICE Mask contract(const Tile& tile, float (&products)[PAIRS]) {
    if constexpr (C::CHUNKS == 1) {
      multiply_chunk(tile.pipeline, fragments, products);
    } else {
#pragma unroll
      for (float& total : products) total = 0;
#pragma unroll 1
      for (int chunk = 1; chunk <= C::CHUNKS; ++chunk) {
        Fragments left = fragments;
        fragments.read(tile.packed, tile.rows, chunk == C::CHUNKS ? 0 : chunk);
        float sums[PAIRS];
        multiply_chunk(tile.pipeline, left, sums);
#pragma unroll
        for (int pair = 0; pair < PAIRS; ++pair) products[pair] += sums[pair];
      }
    }
    if constexpr (C::IS_STORED) {
      return 0;
    } else {
      return unscale(tile, products);
    }
  }

  // Tensor cores round towards zero, so the small products come first and a chunk is short.
  static DEVICE void multiply_chunk(Pipeline& pipeline, Fragments& left, float (&sums)[PAIRS]) {
    constexpr int PRODUCTS = 2 * C::LIMBS - 1;
    const unsigned right = matrix_at(pipeline.take(C::IN_SLOT));
    begin_products(left.words);
#pragma unroll
    for (int k = 0; k < PRODUCTS * C::STEPS; ++k) {
      const int product = k / C::STEPS;
      const bool is_small = product < PRODUCTS - 1;
      const int left_limb = is_small && product == IS_TRANSPOSED;
      const int right_limb = is_small && product != IS_TRANSPOSED;
      multiply<C::IS_BFLOAT>(sums, left.words[left_limb][k % C::STEPS], right,
                             (k % C::STEPS * C::LIMBS + right_limb) * MATRIX_BYTES, k > 0);
    }
    end_products();
    if (C::REQUESTS) pipeline.request();
    if constexpr (C::IS_AWAITED_LATER) return;
    await_products(sums);
    pipeline.release();
  }

  // A distance has cancelled if it is small beside the norms that it was computed from, and a
  // product if the rounding of tiny coordinates could show in it.
  static DEVICE bool has_cancelled(float value, float margins) {
    return C::FORM == DIFFERENCE ? !(value >= margins * LEAST_SHARE_OF_NORMS)
                                 : !(fabsf(value) >= margins);
  }

  // Turns sums of limbs into the contraction's values.
  DEVICE Mask unscale(const Tile& tile, float (&products)[PAIRS]) const {
    ScaleAndMargin columns[PAIRS / 2];
    const char* const header = tile.pipeline.shared_header() + C::COLUMN_SCALES * COLUMNS;
#pragma unroll
    for (int k = 0; k < PAIRS / 4; ++k) {
      const float4 two = reinterpret_cast<const float4*>(header)[4 * k + lane_in_quad()];
      columns[2 * k] = {two.x, two.y};
      columns[2 * k + 1] = {two.z, two.w};
    }
    // Few points of a product have a margin at all.
    unsigned margin_bits = __float_as_uint(scales[0].margin) | __float_as_uint(scales[1].margin);
#pragma unroll
    for (const ScaleAndMargin& column : columns) margin_bits |= __float_as_uint(column.margin);
    bool cancels = false;
    if (C::FORM == DIFFERENCE || in_any_lane(margin_bits != 0)) {
#pragma unroll
      for (int pair = 0; pair < PAIRS; ++pair) {
        const ScaleAndMargin& row = scales[row_of_pair(pair)];
        const ScaleAndMargin& column = columns[own_column_of_pair(pair)];
        const float margins = row.margin + column.margin;
        if (C::FORM == DIFFERENCE)
          products[pair] = fmaf(products[pair] * row.factor, column.factor, margins);
        cancels |= has_cancelled(products[pair], margins);
      }
    }

    Mask cancelled = 0;
    const bool any_cancels = in_any_lane(cancels);
    if (any_cancels) {
      // Read anew, so that the usual path need not keep anything for this one.
#pragma unroll
      for (int pair = 0; pair < PAIRS; ++pair) {
        const float margin =
            reinterpret_cast<const volatile ScaleAndMargin*>(header)[column_of_pair(pair)].margin;
        if (has_cancelled(products[pair], scales[row_of_pair(pair)].margin + margin))
          cancelled |= Mask(1) << pair;
      }
      if (tile.cursor.count() < COLUMNS) cancelled &= tile.cursor.covered();
    }
#pragma unroll
    for (int pair = 0; pair < PAIRS && C::FORM == PRODUCT; ++pair) {
      products[pair] = products[pair] * scales[row_of_pair(pair)].factor *
                       columns[own_column_of_pair(pair)].factor;
    }
    if (any_cancels) recompute_by_fours<C>(tile, cancelled, products);
    return cancelled;
  }
};
