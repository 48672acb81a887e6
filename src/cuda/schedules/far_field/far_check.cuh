// Measures an attempt's error on rows that are also summed exactly, and chooses the next attempt.
// docs/far-field.md gives the rules. In each kernel here a block is one warp.

DEVICE double norm_of_sum(const Far& far, int sum) {
  double norm = 0;
  for (int k = first_components[sum] + threadIdx.x; k < first_components[sum + 1]; k += 32)
    norm = hypot(norm, far.value_tallies[k].norm);
  return norm_over_warp(norm);
}

// How much a row or a node counts when a sample is drawn. In the first one, that follows the
// factors, since an upstream gradient may be 0 in all rows but a few. In the second, it follows the
// values and the probes' errors.
struct Importance {
  const Far& far;
  bool is_second;
  const double* norms;  // of the sums

  DEVICE int width() const { return is_second ? VALUES : FACTORS; }
  DEVICE double of(int k, double size) const {
    if (!is_second) return square(ratio(size, far.rows.tallies[k].norm)) / FACTORS;
    if (k == COMPONENTS) return square(ratio(size, far.value_tallies[k].norm)) * (2.0 / 3);
    return square(ratio(size, norms[sums_of_components[k]])) / (3 * SUMS);
  }
  DEVICE double of_node(int number) const {
    const Tally* const tallies = is_second ? far.value_tallies : far.rows.tallies;
    double share = 0;
    for (int k = threadIdx.x; k < width(); k += 32)
      share += of(k, tallies[i64(number) * width() + k].norm);
    return sum_over_warp(share) + EVEN_SHARE * far.rows.nodes[number].count / far.rows.count;
  }
  DEVICE double of_row(i64 row) const {
    const Real* const values = is_second ? far.values : far.rows.weights;
    double share = EVEN_SHARE / far.rows.count;
    for (int k = 0; k < width(); ++k) share += of(k, values[row * width() + k]);
    return share;
  }
};

// An operator's sample is summed by kernfold_far_pairs, since the formula as it was written cannot
// take other weights than the call's.
DEVICE void list_sample(const Far& far, int number, int row) {
  if (threadIdx.x < AXES) {
    far.rows.places[(far.rows.count + number) * AXES + threadIdx.x] =
        far.rows.places[i64(row) * AXES + threadIdx.x];
  }
  const int items = count_items(SAMPLED);
  for (int part = number * 32 + threadIdx.x; part < far.sample_parts; part += SAMPLED * 32) {
    far.sample_ranges[part] = sampled_columns(far, part);
    for (int k = 0; k < items; ++k) {
      far.sample_items[part * items + k] =
          item_of(k, {int(far.rows.count), SAMPLED}, {part, 1}, part * SAMPLED);
    }
  }
}

// Each block draws one row of the sample that `argument` names, from one of equal stretches of the
// tree's order. So the sample covers the whole cloud.
extern "C" __global__ void __launch_bounds__(32) kernfold_far_draw(const Far all) {
  __shared__ double norms[SUMS];
  const Far far = own_element(all);
  if (attempt_is_over(far)) return;
  const Importance importance{far, far.argument != 0, norms};
  for (int sum = 0; importance.is_second && sum < SUMS; ++sum) {
    const double norm = norm_of_sum(far, sum);
    if (threadIdx.x == 0) norms[sum] = norm;
  }
  __syncthreads();
  const int number = own_block(far);
  const double stretch = importance.of_node(0) / SAMPLED;
  const double phase = (importance.is_second ? 0.25 : 0.5) + number * 1.618033988749895;
  double rest = (number + phase - floor(phase)) * stretch;
  const Node* leaf = far.rows.nodes;
  while (leaf->child >= 0) {
    const double of_first = importance.of_node(leaf->child);
    const bool is_second = rest >= of_first;
    if (is_second) rest -= of_first;
    leaf = far.rows.nodes + leaf->child + is_second;
  }
  int passed = 0;
  for (int done = 0; done < leaf->count; done += 32) {
    const int place = done + threadIdx.x;
    const double so_far =
        sum_so_far(place < leaf->count ? importance.of_row(leaf->begin + place) : 0);
    passed += __popc(__ballot_sync(~0u, so_far <= rest));
    rest -= __shfl_sync(~0u, so_far, 31);
  }
  const int row = leaf->begin + min(passed, leaf->count - 1);
  if (far.is_operator) list_sample(far, number, row);
  if (threadIdx.x != 0) return;
  Sample& sample = far.state->samples[far.argument];
  sample.rows[number] = row;
  sample.weights[number] = sqrt(stretch / importance.of_row(row));
}

// Each block adds up the parts of one sampled row.
extern "C" __global__ void __launch_bounds__(32) kernfold_far_collect(const Far all) {
  const Far far = own_element(all);
  if (attempt_is_over(far)) return;
  const int number = own_block(far), width = far.is_operator ? FIELDS : COMPONENTS;
  for (int k = 0; k < width; ++k) {
    double sum = 0;
#pragma unroll 4
    for (i64 part = threadIdx.x; part < far.sample_parts; part += 32)
      sum += far.sample_parts_sums[(part * SAMPLED + number) * width + k];
    sum = sum_over_warp(sum);
    if (threadIdx.x == 0) far.exact[(far.argument * SAMPLED + number) * SAMPLE_WIDTH + k] = sum;
  }
}

// The norm of a sum, or of its errors, as a sample shows it.
DEVICE double sampled_norm(const Far& far, int which, int sum, bool is_of_errors) {
  const Sample& sample = far.state->samples[which];
  double norm = 0;
#pragma unroll 1
  for (int number = threadIdx.x; number < SAMPLED; number += 32) {
    const i64 row = sample.rows[number];
    const double* const exact = far.exact + (which * SAMPLED + number) * SAMPLE_WIDTH;
    for (int k = first_components[sum]; k < first_components[sum + 1]; ++k) {
      double value = far.is_operator ? component_of(far, row, exact, k) : exact[k];
      if (is_of_errors) value -= far.values[row * VALUES + k];
      norm = hypot(norm, sample.weights[number] * value);
    }
  }
  return norm_over_warp(norm);
}

// What turns an error in a kernel into a share of the results' norm.
DEVICE void weigh_kernels(const Far& far) {
  constexpr double largest = sizeof(Real) == 8 ? 1e300 : 1e30;  // finite: 0 has no error
  for (int kernel = threadIdx.x; kernel < KERNELS; kernel += 32) far.state->importances[kernel] = 0;
  for (int sum = 0; sum < SUMS; ++sum) {
    const double norm = sampled_norm(far, 0, sum, false);
    if (!isfinite(norm)) sum_exactly(far);
    for (int kernel = threadIdx.x; kernel < KERNELS; kernel += 32) {
      double importance = 0;
      for (int k = first_products[sum]; k < first_products[sum + 1]; ++k) {
        const double factor = far.rows.tallies[factors_of_fields[fields_of_products[k]]].norm;
        const double charge = far.columns.tallies[charges_of_products[k]].norm;
        if (kernels_of_products[k] != kernel || factor == 0 || charge == 0) continue;
        importance = hypot(importance, max(factor, charge) / norm * min(factor, charge));
      }
      Real& own = far.state->importances[kernel];
      own = max(own, Real(min(largest, importance)));
    }
  }
}

// Of the leaves before the one at which a region starts.
DEVICE double sum_before_region(const Far& far, int region, int component) {
  if (region == REGIONS) return far.value_tallies[component].sum;
  const i64 row = far.rows.count * region / REGIONS;
  double sum = 0;
  for (int child = far.rows.nodes[0].child; child >= 0;) {
    const bool is_second = row >= far.rows.nodes[child + 1].begin;
    if (is_second) sum += far.value_tallies[i64(child) * VALUES + component].sum;
    child = far.rows.nodes[child + is_second].child;
  }
  return sum;
}

// Neighbouring rows have like errors, so those add up faster than random ones would. The changes in
// whole regions since a coarser attempt show by how much, even if the regions happen to cancel.
DEVICE double error_of_total(const Far& far, int sum, double error) {
  const bool has_coarser = far.state->has_coarser;
  double size = 0, change = 0;
  for (int k = first_components[sum]; k < first_components[sum + 1]; ++k) {
    Tally changes{0, 0};
#pragma unroll 1
    for (int region = threadIdx.x; region < REGIONS; region += 32) {
      const double now = sum_before_region(far, region + 1, k) - sum_before_region(far, region, k);
      double& before = far.regions[k * REGIONS + region];
      if (has_coarser) changes = {hypot(changes.norm, now - before), changes.sum + (now - before)};
      before = now;
    }
    size = hypot(size, far.value_tallies[k].sum);
    change = hypot(change, max(norm_over_warp(changes.norm), fabs(sum_over_warp(changes.sum))));
  }
  const double at_most = error * sqrt(double(far.rows.count));
  return ratio(has_coarser ? min(at_most, max(2 * error, change)) : at_most, size);
}

DEVICE double chebyshev_node(int k, int order) {
  return sin(3.141592653589793 * (2 * k + 1 - order) / (2 * order));
}

// The rest of this file is one thread's work.
DEVICE void begin_attempt(const Far& far, State& state) {
  state.budget -= far.attempt_cost;
  if (state.report.attempt == MOST_ATTEMPTS || !(state.budget > 0)) return sum_exactly(far);
  const double wanted = max(round(ORDER_OF_1 - ORDER_OF_A_DIGIT * log10(state.aim)), LOWEST_ORDER);
  const int order = min(int(wanted) + state.raised, MOST_ORDER);
  state.report = {0, state.report.attempt + 1, order, 0, state.report.error};
  double nodes = 1;
  for (int axis = 0; axis < AXES; ++axis) nodes *= order;
  state.leaf = int(max(far.tree_leaf, i64(far.leaf_per_node * nodes)));
  state.has_overflowed = 0;
  state.probes = state.used_ranges = state.used_lists = state.used_items = state.used_fields = 0;
  state.used_places[0] = far.rows.count + SAMPLED;
  state.used_places[1] = far.columns.count;
#pragma unroll 1
  for (int k = 0; k < order; ++k) state.chebyshev[k] = Real(chebyshev_node(k, order));
#pragma unroll 1
  for (int k = 0; k < order; ++k) {
    double product = 1;
    for (int other = 0; other < order; ++other)
      product *= other == k ? 1 : double(state.chebyshev[k]) - state.chebyshev[other];
    state.barycentric[k] = Real(1 / product);
  }
}

// Returns whether to try again.
DEVICE bool conclude(const Far& far, State& state, double of_rows, double of_totals) {
  const double error = state.report.error = of_totals > of_rows ? of_totals : of_rows;
  if (error <= far.tolerance) {
    state.report.is_settled = 1;
    return false;
  }
  // What the probes do not see, no smaller allowance mends.
  if (!(of_rows < state.last_error / 2)) {
    sum_exactly(far);
    return false;
  }
  state.budget -= state.report.pairs * far.pair_cost + state.probes * far.probe_cost;
  state.last_error = of_rows;
  // A total is first judged by a loose bound, and then by the next attempt's difference.
  const bool awaits_another = !state.has_coarser && of_rows <= far.tolerance;
  state.aim *= awaits_another ? AIM_FOR_A_TOTAL
                              : min(max(far.tolerance / error / 2, LEAST_AIM), GREATEST_AIM);
  state.largest_share /= 4;
  state.has_coarser = 1;
  return true;
}

// With no `argument`, it comes before the first attempt.
extern "C" __global__ void __launch_bounds__(32) kernfold_far_judge(const Far all) {
  const Far far = own_element(all);
  State& state = *far.state;
  if (is_off(far) || state.report.is_settled) return;
  const bool is_first = far.argument == 0;
  double of_rows = 0, of_totals = 0;
  if (is_first) weigh_kernels(far);
  for (int sum = 0; !is_first && !state.has_overflowed && sum < SUMS; ++sum) {
    const double first = sampled_norm(far, 0, sum, true), second = sampled_norm(far, 1, sum, true);
    const double error = MARGIN * max(first, second), norm = norm_of_sum(far, sum);
    if (!isfinite(first + second + norm)) return sum_exactly(far);
    of_rows = max(of_rows, ratio(error, norm));
    if (added_over_rows[sum]) of_totals = max(of_totals, error_of_total(far, sum, error));
  }
  __syncthreads();
  if (threadIdx.x != 0) return;
  if (is_first) {
    state.aim = far.tolerance;
    state.budget = far.budget;
    state.last_error = __longlong_as_double(0x7ff0000000000000);
    state.largest_share = LARGEST_SHARE;
    state.raised = state.has_coarser = 0;
  } else if (state.has_overflowed) {
    // How far the search got depends on timing, so it is charged all that it may spend.
    state.budget -= far.budget * SEARCHING_SHARE;
    state.raised += RAISE;
  } else if (!conclude(far, state, of_rows, of_totals)) {
    return;
  }
  begin_attempt(far, state);
}
