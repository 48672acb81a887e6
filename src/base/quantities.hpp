// Counts, sizes, durations and lists as people write them in settings and on the command line.
#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace kernfold {

/// Decimal digits and nothing else.
std::optional<std::uint64_t> parse_count(std::string_view written);

/// Bytes, from "4096", "500M", "1.5GB" or "2GiB". k, M, G and T are powers of 1000.
std::optional<std::uint64_t> parse_size(std::string_view written);

/// From "45s", "90m", "12h", "30d" or "2w".
std::optional<std::chrono::seconds> parse_duration(std::string_view written);

/// "512 B", "12.3 kB", "1.0 GB".
std::string format_size(std::uint64_t bytes);

/// The non-empty pieces between any of the `separators`.
std::vector<std::string> split_list(std::string_view list, std::string_view separators);

std::string lower_case(std::string_view written);

}  // namespace kernfold
