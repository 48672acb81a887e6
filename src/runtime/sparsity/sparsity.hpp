// What Ranges and PairList hold.
#pragma once

#include "base/recent.hpp"
#include "kernfold/reduction.hpp"
#include "plan/problem.hpp"
#include "plan/steps.hpp"
#include "runtime/plan_cache.hpp"
#include "runtime/sparsity/checked.hpp"

namespace kernfold::formulas {
struct Pipeline;
struct Stage;
}  // namespace kernfold::formulas

namespace kernfold::runtime {

class CallShape;

struct KERNFOLD_API Sparsity {
  /// What is known of the indices on the host. For those on a GPU, that is what they held when they
  /// were first planned for. It gives errors that name a cause, and guides the choice of schedule;
  /// no result rests on it.
  struct Memo {
    Lazy<CheckedRanges> ranges;
    Lazy<CheckedPairs> pairs;
    PlanCache plans;
    /// On a list of pairs: its first pair and its end, and what is known of it.
    using Window = std::pair<std::array<int64_t, 2>, std::shared_ptr<Memo>>;
    Recent<Window, 1024> windows;
  };
  struct OnGpu {
    int gpu = 0;
    plan::LiveIndices arrays{};
    /// In rows; -1 for an array that is absent.
    std::array<int64_t, 6> lengths{-1, -1, -1, -1, -1, -1};
    std::shared_ptr<const void> owner;
  };

  std::shared_ptr<Memo> memo = std::make_shared<Memo>();
  std::optional<OnGpu> on_gpu;

  /// Null if every pair counts.
  static const Sparsity* of(const CallOptions& options) {
    return options.ranges  ? options.ranges->sparsity_.get()
           : options.pairs ? options.pairs->sparsity_.get()
                           : nullptr;
  }
  /// As Ranges or as a PairList.
  template <typename Public>
  static Public wrapped(Sparsity sparsity) {
    Public made;
    made.sparsity_ = std::make_shared<const Sparsity>(std::move(sparsity));
    return made;
  }

  int64_t count_pairs() const { return on_gpu ? on_gpu->lengths[0] : memo->pairs.find()->size(); }
  /// The pairs from `begin` up to `end`. Those on a GPU are neither copied nor checked again.
  static PairList window(const PairList& pairs, int64_t begin, int64_t end);

  /// Gives a stage's problem its blocks or its pairs. Throws ArgumentError if they do not suit the
  /// call. Indices on a GPU may be read on `stream`, unless that is being captured.
  void restrict(plan::Problem& problem, const formulas::Pipeline& pipeline,
                const formulas::Stage& stage, const CallShape& shape, void* stream) const;
};

}  // namespace kernfold::runtime
