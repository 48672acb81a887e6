// A stable merge sort of 64-bit keys, which keeps each key's first place beside it. The batch
// elements lie one after another, and are sorted apart.
//
// A block makes one tile of a merge, and a thread a few of its keys. Each finds where its share
// starts in the two runs by a search along the merge path.

#define DEVICE __device__ __forceinline__

using i64 = long long;
using u64 = unsigned long long;

// An odd share spreads the threads over the banks of shared memory.
constexpr int THREADS = 256, SHARE = 9, TILE = THREADS * SHARE;

struct Pass {
  const int* gate;  // if there is one and it is 0, nothing is done
  i64 count;        // in a batch element
  i64 tiles;        // likewise
  i64 run;          // the length of the runs that are merged in pairs
  const u64* keys;
  const unsigned* places;
  u64* merged_keys;
  unsigned* merged_places;
};

template <int COUNT>
struct Entries {
  u64 keys[COUNT];
  unsigned places[COUNT];
};

// Of the runs from `begin` to `middle` and on to `end`, the share that comes after `done` keys.
DEVICE void merge_share(const Entries<TILE>& tile, int begin, int middle, int end, int done,
                        Entries<SHARE>& own) {
  int low = max(0, done - (end - middle));
  for (int high = min(done, middle - begin); low < high;) {
    const int probe = (low + high) / 2;
    const bool is_taken = tile.keys[begin + probe] <= tile.keys[middle + done - 1 - probe];
    low = is_taken ? probe + 1 : low;
    high = is_taken ? high : probe;
  }
  int first = begin + low;
  int second = middle + done - low;
  u64 first_key = tile.keys[min(first, end - 1)];
  u64 second_key = tile.keys[min(second, end - 1)];
#pragma unroll
  for (int k = 0; k < SHARE; ++k) {
    const bool takes_first = first < middle && (second >= end || first_key <= second_key);
    const int taken = takes_first ? first++ : second++;
    own.keys[k] = takes_first ? first_key : second_key;
    own.places[k] = tile.places[min(taken, end - 1)];
    const u64 next = tile.keys[min(taken + 1, end - 1)];
    first_key = takes_first ? next : first_key;
    second_key = takes_first ? second_key : next;
  }
}

DEVICE void put_share(const Entries<SHARE>& own, Entries<TILE>& tile) {
  __syncthreads();
#pragma unroll
  for (int k = 0; k < SHARE; ++k) {
    tile.keys[threadIdx.x * SHARE + k] = own.keys[k];
    tile.places[threadIdx.x * SHARE + k] = own.places[k];
  }
  __syncthreads();
}

DEVICE void write_tile(const Pass& pass, const Entries<TILE>& tile, i64 first, int count) {
  for (int k = threadIdx.x; k < count; k += THREADS) {
    pass.merged_keys[first + k] = tile.keys[k];
    pass.merged_places[first + k] = tile.places[k];
  }
}

extern "C" __global__ void __launch_bounds__(THREADS) kernfold_sort_tiles(const Pass pass) {
  __shared__ Entries<TILE> tile;
  if (pass.gate != nullptr && *pass.gate == 0) return;
  const i64 first_place = i64(blockIdx.x % unsigned(pass.tiles)) * TILE;
  const i64 first = blockIdx.x / unsigned(pass.tiles) * pass.count + first_place;
  const int count = int(min(i64(TILE), pass.count - first_place));
  const int start = threadIdx.x * SHARE;
  Entries<SHARE> own;
#pragma unroll
  for (int k = 0; k < SHARE; ++k) {
    own.keys[k] = start + k < count ? pass.keys[first + start + k] : ~0ull;
    own.places[k] = unsigned(first_place + start + k);
  }
#pragma unroll
  for (int round = 0; round < SHARE; ++round) {
#pragma unroll
    for (int k = round % 2; k + 1 < SHARE; k += 2) {
      const Entries<2> pair{{own.keys[k], own.keys[k + 1]}, {own.places[k], own.places[k + 1]}};
      const bool swaps = pair.keys[1] < pair.keys[0];
      own.keys[k] = swaps ? pair.keys[1] : pair.keys[0];
      own.keys[k + 1] = swaps ? pair.keys[0] : pair.keys[1];
      own.places[k] = swaps ? pair.places[1] : pair.places[0];
      own.places[k + 1] = swaps ? pair.places[0] : pair.places[1];
    }
  }
  put_share(own, tile);
#pragma unroll 1
  for (int threads = 1; threads * SHARE < count; threads *= 2) {
    const int begin = (threadIdx.x & -2 * threads) * SHARE;
    merge_share(tile, begin, begin + threads * SHARE, begin + 2 * threads * SHARE, start - begin,
                own);
    put_share(own, tile);
  }
  write_tile(pass, tile, first, count);
}

// How many of a merge's first `done` keys come from its first run. The warp probes 32 places at
// once, since each probe waits for memory.
DEVICE i64 taken_of_first(const u64* keys, i64 middle, i64 end, i64 done) {
  i64 low = max(i64(0), done - (end - middle));
  for (i64 high = min(done, middle); low < high;) {
    const i64 step = (high - low + 31) / 32;
    const i64 probe = low + (threadIdx.x % 32 + 1) * step - 1;
    const bool is_taken = probe < high && keys[probe] <= keys[middle + done - 1 - probe];
    low += __popc(__ballot_sync(~0u, is_taken)) * step;
    high = min(high, low + step - 1);
  }
  return low;
}

extern "C" __global__ void __launch_bounds__(THREADS) kernfold_merge_runs(const Pass pass) {
  __shared__ Entries<TILE> tile;
  __shared__ i64 taken[2];
  if (pass.gate != nullptr && *pass.gate == 0) return;
  const unsigned number = blockIdx.x % unsigned(pass.tiles);
  const i64 done = i64(number % unsigned(2 * pass.run / TILE)) * TILE;
  const i64 begin = i64(number) * TILE - done;
  const i64 origin = blockIdx.x / unsigned(pass.tiles) * pass.count + begin;
  const i64 end = min(2 * pass.run, pass.count - begin);
  const i64 middle = min(pass.run, end);
  const int count = int(min(i64(TILE), end - done));
  if (const int warp = threadIdx.x / 32; warp < 2) {
    const i64 found = taken_of_first(pass.keys + origin, middle, end, done + warp * count);
    if (threadIdx.x % 32 == 0) taken[warp] = found;
  }
  __syncthreads();

  const int of_first = int(taken[1] - taken[0]);
  const i64 sources[2] = {origin + taken[0], origin + middle + done - taken[0] - of_first};
#pragma unroll
  for (int round = 0; round < SHARE; ++round) {
    const int k = round * THREADS + threadIdx.x;
    const i64 source = (k < of_first ? sources[0] : sources[1]) + k;
    tile.keys[k] = k < count ? pass.keys[source] : 0;
    tile.places[k] = k < count ? pass.places[source] : 0;
  }
  __syncthreads();
  Entries<SHARE> own;
  merge_share(tile, 0, of_first, count, min(count, int(threadIdx.x) * SHARE), own);
  put_share(own, tile);
  write_tile(pass, tile, origin + done, count);
}
