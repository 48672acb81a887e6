#include "formulas/diagnostics.hpp"

#include <algorithm>
#include <cctype>
#include <vector>

#include "base/format.hpp"
#include "kernfold/error.hpp"

namespace kernfold::formulas {
namespace {

constexpr size_t shown_each_side = 60;

/// One column for each byte, so that a caret lines up and the message is valid UTF-8.
std::string printable(std::string_view bytes) {
  std::string shown(bytes);
  for (char& c : shown) {
    if (c == '\t' || c == '\r' || c == '\n') c = ' ';
    if (c < ' ' || c > '~') c = '?';
  }
  return shown;
}

/// Insertions, deletions, replacements and swaps of neighbours, ignoring case.
size_t edit_distance(std::string_view a, std::string_view b) {
  const auto same = [&](size_t i, size_t j) { return std::tolower(a[i]) == std::tolower(b[j]); };
  std::vector<std::vector<size_t>> cost(a.size() + 1, std::vector<size_t>(b.size() + 1));
  for (size_t i = 0; i <= a.size(); ++i) {
    for (size_t j = 0; j <= b.size(); ++j) {
      size_t& best = cost[i][j] = i + j;
      if (i == 0 || j == 0) continue;
      best = std::min({cost[i - 1][j] + 1, cost[i][j - 1] + 1,
                       cost[i - 1][j - 1] + (same(i - 1, j - 1) ? 0 : 1)});
      if (i > 1 && j > 1 && same(i - 1, j - 2) && same(i - 2, j - 1)) {
        best = std::min(best, cost[i - 2][j - 2] + 1);
      }
    }
  }
  return cost[a.size()][b.size()];
}

}  // namespace

void fail_at(std::string_view source, size_t offset, std::string_view problem) {
  const std::string_view before = source.substr(0, offset);
  const size_t line_start = before.rfind('\n') + 1;
  const size_t line_end = std::min(source.find('\n', offset), source.size());
  const size_t from = offset - std::min(offset - line_start, shown_each_side);
  const size_t to = std::min(line_end, offset + shown_each_side);
  const std::string lead = from > line_start ? "  ..." : "  ";
  throw FormulaError(text(
      "line {}, column {} of the formula: {}\n{}{}{}\n{}^", 1 + std::ranges::count(before, '\n'),
      1 + offset - line_start, problem, lead, printable(source.substr(from, to - from)),
      to < line_end ? "..." : "", std::string(lead.size() + offset - from, ' ')));
}

std::string suggestion(std::string_view name, std::span<const std::string_view> known) {
  const std::string plain = printable(name.substr(0, shown_each_side));
  size_t least = 2 + plain.size() / 3;
  std::string hint;
  for (const std::string_view candidate : known) {
    const size_t distance = edit_distance(plain, candidate.substr(0, shown_each_side));
    if (distance >= least) continue;
    least = distance;
    hint = text("; did you mean {}?", quoted(candidate));
  }
  return hint;
}

std::string quoted(std::string_view user_text) {
  return text("'{}{}'", printable(user_text.substr(0, shown_each_side)),
              user_text.size() > shown_each_side ? "..." : "");
}

}  // namespace kernfold::formulas
