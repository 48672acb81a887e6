#include "runtime/settings.hpp"

#include <pwd.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cstdlib>
#include <filesystem>

#include "base/fork_safety.hpp"
#include "base/format.hpp"
#include "base/quantities.hpp"
#include "runtime/log.hpp"

namespace kernfold::runtime {
namespace {

using Lookup = std::function<const char*(const char*)>;

constexpr int most_threads = 4096;

std::string value_of(const Lookup& lookup, const char* variable) {
  const char* value = lookup(variable);
  return value == nullptr ? "" : value;
}

/// Empty if there is none, as for an unknown user in a container.
std::string home_folder(const Lookup& lookup) {
  if (std::string home = value_of(lookup, "HOME"); !home.empty()) return home;
  passwd user{};
  passwd* found = nullptr;
  std::array<char, 4096> strings{};
  getpwuid_r(geteuid(), &user, strings.data(), strings.size(), &found);
  return found == nullptr ? "" : user.pw_dir;
}

// Absolute, so that a later change of directory does not move the cache. No shell expands the
// tilde in a container's or a scheduler's list of variables.
std::string resolve_folder(std::string folder, const Lookup& lookup) {
  if (folder.starts_with("~/")) {
    if (const std::string home = home_folder(lookup); !home.empty()) folder.replace(0, 1, home);
  }
  std::error_code error;
  if (const auto absolute = std::filesystem::absolute(folder, error); !error) folder = absolute;
  while (folder.size() > 1 && folder.ends_with('/')) folder.pop_back();
  return folder;
}

std::string cache_folder(const Lookup& lookup) {
  const std::string chosen = value_of(lookup, "KERNFOLD_CACHE_DIR");
  if (!chosen.empty()) return resolve_folder(chosen, lookup);
  // The XDG specification has relative paths ignored.
  const std::string xdg = value_of(lookup, "XDG_CACHE_HOME");
  if (xdg.starts_with('/')) return resolve_folder(xdg, lookup) + "/kernfold";
  const std::string home = home_folder(lookup);
  return home.empty() ? "" : resolve_folder(home, lookup) + "/.cache/kernfold";
}

std::optional<bool> parse_switch(std::string_view written) {
  const std::string word = lower_case(written);
  if (word == "1" || word == "true" || word == "yes" || word == "on") return true;
  if (word == "0" || word == "false" || word == "no" || word == "off") return false;
  return std::nullopt;
}

std::optional<int> parse_threads(std::string_view written) {
  const auto count = parse_count(written);
  if (!count || *count < 1 || *count > most_threads) return std::nullopt;
  return static_cast<int>(*count);
}

std::optional<size_t> parse_positive(std::string_view written) {
  const auto count = parse_count(written);
  return count == 0U ? std::nullopt : count;
}

std::optional<size_t> parse_budget(std::string_view written) {
  const auto bytes = parse_size(written);
  return bytes == 0U ? std::nullopt : bytes;
}

}  // namespace

Settings read_settings(const Lookup& lookup) {
  Settings read;
  const auto parse = [&](const char* variable, auto parser, std::string_view wanted, auto& field) {
    const std::string value = value_of(lookup, variable);
    if (value.empty()) return;
    if (const auto parsed = parser(value)) {
      field = *parsed;  // NOLINT(bugprone-optional-value-conversion): only some fields are optional
    } else {
      read.problems.push_back(
          text("{} is \"{}\" and is ignored: it should be {}.", variable, value, wanted));
    }
  };
  parse("KERNFOLD_CACHE_MAX_SIZE", parse_size, "a size such as 500MB", read.cache_limits.bytes);
  parse("KERNFOLD_CACHE_MAX_FILES", parse_count, "a whole number", read.cache_limits.files);
  parse("KERNFOLD_REQUIRE_GPU", parse_switch, "0 or 1", read.require_gpu);
  parse("KERNFOLD_SYNC", parse_switch, "0 or 1", read.sync);
  parse("KERNFOLD_SKIP", parse_switch, "0 or 1", read.skip);
  parse("KERNFOLD_VERBOSE", parse_switch, "0 or 1", read.verbose);
  parse("KERNFOLD_NUM_THREADS", parse_threads, text("a number from 1 to {}", most_threads),
        read.threads);
  parse("KERNFOLD_MEMORY_BUDGET", parse_budget, "a size above 0, such as 4GB", read.memory_budget);
  parse("KERNFOLD_MAX_LOADED_KERNELS", parse_positive, "a whole number above 0",
        read.most_loaded_kernels);
  read.force_ptx = value_of(lookup, "CUDA_FORCE_PTX_JIT") == "1";

  read.cache_folder = cache_folder(lookup);
  for (const auto& folder : split_list(value_of(lookup, "KERNFOLD_CACHE_READ_ONLY_DIRS"), ":")) {
    read.read_only_folders.push_back(resolve_folder(folder, lookup));
  }
  std::vector<std::string> libraries = split_list(value_of(lookup, "KERNFOLD_NVRTC"), ":");
  for (std::string& path : libraries) path = resolve_folder(path, lookup);
  if (!libraries.empty()) read.nvrtc_override = join(libraries, ":");
  return read;
}

const Settings& settings() {
  const Settings& read = once([] { return read_settings(std::getenv); });
  // The warnings come afterwards, since the handler may take Python's lock.
  static std::atomic<bool> warned{false};
  if (!warned.load() && !warned.exchange(true)) {
    for (const std::string& problem : read.problems) log(Level::Warning, problem);
  }
  return read;
}

std::string absolute_folder(const std::string& folder) {
  return resolve_folder(folder, std::getenv);
}

}  // namespace kernfold::runtime
