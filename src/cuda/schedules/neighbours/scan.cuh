// Scores every pair on tensor cores, and keeps the columns under each row's threshold.
//
// A warp has 16 rows in registers, and a quad of lanes shares two of them. The columns pass through
// a ring of slots in shared memory, a chunk of a tile at a time.

constexpr int STAGES = HAS_WARPGROUPS ? WARPGROUP_STAGES : BLOCK_STAGES;
constexpr int LOADS_AHEAD = HAS_WARPGROUPS ? STAGES / 2 : STAGES - 1;
constexpr int SCORES = COLUMNS / 2;  // of a thread

// On sm_90 one thread asks the copy engine, and each slot has its own barriers, so that one
// warpgroup multiplies while another compares. Before that the whole block copies and waits.
struct Ring {
  const char* source;
  int loads;
  bool is_first_warp = __shfl_sync(~0u, threadIdx.x, 0) == 0;

  static DEVICE unsigned address(int offset) {
    return unsigned(__cvta_generic_to_shared(shared_memory)) + offset;
  }
  static DEVICE int slot(unsigned load) { return load % STAGES * LOAD_BYTES; }
  static DEVICE unsigned filled(unsigned load) {
    return address(STAGES * LOAD_BYTES + load % STAGES * 16);
  }
  static DEVICE unsigned emptied(unsigned load) { return filled(load) + 8; }

  DEVICE void open() const {
    if constexpr (HAS_WARPGROUPS) {
      for (int k = 0; k < STAGES && threadIdx.x == 0; ++k) {
        mbarrier_init(filled(k), 1);
        mbarrier_init(emptied(k), SCAN_THREADS);
        fence_proxy_async();
      }
      __syncthreads();
    }
#pragma unroll 1
    for (int load = 0; load < LOADS_AHEAD; ++load) request(load);
  }

  DEVICE void request(unsigned load) const {
    const char* const from = source + i64(load) * LOAD_BYTES;
    if constexpr (HAS_WARPGROUPS) {
      if (!is_first_warp || load >= loads) return;
      // A new barrier counts as having finished the round before the first.
      mbarrier_wait(emptied(load), load / STAGES % 2 ^ 1);
      if (elect_one()) {
        cp_async_bulk(address(slot(load)), from, LOAD_BYTES, filled(load));
        mbarrier_arrive(filled(load));
      }
    } else {
      for (int k = threadIdx.x * 16; k < LOAD_BYTES && load < loads; k += SCAN_THREADS * 16)
        cp_async_16(address(slot(load) + k), from + k);
      cp_async_commit();
    }
  }

  DEVICE void take(unsigned load) const {
    if constexpr (HAS_WARPGROUPS) {
      request(load + LOADS_AHEAD);
      mbarrier_wait(filled(load), load / STAGES % 2);
    } else {
      cp_async_wait<STAGES - 2>();
      __syncthreads();
      request(load + LOADS_AHEAD);
    }
  }

  // Every thread has read offsets from the slot, so each arrives for itself.
  DEVICE void release(unsigned load) const {
    if constexpr (HAS_WARPGROUPS) mbarrier_arrive(emptied(load));
  }
};

DEVICE void read_rows(const Filter& filter, int row, int chunk, unsigned (&rows)[STEPS][4]) {
  const uint2* const words = reinterpret_cast<const uint2*>(filter.packed_rows) +
                             (i64(row / 8) * CHUNKS + chunk) * STEPS * 32 + own_lane();
#pragma unroll
  for (int k = 0; k < 2 * STEPS; ++k) {
    const uint2 two = __ldg(words + (k % 2 * CHUNKS * STEPS + k / 2) * 32);
    rows[k / 2][k % 2] = two.x;
    rows[k / 2][k % 2 + 2] = two.y;
  }
}

DEVICE void multiply(float (&scores)[SCORES], unsigned (&rows)[STEPS][4], unsigned address,
                     bool adds) {
  if constexpr (HAS_WARPGROUPS) {
    // The low half of a descriptor: the address, and the step between cores, in 16 bytes. The
    // shuffle tells the compiler that all lanes have the same.
    const unsigned columns = __shfl_sync(~0u, (address >> 4 & 0x3fff) | 128 >> 4 << 16, 0);
#pragma unroll
    for (float& score : scores) pin(score);
#pragma unroll
    for (int k = 0; k < 4 * STEPS; ++k) pin(rows[k / 4][k % 4]);
    wgmma_fence();  // the registers were written by other instructions
#pragma unroll
    for (int step = 0; step < STEPS; ++step)
      wgmma<false>(scores, rows[step], columns + step * STEP_BYTES / 16, adds || step > 0);
    wgmma_commit();
    wgmma_wait();
#pragma unroll
    for (float& score : scores) pin(score);
  } else {
#pragma unroll
    for (float& score : scores) score = adds ? score : 0;
#pragma unroll
    for (int k = 0; k < STEPS * SCORES; k += 8) {
      unsigned cores[4];
      ldmatrix_x4(cores, address + k * 64 + own_lane() * 16);
      mma_m16n8k16<false>(scores + k % SCORES, rows[k / SCORES], cores);
      mma_m16n8k16<false>(scores + k % SCORES + 4, rows[k / SCORES], cores + 2);
    }
  }
}

// Of a thread's row `r`, and number `own` among its columns.
DEVICE constexpr int score_at(int r, int own) { return own / 2 * 4 + 2 * r + own % 2; }

// Finishes the scores, and finds the least of each row's. A NaN comes from an irregular point.
DEVICE void add_offsets(float (&scores)[SCORES], int slot, const float (&factors)[2],
                        float (&least)[2]) {
  const float4* const offsets = in_shared_memory<float4>(slot + STEPS * STEP_BYTES);
  least[0] = least[1] = INFINITE;
#pragma unroll
  for (int first = 0; first < SCORES / 2; first += 4) {
    const float4 four = offsets[first + threadIdx.x % 4];
    const float of[4] = {four.x, four.y, four.z, four.w};
#pragma unroll
    for (int k = 0; k < 8; ++k) {
      float& score = scores[score_at(k % 2, first + k / 2)];
      score = IS_DISTANCE ? score + of[k / 2] : fmaf(factors[k % 2], of[k / 2], score);
      least[k % 2] = fminf(least[k % 2], score);
    }
  }
}

DEVICE void tighten(const Filter& filter, int row, float least, float& threshold) {
  least = fminf(least, __shfl_xor_sync(~0u, least, 1));
  least = fminf(least, __shfl_xor_sync(~0u, least, 2));
  if (least < threshold)
    threshold = fminf(threshold, threshold_above(*filter.summary, filter.norms[row], least));
}

// The order of a row's candidates depends on timing, but nothing that follows depends on it.
DEVICE void keep_candidates(const Filter& filter, int row, int tile, const float (&scores)[SCORES],
                            const float (&least)[2], float (&thresholds)[2]) {
  unsigned kept[2] = {};
  int places[2];
#pragma unroll
  for (int r = 0; r < 2; ++r) {
    if (!(least[r] < thresholds[r])) continue;
#pragma unroll
    for (int own = 0; own < SCORES / 2; ++own) {
      if (scores[score_at(r, own)] < thresholds[r]) kept[r] |= 1u << own;
    }
    places[r] = atomicAdd(filter.counts + row + 8 * r, __popc(kept[r]));
  }
#pragma unroll
  for (int r = 0; r < 2; ++r) {
    if (kept[r] == 0) continue;
    if (places[r] + __popc(kept[r]) > int(filter.capacity)) {
      thresholds[r] = -INFINITE;  // the row will be computed directly
      continue;
    }
    Candidate* next = filter.candidates + (row + 8 * r) * filter.capacity + places[r];
#pragma unroll 1
    for (unsigned left = kept[r]; left != 0; left &= left - 1) {
      const int own = __ffs(left) - 1;
      const unsigned position = tile * COLUMNS + own / 2 * 8 + threadIdx.x % 4 * 2 + own % 2;
      *next++ = {least[r], 2 * position + (left == kept[r])};
    }
  }
  __syncwarp();
}

// Neighbouring blocks take different rows over the same columns, which they then find in the cache.
extern "C" __global__ void __launch_bounds__(SCAN_THREADS, 1) kernfold_scan(const Filter filter) {
  constexpr int ROWS = SCAN_THREADS / 2;
  const int row_blocks = (int(filter.rows) + ROWS - 1) / ROWS;
  const int row = blockIdx.x % row_blocks * ROWS + threadIdx.x / 32 * 16 + own_lane() / 4;
  const int split = blockIdx.x / row_blocks;
  const int begin = split * int(filter.tiles_in_a_task);
  const int tiles = min(int(filter.tiles_in_a_task), int(filter.tiles) - begin);
  const Ring ring{filter.packed_columns + i64(begin) * CHUNKS * LOAD_BYTES, tiles * CHUNKS};
  ring.open();

  unsigned rows[STEPS][4];
  if constexpr (CHUNKS == 1) read_rows(filter, row, 0, rows);
  const int in_a_group = int(filter.tiles_in_a_group);
  const float factors[2] = {filter.norms[row].factor, filter.norms[row + 8].factor};
  // In a sample they are the least scores of the group so far.
  float thresholds[2] = {filter.thresholds[row], filter.thresholds[row + 8]};
  float scores[SCORES] = {};
#pragma unroll 1
  for (int tile = 0; tile < tiles; ++tile) {
    const int last = (tile + 1) * CHUNKS - 1;
#pragma unroll 1
    for (int chunk = 0; chunk < CHUNKS; ++chunk) {
      const int load = tile * CHUNKS + chunk;
      if constexpr (CHUNKS > 1) read_rows(filter, row, chunk, rows);
      ring.take(load);
      multiply(scores, rows, Ring::address(Ring::slot(load)), chunk > 0);
      if (load != last) ring.release(load);
    }
    float least[2];
    add_offsets(scores, Ring::slot(last), factors, least);
    ring.release(last);

    if (in_a_group == 0) {
#pragma unroll
      for (int r = 0; r < 2 && K == 1; ++r) {
        if (filter.tightens) tighten(filter, row + 8 * r, least[r], thresholds[r]);
      }
      keep_candidates(filter, row, begin + tile, scores, least, thresholds);
      continue;
    }
    const bool ends_group = (tile + 1) % in_a_group == 0 || tile + 1 == tiles;
#pragma unroll
    for (int r = 0; r < 2; ++r) {
      thresholds[r] = fminf(thresholds[r], least[r]);
      if (!ends_group) continue;
      const int groups_in_a_task = (int(filter.tiles_in_a_task) - 1) / in_a_group + 1;
      float* const sample =
          reinterpret_cast<float*>(filter.candidates + (row + 8 * r) * filter.capacity);
      sample[(split * groups_in_a_task + tile / in_a_group) * 4 + threadIdx.x % 4] = thresholds[r];
      thresholds[r] = INFINITE;
    }
  }
  if (K == 1 && filter.tightens && threadIdx.x % 4 == 0) {
    filter.thresholds[row] = thresholds[0];
    filter.thresholds[row + 8] = thresholds[1];
  }
}
