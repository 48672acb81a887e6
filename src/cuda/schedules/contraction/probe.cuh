// The kernel that looks at a sample of each batch element's pairs, and votes on how to multiply.
// Guards bound each pair's error whatever it says. It decides the speed, and whether small errors
// that many close pairs share could add up. A quad takes one pair.

// Scattered, so that no order in the data, nor x being y, shows in the sample.
DEVICE i64 sampled(unsigned sample, bool is_of_root_row, i64 points) {
  return scrambled(2 * sample + is_of_root_row) * points >> 32;
}

template <typename C>
DEVICE int vote_of_pair(Point<true>& row, Point<false>& column, const Packed& packed) {
  Real product = 0, row_norm = 0, column_norm = 0;
#pragma unroll 16
  for (int k = lane_in_quad(); k < C::LENGTH; k += 4) {
    const Real u = row.centred<C>(packed, k), v = column.centred<C>(packed, k);
    product = fma(u, v, product);
    row_norm = fma(u, u, row_norm);
    column_norm = fma(v, v, column_norm);
  }
  product = sum_over_quad(product);
  row_norm = sum_over_quad(row_norm);
  column_norm = sum_over_quad(column_norm);
  if (C::FORM == PRODUCT)
    return 1.5f * fabs(product) > sqrt(row_norm) * sqrt(column_norm) ? SAW_CLUSTERS : 0;
  const Real norms = row_norm + column_norm;
  const Real distance = fabs(norms - 2 * product);
  if (!(distance < norms / 3)) return 0;
  // Each pass of a softmax has a sensitivity of its own, but all must vote alike.
  const Real sensitivity = SHARES_ROUNDING ? INFINITE : row.sensitivity<C>();
  // What two limbs leave out of a row is in all its pairs, so no average removes it.
  const bool adds_up = !(sensitivity * sqrt(distance) * sqrt(norms) <= 6);
  const bool fails_guard = distance < norms / 64 && sensitivity * norms > 14;
  return SAW_CLUSTERS | (adds_up || fails_guard ? NEEDS_THIRD_LIMB : 0);
}

template <int NUMBER = 0>
DEVICE int probe_pair(Point<true>& row, Point<false>& column, const Packed& packed, int sample) {
  if constexpr (NUMBER < INNERS) {
    using C = Inner<NUMBER>;
    if constexpr (C::LOCAL_CENTRES_AT >= 0) {
      if (sample < LOCAL_CENTRES) put_local_centre<C>(column, packed, sample);
    }
    int vote = 0;
    if constexpr (C::VOTES) vote = vote_of_pair<C>(row, column, packed);
    return vote | probe_pair<NUMBER + 1>(row, column, packed, sample);
  } else {
    return IS_ONLY_SOURCE ? SAW_CLUSTERS : 0;
  }
}

extern "C" __global__ void __launch_bounds__(THREADS) kernfold_probe(const BatchGroup batch_group) {
  const Launch& launch = batch_group.launch;
  const int voters = batch_group.voters;
#pragma unroll 1
  for (unsigned block = blockIdx.x; block < batch_group.batches * voters; block += gridDim.x) {
    const i64 batch = block / voters;
    const Task task = task_for_row(make_task(launch, batch_group.first_batch + batch), 0);
    Parameters parameters;
    hoist_parameters(task, parameters);
    const int sample = block % voters * (THREADS / 4) + threadIdx.x / 4;
    const i64 of_all_rows = sampled(sample, !IS_TRANSPOSED, batch_group.all_rows);
    Point<true> row(task, parameters, of_all_rows - batch_group.rows_before,
                    /*may_be_padding=*/false);
    Point<false> column(task, parameters, sampled(sample, IS_TRANSPOSED, launch.columns));
    const int own = probe_pair(row, column, Packed(batch_group, batch), sample);
    const int vote = (__syncthreads_or(own & SAW_CLUSTERS) ? SAW_CLUSTERS : 0) |
                     (__syncthreads_or(own & NEEDS_THIRD_LIMB) ? NEEDS_THIRD_LIMB : 0);
    if (threadIdx.x < MOST_VOTERS && threadIdx.x % voters == block % voters)
      batch_group.votes[batch * MOST_VOTERS + threadIdx.x] = vote;
  }
}
