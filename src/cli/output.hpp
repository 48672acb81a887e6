// Printing, for people and for scripts. Scripts depend on the JSON, so its fields are only ever
// added to.
#pragma once

#include <llvm/Support/JSON.h>

#include <cstdint>
#include <string>
#include <vector>

namespace kernfold::cli {

using Json = llvm::json::Value;
using JsonArray = llvm::json::Array;
using JsonObject = llvm::json::Object;

/// A JSON string, or null for an empty one. Bytes that are not UTF-8 are replaced.
Json json_text(const std::string& bytes);

JsonArray json_texts(const std::vector<std::string>& texts);

/// Prints a line at once, so that progress shows in the log of a batch job.
void print(const std::string& line);
void print_error(const std::string& message);
void print_json(JsonObject object);

/// Rows with their columns aligned.
using Table = std::vector<std::vector<std::string>>;
void print_table(const Table& rows, const std::string& indent = "");

/// "2026-03-01T09:30:00Z".
std::string format_time(std::int64_t seconds);

/// "1 entry", "2 entries".
std::string count_of(std::uint64_t count, const char* one, const char* many);

}  // namespace kernfold::cli
