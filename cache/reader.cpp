#include "cache/reader.hpp"

#include <ctime>

#include "base/format.hpp"
#include "cache/descriptor.hpp"
#include "cache/layout.hpp"
#include "cache/trust.hpp"

namespace kernfold::cache {
namespace {

// Far above any kernel, and low enough that a stray huge file cannot exhaust memory.
constexpr off_t largest_entry = off_t{1} << 30;

std::string read_bytes(const Descriptor& file, size_t expected) {
  std::string bytes(expected, '\0');
  size_t filled = 0;
  while (filled < expected) {
    const ssize_t count = read(file.number(), bytes.data() + filled, expected - filled);
    if (count == 0) break;
    if (count > 0) {
      filled += count;
    } else if (errno != EINTR) {
      throw_errno();
    }
  }
  bytes.resize(filled);
  return bytes;
}

Reading open_and_decode(const std::string& folder, const std::string& key, Purpose purpose) {
  const Descriptor root = Descriptor::open_root(folder);
  const Descriptor shard = root.open(shard_name(key), O_RDONLY | O_DIRECTORY);
  const Descriptor file = shard.open(entry_name(key), O_RDONLY);
  const struct stat status = file.status();
  if (!S_ISREG(status.st_mode)) return {Condition::Damaged, "it is not a regular file"};
  if (status.st_size > largest_entry) return {Condition::Damaged, "it is too large for an entry"};

  auto why = why_world_writable(folder, root.status());
  if (!why) why = why_world_writable(text("{}/{}", folder, shard_name(key)), shard.status());
  if (!why) why = why_world_writable(entry_path(folder, key), status);
  if (!why && !has_trusted_owner(status)) why = why_replaceable(folder);
  if (why) return {Condition::Untrusted, *why};

  Reading reading = decode(key, read_bytes(file, status.st_size));
  // When the ranks of a job start together, only the first few write to the file server.
  const bool just_used = status.st_mtime == std::time(nullptr);
  if (reading.condition == Condition::Sound && purpose == Purpose::Use && !just_used) {
    futimens(file.number(), nullptr);
  }
  return reading;
}

}  // namespace

Reading read_entry(const std::string& folder, const std::string& key, Purpose purpose) {
  try {
    return open_and_decode(folder, key, purpose);
  } catch (const std::system_error& failure) {
    // NFS reports a file that another node has removed as stale.
    const int error = failure.code().value();
    if (error == ENOENT || error == ESTALE) return {Condition::Missing};
    return {Condition::Unreadable, failure.code().message()};
  }
}

}  // namespace kernfold::cache
