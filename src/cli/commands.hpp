// The subcommands, each a function from its options to an exit status. Only command.cpp knows how
// the options are spelt.
#pragma once

#include <stdexcept>
#include <string>
#include <vector>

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

}  // namespace kernfold::cli
