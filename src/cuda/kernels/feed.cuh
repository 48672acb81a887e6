// The tiles of columns that a task visits, and their way into shared memory.

// Tiles start at multiples of COLUMNS, so an interval may cover only some of its first and last.
struct Cursor {
  i64 interval;
  int column;
  int stop;  // of the interval
  int left;  // in the task

  DEVICE Cursor(const Launch& launch, const RowBlock& block, i64 begin, i64 end)
      : interval(0), column(int(begin)), stop(int(end)), left(int(max(end - begin, i64(0)))) {
    if (launch.blocks == nullptr || is_done()) return;
    interval = interval_at(launch, block, begin);
    enter(launch);
    column += int(begin - launch.intervals[interval].position);
  }

  DEVICE bool is_done() const { return left == 0; }
  DEVICE int tile() const { return unsigned(column) / COLUMNS; }
  DEVICE int count() const {
    return min(min(stop - column, left), COLUMNS - column % unsigned(COLUMNS));
  }

  DEVICE void advance(const Launch& launch) {
    const int taken = count();
    column += taken;
    left -= taken;
    while (column == stop && !is_done()) {
      ++interval;
      enter(launch);
    }
  }

  DEVICE void enter(const Launch& launch) {
    const Interval* const own = launch.intervals + interval;
    column = int(fetch(&own->column));
    stop = column + int(fetch(&own[1].position) - fetch(&own->position));
  }

  // Of this thread's pairs.
  DEVICE Mask covered() const {
    Mask mask = 0;
    const int first = column % unsigned(COLUMNS);
#pragma unroll 4
    for (int own = 0; own < COLUMNS / 4; ++own) {
      const int pair = pair_at(0, own);
      if (unsigned(column_of_pair(pair) - first) < count()) mask |= Mask(5) << pair;
    }
    return mask;
  }
};

extern __shared__ __align__(128) char shared_memory[];

// A tile comes in several loads: each chunk of each inner contraction, then a slice of an outer
// one. They take turns in STAGES slots. The tile's header comes with its first load.
struct Feed {
  static constexpr bool STAGES_HEADER = HAS_TENSOR_CORES && STAGED_HEADER_BYTES > 0;
  static constexpr int HEADER = STAGED_HEADER_BYTES * COLUMNS;
  static constexpr int SLICE_BYTES = VALUE_PIECES * SLICE * COLUMNS * 2;

  const Launch& launch;
  const Packed& packed;
  Cursor ahead;
  const char* slice;  // in the first tile; null if the task multiplies none
  int slices;         // in a tile
  int next_load = 0;
  int slot_to_fill = 0, header_to_fill = 0;
  int slot_to_take = 0, header_in_use = 0;

  static DEVICE int after(int slot) { return slot == STAGES - 1 ? 0 : slot + 1; }
  static DEVICE unsigned address(int offset) {
    return unsigned(__cvta_generic_to_shared(shared_memory)) + offset;
  }

  DEVICE void begin() {
    if constexpr (HAS_TENSOR_CORES && SLOT_BYTES > 0) {
      __syncthreads();
      if (INNER_LOADS == 0 && slice == nullptr) return;
#pragma unroll 1
      for (int k = 0; k < STAGES - 1; ++k) request();
    }
  }

  // Returns the address of the next load. A request must follow, which refills the slot before.
  DEVICE unsigned take() {
    if constexpr (HAS_TENSOR_CORES) await_copies<STAGES - 2>();
    const int slot = slot_to_take;
    slot_to_take = after(slot);
    return address(slot * SLOT_BYTES);
  }

  DEVICE void request() {
    if constexpr (HAS_TENSOR_CORES) {
      if (!ahead.is_done()) {
        if (STAGES_HEADER && next_load == 0) {
          copy_to_shared<HEADER>(address(STAGES * SLOT_BYTES + header_to_fill * HEADER),
                                 packed.header(ahead.tile()), HEADER);
          header_to_fill = after(header_to_fill);
        }
        copy_load(INNER_LOADS + MULTIPLIES_OUTER > 1 ? next_load : 0);
        if (++next_load >= INNER_LOADS + (MULTIPLIES_OUTER && slice != nullptr)) {
          next_load = 0;
          ahead.advance(launch);
        }
      }
      end_copies();
      slot_to_fill = after(slot_to_fill);
    }
  }

  template <int NUMBER = 0>
  DEVICE void copy_load(int load) {
    const unsigned slot = address(slot_to_fill * SLOT_BYTES);
    if constexpr (NUMBER < INNERS) {
      using C = Inner<NUMBER>;
      constexpr int BYTES = C::STEPS * C::PIECES * COLUMNS * 32;
      if (load >= C::CHUNKS) return copy_load<NUMBER + 1>(load - C::CHUNKS);
      copy_to_shared<BYTES>(slot,
                            packed.of_columns<char>(C::COLUMN_PIECES) +
                                (i64(ahead.tile()) * C::CHUNKS + load) * BYTES,
                            BYTES);
    } else if constexpr (MULTIPLIES_OUTER) {
      copy_to_shared<SLICE_BYTES>(slot, slice + i64(ahead.tile()) * slices * SLICE_BYTES,
                                  SLICE_BYTES);
    }
  }

  // Only once the tile's first load has been taken.
  DEVICE const char* staged_header() const {
    return shared_memory + STAGES * SLOT_BYTES + header_in_use * HEADER;
  }
  DEVICE const Column* columns(int tile) const {
    const char* const header = STAGES_HEADER && STAGED_HEADER_BYTES == HEADER_BYTES
                                   ? staged_header()
                                   : packed.header(tile);
    return reinterpret_cast<const Column*>(header + FACTS_BYTES * COLUMNS);
  }
  DEVICE void leave_tile() { header_in_use = after(header_in_use); }
};
