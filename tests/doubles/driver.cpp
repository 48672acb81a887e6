// The entry points of the test double of libcuda.so.1; machine.hpp says how to configure it.
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <utility>

#include "machine.hpp"

using namespace fake;

namespace {

int succeed(Machine& /*machine*/) { return 0; }

template <typename Value>
int give(Value* result, std::type_identity_t<Value> value) {
  *result = value;
  return 0;
}

int allocate(Machine& machine, void** address, size_t bytes) {
  Gpu* gpu = contexts().back();
  if (bytes == 0) return invalid_value;
  if (bytes > machine.memory - gpu->used) return out_of_memory;
  gpu->used += bytes;
  Allocation allocation{gpu, std::vector<char>(bytes, '\xff')};
  char* start = allocation.bytes.data();
  machine.allocations.emplace(start, std::move(allocation));
  return give(address, start);
}

int release(Machine& machine, void* address) {
  const auto found = machine.allocations.find(static_cast<char*>(address));
  if (found == machine.allocations.end()) return invalid_value;
  found->second.gpu->used -= found->second.bytes.size();
  machine.allocations.erase(found);
  return 0;
}

int copy(bool in_bounds, void* to, const void* from, size_t bytes) {
  if (!in_bounds) return invalid_value;
  std::memcpy(to, from, bytes);
  return 0;
}

/// False if the stream has been destroyed. Null is the default stream.
bool use(Machine& machine, const Stream* stream) {
  if (stream == nullptr) return true;
  machine.details = "stream " + std::to_string(stream->number);
  return !stream->is_destroyed;
}

/// Stricter than a real driver, which would silently send what the host wrote too early.
int finish_copies(Stream& stream) {
  int status = 0;
  for (const PinnedCopy& copy : std::exchange(stream.copies, {})) {
    if (copy.is_download) std::ranges::copy(copy.bytes, copy.host);
    if (!std::equal(copy.bytes.begin(), copy.bytes.end(), copy.host)) status = not_ready;
  }
  return status;
}

std::vector<char> bytes_at(const void* address, size_t bytes) {
  return {static_cast<const char*>(address), static_cast<const char*>(address) + bytes};
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming, misc-use-internal-linkage)
#pragma GCC visibility push(default)
extern "C" {

int cuInit(unsigned /*flags*/) {
  return call(__func__, Needs::Nothing, [](Machine& m) {
    if (m.started_by != 0) return m.started_by == getpid() ? 0 : not_initialized;
    if (m.gpus.empty()) return no_device;
    m.started_by = getpid();
    // As the real one does, it shuts down before objects made earlier are destroyed.
    return std::atexit([] { machine().shut_down = true; });
  });
}

int cuDriverGetVersion(int* version) {
  return call(__func__, Needs::Nothing, [&](Machine& m) { return give(version, m.version); });
}

int cuGetErrorName(int status, const char** name) {
  static const auto* const names = new std::map<int, const char*>{
      {2, "CUDA_ERROR_OUT_OF_MEMORY"},     {46, "CUDA_ERROR_DEVICE_UNAVAILABLE"},
      {200, "CUDA_ERROR_INVALID_IMAGE"},   {209, "CUDA_ERROR_NO_BINARY_FOR_GPU"},
      {700, "CUDA_ERROR_ILLEGAL_ADDRESS"}, {701, "CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES"}};
  *name = names->contains(status) ? names->at(status) : nullptr;
  return *name == nullptr ? invalid_value : 0;
}

int cuDeviceGetCount(int* count) {
  return call(__func__, Needs::Start,
              [&](Machine& m) { return give(count, static_cast<int>(m.gpus.size())); });
}

int cuDeviceGet(int* device, int ordinal) {
  return call(__func__, Needs::Start, [&](Machine& m) {
    return ordinal >= 0 && ordinal < std::ssize(m.gpus) ? give(device, ordinal) : invalid_device;
  });
}

int cuDeviceGetName(char* name, int length, int device) {
  return call(__func__, Needs::Start, [&](Machine& m) {
    std::snprintf(name, length, "Test double of sm_%d", m.gpus.at(device).capability);
    return 0;
  });
}

int cuDeviceGetAttribute(int* value, int attribute, int device) {
  return call(__func__, Needs::Start, [&](Machine& m) {
    switch (attribute) {
      case 16: return give(value, 80);
      case 75: return give(value, m.gpus.at(device).capability / 10);
      case 76: return give(value, m.gpus.at(device).capability % 10);
      case 115: return give(value, m.pools ? 1 : 0);
      default: return invalid_value;
    }
  });
}

int cuDeviceTotalMem_v2(size_t* bytes, int /*device*/) {
  return call(__func__, Needs::Start, [&](Machine& m) { return give(bytes, m.memory); });
}

int cuDevicePrimaryCtxRetain(Gpu** context, int device) {
  return call(__func__, Needs::Start, [&](Machine& m) {
    m.details = std::to_string(device);
    return give(context, &m.gpus.at(device));
  });
}

int cuCtxGetCurrent(Gpu** context) {
  return call(__func__, Needs::Start, [&](Machine&) {
    return give(context, contexts().empty() ? nullptr : contexts().back());
  });
}

int cuCtxPushCurrent_v2(Gpu* context) {
  return call(__func__, Needs::Start, [&](Machine&) {
    contexts().push_back(context);
    return 0;
  });
}

int cuCtxPopCurrent_v2(Gpu** context) {
  return call(__func__, Needs::Start, [&](Machine&) {
    if (contexts().empty()) return invalid_context;
    *context = contexts().back();
    contexts().pop_back();
    return 0;
  });
}

int cuModuleLoadDataEx(Module** module, const void* start, unsigned, void*, void*) {
  return call(__func__, Needs::Context, [&](Machine& m) {
    Gpu* gpu = contexts().back();
    const Image image = read_image(start);
    m.details = image.target() + " " + std::to_string(image.toolkit / 1000) + " on sm_" +
                std::to_string(gpu->capability);
    if (const int status = image.load_status(gpu->capability, m.version)) return status;
    return give(module, &m.modules.emplace_back(Module{gpu, image}));
  });
}

int cuModuleGetFunction(Module** function, Module* module, const char* name) {
  return call(__func__, Needs::Context, [&](Machine& m) {
    if (!module->image.defines(name)) return not_found;
    return give(function, &m.modules.emplace_back(Module{module->gpu, {}}));
  });
}

int cuFuncSetAttribute(Module* function, int attribute, int value) {
  return call(__func__, Needs::Context, [&](Machine&) {
    const int capability = function->gpu->capability;
    const int most = (capability == 90 ? 227 : capability >= 80 ? 99 : 48) * 1024;
    if (attribute != 8 || value > most) return invalid_value;
    function->most_shared_bytes = value;
    return 0;
  });
}

int cuLaunchKernel(Module* function, unsigned grid_x, unsigned, unsigned, unsigned block_x,
                   unsigned, unsigned, unsigned shared_bytes, Stream* stream, void** arguments,
                   void**) {
  return call(__func__, Needs::Context, [&](Machine& m) {
    if (function == nullptr || function->gpu != contexts().back()) return invalid_handle;
    if (!use(m, stream)) return invalid_handle;
    if (grid_x == 0 || grid_x > 0x7fffffff || block_x == 0 || block_x > 1024 ||
        shared_bytes > function->most_shared_bytes || arguments == nullptr) {
      return invalid_value;
    }
    m.fault = m.kernel_fault;
    return 0;
  });
}

int cuStreamCreate(Stream** stream, unsigned /*flags*/) {
  return call(__func__, Needs::Context, [&](Machine& m) {
    return give(stream, &m.streams.emplace_back(Stream{m.streams.size()}));
  });
}

int cuStreamDestroy_v2(Stream* stream) {
  return call(__func__, Needs::Context, [&](Machine& m) {
    if (stream == nullptr || !use(m, stream)) return invalid_handle;
    stream->is_destroyed = true;
    return 0;
  });
}

int cuStreamSynchronize(Stream* stream) {
  return call(__func__, Needs::Context, [&](Machine& m) {
    if (!use(m, stream)) return invalid_handle;
    return stream == nullptr ? 0 : finish_copies(*stream);
  });
}

int cuEventCreate(bool** event, unsigned /*flags*/) {
  return call(__func__, Needs::Context,
              [&](Machine& m) { return give(event, &m.events.emplace_back(true)); });
}

int cuEventDestroy_v2(bool* event) {
  return call(__func__, Needs::Context,
              [&](Machine&) { return std::exchange(*event, false) ? 0 : invalid_handle; });
}

int cuEventRecord(const bool* event, Stream* stream) {
  return call(__func__, Needs::Context,
              [&](Machine& m) { return use(m, stream) && *event ? 0 : invalid_handle; });
}

int cuStreamWaitEvent(Stream* stream, const bool* event, unsigned /*flags*/) {
  return call(__func__, Needs::Context,
              [&](Machine& m) { return use(m, stream) && *event ? 0 : invalid_handle; });
}

int cuStreamIsCapturing(void* /*stream*/, int* status) {
  return call(__func__, Needs::Context, [&](Machine&) { return give(status, 0); });
}

int cuModuleUnload(Module* /*module*/) { return call(__func__, Needs::Context, succeed); }
int cuCtxSynchronize() { return call(__func__, Needs::Context, succeed); }
int cuThreadExchangeStreamCaptureMode(int*) { return call(__func__, Needs::Start, succeed); }
int cuMemPoolSetAttribute(void*, int, void*) { return call(__func__, Needs::Start, succeed); }

int cuMemGetInfo_v2(size_t* free, size_t* total) {
  return call(__func__, Needs::Context, [&](Machine& m) {
    *total = m.memory;
    return give(free, m.memory - contexts().back()->used);
  });
}

int cuMemPoolCreate(void** pool, const void* /*properties*/) {
  return call(__func__, Needs::Start,
              [&](Machine& m) { return m.pools ? give(pool, &m) : not_supported; });
}

int cuMemAlloc_v2(void** address, size_t bytes) {
  return call(__func__, Needs::Context, [&](Machine& m) { return allocate(m, address, bytes); });
}

int cuMemAllocFromPoolAsync(void** address, size_t bytes, void* /*pool*/, void* /*stream*/) {
  return call(__func__, Needs::Context, [&](Machine& m) { return allocate(m, address, bytes); });
}

int cuMemFree_v2(void* address) {
  return call(__func__, Needs::Context, [&](Machine& m) { return release(m, address); });
}

int cuMemFreeAsync(void* address, void* /*stream*/) {
  return call(__func__, Needs::Context, [&](Machine& m) { return release(m, address); });
}

int cuMemHostAlloc(void** address, size_t bytes, unsigned /*flags*/) {
  return call(__func__, Needs::Context, [&](Machine& m) {
    if (bytes == 0) return invalid_value;
    Allocation allocation{nullptr, std::vector<char>(bytes)};
    char* start = allocation.bytes.data();
    m.pinned.emplace(start, std::move(allocation));
    return give(address, start);
  });
}

int cuMemFreeHost(char* address) {
  return call(__func__, Needs::Context, [&](Machine& m) {
    const auto is_busy = [](const Stream& stream) { return !stream.copies.empty(); };
    if (std::ranges::any_of(m.streams, is_busy)) return not_ready;
    return m.pinned.erase(address) == 1 ? 0 : invalid_value;
  });
}

int cuMemcpyHtoDAsync_v2(void* to, char* from, size_t bytes, Stream* stream) {
  return call(__func__, Needs::Context, [&](Machine& m) {
    if (!use(m, stream)) return invalid_handle;
    if (stream != nullptr && m.pins(from, bytes))
      stream->copies.push_back({from, bytes_at(from, bytes), false});
    return copy(m.holds(to, bytes), to, from, bytes);
  });
}

int cuMemcpyDtoHAsync_v2(char* to, const void* from, size_t bytes, Stream* stream) {
  return call(__func__, Needs::Context, [&](Machine& m) {
    if (!use(m, stream)) return invalid_handle;
    if (stream == nullptr || !m.pins(to, bytes) || !m.holds(from, bytes))
      return copy(m.holds(from, bytes), to, from, bytes);
    stream->copies.push_back({to, bytes_at(from, bytes), true});
    return 0;
  });
}

int cuMemcpyDtoDAsync_v2(void* to, const void* from, size_t bytes, void* /*stream*/) {
  return call(__func__, Needs::Context, [&](Machine& m) {
    return copy(m.holds(to, bytes) && m.holds(from, bytes), to, from, bytes);
  });
}

}  // extern "C"
#pragma GCC visibility pop
// NOLINTEND(readability-identifier-naming, misc-use-internal-linkage)
