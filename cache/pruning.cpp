#include "cache/pruning.hpp"

#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <ctime>
#include <system_error>

#include "base/format.hpp"
#include "cache/entry.hpp"

namespace kernfold::cache {
namespace {

// A write takes milliseconds. The margin is for nodes whose clocks disagree.
constexpr std::chrono::hours abandoned_after{1};
constexpr double scans_per_fill = 50;

}  // namespace

Pruned prune(const std::string& folder, const Selection& selection, bool dry_run) {
  const std::vector<File> files = list_files(folder);
  Limits held{0, 0};
  for (const File& file : files) {
    if (!file.temporary) held = {held.bytes + file.bytes, held.files + 1};
  }

  const std::time_t now = std::time(nullptr);
  const auto selected = [&](const File& file) {
    const std::chrono::seconds unused(std::max<std::int64_t>(now - file.last_used_seconds(), 0));
    if (file.temporary) return unused >= abandoned_after;
    const auto& goal = selection.down_to;
    if (goal && held.bytes <= goal->bytes && held.files <= goal->files) return false;
    if (selection.unused_for && unused < *selection.unused_for) return false;
    return !selection.matches || selection.matches(file);
  };

  Pruned pruned;
  for (const File& file : files) {
    if (!selected(file)) continue;
    if (dry_run || unlink(file.path.c_str()) == 0) {
      pruned.removed.push_back(file);
    } else if (const int error = errno; error != ENOENT && error != ESTALE) {
      pruned.failures.push_back(text("{}: {}", file.path, std::generic_category().message(error)));
      continue;
    }
    if (!file.temporary) held = {held.bytes - file.bytes, held.files - 1};
  }
  return pruned;
}

bool eviction_due(const std::string& key, std::uint64_t bytes, const Limits& limits) {
  const double share = std::max(static_cast<double>(bytes) / static_cast<double>(limits.bytes),
                                1 / static_cast<double>(limits.files));
  // Hashed again, because related keys have digits in common.
  const auto draw = std::stoul(make_key({key}).substr(0, 8), nullptr, 16);
  return static_cast<double>(draw) * 0x1p-32 < share * scans_per_fill;
}

void evict(const std::string& folder, const Limits& limits) {
  const Limits goal{limits.bytes - limits.bytes / 10, limits.files - limits.files / 10};
  prune(folder, {.down_to = goal});
}

}  // namespace kernfold::cache
