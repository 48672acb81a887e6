#include "cache/layout.hpp"

#include <dirent.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <memory>
#include <random>
#include <tuple>

#include "base/format.hpp"
#include "cache/entry.hpp"

namespace kernfold::cache {
namespace {

constexpr std::string_view entry_suffix = ".kernfold";
constexpr std::string_view temporary_suffix = ".kernfold-part";

std::vector<std::string> names_in(const std::string& folder) {
  std::vector<std::string> names;
  const std::unique_ptr<DIR, int (*)(DIR*)> listing(opendir(folder.c_str()), closedir);
  if (!listing) return names;
  while (const dirent* item = readdir(listing.get())) names.emplace_back(item->d_name);
  return names;
}

bool names_entry(std::string_view name) {
  return is_key(name.substr(0, key_length)) && name.substr(key_length) == entry_suffix;
}

bool names_temporary(std::string_view name) {
  return is_key(name.substr(0, key_length)) && name.ends_with(temporary_suffix);
}

bool is_real_folder(const std::string& path) {
  struct stat status{};
  return lstat(path.c_str(), &status) == 0 && S_ISDIR(status.st_mode);
}

}  // namespace

std::string shard_name(std::string_view key) { return std::string(key.substr(0, shard_digits)); }

std::string entry_name(const std::string& key) { return text("{}{}", key, entry_suffix); }

std::string entry_path(const std::string& folder, const std::string& key) {
  return text("{}/{}/{}", folder, shard_name(key), entry_name(key));
}

std::string temporary_name(const std::string& key) {
  std::array<char, 65> host{};
  gethostname(host.data(), host.size() - 1);
  std::ranges::replace(host, '/', '_');
  // A seeded generator would repeat itself in forked children.
  std::random_device random;
  return text("{}.{}.{:08x}{:08x}{}", key, host.data(), random(), random(), temporary_suffix);
}

std::vector<std::string> list_keys(const std::string& folder, std::string_view prefix) {
  std::vector<std::string> keys;
  for (const std::string& name : names_in(text("{}/{}", folder, shard_name(prefix)))) {
    if (name.starts_with(prefix) && names_entry(name)) keys.push_back(name.substr(0, key_length));
  }
  return keys;
}

std::vector<File> list_files(const std::string& folder) {
  std::vector<File> files;
  for (const std::string& shard : names_in(folder)) {
    const std::string shard_path = text("{}/{}", folder, shard);
    if (shard.size() != shard_digits || !is_hexadecimal(shard) || !is_real_folder(shard_path)) {
      continue;
    }
    for (const std::string& name : names_in(shard_path)) {
      if (!name.starts_with(shard) || !(names_entry(name) || names_temporary(name))) continue;
      std::string path = text("{}/{}", shard_path, name);
      struct stat status{};
      if (lstat(path.c_str(), &status) != 0 || S_ISDIR(status.st_mode)) continue;
      // The clamp keeps an absurd date from overflowing.
      const auto seconds = std::clamp<std::int64_t>(status.st_mtim.tv_sec, 0, 9'000'000'000);
      files.push_back({.key = name.substr(0, key_length),
                       .path = std::move(path),
                       .temporary = names_temporary(name),
                       .bytes = static_cast<std::uint64_t>(status.st_size),
                       .last_used = seconds * 1'000'000'000 + status.st_mtim.tv_nsec});
    }
  }
  std::ranges::sort(files, {}, [](const File& file) { return std::tie(file.last_used, file.key); });
  return files;
}

}  // namespace kernfold::cache
