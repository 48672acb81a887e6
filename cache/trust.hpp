// An entry is code that will run, so one that any user could have written is never loaded. The
// checksum is no defence here: whoever writes the file writes that too.
#pragma once

#include <sys/stat.h>

#include <optional>
#include <string>

namespace kernfold::cache {

/// Cause and remedy, if every user may write to this file or folder.
std::optional<std::string> why_world_writable(const std::string& path, const struct stat& status);

/// Whether the file belongs to this user or to root, so that no stranger can have made it.
bool has_trusted_owner(const struct stat& status);

/// Cause and remedy, if any user could have put `folder`, or a folder above it, in its place.
/// That matters only for entries without a trusted owner.
std::optional<std::string> why_replaceable(const std::string& folder);

}  // namespace kernfold::cache
