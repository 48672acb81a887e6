#include "runtime/dispatch.hpp"

#include <algorithm>
#include <bit>
#include <cstring>
#include <utility>

#include "base/format.hpp"
#include "runtime/copying.hpp"
#include "runtime/log.hpp"
#include "runtime/memory.hpp"
#include "runtime/placement.hpp"
#include "runtime/settings.hpp"

namespace kernfold::runtime {
namespace {

struct PlannedCall : Call {
  const CallPlan& plan;
  const std::vector<OutputView>& outputs;
};

/// Those on a GPU cannot be read without waiting.
void require_ascending(const ArrayView& edges, const formulas::Slot& slot) {
  if (!edges.is_numbers() && edges.device.kind != Device::Kind::Cpu) return;
  const std::vector<double> values = edges.is_numbers() ? edges.numbers : as_doubles(edges);
  for (int64_t k = 1; k < std::ssize(values); ++k) {
    if (k % slot.dim == 0 || values[k - 1] <= values[k]) continue;
    throw ArgumentError(
        text("argument '{}': the edges of bins must not fall, got {} after {}; sort them",
             slot.name, values[k], values[k - 1]));
  }
}

void require_fitting_memory(const PlannedCall& call) {
  const std::vector<ArrayType>& types = call.plan.shape().outputs;
  require_fitting_arguments(call);
  if (call.outputs.size() != types.size()) {
    throw ArgumentError(text("expected {} outputs, got {}", types.size(), call.outputs.size()));
  }
  for (size_t k = 0; k < call.outputs.size(); ++k) {
    const OutputView& given = call.outputs[k];
    const ArrayType& wanted = types[k];
    const std::string& name = call.computation().pipeline().outputs[k].slot.name;
    const auto describe = [](const auto& array) {
      return text("{} of shape {} on {}", name_of(array.dtype), shape_text(array.shape),
                  device_name(array.device));
    };
    if (given.shape != wanted.shape || given.dtype != wanted.dtype ||
        given.device != wanted.device) {
      throw ArgumentError(
          text("output '{}': expected {}, got {}", name, describe(wanted), describe(given)));
    }
    if (given.elements && std::cmp_not_equal(*given.elements, wanted.elements())) {
      throw ArgumentError(text("output '{}': expected {} elements, got {}", name, wanted.elements(),
                               *given.elements));
    }
    require_address(given.data, size_of(given.dtype), wanted.elements() == 0, "output", name);
    for (size_t other = 0; other < k; ++other) {
      if (!extent_of(given).overlaps(extent_of(call.outputs[other]))) continue;
      throw ArgumentError(
          text("output '{}' overlaps another output; give each its own memory", name));
    }
  }
}

/// Arguments are never written before the end, so the call can be repeated if this throws anything
/// but FailedWhileWriting.
void run(const PlannedCall& call, const Execution& execution) {
  const Device device = execution.device();
  const bool is_copied = execution.route().kind == Route::Kind::Copied;
  // The caller's allocator serves the arrays' device.
  Temporaries temporaries(device, call.options.stream,
                          is_copied ? nullptr : &call.options.allocate);
  std::vector<const void*> sources(call.arguments.size());
  for (size_t k = 0; k < sources.size(); ++k) {
    const ArrayView& view = call.arguments[k];
    sources[k] = view.number ? &*view.number : view.is_numbers() ? view.numbers.data() : view.data;
    if (view.integer && call.computation().input(k).kind != formulas::Kind::Real)
      sources[k] = &*view.integer;
  }
  std::vector<void*> targets(call.outputs.size());
  std::ranges::transform(call.outputs, targets.begin(), [&](const OutputView& output) {
    const Extent written = extent_of(output);
    if (output.device.kind == Device::Kind::Cpu) ask_for_huge_pages(written);
    const auto is_read = [&](const ArrayView& view) { return written.overlaps(extent_of(view)); };
    return !is_copied && std::ranges::any_of(call.arguments, is_read)
               ? temporaries.allocate(written.bytes())
               : output.data;
  });
  execution.run(sources, targets, temporaries.allocate(execution.workspace_bytes()), call.options);
  for (size_t k = 0; k < targets.size(); ++k) {
    const OutputView& output = call.outputs[k];
    if (targets[k] == output.data) continue;
    if (device.kind == Device::Kind::Cpu) {
      std::memcpy(output.data, targets[k], extent_of(output).bytes());
    } else {
      cuda::Gpu::get(device.index)
          .copy(output.data, targets[k], extent_of(output).bytes(), call.options.stream);
    }
  }
}

/// Returns false if it does not fit.
bool run_in_one_piece(const PlannedCall& call, Device device) {
  const std::optional<size_t> budget = budget_in_one_piece(call, call.plan, device);
  if (!budget) return false;
  const auto execution = call.plan.execution(call, {Route::Kind::Copied, device});
  if (execution->workspace_bytes() > *budget) return false;
  run(call, *execution);
  return true;
}

void run_in_chunks(const PlannedCall& call, Device device) {
  // The host is about to read arrays that earlier work on the stream may still be writing.
  cuda::Gpu::get(device.index).synchronize(call.options.stream);
  run(call, *call.plan.execution(call, streaming::route_through(device)));
}

void run_through(const PlannedCall& call, Device device) {
  if (!is_long(call, call.plan, device)) {
    if (!run_in_one_piece(call, device)) run_in_chunks(call, device);
    return;
  }
  try {
    run_in_chunks(call, device);
  } catch (const DeviceError&) {
    // Chunks need more: locked host memory, and a kernel that a precompiled cache may lack.
    if (!run_in_one_piece(call, device)) throw;
  }
}

/// Returns false if the call is left to the CPU.
bool try_host_arrays_on_a_gpu(const PlannedCall& call) {
  const bool is_demanded = call.options.backend == Backend::Gpu;
  if (!is_demanded && (call.options.backend == Backend::Cpu || !repays_a_gpu(call, call.plan)))
    return false;
  const Device device = Device::cuda(call.options.gpu.value_or(0));
  const auto give_way = [&](const std::string& reason) {
    give_way_to_the_cpu(call.options, reason);
    return false;
  };
  if (const auto reason = cuda::why_no_gpu(device.index)) return is_demanded && give_way(*reason);
  if (!is_demanded && is_outrun_by_the_cpu(call, call.plan, device)) return false;

  try {
    run_through(call, device);
  } catch (const FailedWhileWriting&) {
    throw;
  } catch (const DeviceError& error) {
    return give_way(error.what());
  }
  return true;
}

}  // namespace

void require_fitting_arguments(const Call& call) {
  for (size_t k = 0; k < call.arguments.size(); ++k) {
    const ArrayView& view = call.arguments[k];
    const formulas::Slot& slot = call.computation().input(k);
    if (!view.is_numbers()) {
      require_address(view.data, size_of(view.dtype), std::ranges::count(view.shape, 0) > 0,
                      "argument", slot.name);
    }
    if (slot.use == formulas::Use::Edges) require_ascending(view, slot);
  }
}

void give_way_to_the_cpu(const CallOptions& options, const std::string& reason) {
  if (options.backend == Backend::Gpu && settings().require_gpu)
    throw DeviceError(reason + " (KERNFOLD_REQUIRE_GPU forbids using the CPU instead)");
  warn_once("cpu-instead", "running on the CPU, since the GPU cannot be used: " + reason);
}

void require_address(const void* data, size_t alignment, bool is_empty, std::string_view what,
                     const std::string& name) {
  if (is_empty || (data != nullptr && std::bit_cast<uintptr_t>(data) % alignment == 0)) return;
  throw ArgumentError(text("{} '{}': expected an address aligned to {} bytes, got {}", what, name,
                           alignment, data));
}

void dispatch(const Call& call, const CallPlan& plan, const std::vector<OutputView>& outputs) {
  const PlannedCall planned{call, plan, outputs};
  require_fitting_memory(planned);
  const Device device = plan.shape().device;
  const bool is_on_host = device.kind == Device::Kind::Cpu;
  if (!is_on_host || !try_host_arrays_on_a_gpu(planned))
    run(planned, *plan.execution(call, {Route::Kind::InPlace, device}));
  if (is_on_host && call.options.progress) call.options.progress(1);
}

}  // namespace kernfold::runtime
