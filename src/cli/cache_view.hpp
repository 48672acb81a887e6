// The cache as the subcommands see it.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "cache/entry.hpp"
#include "cache/layout.hpp"
#include "cli/output.hpp"

namespace kernfold::cli {

struct Item {
  cache::File file;
  cache::Reading reading;
  bool read_only = false;

  bool sound() const { return reading.condition == cache::Condition::Sound; }
  std::string label(const std::string& name) const {
    return cache::label(reading.entry.labels, name);
  }
};

/// Reads, one at a time, the entries of every folder whose keys start with `prefix`. Reading them
/// does not count as using them.
void for_each_item(const std::string& prefix, const std::function<void(const Item&)>& visit);

/// "sound", "damaged", "unreadable", "other-format" or "untrusted".
std::string condition_name(cache::Condition condition);

JsonObject to_json(const Item& item);

/// What --arch selects: GPU architectures, "cpu" for every CPU, or one such as "cpu-znver4".
class ArchitectureFilter {
 public:
  explicit ArchitectureFilter(const std::vector<std::string>& lists);

  bool selects_all() const { return names_.empty(); }
  bool selects(const cache::Labels& labels) const;

 private:
  std::vector<std::string> names_;
};

struct FolderSummary {
  std::string path;
  std::uint64_t entries = 0;
  std::uint64_t bytes = 0;
  std::string problem;  ///< Cause and remedy, if the folder cannot serve its purpose.
};

struct CacheSummary {
  FolderSummary writable;
  std::vector<FolderSummary> read_only;
};

CacheSummary summarise_cache();
JsonObject to_json(const CacheSummary& summary);
Table to_table(const CacheSummary& summary);

}  // namespace kernfold::cli
