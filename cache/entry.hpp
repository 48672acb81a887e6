// Keys, and the bytes of an entry's file. docs/cache-format.md is the specification: released
// entries must stay readable, so a change to the layout needs a new version number.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <map>
#include <string>
#include <string_view>

namespace kernfold::cache {

inline constexpr std::uint32_t format_version = 1;
inline constexpr size_t key_length = 32;

using Labels = std::map<std::string, std::string>;

struct Entry {
  Labels labels;
  std::string source;
  std::string binary;
};

/// The label's value, or "" if there is none.
std::string label(const Labels& labels, const std::string& name);

/// A digest of `key_length` hexadecimal digits. {"ab", "c"} and {"a", "bc"} give different keys.
std::string make_key(std::initializer_list<std::string_view> parts);

bool is_hexadecimal(std::string_view digits);
bool is_key(std::string_view key);

enum class Condition {
  Sound,
  Missing,
  Unreadable,   ///< The system refused to open or to read the file.
  Damaged,      ///< Cut short, altered, or stored under another entry's name.
  OtherFormat,  ///< Intact, but written by a release with a format that this one does not know.
  Untrusted,    ///< Any user could have written it.
};

/// What was found under a key. `entry` and `created` are set only if it is sound.
struct Reading {
  Condition condition = Condition::Missing;
  std::string problem;
  Entry entry;
  std::int64_t created = 0;  ///< Seconds since 1970.
};

std::string encode(const std::string& key, const Entry& entry, std::int64_t created);
Reading decode(const std::string& key, std::string_view bytes);

}  // namespace kernfold::cache
