// The columns' way into shared memory.
//
// A tile comes in several loads: each chunk of each inner contraction, then the task's slices of
// outer ones. Small ones are joined into one. They take turns in STAGES slots, and the tile's
// header comes with its first load. Before sm_90 the whole block copies a load and waits for it.
// There the first warp asks the TMA, and each slot has barriers of its own, so one warpgroup can
// compute while the other waits for its products.
//
// Every wait is by a whole warp. One loop that a single lane spins in, or whose end the compiler
// cannot prove the same for all lanes, moves all this bookkeeping out of the uniform registers.

constexpr int STAGES = HAS_WARPGROUPS ? WARPGROUP_STAGES : BLOCK_STAGES;
// Each further load in flight lets the warps drift apart by one less. In float64 a load is used for
// so long that one is enough.
constexpr int LOADS_AHEAD = STAGES < 4 ? STAGES - 1 : sizeof(Real) == 8 ? 1 : 2;
// A header is read after its slot is freed, so on sm_90 it lasts for so many tiles more.
constexpr int HEADERS = STAGES + HAS_WARPGROUPS * SPARE_HEADERS;
constexpr int SHARED_HEADER = HAS_TENSOR_CORES ? SHARED_HEADER_BYTES * COLUMNS : 0;
constexpr int SLICE_BYTES = VALUE_LIMBS * WIDTH * COLUMNS * 2;

DEVICE constexpr int slice_in_slot(int fused) {
  return JOINS_LOADS ? SLOT_BYTES - (FUSED - fused) * SLICE_BYTES : 0;
}

// Where things are in shared memory, after the slots. tiling.hpp allows for them.
constexpr int FIRST_HEADER = STAGES * SLOT_BYTES;
constexpr int FILLED = FIRST_HEADER + HEADERS * SHARED_HEADER;
constexpr int EMPTIED = FILLED + 8 * STAGES;

extern __shared__ __align__(128) char shared_memory[];

DEVICE unsigned shared_address(int offset) {
  return unsigned(__cvta_generic_to_shared(shared_memory)) + offset;
}

DEVICE void arrive(int barrier, int count = 1) { mbarrier_arrive(shared_address(barrier), count); }

DEVICE void await_round(int barrier, int parity) { mbarrier_wait(shared_address(barrier), parity); }

// A place in the ring of slots.
struct Turn {
  int slot = 0;
  int parity = 0;  // of the round

  DEVICE void advance() {
    parity ^= slot == STAGES - 1;
    slot = slot == STAGES - 1 ? 0 : slot + 1;
  }
};

DEVICE int header_after(int header) { return header == HEADERS - 1 ? 0 : header + 1; }

// The loads that are still to be asked for.
struct Requests {
  Packed packed;
  Cursor cursor;
  const char* slice;  // the task's first, in the first tile; null if it multiplies none
  int slices;         // in a tile
  bool has_third_limb;
  int load = 0;
  int header = 0;
  Turn turn;

  DEVICE int loads() const { return INNER_LOADS + (MULTIPLIES_OUTER && slice != nullptr) * FUSED; }

  DEVICE void issue(const Launch& launch) {
    if (cursor.is_done()) return;
    // A new barrier counts as having finished the round before the first.
    if constexpr (HAS_WARPGROUPS) await_round(EMPTIED + 8 * turn.slot, turn.parity ^ 1);
    if (!HAS_WARPGROUPS || elect_one()) {
      if (SHARED_HEADER > 0 && load == 0)
        copy<SHARED_HEADER>(FIRST_HEADER + header * SHARED_HEADER, packed.header(cursor.tile()));
      if constexpr (JOINS_LOADS) {
#pragma unroll
        for (int k = 0; k < INNER_LOADS + FUSED; ++k) {
          if (k < loads()) copy_load(k);
        }
      } else {
        copy_load(INNER_LOADS + MULTIPLIES_OUTER * FUSED > 1 ? load : 0);
      }
      if constexpr (HAS_WARPGROUPS) arrive(FILLED + 8 * turn.slot);
    }
    if (load == 0) header = header_after(header);
    turn.advance();
    if (!JOINS_LOADS && ++load < loads()) return;
    load = 0;
    cursor.advance(launch);
  }

  template <int NUMBER = 0>
  DEVICE void copy_load(int chunk) const {
    const i64 tile = cursor.tile();
    if constexpr (NUMBER < INNERS) {
      using C = Inner<NUMBER>;
      constexpr int BYTES = C::STEPS * C::LIMBS * COLUMNS * 32;
      if (chunk >= C::CHUNKS) return copy_load<NUMBER + 1>(chunk - C::CHUNKS);
      const char* const from =
          packed.of_columns<char>(C::COLUMN_LIMBS) + (tile * C::CHUNKS + chunk) * BYTES;
      if constexpr (C::OPERAND == FIXED_POINT_LIMBS && C::FORM == DIFFERENCE) {
        if (!has_third_limb) return copy<BYTES / 3 * 2>(turn.slot * SLOT_BYTES + C::IN_SLOT, from);
      }
      copy<BYTES>(turn.slot * SLOT_BYTES + C::IN_SLOT, from);
    } else if constexpr (MULTIPLIES_OUTER) {
      const i64 to_next = i64(BETWEEN_FUSED) * packed.columns;
      copy<SLICE_BYTES>(turn.slot * SLOT_BYTES + slice_in_slot(chunk),
                        slice + chunk * to_next + tile * slices * SLICE_BYTES);
    }
  }

  template <int BYTES>
  DEVICE void copy(int to, const char* from) const {
    if constexpr (HAS_WARPGROUPS) {
      cp_async_bulk(shared_address(to), from, BYTES, shared_address(FILLED + 8 * turn.slot));
    } else if constexpr (HAS_TENSOR_CORES) {
      const int own = threadIdx.x * 16;
#pragma unroll
      for (int done = 0; done < BYTES; done += THREADS * 16) {
        if (done + THREADS * 16 > BYTES && own + done >= BYTES) break;
        cp_async_16(shared_address(to + own + done), from + own + done);
      }
    }
  }
};
static_assert(16 * STAGES <= CONTROL_BYTES);

// Once for a block. Its tasks carry on round the ring, each from the turn where the last one ended.
DEVICE void make_barriers() {
  if constexpr (HAS_WARPGROUPS && HAS_TENSOR_CORES) {
    if (threadIdx.x == 0) {
#pragma unroll 1
      for (int k = 0; k < 2 * STAGES; ++k)
        mbarrier_init(shared_address(FILLED + 8 * k), k < STAGES ? 1 : THREADS);
      fence_proxy_async();
    }
    __syncthreads();
  }
}

// Each load is taken, then another is requested, and the first is released once it has been read.
struct Pipeline {
  const Launch& launch;
  Requests requests;
  Turn& turn;
  int header = 0;
  bool frees_headers = false;
  bool is_first_warp = __shfl_sync(~0u, threadIdx.x, 0) == 0;

  DEVICE void open() {
    if constexpr (HAS_TENSOR_CORES) {
      requests.turn = turn;
      if (INNER_LOADS == 0 && requests.slice == nullptr) return;
#pragma unroll 1
      for (int k = 0; k < LOADS_AHEAD; ++k) request();
    }
  }

  DEVICE void close() const {
    if constexpr (HAS_TENSOR_CORES) __syncthreads();
  }

  // Returns the address of what lies at `in_slot`. A joined load is taken with its first part,
  // and holds its slot until the tile is left.
  DEVICE unsigned take(int in_slot) const {
    if (in_slot > 0) return shared_address(turn.slot * SLOT_BYTES + in_slot);
    if constexpr (HAS_WARPGROUPS) {
      await_round(FILLED + 8 * turn.slot, turn.parity);
    } else if constexpr (HAS_TENSOR_CORES) {
      cp_async_wait<LOADS_AHEAD - 1>();
      __syncthreads();
    }
    return shared_address(turn.slot * SLOT_BYTES);
  }

  DEVICE void request() {
    if constexpr (HAS_WARPGROUPS) {
      if (is_first_warp) requests.issue(launch);
    } else if constexpr (HAS_TENSOR_CORES) {
      requests.issue(launch);
      cp_async_commit();
    }
  }

  DEVICE void release() {
    if (!JOINS_LOADS) free_slot();
  }

  DEVICE void free_slot() {
    if constexpr (HAS_WARPGROUPS) {
      // Each lane answers for what it has read itself: float64 operands, and headers before they
      // are used again. Where only wgmma has read, one lane is quicker.
      if (JOINS_LOADS || sizeof(Real) == 8 || frees_headers) {
        arrive(EMPTIED + 8 * turn.slot);
      } else if (threadIdx.x % 32 == 0) {
        arrive(EMPTIED + 8 * turn.slot, 32);
      }
      frees_headers = false;
    }
    turn.advance();
  }

  // Only once the tile's first load has been taken.
  DEVICE const char* shared_header() const {
    return shared_memory + FIRST_HEADER + header * SHARED_HEADER;
  }
  DEVICE const Column* columns(const Packed& packed, int tile) const {
    const char* const whole =
        SHARED_HEADER == HEADER_BYTES * COLUMNS ? shared_header() : packed.header(tile);
    return reinterpret_cast<const Column*>(whole + SCALES_BYTES * COLUMNS);
  }
  DEVICE void leave_tile() {
    header = header_after(header);
    if (JOINS_LOADS) free_slot();
    frees_headers = header % SPARE_HEADERS == 0;
  }
};
