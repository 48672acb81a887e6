// Finding and opening GPUs.
#include "cuda/driver/gpu.hpp"

#include <array>
#include <atomic>
#include <chrono>

#include "base/fork_safety.hpp"
#include "base/format.hpp"
#include "cuda/driver/scopes.hpp"
#include "kernfold/error.hpp"

namespace kernfold::cuda {
namespace {

using Clock = std::chrono::steady_clock;

// Failing to create a context is slow, but a GPU that is held or full may come free.
constexpr std::chrono::seconds retry_after{10};

struct Slot {
  std::atomic<Gpu*> gpu{nullptr};
  std::mutex opening;
  std::string failure;
  Clock::time_point failed_at;
};

std::optional<std::string> why_no_device(int ordinal) {
  const Driver& api = try_driver();
  if (!api.problem.empty()) return api.problem;
  if (ordinal >= 0 && ordinal < api.devices) return why_context_lost();
  return text("there is no GPU {}: this process sees {}.{}", ordinal,
              api.devices == 1
                  ? "one, so use device 0"
                  : text("{}, so use a device from 0 to {}", api.devices, api.devices - 1),
              visible_devices_remark());
}

int device_handle(int ordinal) {
  int device = 0;
  check(driver().device_get(&device, ordinal), "querying", ordinal);
  return device;
}

GpuInfo query(int ordinal) {
  const Driver& api = driver();
  const int device = device_handle(ordinal);
  const auto attribute = [&](Attribute which) {
    int value = 0;
    check(api.device_attribute(&value, which, device), "querying", ordinal);
    return value;
  };
  std::array<char, 256> name{};
  check(api.device_name(name.data(), name.size() - 1, device), "querying", ordinal);
  size_t memory = 0;
  check(api.device_memory(&memory, device), "querying", ordinal);
  return {ordinal,
          name.data(),
          attribute(Attribute::CapabilityMajor) * 10 + attribute(Attribute::CapabilityMinor),
          attribute(Attribute::Multiprocessors),
          memory,
          attribute(Attribute::MostSharedBytes),
          attribute(Attribute::Float64Ratio),
          attribute(Attribute::HasWatchdog) != 0};
}

}  // namespace

std::optional<std::string> why_no_gpu(int ordinal) {
  if (auto why = why_no_device(ordinal)) return why;
  try {
    Gpu::get(ordinal);
    return std::nullopt;
  } catch (const DeviceError& error) {
    return error.what();
  }
}

std::vector<GpuInfo> list_gpus() {
  std::vector<GpuInfo> gpus(try_driver().devices);
  for (int ordinal = 0; GpuInfo & gpu : gpus) gpu = query(ordinal++);
  return gpus;
}

Gpu& Gpu::get(int ordinal) {
  if (const auto why = why_no_device(ordinal)) throw DeviceError(*why);
  Slot& slot = once([] { return std::vector<Slot>(driver().devices); })[ordinal];
  if (Gpu* gpu = slot.gpu.load()) return *gpu;

  const std::scoped_lock lock(slot.opening);
  if (Gpu* gpu = slot.gpu.load()) return *gpu;
  if (!slot.failure.empty() && Clock::now() - slot.failed_at < retry_after) {
    throw DeviceError(slot.failure);
  }
  try {
    slot.gpu = new Gpu(ordinal);
  } catch (const DeviceError& error) {
    slot.failure = error.what();
    slot.failed_at = Clock::now();
    throw;
  }
  return *slot.gpu;
}

Gpu::Gpu(int ordinal) : info_(query(ordinal)) {
  const int device = device_handle(ordinal);
  const RelaxedCapture relaxed;
  // It is never released: the last release would destroy a framework's memory with our modules.
  check(driver().retain_primary_context(&context_, device), "creating a context on", ordinal);
  const CurrentContext api(context_, ordinal);
  check(api->create_stream(&table_stream_, non_blocking_stream), "creating a stream on", ordinal);
  create_pool(device);
}

}  // namespace kernfold::cuda
