#pragma once

#include <string>

#include "cache/entry.hpp"

namespace kernfold::cache {

/// Whether a reading counts as a use, which keeps the entry from being evicted.
enum class Purpose { Inspect, Use };

/// Reads the whole entry into memory and checks its permissions, its checksum and its key.
Reading read_entry(const std::string& folder, const std::string& key, Purpose purpose);

}  // namespace kernfold::cache
