#include "cache/store.hpp"

#include <unistd.h>

#include <set>
#include <utility>

#include "base/format.hpp"
#include "cache/reader.hpp"
#include "cache/writer.hpp"

namespace kernfold::cache {

std::string warning_topic(const std::string& folder) { return "cache " + folder; }

Store::Store(StoreOptions options) : options_(std::move(options)) {
  if (!options_.folder.empty()) folders_.push_back(options_.folder);
  for (const std::string& folder : options_.read_only_folders) {
    if (folder != options_.folder) folders_.push_back(folder);
  }
}

std::optional<Entry> Store::load(const std::string& key) const noexcept try {
  if (!is_key(key)) return std::nullopt;
  for (const std::string& folder : folders_) {
    const bool writable = folder == options_.folder;
    Reading reading = read_entry(folder, key, writable ? Purpose::Use : Purpose::Inspect);
    if (reading.condition == Condition::Sound) return std::move(reading.entry);
    if (reading.condition == Condition::Untrusted) {
      warn(folder, text("a kernel in the cache {} was not loaded: {}", folder, reading.problem));
    } else if (!writable && access(folder.c_str(), R_OK | X_OK) != 0) {
      warn(folder, text("the read-only cache {} is missing or cannot be read; check "
                        "KERNFOLD_CACHE_READ_ONLY_DIRS",
                        folder));
    }
  }
  return std::nullopt;
} catch (...) {
  return std::nullopt;
}

bool Store::publish(const std::string& key, const Entry& entry) const noexcept try {
  const std::string& folder = options_.folder;
  const Limits& limits = options_.limits;
  const std::uint64_t bytes = entry.source.size() + entry.binary.size();
  if (!is_key(key) || limits.files == 0 || limits.bytes == 0) return false;

  const auto failure = bytes > limits.bytes ? "it is larger than KERNFOLD_CACHE_MAX_SIZE"
                                            : write_entry(folder, key, entry);
  if (failure) {
    warn(folder, text("a kernel could not be saved in the cache {}: {}. Results are not affected, "
                      "but each process will compile it again. KERNFOLD_CACHE_DIR should name a "
                      "folder that you can write to and that has free space.",
                      folder, *failure));
    return false;
  }
  if (eviction_due(key, bytes, limits)) evict(folder, limits);
  return true;
} catch (...) {
  return false;
}

std::vector<std::string> Store::keys_starting_with(std::string_view prefix) const {
  std::set<std::string> keys;
  for (const std::string& folder : folders_) {
    for (std::string& key : list_keys(folder, prefix)) keys.insert(std::move(key));
  }
  return {keys.begin(), keys.end()};
}

void Store::warn(const std::string& folder, const std::string& message) const {
  if (options_.warn) options_.warn(warning_topic(folder), message);
}

}  // namespace kernfold::cache
