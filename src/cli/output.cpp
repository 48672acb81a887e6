#include "cli/output.hpp"

#include <llvm/Support/raw_ostream.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <ctime>

#include "base/format.hpp"

namespace kernfold::cli {

Json json_text(const std::string& bytes) {
  if (bytes.empty()) return nullptr;
  return llvm::json::isUTF8(bytes) ? bytes : llvm::json::fixUTF8(bytes);
}

JsonArray json_texts(const std::vector<std::string>& texts) {
  JsonArray array;
  for (const std::string& bytes : texts) array.push_back(json_text(bytes));
  return array;
}

void print(const std::string& line) {
  std::fwrite(line.data(), 1, line.size(), stdout);
  std::fputc('\n', stdout);
  std::fflush(stdout);
}

void print_error(const std::string& message) {
  std::fputs(text("kernfold: error: {}\n", message).c_str(), stderr);
}

void print_json(JsonObject object) {
  std::string written;
  llvm::raw_string_ostream stream(written);
  llvm::json::OStream(stream, 2).value(std::move(object));
  print(written);
}

void print_table(const Table& rows, const std::string& indent) {
  std::vector<size_t> widths;
  for (const auto& row : rows) {
    widths.resize(std::max(widths.size(), row.size()));
    for (size_t i = 0; i + 1 < row.size(); ++i) widths[i] = std::max(widths[i], row[i].size());
  }
  for (const auto& row : rows) {
    std::string line = indent;
    for (size_t i = 0; i < row.size(); ++i) line += text("{:{}}", row[i], widths[i] + 2);
    line.erase(line.find_last_not_of(' ') + 1);
    print(line);
  }
}

std::string format_time(std::int64_t seconds) {
  const std::time_t time = seconds;
  std::tm parts{};
  std::array<char, 48> written{};
  if (gmtime_r(&time, &parts) == nullptr) return "unknown";
  std::strftime(written.data(), written.size(), "%Y-%m-%dT%H:%M:%SZ", &parts);
  return written.data();
}

std::string count_of(std::uint64_t count, const char* one, const char* many) {
  return text("{} {}", count, count == 1 ? one : many);
}

}  // namespace kernfold::cli
