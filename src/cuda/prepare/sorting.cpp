#include "cuda/prepare/sorting.hpp"

#include <bit>

#include "base/arithmetic.hpp"
#include "base/fork_safety.hpp"
#include "cuda/prepare/index_kernels.hpp"
#include "plan/skipping.hpp"

namespace kernfold::cuda {
namespace {

constexpr std::string_view sorting_cuh =
#include "sorting.cuh.inc"
    ;

enum EntryPoint : uint8_t { SortTiles, MergeRuns };
// As in sorting.cuh.
constexpr int threads = 256;
constexpr int64_t tile = int64_t{9} * threads;

}  // namespace

const plan::Code& sorting_code() {
  return once([] {
    return plan::Code{[] {
      return plan::Source{std::string(sorting_cuh),
                          plan::skipping_labels({{"formula", "sorting"}}, "merge sort"),
                          {"kernfold_sort_tiles", "kernfold_merge_runs"}};
    }};
  });
}

int64_t sorting_bytes(int64_t batches, int64_t count) { return batches * count * 2 * (8 + 4); }

Sorted add_sort(plan::Buffer memory, int64_t batches, int64_t count, const Location& gate,
                const plan::Planning& planning) {
  // Passes go back and forth between two halves.
  const auto half = [=](int64_t number) {
    const int64_t all = batches * count;
    return Sorted{{memory, {}, number % 2 * 8 * all}, {memory, {}, (16 + number % 2 * 4) * all}};
  };
  const auto merges = static_cast<int>(std::bit_width(static_cast<uint64_t>(count - 1) / tile));
  const plan::Module& module = planning.load(sorting_code());
  Gpu& gpu = Gpu::get(planning.info.device.index);
  const bool synchronizes = planning.info.synchronizes;
  planning.steps.add(
      [=, &module, &gpu](const plan::Bindings& bindings) {
        const int64_t tiles = ceil_div(count, tile);
        for (int pass = 0; pass <= merges; ++pass) {
          const Sorted from = half(pass);
          const Sorted to = half(pass + 1);
          const std::array words{word_of(gate.in(bindings)),
                                 count,
                                 tiles,
                                 (tile << pass) / 2,
                                 word_of(from.keys.in(bindings)),
                                 word_of(from.places.in(bindings)),
                                 word_of(to.keys.in(bindings)),
                                 word_of(to.places.in(bindings))};
          gpu.launch(
              {module.functions[pass == 0 ? SortTiles : MergeRuns], batches * tiles, threads},
              words.data(), bindings.stream, synchronizes);
        }
      },
      {memory, gate.buffer.value_or(memory)});
  return half(merges + 1);
}

}  // namespace kernfold::cuda
