#include "cuda/driver/driver.hpp"

#include <link.h>
#include <pthread.h>

#include <atomic>
#include <cstdlib>
#include <cstring>
#include <filesystem>

#include "base/fork_safety.hpp"
#include "base/format.hpp"
#include "cuda/compile/shared_library.hpp"
#include "cuda/compile/versions.hpp"
#include "kernfold/error.hpp"

namespace kernfold::cuda {
namespace {

constexpr const char* library_name = "libcuda.so.1";

constexpr const char* fork_problem =
    "this process was forked after CUDA had started, and CUDA does not work in such a child. "
    "Start workers with the \"spawn\" or \"forkserver\" method, or fork before the first GPU call.";

std::atomic<const Driver*> started{nullptr};
std::atomic<bool> has_begun_to_start{false};
std::atomic<bool> forked{false};

[[gnu::constructor]] void prepare() {
  pthread_atfork(nullptr, nullptr, [] { forked = has_begun_to_start.load(); });
}

// dlsym on a plain name finds the oldest ABI, so the versions are spelt out.
void bind(SharedLibrary& library, DriverApi& api) {
  library.require("cuInit", api.init);
  library.require("cuDriverGetVersion", api.driver_version);
  library.require("cuGetErrorName", api.error_name);
  library.require("cuDeviceGetCount", api.device_count);
  library.require("cuDeviceGet", api.device_get);
  library.require("cuDeviceGetName", api.device_name);
  library.require("cuDeviceGetAttribute", api.device_attribute);
  library.require("cuDeviceTotalMem_v2", api.device_memory);
  library.require("cuDevicePrimaryCtxRetain", api.retain_primary_context);
  library.require("cuCtxGetCurrent", api.current_context);
  library.require("cuCtxPushCurrent_v2", api.push_context);
  library.require("cuCtxPopCurrent_v2", api.pop_context);
  library.require("cuModuleLoadDataEx", api.load_module);
  library.require("cuModuleUnload", api.unload_module);
  library.require("cuModuleGetFunction", api.module_function);
  library.require("cuFuncSetAttribute", api.set_function_attribute);
  library.require("cuLaunchKernel", api.launch);
  library.require("cuStreamCreate", api.create_stream);
  library.require("cuStreamDestroy_v2", api.destroy_stream);
  library.require("cuStreamSynchronize", api.synchronize_stream);
  library.require("cuStreamIsCapturing", api.stream_is_capturing);
  library.require("cuThreadExchangeStreamCaptureMode", api.exchange_capture_mode);
  library.require("cuEventCreate", api.create_event);
  library.require("cuEventDestroy_v2", api.destroy_event);
  library.require("cuEventRecord", api.record_event);
  library.require("cuEventQuery", api.query_event);
  library.require("cuStreamWaitEvent", api.wait_for_event);
  library.require("cuMemGetInfo_v2", api.memory_info);
  library.require("cuMemAlloc_v2", api.allocate);
  library.require("cuMemFree_v2", api.free);
  library.require("cuMemHostAlloc", api.allocate_pinned);
  library.require("cuMemcpyHtoDAsync_v2", api.copy_to_device);
  library.require("cuMemcpyDtoHAsync_v2", api.copy_to_host);
  library.require("cuMemcpyDtoDAsync_v2", api.copy_on_device);
  library.find("cuMemPoolCreate", api.create_pool);
  library.find("cuMemPoolSetAttribute", api.set_pool_attribute);
  library.find("cuMemAllocFromPoolAsync", api.allocate_from_pool);
  library.find("cuMemFreeAsync", api.free_on_stream);
  library.find("cuStreamGetCaptureInfo_v2", api.capture_info);
  library.find("cuUserObjectCreate", api.create_user_object);
  library.find("cuGraphRetainUserObject", api.retain_user_object);
}

std::string path_of(const void* function) {
  Dl_info info{};
  if (dladdr(function, &info) == 0 || info.dli_fname == nullptr) return library_name;
  std::error_code error;
  const auto resolved = std::filesystem::canonical(info.dli_fname, error);
  return error ? info.dli_fname : resolved.string();
}

std::string explain_start_failure(const Driver& driver, Status status) {
  const auto failed = [&](const char* advice) {
    return text("the NVIDIA driver ({}) failed to start with {}. {}", driver.path,
                status_name(driver, status), advice);
  };
  switch (status) {
    case Status::StubLibrary:
      return text(
          "{} is the CUDA toolkit's stub library, which is only for linking, and not the driver. "
          "Take its folder out of LD_LIBRARY_PATH.",
          driver.path);
    case Status::NoDevice:
      return text(
          "the NVIDIA driver sees no GPU.{} Ask the scheduler or the container runtime for one "
          "(`srun --gpus=1`, `docker run --gpus all`), and check with `nvidia-smi`.",
          visible_devices_remark());
    case Status::NotInitialized: return fork_problem;
    case Status::InvalidDevice:
      return failed("Check that the devices named are distinct and exist.") +
             visible_devices_remark();
    case Status::SystemDriverMismatch:
    case Status::CompatNotSupported:
      return failed(
          "The library does not match the kernel module: reboot after a driver update, or take "
          "any cuda-compat folder out of LD_LIBRARY_PATH.");
    case Status::SystemNotReady:
      return failed("On a machine with NVSwitch, check that nvidia-fabricmanager is running.");
    default: return failed("Check that `nvidia-smi` works on this machine.");
  }
}

/// Fills in `driver`, and returns its problem.
std::string start(Driver& driver) {
  SharedLibrary library(library_name);
  if (!library.is_open()) {
    driver.no_gpu = true;
    return text(
        "no NVIDIA driver was found ({}). Install the driver, or give the container the GPU "
        "(`docker run --gpus all`, `apptainer run --nv`).",
        library.error());
  }
  bind(library, driver);
  if (driver.driver_version == nullptr) {
    return text("the {} on the library path is not an NVIDIA driver. Check LD_LIBRARY_PATH.",
                library_name);
  }
  driver.path = path_of(reinterpret_cast<const void*>(driver.driver_version));
  Status status = driver.driver_version(&driver.version);
  if (status != Status::Success) return explain_start_failure(driver, status);
  if (driver.version < oldest_driver) {
    return text(
        "the NVIDIA driver is too old: it supports CUDA {}, and kernfold needs {} or later. "
        "Update it to version 450 or later.",
        version_name(driver.version), version_name(oldest_driver));
  }
  if (!library.missing().empty()) {
    return text("the NVIDIA driver ({}) lacks {}. Reinstall it.", driver.path,
                join(library.missing()));
  }
  status = driver.init(0);
  if (status == Status::Success) status = driver.device_count(&driver.devices);
  if (status == Status::Success && driver.devices == 0) status = Status::NoDevice;
  driver.no_gpu = status == Status::NoDevice;
  return status == Status::Success ? "" : explain_start_failure(driver, status);
}

/// Whether something in the process has loaded the driver's library. This is asked on every small
/// call, so the list of libraries is walked only when it has grown.
bool driver_is_loaded() {
  static std::atomic<unsigned long long> absent_at{0};
  struct Walk {
    unsigned long long loads = 0;
    bool found = false;
  } walk;
  const NoFork no_fork;  // the walk takes a lock of the loader's
  dl_iterate_phdr(
      [](dl_phdr_info* library, size_t, void* state) {
        auto& walk = *static_cast<Walk*>(state);
        walk.loads = library->dlpi_adds;
        walk.found = std::strstr(library->dlpi_name, "libcuda.so") != nullptr;
        return walk.found || walk.loads == absent_at ? 1 : 0;
      },
      &walk);
  if (!walk.found) absent_at = walk.loads;
  return walk.found;
}

}  // namespace

const Driver& try_driver() {
  const Driver* known = started.load();
  if (known != nullptr && (!forked || !known->problem.empty())) return *known;
  if (forked) return once([] { return Driver{{}, 0, 0, "", fork_problem}; });
  // The driver may itself fork as it starts, so fork() cannot wait for this lock. A child that
  // could find it taken has returned above.
  has_begun_to_start = true;
  static std::mutex starting;
  const std::scoped_lock lock(starting);
  if (started.load() == nullptr) {
    auto* driver = new Driver{};
    driver->problem = start(*driver);
    started = driver;
  }
  return *started;
}

const Driver& driver() {
  const Driver& driver = try_driver();
  if (!driver.problem.empty()) throw DeviceError(driver.problem);
  return driver;
}

bool forked_after_start() { return forked; }

bool cuda_started() {
  if (const Driver* known = started.load()) return known->problem.empty();
  static std::atomic<Status (*)(int*)> device_count{nullptr};
  auto* count_devices = device_count.load();
  if (count_devices == nullptr && driver_is_loaded()) {
    const SharedLibrary library(library_name, RTLD_NOLOAD);
    if (library.is_open()) library.find("cuDeviceGetCount", count_devices);
    device_count = count_devices;
  }
  // Until somebody has called cuInit, this fails and does nothing else.
  int count = 0;
  return count_devices != nullptr && count_devices(&count) == Status::Success;
}

std::optional<int> installed_driver_version() {
  const SharedLibrary library(library_name);
  Status (*get_version)(int*) = nullptr;
  if (library.is_open()) library.find("cuDriverGetVersion", get_version);
  int version = 0;
  if (get_version == nullptr || get_version(&version) != Status::Success) return std::nullopt;
  return version;
}

std::string status_name(const DriverApi& api, Status status) {
  const char* name = nullptr;
  if (api.error_name != nullptr) api.error_name(status, &name);
  return text("{} ({})", name == nullptr ? "a CUDA error" : name, static_cast<int>(status));
}

std::string visible_devices_remark() {
  const char* visible = std::getenv("CUDA_VISIBLE_DEVICES");
  if (visible == nullptr) return "";
  return text(
      " CUDA_VISIBLE_DEVICES is \"{}\", which hides every other GPU and numbers those it "
      "names from 0.",
      visible);
}

}  // namespace kernfold::cuda
