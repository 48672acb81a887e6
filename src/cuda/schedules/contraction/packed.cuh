// What the kernels of a contracting program share: the packed copy of the operands, whose layout
// tiling.hpp describes, and which pairs of a tile a thread holds.
//
// A warp has 16 rows, and each row is shared by a quad of 4 lanes. A thread holds 2 rows by
// COLUMNS / 4 columns, in the order in which tensor cores deliver them.

#if __CUDA_ARCH__ >= 800
constexpr bool HAS_TENSOR_CORES = NEWEST_CAPABILITY >= 80 && SLOT_BYTES > 0;
#else
constexpr bool HAS_TENSOR_CORES = false;
#endif

enum Form { GENERAL, PRODUCT, DIFFERENCE };
// What the tensor cores are given of an inner contraction's coordinates.
enum Operand { PLAIN, FLOATING_LIMBS, FIXED_POINT_LIMBS, DOUBLES };

template <int NUMBER>
struct Inner;
template <int NUMBER>
struct Outer;

template <typename C>
constexpr bool IS_MULTIPLIED = C::FORM != GENERAL && HAS_TENSOR_CORES;

struct Operands {
  int component;
  Real of_row[8], of_column[8];
  Real weights[4];
  Real total;
  Real products[GROUP][4];
};

// Some of the batch elements, few enough for their packed copies to fit.
struct BatchGroup {
  Launch launch;
  char* centres;
  char* packed;
  i64 packed_bytes;  // of each
  i64 first_batch, batches;
  i64 is_all_direct;  // so that every pair is computed directly
  char* votes;        // of the probe's blocks; null if there is no probe
  i64 voters;
  i64 rows_before, all_rows;  // so that every slab of a call has the same votes
};

constexpr int SAW_CLUSTERS = 1, NEEDS_THIRD_LIMB = 2;

// How one batch element is multiplied. The kernels of both sources are launched, and each takes the
// elements that were chosen for it.
struct Choice {
  bool is_for_this_source = true;
  bool has_third_limb = true;
  bool is_all_direct;

  DEVICE Choice(const BatchGroup& batch_group, i64 batch)
      : is_all_direct(batch_group.is_all_direct) {
    static_assert(MOST_VOTERS == 32);
    if (batch_group.votes == nullptr) return;
    const int vote = batch_group.votes[batch * MOST_VOTERS + threadIdx.x % 32];
    is_for_this_source = in_any_lane(vote & SAW_CLUSTERS) == IS_FOR_CLUSTERS;
    if (IS_FOR_CLUSTERS) has_third_limb = in_any_lane(vote & NEEDS_THIRD_LIMB);
  }
};

struct alignas(16) Four {
  Real values[4];
};

// Of one batch element.
struct Packed {
  char* centres;
  char* base;
  int rows, columns;  // padded

  DEVICE Packed(const BatchGroup& batch_group, i64 batch)
      : centres(batch_group.centres + batch * CENTRE_BYTES),
        base(batch_group.packed + batch * batch_group.packed_bytes + LOCAL_CENTRE_BYTES),
        rows((int(batch_group.launch.rows) + 31) & -32),
        columns((int(batch_group.launch.columns) + COLUMNS - 1) & -COLUMNS) {}

  DEVICE Real& centre(int offset, int component, bool is_dithered = IS_FOR_CLUSTERS) const {
    return reinterpret_cast<Real*>(centres + offset)[2 * component + is_dithered];
  }
  template <typename T>
  DEVICE T* of_rows(int offset) const {
    return reinterpret_cast<T*>(base + i64(offset) * rows);
  }
  template <typename T>
  DEVICE T* of_columns(int offset) const {
    return reinterpret_cast<T*>(of_rows<char>(ROW_BYTES) + i64(offset) * columns);
  }
  DEVICE char* header(int tile) const {
    return of_columns<char>(0) + i64(tile) * (HEADER_BYTES * COLUMNS);
  }
  template <typename T>
  DEVICE T& in_header(int offset, int column) const {
    return reinterpret_cast<T*>(header(column / COLUMNS) + offset * COLUMNS)[column % COLUMNS];
  }
};

constexpr int PAIRS = COLUMNS / 2;
// Of the matrix that a slice's weights multiply.
constexpr int WIDTH = SLICE + LOCAL_CENTRES;

DEVICE int lane_in_quad() { return threadIdx.x % 4; }
DEVICE constexpr int row_of_pair(int pair) { return pair / 2 % 2; }
DEVICE constexpr int own_column_of_pair(int pair) { return pair / 4 * 2 + pair % 2; }
DEVICE constexpr int pair_at(int row, int own_column) {
  return own_column / 2 * 4 + 2 * row + own_column % 2;
}
// Also the component, in a slice of an outer contraction's sums.
DEVICE int column_of_pair(int pair) { return pair / 4 * 8 + pair % 2 + 2 * lane_in_quad(); }

// A hash.
DEVICE unsigned scrambled(unsigned number) {
  unsigned bits = (number + 1) * 0x9e3779b9u;
  bits = (bits ^ bits >> 15) * 0x85ebca6bu;
  return bits ^ bits >> 13;
}

template <typename T>
DEVICE T sum_over_quad(T value) {
  value += __shfl_xor_sync(~0u, value, 1);
  return value + __shfl_xor_sync(~0u, value, 2);
}

template <typename T>
DEVICE T largest_in_quad(T value) {
  value = max(value, __shfl_xor_sync(~0u, value, 1));
  return max(value, __shfl_xor_sync(~0u, value, 2));
}

// Each of a thread's two rows has scratch memory of its own.
DEVICE Task task_for_row(Task task, int row) {
  task.scratch =
      task.launch.scratch + (2 * (thread_number() & ~i64(31)) + 32 * row) * ROW_SCRATCH_BYTES;
  return task;
}

DEVICE Four fetch(const Four* from) {
  Four four;
#pragma unroll
  for (int k = 0; k < sizeof(Four) / sizeof(uint4); ++k) {
    const uint4 word = __ldg(reinterpret_cast<const uint4*>(from) + k);
    memcpy(reinterpret_cast<uint4*>(&four) + k, &word, sizeof word);
  }
  return four;
}

// Four components of each operand of one point, from the plain copy.
template <int OPERANDS>
struct PlainCopy {
  Four of[OPERANDS > 0 ? OPERANDS : 1];

  DEVICE void read(const Four* copy, int points, int group, int point) {
#pragma unroll
    for (int k = 0; k < OPERANDS; ++k)
      of[k] = fetch(copy + i64(group * OPERANDS + k) * points + point);
  }
  // In float32: the first two for an even lane, and the others for an odd one.
  DEVICE void read_half(const Four* copy, int points, int group, int point) {
#pragma unroll
    for (int k = 0; k < OPERANDS; ++k) {
      const Four* const four = copy + i64(group * OPERANDS + k) * points + point;
      const float2 two = __ldg(reinterpret_cast<const float2*>(four) + threadIdx.x % 2);
      of[k].values[0] = two.x;
      of[k].values[1] = two.y;
    }
  }
  DEVICE void give(int component, Real* operands) const {
#pragma unroll
    for (int k = 0; k < OPERANDS; ++k) operands[k] = of[k].values[component];
  }
};
