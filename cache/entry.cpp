#include "cache/entry.hpp"

#include <llvm/Support/BLAKE3.h>

#include <utility>

#include "base/format.hpp"

namespace kernfold::cache {
namespace {

constexpr std::string_view magic = "KERNFOLD";
constexpr size_t number_bytes = 8;
constexpr size_t checksum_bytes = 32;

std::string digest(std::string_view bytes) {
  llvm::BLAKE3 hasher;
  hasher.update(llvm::StringRef(bytes));
  const auto hash = hasher.final<checksum_bytes>();
  return {hash.begin(), hash.end()};
}

void append_number(std::string& bytes, std::uint64_t number) {
  for (size_t i = 0; i < number_bytes; ++i) bytes += static_cast<char>(number >> (8 * i));
}

void append_string(std::string& bytes, std::string_view string) {
  append_number(bytes, string.size());
  bytes += string;
}

/// Takes fields from the front of some bytes. Past their end it gives empty fields.
class Fields {
 public:
  explicit Fields(std::string_view bytes) : rest_(bytes) {}

  std::uint64_t number() {
    std::uint64_t number = 0;
    int shift = 0;
    for (const char byte : take(number_bytes)) {
      number |= std::uint64_t{static_cast<unsigned char>(byte)} << shift;
      shift += 8;
    }
    return number;
  }
  std::string string() { return std::string(take(number())); }

  bool overran() const { return overran_; }
  bool used_exactly() const { return !overran_ && rest_.empty(); }

 private:
  std::string_view take(std::uint64_t count) {
    overran_ = overran_ || count > rest_.size();
    if (overran_) return {};
    return std::exchange(rest_, rest_.substr(count)).substr(0, count);
  }

  std::string_view rest_;
  bool overran_ = false;
};

Reading damaged(std::string problem) { return {Condition::Damaged, std::move(problem)}; }

}  // namespace

std::string label(const Labels& labels, const std::string& name) {
  const auto found = labels.find(name);
  return found == labels.end() ? std::string() : found->second;
}

std::string make_key(std::initializer_list<std::string_view> parts) {
  // With the version in the key, releases with different formats share a folder without
  // replacing each other's entries.
  std::string bytes;
  append_number(bytes, format_version);
  for (const std::string_view part : parts) append_string(bytes, part);
  std::string key;
  for (const char byte : digest(bytes).substr(0, key_length / 2)) {
    key += text("{:02x}", static_cast<unsigned char>(byte));
  }
  return key;
}

bool is_hexadecimal(std::string_view digits) {
  return digits.find_first_not_of("0123456789abcdef") == std::string_view::npos;
}

bool is_key(std::string_view key) { return key.size() == key_length && is_hexadecimal(key); }

std::string encode(const std::string& key, const Entry& entry, std::int64_t created) {
  std::string bytes(magic);
  append_number(bytes, format_version);
  append_string(bytes, key);
  append_number(bytes, created);
  append_number(bytes, entry.labels.size());
  for (const auto& [name, value] : entry.labels) {
    append_string(bytes, name);
    append_string(bytes, value);
  }
  append_string(bytes, entry.source);
  append_string(bytes, entry.binary);
  return bytes + digest(bytes);
}

Reading decode(const std::string& key, std::string_view bytes) {
  if (bytes.size() < magic.size() + number_bytes + checksum_bytes) {
    return damaged("it is cut short");
  }
  if (!bytes.starts_with(magic)) return damaged("it does not start as an entry does");
  const std::string_view body = bytes.substr(0, bytes.size() - checksum_bytes);
  if (digest(body) != bytes.substr(body.size())) return damaged("its checksum is wrong");

  Fields fields(body.substr(magic.size()));
  if (const std::uint64_t version = fields.number(); version != format_version) {
    return {Condition::OtherFormat,
            text("it has format {}, and this release reads format {}", version, format_version)};
  }
  if (fields.string() != key) return damaged("it belongs under another key");
  Reading reading{Condition::Sound};
  reading.created = static_cast<std::int64_t>(fields.number());
  for (std::uint64_t left = fields.number(); left > 0 && !fields.overran(); --left) {
    std::string name = fields.string();
    reading.entry.labels[std::move(name)] = fields.string();
  }
  reading.entry.source = fields.string();
  reading.entry.binary = fields.string();
  if (!fields.used_exactly()) return damaged("its fields do not add up to its length");
  return reading;
}

}  // namespace kernfold::cache
