#include "cache/writer.hpp"

#include <sys/resource.h>
#include <sys/statvfs.h>

#include <cstdio>
#include <ctime>
#include <filesystem>

#include "base/format.hpp"
#include "cache/descriptor.hpp"
#include "cache/layout.hpp"
#include "cache/reader.hpp"
#include "cache/trust.hpp"

namespace kernfold::cache {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view no_folder = "neither XDG_CACHE_HOME nor a home folder is known";

// The most that a shard and an entry take from the mode of the cache's folder.
constexpr mode_t shard_mode_mask = S_ISGID | 0775;
constexpr mode_t entry_mode_mask = 0664;

void create_private_folders(const fs::path& folder) {
  if (access(folder.c_str(), F_OK) == 0) return;
  if (folder.has_relative_path() && folder.has_parent_path()) {
    create_private_folders(folder.parent_path());
  }
  if (mkdir(folder.c_str(), 0700) != 0 && errno != EEXIST) throw_errno();
}

/// Gives our own file the group and the permissions of the cache's folder, whatever the umask, so
/// that the folder alone decides who shares the cache. Some file systems have neither, so this
/// may fail.
void inherit_access(const Descriptor& file, const struct stat& root, mode_t mask) {
  const struct stat status = file.status();
  if (status.st_uid != geteuid()) return;
  mode_t mode = root.st_mode & mask;
  if (status.st_gid != root.st_gid && fchown(file.number(), -1, root.st_gid) != 0) {
    mode &= ~(S_IWGRP | S_ISGID);
  }
  if ((status.st_mode & ALLPERMS) != mode) fchmod(file.number(), mode);
}

void write_bytes(const Descriptor& file, std::string_view bytes) {
  // A write past `ulimit -f` would kill the process with SIGXFSZ.
  rlimit limit{};
  if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && bytes.size() > limit.rlim_cur) throw_errno(EFBIG);
  while (!bytes.empty()) {
    const ssize_t count = write(file.number(), bytes.data(), bytes.size());
    if (count > 0) {
      bytes.remove_prefix(count);
    } else if (count == 0 || errno != EINTR) {
      throw_errno(count == 0 ? ENOSPC : errno);
    }
  }
}

/// A file beside its target, whose temporary name goes when this does.
class Staged {
 public:
  Staged(const Descriptor& shard, const std::string& key)
      : shard_(shard.number()),
        name_(temporary_name(key)),
        file_(shard.open(name_, O_WRONLY | O_CREAT | O_EXCL, 0600)) {}
  Staged(const Staged&) = delete;
  Staged& operator=(const Staged&) = delete;
  ~Staged() { unlinkat(shard_, name_.c_str(), 0); }

  void fill(std::string_view bytes, const struct stat& root) {
    write_bytes(file_, bytes);
    inherit_access(file_, root, entry_mode_mask);
    if (fsync(file_.number()) != 0 && errno != EINVAL && errno != ENOSYS) throw_errno();
    file_.close();
  }

  bool link_as(const std::string& name) const {
    return linkat(shard_, name_.c_str(), shard_, name.c_str(), 0) == 0;
  }

  bool rename_to(const std::string& name) const {
    return renameat(shard_, name_.c_str(), shard_, name.c_str()) == 0;
  }

 private:
  int shard_;
  std::string name_;
  Descriptor file_;
};

bool already_holds(const std::string& folder, const std::string& key, const Entry& entry) {
  const Reading there = read_entry(folder, key, Purpose::Inspect);
  return there.condition == Condition::Sound && there.entry.source == entry.source &&
         there.entry.binary == entry.binary;
}

std::optional<std::string> stage_and_publish(const std::string& folder, const std::string& key,
                                             const Entry& entry) {
  create_private_folders(folder);
  const Descriptor root = Descriptor::open_root(folder);
  const struct stat root_status = root.status();
  if (auto why = why_world_writable(folder, root_status)) return why;

  const std::string name = shard_name(key);
  if (mkdirat(root.number(), name.c_str(), root_status.st_mode & 0775) != 0 && errno != EEXIST) {
    throw_errno();
  }
  const Descriptor shard = root.open(name, O_RDONLY | O_DIRECTORY);
  // Closing such a shard here would make whatever had been planted in it look trustworthy.
  if (auto why = why_world_writable(text("{}/{}", folder, name), shard.status())) return why;
  inherit_access(shard, root_status, shard_mode_mask);

  Staged staged(shard, key);
  staged.fill(encode(key, entry, std::time(nullptr)), root_status);
  // A link never replaces a file that another node is reading, so renaming is kept for repairs
  // and for file systems without links. NFS may report the failure of either after doing it.
  if (staged.link_as(entry_name(key)) || already_holds(folder, key, entry)) return std::nullopt;
  if (staged.rename_to(entry_name(key))) return std::nullopt;
  const int error = errno;
  if (already_holds(folder, key, entry)) return std::nullopt;
  throw_errno(error);
}

}  // namespace

std::optional<std::string> write_entry(const std::string& folder, const std::string& key,
                                       const Entry& entry) {
  if (folder.empty()) return std::string(no_folder);
  try {
    return stage_and_publish(folder, key, entry);
  } catch (const std::system_error& failure) {
    return failure.code().message();
  }
}

std::optional<std::string> why_unwritable(const std::string& folder) {
  if (folder.empty()) return std::string(no_folder);
  const auto cause = [](int error) { return std::generic_category().message(error); };
  fs::path nearest = folder;
  struct stat status{};
  while (stat(nearest.c_str(), &status) != 0) {
    if (errno != ENOENT || !nearest.has_relative_path()) return cause(errno);
    nearest = nearest.parent_path();
  }
  if (!S_ISDIR(status.st_mode)) return cause(ENOTDIR);
  if (nearest == folder) {
    if (auto why = why_world_writable(folder, status)) return why;
  }
  if (access(nearest.c_str(), W_OK | X_OK) != 0) return cause(errno);
  struct statvfs disk{};
  if (statvfs(nearest.c_str(), &disk) == 0 && disk.f_blocks > 0 && disk.f_bavail == 0) {
    return cause(ENOSPC);
  }
  return std::nullopt;
}

}  // namespace kernfold::cache
