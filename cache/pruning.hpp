// Removing entries. It is safe beside running jobs: a reader has the whole entry or has a miss,
// and neither shard folders nor the temporary files of live writers are removed.
#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "cache/layout.hpp"

namespace kernfold::cache {

struct Limits {
  std::uint64_t bytes = 1'000'000'000;
  std::uint64_t files = 10'000;
};

/// Which entries go: those that meet every condition given, so all of them if none is.
struct Selection {
  std::function<bool(const File&)> matches;
  std::optional<std::chrono::seconds> unused_for;
  /// Least recently used first, and only until the folder is within these limits.
  std::optional<Limits> down_to;
};

struct Pruned {
  std::vector<File> removed;  ///< With any temporary files that killed writers left behind.
  std::vector<std::string> failures;
};

Pruned prune(const std::string& folder, const Selection& selection, bool dry_run = false);

/// Whether writing this entry should be followed by `evict`.
///
/// A shared counter would need a lock, and a scan on each write is slow on a file server. So the
/// key decides, as a fair draw: on average one scan for each fiftieth of a limit that is written,
/// by however many processes.
bool eviction_due(const std::string& key, std::uint64_t bytes, const Limits& limits);

/// Brings the folder down to nine tenths of the limits, which leaves room until the next scan.
void evict(const std::string& folder, const Limits& limits);

}  // namespace kernfold::cache
