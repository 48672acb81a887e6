#include "runtime/execution.hpp"

#include <algorithm>
#include <cmath>

#include "cuda/driver/gpu.hpp"
#include "cuda/prepare/index_kernels.hpp"
#include "runtime/log.hpp"
#include "runtime/sparsity/sparsity.hpp"

namespace kernfold::runtime {

void Execution::run(std::span<const void* const> arguments, std::span<void* const> outputs,
                    void* workspace, const CallOptions& options) const {
  const Sparsity* const sparsity = Sparsity::of(options);
  const Sparsity::OnGpu* const live =
      sparsity != nullptr && sparsity->on_gpu ? &*sparsity->on_gpu : nullptr;
  if (live != nullptr && cuda::take_index_fault()) {
    log(Level::Warning,
        "an earlier call found its ranges or pairs invalid on the GPU, so its results are NaN, or "
        "-1 for indices. They had been changed since they were checked; pass a copy of them to "
        "get an error that names the fault");
  }
  if (route_.kind == Route::Kind::InPlace && route_.device.kind == Device::Kind::Cuda &&
      !passes_.empty()) {
    // A graph uses the kernels, the tables and the indices at each replay.
    if (cuda::Gpu& gpu = cuda::Gpu::get(route_.device.index); gpu.is_capturing(options.stream)) {
      gpu.keep_for_graph(shared_from_this(), options.stream);
      if (live != nullptr && live->owner) gpu.keep_for_graph(live->owner, options.stream);
    }
  }

  auto* const memory = static_cast<std::byte*>(workspace);
  const auto in_workspace = [&](const Place& place) {
    return memory + steps_.offset_of(place.buffer) + place.at + place.skipped_bytes;
  };
  const auto source = [&](const Place& place) -> plan::InputData {
    if (place.kind == Place::Kind::Position) return {};
    if (place.kind == Place::Kind::Numbers)
      return {nullptr, static_cast<const double*>(arguments[place.at])};
    if (place.kind == Place::Kind::Workspace) return {in_workspace(place)};
    return {static_cast<const std::byte*>(arguments[place.at]) + place.skipped_bytes};
  };
  const auto target = [&](const Place& place) -> plan::OutputData {
    return {place.kind == Place::Kind::Output
                ? static_cast<std::byte*>(outputs[place.at]) + place.skipped_bytes
                : in_workspace(place),
            place.computed, place.rows_per_total};
  };
  std::array<plan::InputData, most_operands> sources;
  std::array<plan::OutputData, most_operands> targets;
  double work_done = 0;
  double reported = 0;
  size_t first_step = 0;
  for (const Pass& pass : passes_) {
    std::atomic<double> share_done = 0;
    const auto report = [&] {
      if (options.poll) options.poll();
      if (!options.progress) return;
      // Threads note their tasks out of order, and 1 is kept for the end of the call.
      const double done = (work_done + share_done * pass.work) / std::max(work_, 1.0);
      options.progress(reported = std::clamp(done, reported, std::nextafter(1.0, 0.0)));
    };
    const std::function<void()> poll_and_report = std::cref(report);  // held without allocating
    std::ranges::transform(pass.reads, sources.begin(), source);
    std::ranges::transform(pass.writes, targets.begin(), target);
    steps_.run({{sources.data(), pass.reads.size()},
                {targets.data(), pass.writes.size()},
                memory,
                options.stream,
                live != nullptr ? &live->arrays : nullptr,
                options.poll || options.progress ? &poll_and_report : nullptr,
                options.progress ? &share_done : nullptr},
               first_step, pass.end_step);
    first_step = pass.end_step;
    work_done += pass.work;
  }
}

}  // namespace kernfold::runtime
