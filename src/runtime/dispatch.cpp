#include "runtime/dispatch.hpp"

#include <algorithm>
#include <bit>
#include <cstring>
#include <utility>

#include "base/format.hpp"
#include "runtime/execution.hpp"
#include "runtime/log.hpp"
#include "runtime/memory.hpp"
#include "runtime/settings.hpp"

namespace kernfold::runtime {
namespace {

struct Call {
  const Reduction& reduction;
  const std::vector<ArrayView>& arguments;
  const std::vector<OutputView>& outputs;
  const CallOptions& options;
  const CallShape& shape;

  const Computation& computation() const { return Computation::of(reduction); }
};

Extent extent_of(const OutputView& output) {
  const auto* const begin = static_cast<const std::byte*>(output.data);
  return {begin, begin + bytes_of({output.shape, output.dtype})};
}

void require_fitting_memory(const Call& call) {
  for (size_t k = 0; k < call.arguments.size(); ++k) {
    const ArrayView& view = call.arguments[k];
    if (view.number) continue;
    require_address(view.data, size_of(view.dtype), std::ranges::count(view.shape, 0) > 0,
                    "argument", call.computation().input(k).name);
  }
  if (call.outputs.size() != call.shape.outputs.size()) {
    throw ArgumentError(
        text("expected {} outputs, got {}", call.shape.outputs.size(), call.outputs.size()));
  }
  for (size_t k = 0; k < call.outputs.size(); ++k) {
    const OutputView& given = call.outputs[k];
    const ArrayType& wanted = call.shape.outputs[k];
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

std::vector<const void*> addresses_of(const std::vector<ArrayView>& arguments) {
  std::vector<const void*> addresses(arguments.size());
  std::ranges::transform(arguments, addresses.begin(), [](const ArrayView& view) {
    return view.number ? &*view.number : view.data;
  });
  return addresses;
}

void run_in_place(const Call& call) {
  const Device device = call.shape.device;
  const Execution execution(call.reduction, call.shape, call.options, call.arguments);
  Temporaries temporaries(device, call.options);
  std::vector<void*> targets;
  targets.reserve(call.outputs.size());
  for (const OutputView& output : call.outputs) {
    const Extent written = extent_of(output);
    const bool is_read = std::ranges::any_of(call.arguments, [&](const ArrayView& view) {
      return written.overlaps(runtime::extent_of(view));
    });
    targets.push_back(is_read ? temporaries.allocate(written.bytes()) : output.data);
  }
  execution.run(addresses_of(call.arguments), targets,
                temporaries.allocate(execution.workspace_bytes()), call.options.stream,
                call.options.poll);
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

/// Sends an array as it lies, strides and all, unless that would send mostly gaps.
ArrayView upload(ArrayView view, Device device, Temporaries& temporaries, void* stream) {
  cuda::Gpu& gpu = cuda::Gpu::get(device.index);
  view.device = device;
  Extent extent = runtime::extent_of(view);
  if (extent.bytes() == 0) return view;
  std::vector<std::byte> packed;
  if (extent.bytes() > 2 * bytes_of({view.shape, view.dtype})) {
    packed = packed_copy(view);
    view.data = packed.data();
    view.strides.clear();
    extent = runtime::extent_of(view);
  }
  auto* const copy = static_cast<std::byte*>(temporaries.allocate(extent.bytes()));
  gpu.upload(copy, extent.begin, extent.bytes(), stream);
  view.data = copy + (static_cast<const std::byte*>(view.data) - extent.begin);
  return view;
}

/// Returns the outputs on the GPU. The caller's are not yet touched, so a failure loses nothing.
std::vector<void*> run_on_copies(const Call& call, Device device, const CallOptions& options,
                                 Temporaries& temporaries) {
  std::vector<ArrayView> copies;
  copies.reserve(call.arguments.size());
  for (const ArrayView& view : call.arguments)
    copies.push_back(upload(view, device, temporaries, options.stream));
  CallShape shape(call.computation(), copies, options);
  shape.device = device;  // even if every argument is a number
  const Execution execution(call.reduction, shape, options, copies);
  std::vector<void*> results;
  results.reserve(shape.outputs.size());
  for (const ArrayType& output : shape.outputs)
    results.push_back(temporaries.allocate(bytes_of(output)));
  execution.run(addresses_of(copies), results, temporaries.allocate(execution.workspace_bytes()),
                options.stream, {});
  cuda::Gpu::get(device.index).synchronize(options.stream);
  return results;
}

bool repays_a_gpu(const Call& call) {
  constexpr double seconds_to_start_cuda = 0.5;
  constexpr double seconds_for_a_round_trip = 2e-4;
  constexpr double copied_bytes_per_second = 5e9;
  const formulas::Pipeline& pipeline = call.computation().pipeline();
  const CallShape& shape = call.shape;
  double on_cpu = 0;
  for (size_t number = 0; number < pipeline.stages.size(); ++number) {
    const formulas::Stage& stage = pipeline.stages[number];
    const plan::Problem each{.rows = shape.rows(stage.kept),
                             .columns = shape.columns(stage.kept),
                             .blocks = blocks_for(pipeline, stage, shape, call.options)};
    on_cpu += cpu::estimated_seconds(
        call.computation().stage_kernel(number, shape.dtype).program(),
        each.pairs() * static_cast<double>(ArrayType{shape.outer}.elements()));
  }
  if (on_cpu < seconds_for_a_round_trip) return false;
  size_t bytes = 0;
  for (const ArrayView& view : call.arguments)
    bytes += std::min(runtime::extent_of(view).bytes(), bytes_of({view.shape, view.dtype}));
  for (const ArrayType& output : shape.outputs) bytes += bytes_of(output);
  const double overhead =
      (cuda::cuda_started() ? seconds_for_a_round_trip : seconds_to_start_cuda) +
      static_cast<double>(bytes) / copied_bytes_per_second;
  return on_cpu / cpu_threads() > overhead;
}

/// Returns false if the call is left to the CPU.
bool try_host_arrays_on_a_gpu(const Call& call) {
  const bool is_demanded = call.options.backend == Backend::Gpu;
  if (!is_demanded && (call.options.backend == Backend::Cpu || !repays_a_gpu(call))) return false;
  const Device device = Device::cuda(call.options.gpu.value_or(0));
  const auto give_way = [&](const std::string& reason) {
    if (is_demanded && settings().require_gpu)
      throw DeviceError(reason + " (KERNFOLD_REQUIRE_GPU forbids using the CPU instead)");
    warn_once("cpu-instead", "running on the CPU, since the GPU cannot be used: " + reason);
    return false;
  };
  if (const auto reason = cuda::why_no_gpu(device.index)) return is_demanded && give_way(*reason);

  CallOptions options = call.options;
  options.allocate = nullptr;  // it serves the arrays' device
  Temporaries temporaries(device, options);
  std::vector<void*> results;
  try {
    results = run_on_copies(call, device, options, temporaries);
  } catch (const DeviceError& error) {
    return give_way(error.what());
  }
  for (size_t k = 0; k < results.size(); ++k) {
    if (results[k] == nullptr) continue;
    cuda::Gpu::get(device.index)
        .download(call.outputs[k].data, results[k], bytes_of(call.shape.outputs[k]),
                  options.stream);
  }
  return true;
}

}  // namespace

void require_address(const void* data, size_t alignment, bool is_empty, std::string_view what,
                     const std::string& name) {
  if (is_empty || (data != nullptr && std::bit_cast<uintptr_t>(data) % alignment == 0)) return;
  throw ArgumentError(text("{} '{}': expected an address aligned to {} bytes, got {}", what, name,
                           alignment, data));
}

void dispatch(const Reduction& reduction, const std::vector<ArrayView>& arguments,
              const std::vector<OutputView>& outputs, const CallOptions& options) {
  const CallShape shape(Computation::of(reduction), arguments, options);
  const Call call{reduction, arguments, outputs, options, shape};
  require_fitting_memory(call);
  if (shape.device.kind == Device::Kind::Cpu && try_host_arrays_on_a_gpu(call)) return;
  run_in_place(call);
}

}  // namespace kernfold::runtime
