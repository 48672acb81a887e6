// The subcommands, each a function from its options to an exit status. Only command.cpp knows how
// the options are spelt.
#pragma once

#include <cstdint>
#include <stdexcept>
#include <string>
#include <vector>

#include "kernfold/reduction.hpp"

namespace kernfold::cli {

inline constexpr int success = 0;
inline constexpr int failure = 1;  ///< The work failed, or a check found a problem.
inline constexpr int misuse = 2;   ///< The command line is wrong.

class UsageError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

struct CleanOptions {
  std::vector<std::string> architectures;
  std::string older_than;
  std::string max_size;
  bool dry_run = false;
};

int cache_info(bool json);
int cache_list(const std::vector<std::string>& architectures, bool json);
int cache_show(const std::string& key, bool with_source, bool json);
int cache_verify(bool json);
int cache_clean(const CleanOptions& options, bool json);

int archs(const std::string& driver, bool json);
int doctor(bool json);

struct FormulaOptions {
  std::string formula;
  std::vector<std::string> aliases;
  ReductionOptions reduction;  ///< But for the fields that are given by name below.
  std::string sum_scheme = "auto";
  std::string precision = "full";
  std::string accumulator;
  std::string dtype = "float32";
};

struct PrecompileOptions {
  std::vector<std::string> architectures;
  std::string driver;
  bool from_cache = false;
  bool no_gradients = false;
};

struct ExplainOptions {
  std::vector<std::string> gradients;
  std::int64_t i_rows = 100'000;
  std::int64_t j_rows = 100'000;
  int multiprocessors = 132;
  std::string source;  ///< "cuda", "llvm" or empty.
};

int precompile(const FormulaOptions& formula, const PrecompileOptions& options, bool json);
int explain(const FormulaOptions& formula, const ExplainOptions& options, bool json);

/// Replaces this process with `command`, and returns only if that fails.
int exec(std::vector<std::string> command, const char* drop_in_folder);

}  // namespace kernfold::cli
