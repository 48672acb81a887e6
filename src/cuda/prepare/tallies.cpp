#include "cuda/prepare/tallies.hpp"

#include <algorithm>
#include <numeric>

#include "base/arithmetic.hpp"
#include "base/fork_safety.hpp"
#include "plan/totals.hpp"

namespace kernfold::cuda {
namespace {

constexpr std::string_view tallies_cuh =
#include "tallies.cuh.inc"
    ;

enum Entry : uint8_t { Clear, ReadTotals, Lift, CountSegments, PlaceLists, OrderLists };

constexpr int threads = 128;
constexpr int64_t warps = threads / 32;

int64_t blocks_for(int64_t count) {
  return std::clamp<int64_t>(ceil_div(count, threads), 1, 1 << 16);
}

/// Whole blocks of warps.
int64_t segments_of(int64_t rows) {
  constexpr int64_t shortest = 256;
  return round_up(std::clamp<int64_t>(rows / shortest, 1, 1024), warps);
}

}  // namespace

const plan::Code& tally_code() {
  return once([] {
    return plan::Code{[] {
      return plan::Source{
          std::string(tallies_cuh),
          {{"formula", "totals, lists and masks"}, {"variant", "tallies"}},
          {"kernfold_clear", "kernfold_read_totals", "kernfold_lift", "kernfold_count_segments",
           "kernfold_place_lists", "kernfold_order_lists"}};
    }};
  });
}

void add_clearing(plan::Buffer words, int64_t count, const plan::Planning& planning) {
  const IndexKernel kernel(tally_code(), Clear, planning);
  planning.steps.add(
      [=](const plan::Bindings& bindings) {
        kernel.launch(blocks_for(count), threads, {word_of(bindings[words]), count, 0, 0, 0, 0},
                      bindings.stream);
      },
      {words});
}

void add_reading_of_totals(plan::Buffer totals, ir::Type type, int64_t count, plan::Buffer results,
                           const plan::Planning& planning) {
  const IndexKernel kernel(tally_code(), ReadTotals, planning);
  const plan::TotalLayout layout = plan::total_layout(type);
  planning.steps.add(
      [=](const plan::Bindings& bindings) {
        kernel.launch(blocks_for(count), threads,
                      {word_of(bindings[totals]), count, layout.first_limb, layout.words,
                       word_of(bindings[results]), bytes_of(type)},
                      bindings.stream);
      },
      {totals, results});
}

plan::Buffer add_lifting(const Location& intervals, const plan::Problem& problem,
                         const plan::Planning& planning) {
  const IndexKernel kernel(tally_code(), Lift, planning);
  const int64_t count = std::ssize(problem.blocks->intervals);
  const plan::Buffer flag = problem.lifts_mask.value_or(plan::Buffer());
  const plan::Buffer lifted = planning.steps.allocate(count * int64_t{sizeof(plan::Interval)});
  planning.steps.add(
      [=, columns = problem.columns](const plan::Bindings& bindings) {
        kernel.launch(blocks_for(count), threads,
                      {word_of(intervals.in(bindings)), word_of(bindings[lifted]), count, columns,
                       word_of(bindings[flag])},
                      bindings.stream);
      },
      {flag});
  return lifted;
}

size_t Lists::scratch_bytes(const Shape& rows) {
  return 8 * (segments_of(ArrayType{rows}.elements()) + rows.size());
}

Lists::Lists(Shape rows, int64_t* lists, const int64_t* counts, void* scratch, void* stream,
             const plan::Planning& planning)
    : sizes_(std::move(rows)),
      rows_(ArrayType{sizes_}.elements()),
      lists_(lists),
      counts_(counts),
      scratch_(static_cast<int64_t*>(scratch)),
      stream_(stream),
      planning_(planning) {
  std::ranges::reverse(sizes_);
}

void Lists::clear() const {
  IndexKernel(tally_code(), Clear, planning_)
      .launch(blocks_for(2 * rows_), threads, {word_of(lists_), 2 * rows_, 0, 0, 0, 0}, stream_);
}

void Lists::launch_on_segments(const IndexKernel& kernel, const int64_t* first) const {
  const int64_t segments = segments_of(rows_);
  kernel.launch(segments / warps, threads,
                {word_of(counts_), rows_, ceil_div(rows_, segments), word_of(scratch_),
                 word_of(lists_), word_of(first)},
                stream_);
}

int64_t Lists::count() const {
  Gpu& gpu = Gpu::get(planning_.info.device.index);
  std::vector<int64_t> counts(segments_of(rows_));
  gpu.upload(scratch_ + counts.size(), sizes_.data(), 8 * sizes_.size(), stream_);
  launch_on_segments({tally_code(), CountSegments, planning_}, nullptr);
  gpu.download(counts.data(), scratch_, 8 * counts.size(), stream_);
  return std::reduce(counts.begin(), counts.end());
}

void Lists::place(int64_t* first) const {
  launch_on_segments({tally_code(), PlaceLists, planning_}, first);
}

void Lists::order(int64_t pairs) const {
  IndexKernel(tally_code(), OrderLists, planning_)
      .launch(blocks_for(32 * rows_), threads,
              {word_of(lists_), rows_, pairs, word_of(scratch_ + segments_of(rows_)),
               std::ssize(sizes_)},
              stream_);
}

}  // namespace kernfold::cuda
