// The environment's settings, and the process-wide cache and toolchain that follow from them.
// Nothing here writes a file or starts CUDA, and every reference stays valid for ever.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "cache/store.hpp"
#include "cuda/compile/toolchain.hpp"
#include "kernfold/export.hpp"

namespace kernfold::runtime {

struct Settings {
  std::string cache_folder;                    ///< KERNFOLD_CACHE_DIR, else the XDG cache folder.
  std::vector<std::string> read_only_folders;  ///< KERNFOLD_CACHE_READ_ONLY_DIRS
  cache::Limits cache_limits;                  ///< KERNFOLD_CACHE_MAX_SIZE, _MAX_FILES
  std::optional<std::string> nvrtc_override;   ///< KERNFOLD_NVRTC
  bool require_gpu = false;                    ///< KERNFOLD_REQUIRE_GPU
  bool sync = false;                           ///< KERNFOLD_SYNC
  bool verbose = false;                        ///< KERNFOLD_VERBOSE
  bool force_ptx = false;                      ///< NVIDIA's CUDA_FORCE_PTX_JIT
  bool skip = true;                            ///< KERNFOLD_SKIP
  std::optional<int> threads;                  ///< KERNFOLD_NUM_THREADS
  std::optional<size_t> memory_budget;         ///< KERNFOLD_MEMORY_BUDGET
  size_t most_loaded_kernels = 1024;           ///< KERNFOLD_MAX_LOADED_KERNELS

  /// One message for each malformed value, in whose place the default stands.
  std::vector<std::string> problems;
};

/// Reads settings through `lookup`, which gives a variable's value or null.
Settings read_settings(const std::function<const char*(const char*)>& lookup);

/// The environment as it was at the first call, which also warns of its problems.
KERNFOLD_API const Settings& settings();

KERNFOLD_API const cache::Store& store();
const cuda::Toolchain& toolchain();

/// Later calls of `store()` and `toolchain()` use this folder, or again that of the settings.
KERNFOLD_API void set_cache_folder(std::optional<std::string> folder);

/// Removes every entry of the writable folder. Returns a message for each that it could not.
KERNFOLD_API std::vector<std::string> clear_cache();

/// Adds folders, such as those of Python's sys.path, in which to look for NVIDIA's wheels.
KERNFOLD_API void add_package_folders(std::vector<std::string> folders);

/// An absolute path with no final slash. A leading "~/" stands for the home folder.
std::string absolute_folder(const std::string& folder);

}  // namespace kernfold::runtime
