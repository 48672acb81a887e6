// Where files lie in a cache folder. Anything not named as below is not ours and is left alone.
//
//   <folder>/<first two digits of key>/<key>.kernfold                        an entry
//   <folder>/<first two digits of key>/<key>.<host>.<random>.kernfold-part   one being written
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace kernfold::cache {

inline constexpr size_t shard_digits = 2;

std::string shard_name(std::string_view key);
std::string entry_name(const std::string& key);
std::string entry_path(const std::string& folder, const std::string& key);

/// A name that no other process on any node will choose.
std::string temporary_name(const std::string& key);

struct File {
  std::string key;
  std::string path;
  bool temporary = false;
  std::uint64_t bytes = 0;
  std::int64_t last_used = 0;  ///< The modification time, in nanoseconds since 1970.

  std::int64_t last_used_seconds() const { return last_used / 1'000'000'000; }
};

/// The keys that start with `prefix`, which has at least `shard_digits` digits. It lists one small
/// folder and examines no file.
std::vector<std::string> list_keys(const std::string& folder, std::string_view prefix);

/// All our files in the folder, least recently used first. What cannot be listed is left out.
std::vector<File> list_files(const std::string& folder);

}  // namespace kernfold::cache
