#include "cuda/compile/nvrtc.hpp"

#include <algorithm>
#include <filesystem>
#include <map>
#include <memory>

#include "base/deep_stack.hpp"
#include "base/fork_safety.hpp"
#include "base/format.hpp"
#include "cuda/compile/exit_gate.hpp"
#include "cuda/compile/shared_library.hpp"
#include "cuda/compile/versions.hpp"
#include "kernfold/error.hpp"

namespace kernfold::cuda {
namespace {

constexpr int compilation_failed = 6;

/// NVRTC opens its builtins by bare name when it compiles, which fails if their folder is not on
/// the library path. A copy that is already open answers to that name.
std::string open_builtins(const std::string& nvrtc_path, int version) {
  const std::string name = "libnvrtc-builtins.so." + version_name(version);
  const SharedLibrary sibling(std::filesystem::path(nvrtc_path).replace_filename(name));
  if (sibling.is_open() || SharedLibrary(name).is_open()) return "";
  return text("its companion {} is missing, so reinstall it", name);
}

}  // namespace

std::string Target::name() const { return text("{}_{}", ptx ? "compute" : "sm", capability); }

const Nvrtc& Nvrtc::open(const std::string& path) {
  // One at a time, since NVRTC fills its list of architectures at the first query.
  const ProcessWide<std::map<std::string, Nvrtc>> opened;
  auto found = opened->find(path);
  if (found == opened->end()) found = opened->emplace(path, Nvrtc(path)).first;
  return found->second;
}

Nvrtc::Nvrtc(std::string path) : path_(std::move(path)) {
  const ExitGate gate;
  SharedLibrary library(path_);
  if (!library.is_open()) {
    problem_ = text("it cannot be loaded ({})", library.error());
    return;
  }
  int (*get_version)(int*, int*) = nullptr;
  int (*count_capabilities)(int*) = nullptr;
  int (*get_capabilities)(int*) = nullptr;
  library.require("nvrtcVersion", get_version);
  library.require("nvrtcGetNumSupportedArchs", count_capabilities);
  library.require("nvrtcGetSupportedArchs", get_capabilities);
  library.require("nvrtcCreateProgram", create_);
  library.require("nvrtcCompileProgram", compile_);
  library.require("nvrtcDestroyProgram", destroy_);
  library.require("nvrtcGetErrorString", error_name_);
  library.require("nvrtcGetCUBINSize", cubin_.size);
  library.require("nvrtcGetCUBIN", cubin_.read);
  library.require("nvrtcGetPTXSize", ptx_.size);
  library.require("nvrtcGetPTX", ptx_.read);
  library.require("nvrtcGetProgramLogSize", log_.size);
  library.require("nvrtcGetProgramLog", log_.read);
  if (!library.missing().empty()) {
    problem_ = text("it lacks {}, so it is not NVRTC 11.2 or later", library.missing().front());
    return;
  }

  int major = 0;
  int minor = 0;
  int count = 0;
  const bool answers = get_version(&major, &minor) == 0 && count_capabilities(&count) == 0;
  capabilities_.resize(std::max(count, 0));
  if (!answers || capabilities_.empty() || get_capabilities(capabilities_.data()) != 0) {
    problem_ = "it reports no version or no architecture, as a stub does";
    return;
  }
  std::ranges::sort(capabilities_);
  version_ = cuda_version(major, minor);
  problem_ = open_builtins(path_, version_);
}

std::string Nvrtc::name() const { return "NVRTC " + version_name(version_); }

std::vector<std::string> Nvrtc::options(const Target& target) const {
  std::vector<std::string> options(common_options.begin(), common_options.end());
  options.push_back("--gpu-architecture=" + target.name());
  if (version_ >= cuda_version(12, 9)) {
    // For a cache of its own NVRTC would start CUDA.
    options.emplace_back("--no-cache");
    // It would raise the whole process's limit, which the thread that it runs on does not need.
    options.emplace_back("--modify-stack-limit=false");
  }
  return options;
}

Images Nvrtc::compile(const plan::Source& source, const Target& target) const {
  const ExitGate gate;
  Images images;
  std::vector<std::function<void()>> works;
  works.reserve(images.size());
  for (size_t k = 0; k < images.size(); ++k)
    works.emplace_back([&, k] { images[k] = compile_image(source, target, image_macros[k]); });
  // NVRTC recurses deeply, and the caller may be a worker thread with a small stack.
  run_with_deep_stacks(works);
  return images;
}

std::string Nvrtc::compile_image(const plan::Source& source, const Target& target,
                                 std::string_view macro) const {
  Program program = nullptr;
  check(create_(&program, source.text.c_str(), "kernfold.cu", 0, nullptr, nullptr));
  const std::unique_ptr<Program, int (*)(Program*)> cleanup(&program, destroy_);

  std::vector<std::string> owned = options(target);
  if (source.uses_warpgroups && target.name() == "sm_90" && version_ >= cuda_version(12, 0))
    std::ranges::replace(owned, std::string("--gpu-architecture=sm_90"),
                         "--gpu-architecture=sm_90a");
  owned.push_back(text("-D{}", macro));
  std::vector<const char*> arguments(owned.size());
  std::ranges::transform(owned, arguments.begin(), &std::string::c_str);
  const int status = compile_(program, static_cast<int>(arguments.size()), arguments.data());
  if (status == 0) return fetch(program, target.ptx ? ptx_ : cubin_);

  std::string log = fetch(program, log_);
  std::erase(log, '\0');
  if (status != compilation_failed) check(status, log);
  throw InternalError(
      text("{} rejected the source generated for {} on {}. This is a fault in kernfold: please "
           "report it with the formula and this log.\n{}",
           name(), cache::label(source.labels, "formula"), target.name(), log));
}

std::string Nvrtc::fetch(Program program, const Output& output) const {
  size_t size = 0;
  check(output.size(program, &size));
  std::string bytes(size, '\0');
  check(output.read(program, bytes.data()));
  return bytes;
}

void Nvrtc::check(int status, const std::string& log) const {
  if (status == 0) return;
  const char* error = error_name_(status);
  throw DeviceError(
      text("{} ({}) failed with {}. Reinstall it, or name another in KERNFOLD_NVRTC.{}{}", name(),
           path_, error == nullptr ? "an unknown error" : error, log.empty() ? "" : "\n", log));
}

}  // namespace kernfold::cuda
