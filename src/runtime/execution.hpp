// What a Plan holds: the launches of a pipeline for one call's shapes, and where each array lies.
#pragma once

#include <memory>
#include <span>

#include "runtime/call_shape.hpp"
#include "runtime/streaming/route.hpp"

namespace kernfold::runtime {

class Execution {
 public:
  /// Compiles what is missing. It runs on `shape.device`. With a `route` that is the CPU, but the
  /// stages stream through the route's device, and running them allocates and waits.
  Execution(Reduction reduction, const CallShape& shape, const CallOptions& options,
            const std::vector<ArrayView>& arguments, std::optional<streaming::Route> route = {});

  const Computation& computation() const { return Computation::of(reduction_); }
  const std::vector<ArrayType>& outputs() const { return outputs_; }
  size_t workspace_bytes() const { return static_cast<size_t>(results_bytes_ + scratch_bytes_); }
  /// 0 for an array with no elements.
  size_t alignment_of_argument(size_t position) const { return alignments_[position]; }

  /// As Plan::run, without its checks.
  void run(std::span<const void* const> arguments, std::span<void* const> outputs, void* workspace,
           void* stream, const std::function<void()>& poll,
           const std::function<void(double)>& progress = {}) const;

 private:
  struct Place {
    enum class Kind : uint8_t { Unset, Argument, Number, Output, Workspace };
    Kind kind = Kind::Unset;
    int64_t at = 0;  // a position, or an offset in bytes
    bool computed = true;
  };
  struct Step {
    const Kernel* kernel;
    std::unique_ptr<plan::Launch> launch;
    std::optional<Place> collects_into;
    double work = 0;  // in instructions
  };

  void add_step(const Kernel& kernel, plan::Problem problem, const CallShape& shape,
                const std::vector<Geometry>& geometries, const Geometry& destination,
                std::optional<Place> collects_into, std::optional<size_t> stage);

  Reduction reduction_;
  std::optional<streaming::Route> route_;
  std::optional<PairList> pairs_;
  std::array<const int64_t*, 2> pair_lists_{};
  std::vector<ArrayType> outputs_;
  std::vector<size_t> alignments_;
  std::vector<Place> places_;  // by slot
  std::vector<Step> steps_;
  double work_ = 0;            // of all steps
  int64_t results_bytes_ = 0;  // of the stages' results that are not outputs
  int64_t scratch_bytes_ = 0;  // which each launch uses in turn
};

/// Null if the call has no ranges. Throws ArgumentError if they do not suit it.
std::shared_ptr<const plan::Blocks> blocks_for(const formulas::Pipeline& pipeline,
                                               const formulas::Stage& stage, const CallShape& shape,
                                               const CallOptions& options);

}  // namespace kernfold::runtime
