// The kernels that centre, copy and split the operands of contractions. A quad takes one point.

// The median of 32 points, which a few far ones cannot move. They are the points that the root
// reduces over, so that a derivative's kernel rounds as the root's did. For fixed point it is
// dithered, or the equal coordinates of a flat patch would have equal errors, which add up.
template <int NUMBER = 0>
DEVICE void find_centre(Point<IS_TRANSPOSED>& sample, const Packed& packed, int component) {
  if constexpr (NUMBER < INNERS) {
    using C = Inner<NUMBER>;
    if constexpr (IS_MULTIPLIED<C> && C::FORM == DIFFERENCE) {
      if (component < C::LENGTH) {
        Real own = sample.coordinate<C>(component).value;
        own = isfinite(own) ? own : 0;
        int rank = 0;
#pragma unroll 4
        for (int lane = 0; lane < 32; ++lane) {
          const Real other = __shfl_sync(~0u, own, lane);
          rank += other < own || (other == own && lane < threadIdx.x % 32);
        }
        const auto ranked = [&](int wanted) {
          return __shfl_sync(~0u, own, __ffs(__ballot_sync(~0u, rank == wanted)) - 1);
        };
        const Real median = ranked(16);
        const Real spread = ranked(24) / 2 - ranked(8) / 2;
        if (rank == 16) {
          packed.centre(C::CENTRE, component, false) = median;
          packed.centre(C::CENTRE, component, true) =
              median + spread * (int(scrambled(component)) * 0x1p-35f);
        }
      }
    }
    find_centre<NUMBER + 1>(sample, packed, component);
  }
}

extern "C" __global__ void __launch_bounds__(THREADS)
    kernfold_centre(const BatchGroup batch_group) {
  if constexpr (HAS_TENSOR_CORES && LONGEST_CENTRE > 0) {
    constexpr int LENGTH = LONGEST_CENTRE > 0 ? LONGEST_CENTRE : 1;
    const Launch& launch = batch_group.launch;
#pragma unroll 1
    for (i64 warp = thread_number() / 32; warp < batch_group.batches * LENGTH;
         warp += i64(gridDim.x) * (THREADS / 32)) {
      const Task task = task_for_row(make_task(launch, batch_group.first_batch + warp / LENGTH), 0);
      Parameters parameters;
      hoist_parameters(task, parameters);
      const i64 points = IS_TRANSPOSED ? launch.rows : launch.columns;
      Point<IS_TRANSPOSED> sample(task, parameters, threadIdx.x % 32 * points / 32);
      find_centre(sample, Packed(batch_group, warp / LENGTH), warp % LENGTH);
    }
  }
}

// Weights have any size, so they and what they multiply are split into bfloat16, which needs no
// scaling. Here the columns are what is summed over, and the components take the place of points.
template <typename C>
DEVICE void split_outer(Point<false>& point, const Packed& packed, int number) {
  constexpr int LIMB = WIDTH * COLUMNS;
  constexpr bool IS_LOCAL = LOCAL_CENTRES > 0 && C::DISTANCE >= 0;
  using Distance = Inner<IS_LOCAL ? C::DISTANCE : 0>;
  Nearest nearest;
  if constexpr (IS_LOCAL) {
    nearest = nearest_local_centre<Distance>(point, packed);
    if (lane_in_quad() == 0) packed.in_header<float>(C::RADII, number) = nearest.radius;
  }
  unsigned short* const tile = packed.of_columns<unsigned short>(C::COLUMN_LIMBS) +
                               i64(number / COLUMNS) * (C::SLICES * VALUE_LIMBS * LIMB) +
                               number % COLUMNS / 16 * (WIDTH * 16) + number % 16 / 8 * 64 +
                               number % 8;
#pragma unroll 2
  for (int k = lane_in_quad(); k < C::SLICES * WIDTH; k += 4) {
    const int in_slice = k % WIDTH;
    const int component = k / WIDTH * SLICE + in_slice;
    float value = IS_LOCAL && in_slice == SLICE + nearest.centre;
    if (in_slice < SLICE && component < C::LENGTH) {
      if constexpr (IS_LOCAL) {
        value = point.coordinate<C>(component).from(
            local_centres<Distance>(packed, component)[nearest.centre]);
      } else {
        value = point.centred<C>(packed, component);
      }
    }
    // Its lower limbs would underflow.
    if (VALUE_LIMBS > 1 && value != 0 && fabsf(value) < 0x1p-100f) value = NOT_A_NUMBER;
    unsigned short* const place =
        tile + k / WIDTH * (VALUE_LIMBS * LIMB) + in_slice / 8 * 128 + in_slice % 8 * 8;
    float unused = 0;
#pragma unroll
    for (int limb = 0; limb < VALUE_LIMBS; ++limb)
      place[limb * LIMB] = take_limb<true>(value, unused);
  }
}

template <int NUMBER = 0, bool IS_ROW>
DEVICE void pack_point(Point<IS_ROW>& point, const Packed& packed, int number, Choice choice) {
  if constexpr (NUMBER < INNERS) {
    Multiplier<Inner<NUMBER>>::pack(point, packed, number, choice);
  } else {
    using C = Outer<NUMBER - INNERS>;
    copy_operands<C>(point, packed, number);
    if constexpr (IS_MULTIPLIED<C> && !IS_ROW) split_outer<C>(point, packed, number);
  }
  if constexpr (NUMBER + 1 < INNERS + OUTERS) pack_point<NUMBER + 1>(point, packed, number, choice);
}

extern "C" __global__ void __launch_bounds__(THREADS) kernfold_pack(const BatchGroup batch_group) {
  const Packed first(batch_group, 0);
  const unsigned warps = (first.rows + first.columns) / 8;
#pragma unroll 1
  for (unsigned warp = thread_number() / 32; warp < batch_group.batches * warps;
       warp += gridDim.x * (THREADS / 32)) {
    const Choice choice(batch_group, warp / warps);
    if (!choice.is_for_this_source) continue;
    const Packed packed(batch_group, warp / warps);
    const Task task =
        task_for_row(make_task(batch_group.launch, batch_group.first_batch + warp / warps), 0);
    Parameters parameters;
    hoist_parameters(task, parameters);
    const int number = warp % warps * 8 + threadIdx.x % 32 / 4;
    if (number >= packed.columns) {
      Point<true> point(task, parameters, number - packed.columns);
      pack_point(point, packed, number - packed.columns, choice);
      continue;
    }
    Point<false> point(task, parameters, number);
    if (lane_in_quad() == 0) packed.in_header<Column>(SCALES_BYTES, number) = point.column;
    pack_point(point, packed, number, choice);
  }
}
