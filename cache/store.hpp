// The on-disk store of compiled kernels. It knows only bytes and labels, and it never fails a
// computation: whatever goes wrong costs a compile and at most a warning.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "cache/entry.hpp"
#include "cache/pruning.hpp"

namespace kernfold::cache {

/// Receives every occurrence of a problem. Occurrences of the same problem have the same topic.
using Warn = std::function<void(const std::string& topic, const std::string& message)>;

/// The topic of every warning about one cache folder.
std::string warning_topic(const std::string& folder);

struct StoreOptions {
  std::string folder;                          ///< Created at the first write.
  std::vector<std::string> read_only_folders;  ///< Searched after `folder`, and never changed.
  Limits limits;
  Warn warn;
};

/// Safe to use from many threads, processes and nodes at once. It holds no lock and no open file.
class Store {
 public:
  explicit Store(StoreOptions options);

  const StoreOptions& options() const { return options_; }

  /// The writable folder, then the read-only ones.
  const std::vector<std::string>& folders() const { return folders_; }

  /// The first sound entry under `key` in any of the folders.
  std::optional<Entry> load(const std::string& key) const noexcept;

  /// Stores the entry, in place of a damaged or different one. Returns whether it is now stored.
  bool publish(const std::string& key, const Entry& entry) const noexcept;

  /// The keys in any of the folders that start with `prefix`, of two digits or more, in order.
  std::vector<std::string> keys_starting_with(std::string_view prefix) const;

 private:
  void warn(const std::string& folder, const std::string& message) const;

  StoreOptions options_;
  std::vector<std::string> folders_;
};

}  // namespace kernfold::cache
