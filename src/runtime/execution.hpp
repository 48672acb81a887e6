// The steps that compute a pipeline for one layout of a call, and where each array lies.
#pragma once

#include <memory>
#include <span>

#include "runtime/call_shape.hpp"
#include "runtime/streaming/route.hpp"

namespace kernfold::runtime {

/// What the caller gave, but for the outputs.
struct Call {
  const Reduction& reduction;
  const std::vector<ArrayView>& arguments;
  const CallOptions& options;
  /// The plan will be run with other numbers, so it must not rely on these.
  bool numbers_vary = false;

  const Computation& computation() const { return Computation::of(reduction); }
};

/// The sizes and the sparsity of a stage, for one batch element. Throws ArgumentError if the ranges
/// do not suit it.
plan::Problem problem_of(const Call& call, const CallShape& shape, const formulas::Stage& stage);

class Execution : public std::enable_shared_from_this<Execution> {
 public:
  /// Compiles what is missing. The reduction must outlive its runs.
  Execution(const Call& call, const CallShape& shape, const Route& route);

  const Route& route() const { return route_; }
  /// Of the workspace: the route's, except that a stream's stays on the host.
  Device device() const { return route_.kind == Route::Kind::Streamed ? Device() : route_.device; }
  size_t workspace_bytes() const { return static_cast<size_t>(steps_.workspace_bytes()); }

  /// As Plan::run, without its checks. Only in place does it neither allocate nor wait.
  void run(std::span<const void* const> arguments, std::span<void* const> outputs, void* workspace,
           const CallOptions& options) const;

 private:
  friend class Planner;

  struct Place {
    enum class Kind : uint8_t { Unset, Argument, Numbers, Position, Output, Workspace };
    Kind kind = Kind::Unset;
    int64_t at = 0;  // a position, or an offset in the buffer
    plan::Buffer buffer;
    bool computed = true;
    int64_t rows_per_total = 0;
    int64_t skipped_bytes = 0;  // up to the part of the array that a pass takes
  };
  /// The steps of one kernel or one copy, which share their bindings.
  struct Pass {
    std::vector<Place> reads;
    std::vector<Place> writes;
    size_t end_step = 0;
    double work = 0;  // in instructions
  };

  Route route_;
  plan::Steps steps_;
  std::vector<Pass> passes_;
  double work_ = 0;  // of all passes
};

}  // namespace kernfold::runtime
