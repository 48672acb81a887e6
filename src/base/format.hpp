// Text formatting. fmt's implementation is compiled once, in format.cpp, which keeps builds quick
// and the library free of a run-time dependency.
#pragma once

#include <fmt/core.h>

#include <string>
#include <string_view>

namespace kernfold {

std::string format_arguments(fmt::string_view pattern, fmt::format_args arguments);

/// fmt::format, for numbers and strings.
template <typename... Args>
std::string text(fmt::format_string<const Args&...> pattern, const Args&... args) {
#if FMT_VERSION >= 100000
  return format_arguments(pattern.get(), fmt::make_format_args(args...));
#else
  return format_arguments(pattern, fmt::make_format_args(args...));
#endif
}

template <typename Range>
std::string join(const Range& items, std::string_view separator = ", ") {
  std::string joined;
  std::string_view gap;
  for (const auto& item : items) {
    joined += text("{}{}", gap, item);
    gap = separator;
  }
  return joined;
}

}  // namespace kernfold
