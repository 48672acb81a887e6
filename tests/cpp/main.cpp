#define CATCH_CONFIG_RUNNER
#include <unistd.h>

#include <cstdlib>
#include <filesystem>
#include <string>

#include "catch.hpp"

// NOLINTNEXTLINE(bugprone-exception-escape): an exception here should fail the run, and does.
int main(int argc, char** argv) {
  // A cache of its own keeps a run from depending on, or adding to, the user's.
  std::string cache = std::filesystem::temp_directory_path() / "kernfold-tests-XXXXXX";
  if (mkdtemp(cache.data()) == nullptr) return EXIT_FAILURE;
  setenv("KERNFOLD_CACHE_DIR", cache.c_str(), 1);
  const int status = Catch::Session().run(argc, argv);
  std::error_code ignored;
  std::filesystem::remove_all(cache, ignored);
  return status;
}
