#pragma once

#include <optional>
#include <string>

#include "cache/entry.hpp"

namespace kernfold::cache {

/// Makes the entry appear whole or not at all, creating the folder, private, if it is missing.
/// Any number of processes on any nodes may do so at once. Returns the cause of a failure.
std::optional<std::string> write_entry(const std::string& folder, const std::string& key,
                                       const Entry& entry);

/// Why `write_entry` would fail, as far as that can be told without writing.
std::optional<std::string> why_unwritable(const std::string& folder);

}  // namespace kernfold::cache
