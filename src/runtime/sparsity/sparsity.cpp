#include "runtime/sparsity/sparsity.hpp"

#include <algorithm>

#include "base/format.hpp"
#include "cuda/driver/gpu.hpp"
#include "runtime/call_shape.hpp"

namespace kernfold {

using runtime::Sparsity;

Ranges::Ranges(std::optional<BlockList> by_i, std::optional<BlockList> by_j)
    : sparsity_(std::make_shared<Sparsity>()) {
  sparsity_->memo->ranges.get(
      [&] { return runtime::CheckedRanges(std::move(by_i), std::move(by_j)); });
}

Ranges Ranges::on_gpu(int gpu, std::optional<BlockListView> by_i,
                      std::optional<BlockListView> by_j) {
  Sparsity::OnGpu live{gpu};
  for (const size_t first : {0, 3}) {
    const std::optional<BlockListView>& half = first == 0 ? by_i : by_j;
    if (!half) continue;
    if (half->block_count < 0 || half->interval_count < 0)
      throw ArgumentError("ranges: the numbers of blocks and of intervals cannot be negative");
    std::ranges::copy(std::array{half->blocks, half->ends, half->intervals}, &live.arrays[first]);
    std::ranges::copy(std::array{half->block_count, half->block_count, half->interval_count},
                      &live.lengths[first]);
  }
  return Sparsity::wrapped<Ranges>({.on_gpu = live});
}

PairList::PairList(std::vector<int64_t> i, std::vector<int64_t> j)
    : sparsity_(std::make_shared<Sparsity>()) {
  sparsity_->memo->pairs.get([&] { return runtime::CheckedPairs(std::move(i), std::move(j)); });
}

PairList PairList::on_gpu(int gpu, const int64_t* i, const int64_t* j, int64_t count) {
  if (count < 0) throw ArgumentError("pairs: their number cannot be negative");
  return Sparsity::wrapped<PairList>({.on_gpu = Sparsity::OnGpu{gpu, {i, j}, {count, count}}});
}

namespace runtime {
namespace {

using formulas::Category;

template <typename Row>
std::vector<Row> download(const Sparsity::OnGpu& live, size_t array, void* stream) {
  std::vector<Row> rows(live.lengths[array]);
  cuda::Gpu::get(live.gpu).download(rows.data(), live.arrays[array], rows.size() * sizeof(Row),
                                    stream);
  return rows;
}

std::optional<BlockList> download_half(const Sparsity::OnGpu& live, size_t first, void* stream) {
  using Span = std::array<int64_t, 2>;
  if (live.lengths[first] < 0) return std::nullopt;
  return BlockList{download<Span>(live, first, stream), download<int64_t>(live, first + 1, stream),
                   download<Span>(live, first + 2, stream)};
}

/// Calls `check` on a host copy of the indices, if one can be had. An old copy that fails proves
/// nothing, since they may have changed.
template <typename Checked, typename Read, typename Check>
void check_a_copy(const Lazy<Checked>& first_copy, bool may_wait, Read read, Check check) {
  const Checked* const old = first_copy.find();
  if (old == nullptr) {
    if (may_wait) check(first_copy.get(read));
    return;
  }
  try {
    check(*old);
  } catch (const ArgumentError&) {
    if (may_wait) check(read());
  }
}

plan::LiveRanges::Half half_of(const Sparsity::OnGpu& live, Category kept) {
  const auto index = static_cast<int>(kept);
  const int64_t* const lengths = &live.lengths[size_t{3} * index];
  if (lengths[0] < 0) fail_for_want_of_half(kept);
  require_an_end_for_each(kept, lengths[0], lengths[1]);
  if (lengths[0] + lengths[2] >= INT32_MAX) {
    throw ArgumentError(
        "ranges: on a GPU, blocks and intervals together are limited to 2^31; use larger blocks");
  }
  return {index, lengths[0], lengths[2]};
}

/// Equal blocks, with intervals as long as the blocks of the other index.
std::shared_ptr<const plan::Blocks> guessed_blocks(const plan::LiveRanges::Half& half,
                                                   int64_t other_blocks, int64_t rows,
                                                   int64_t columns) {
  const int64_t count = std::min(half.blocks, rows);
  const double share = static_cast<double>(half.intervals) /
                       static_cast<double>(std::max<int64_t>(1, half.blocks)) /
                       static_cast<double>(std::max<int64_t>(1, other_blocks));
  const auto guess = std::make_shared<plan::Blocks>();
  guess->intervals.push_back(
      {0, static_cast<int64_t>(std::min(share, 1.0) * static_cast<double>(columns))});
  for (int64_t k = 0; k < count; ++k)
    guess->blocks.push_back({k * (rows / count), (k + 1) * (rows / count), 0, 1});
  return guess;
}

}  // namespace

PairList Sparsity::window(const PairList& pairs, int64_t begin, int64_t end) {
  Sparsity part = *pairs.sparsity_;
  if (begin < 0 || begin > end || end > part.count_pairs())
    throw ArgumentError(text("pairs: there is no window from {} to {}", begin, end));
  const CheckedPairs* const checked = part.memo->pairs.find();
  const std::array bounds{begin, end};
  const auto make = [&] {
    const auto memo = std::make_shared<Memo>();
    const auto cut = [&](size_t index) {
      const std::vector<int64_t>& list = checked->lists()->lists[index];
      return std::vector(list.begin() + begin, list.begin() + end);
    };
    if (checked != nullptr) memo->pairs.get([&] { return CheckedPairs(cut(0), cut(1)); });
    return std::make_shared<const Memo::Window>(bounds, memo);
  };
  const auto is_same = [&](const auto& known) { return known.first == bounds; };
  part.memo = pairs.sparsity_->memo->windows.get(is_same, make)->second;
  for (size_t index = 0; index < 2 && part.on_gpu; ++index) {
    part.on_gpu->arrays[index] += begin;
    part.on_gpu->lengths[index] = end - begin;
  }
  return wrapped<PairList>(std::move(part));
}

void Sparsity::restrict(plan::Problem& problem, const formulas::Pipeline& pipeline,
                        const formulas::Stage& stage, const CallShape& shape, void* stream) const {
  const bool is_listed = pipeline.layout == formulas::Layout::Listed;
  const bool needs_both_halves = stage.kept != pipeline.kept;
  const auto take_blocks = [&](const CheckedRanges& ranges) {
    const auto half = [&](Category kept, bool distinct) {
      return ranges.blocks(kept, distinct, shape.rows(kept), shape.columns(kept));
    };
    problem.blocks = half(stage.kept, stage.distinct_pairs);
    if (!needs_both_halves) return;
    half(pipeline.kept, false);
    ranges.require_same_mask();
  };
  if (!on_gpu) {
    if (!is_listed) return take_blocks(*memo->ranges.find());
    problem.pair_lists = memo->pairs.find()->lists();
    return;
  }

  const OnGpu& live = *on_gpu;
  const bool may_wait = !cuda::Gpu::get(live.gpu).is_capturing(stream);
  if (is_listed) {
    check_a_copy(
        memo->pairs, may_wait,
        [&] {
          return CheckedPairs(download<int64_t>(live, 0, stream),
                              download<int64_t>(live, 1, stream));
        },
        [&](const CheckedPairs& pairs) { shape.require_inside(pairs); });
    problem.live_pairs = plan::LivePairs{shape.ends_of_indices()};
    return;
  }
  plan::LiveRanges ranges{half_of(live, stage.kept), std::nullopt, stage.distinct_pairs,
                          problem.rows};
  if (needs_both_halves) ranges.other = half_of(live, pipeline.kept);
  problem.live_ranges = ranges;
  check_a_copy(
      memo->ranges, may_wait,
      [&] { return CheckedRanges(download_half(live, 0, stream), download_half(live, 3, stream)); },
      take_blocks);
  if (problem.blocks) return;
  const int64_t other_blocks = live.lengths[ranges.own.index == 0 ? 3 : 0];
  problem.blocks = guessed_blocks(ranges.own, other_blocks < 0 ? ranges.own.blocks : other_blocks,
                                  problem.rows, problem.columns);
}

}  // namespace runtime
}  // namespace kernfold
