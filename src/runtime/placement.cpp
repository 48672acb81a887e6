#include "runtime/placement.hpp"

#include <algorithm>

#include "cpu/compile/target.hpp"
#include "cuda/driver/driver.hpp"
#include "runtime/copying.hpp"
#include "runtime/memory.hpp"

namespace kernfold::runtime {
namespace {

/// Adds up `seconds_for(program, pairs)` over the stages.
template <typename Estimate>
double estimated_seconds(const Call& call, const CallPlan& plan, Estimate seconds_for) {
  const std::vector<double>& pairs = plan.pairs(call);
  double seconds = 0;
  for (size_t stage = 0; stage < pairs.size(); ++stage) {
    const Kernel& kernel = call.computation().stage_kernel(stage, plan.shape().dtype);
    seconds += seconds_for(kernel.program(), pairs[stage]);
  }
  return seconds;
}

double seconds_on(Device gpu, const Call& call, const CallPlan& plan) {
  return estimated_seconds(call, plan, [&](const ir::Program& program, double pairs) {
    return pairs * streaming::seconds_per_pair(program, gpu);
  });
}

size_t bytes_to_copy(const Call& call, const CallPlan& plan) {
  size_t bytes = 0;
  for (const ArrayView& view : call.arguments) bytes += bytes_sent(view);
  for (const ArrayType& output : plan.shape().outputs) bytes += bytes_of(output);
  return bytes;
}

}  // namespace

bool repays_a_gpu(const Call& call, const CallPlan& plan) {
  constexpr double seconds_to_start_cuda = 0.5;
  constexpr double seconds_for_a_round_trip = 2e-4;
  constexpr double copied_bytes_per_second = 5e9;
  const double on_cpu = estimated_seconds(call, plan, cpu::estimated_seconds);
  if (on_cpu < seconds_for_a_round_trip) return false;
  const double overhead =
      (cuda::cuda_started() ? seconds_for_a_round_trip : seconds_to_start_cuda) +
      static_cast<double>(bytes_to_copy(call, plan)) / copied_bytes_per_second;
  return on_cpu / cpu_threads() > overhead;
}

bool is_outrun_by_the_cpu(const Call& call, const CallPlan& plan, Device device) {
  return plan.shape().dtype == DType::Float64 &&
         estimated_seconds(call, plan, cpu::estimated_seconds) / cpu_threads() <
             seconds_on(device, call, plan);
}

bool is_long(const Call& call, const CallPlan& plan, Device device) {
  constexpr double most_seconds = 1;
  // Chunks are summed exactly, which takes far longer.
  if (call.computation().recipe().tolerance.value_or(0) > 0) return false;
  return seconds_on(device, call, plan) > most_seconds;
}

std::optional<size_t> budget_in_one_piece(const Call& call, const CallPlan& plan, Device device) {
  // Asking the driver what is free would slow down calls that are too small for it to matter.
  constexpr size_t surely_free_bytes = size_t{32} << 20;
  const size_t bytes = bytes_to_copy(call, plan);
  const size_t budget = bytes <= surely_free_bytes
                            ? streaming::chosen_budget().value_or(SIZE_MAX)
                            : static_cast<size_t>(streaming::route_through(device).budget);
  return bytes <= budget ? std::optional(budget) : std::nullopt;
}

}  // namespace kernfold::runtime
