#include "cache/trust.hpp"

#include <unistd.h>

#include <filesystem>

#include "base/format.hpp"

namespace kernfold::cache {
namespace {

namespace fs = std::filesystem;

bool in_our_groups(gid_t group) { return group == getegid() || group_member(group) != 0; }

std::optional<std::string> why_path_replaceable(fs::path path) {
  for (; path.has_relative_path(); path = path.parent_path()) {
    if (!path.has_filename()) continue;
    const std::string parent = path.parent_path();
    struct stat above{};
    struct stat here{};
    if (stat(parent.c_str(), &above) != 0 || lstat(path.c_str(), &here) != 0) {
      return text("the permissions of {} cannot be read", path.string());
    }
    if ((above.st_mode & S_IWOTH) == 0) continue;
    // In a sticky folder such as /tmp nobody can replace a name, but anybody can be first to take
    // it. Only a member can give a folder to a group.
    const bool sticky = (above.st_mode & S_ISVTX) != 0;
    if (sticky && (has_trusted_owner(here) || in_our_groups(here.st_gid))) continue;
    return text(
        "it belongs to another user, and any user could have put {} in {}; keep a shared cache "
        "under folders that only its owner or its group can write to",
        path.filename().string(), parent);
  }
  return std::nullopt;
}

}  // namespace

std::optional<std::string> why_world_writable(const std::string& path, const struct stat& status) {
  if ((status.st_mode & S_IWOTH) == 0) return std::nullopt;
  return text(
      "any user can write to {0}, and entries are code that will run; run `chmod -R o-w {0}`, or "
      "set KERNFOLD_CACHE_DIR to a private folder",
      path);
}

bool has_trusted_owner(const struct stat& status) {
  return status.st_uid == geteuid() || status.st_uid == 0;
}

std::optional<std::string> why_replaceable(const std::string& folder) {
  std::error_code error;
  const fs::path resolved = fs::canonical(folder, error);
  if (error) return text("{} cannot be resolved: {}", folder, error.message());
  // A symbolic link can be replaced as well as the folder that it leads to.
  if (auto why = why_path_replaceable(fs::absolute(folder, error))) return why;
  return why_path_replaceable(resolved);
}

}  // namespace kernfold::cache
