// The wording of errors that point into a user's text.
#pragma once

#include <span>
#include <string>
#include <string_view>

namespace kernfold::formulas {

/// Throws FormulaError with `problem`, then the line of `source` and a caret under `offset`.
[[noreturn]] void fail_at(std::string_view source, size_t offset, std::string_view problem);

/// "; did you mean 'Exp'?" for the nearest known name, or nothing if none is near.
std::string suggestion(std::string_view name, std::span<const std::string_view> known);

/// User text in quotes, shortened and made printable.
std::string quoted(std::string_view user_text);

}  // namespace kernfold::formulas
