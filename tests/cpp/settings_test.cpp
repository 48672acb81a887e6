#include "runtime/settings.hpp"

#include <algorithm>
#include <map>

#include "base/quantities.hpp"
#include "catch.hpp"
#include "runtime/log.hpp"
#include "scratch.hpp"

using namespace kernfold;
using namespace kernfold::runtime;

namespace {

Settings from(const std::map<std::string, std::string>& environment) {
  return read_settings([&](const char* name) {
    return environment.contains(name) ? environment.at(name).c_str() : nullptr;
  });
}

}  // namespace

TEST_CASE("the cache folder is the setting's, else XDG's, else under home", "[settings]") {
  CHECK(from({{"HOME", "/h"}}).cache_folder == "/h/.cache/kernfold");
  CHECK(from({{"HOME", "/h"}, {"XDG_CACHE_HOME", "/x"}}).cache_folder == "/x/kernfold");
  CHECK(from({{"HOME", "/h"}, {"XDG_CACHE_HOME", "x"}}).cache_folder == "/h/.cache/kernfold");
  CHECK(from({{"XDG_CACHE_HOME", "/x"}, {"KERNFOLD_CACHE_DIR", "/c/"}}).cache_folder == "/c");
  CHECK(from({{"HOME", "/h"}, {"KERNFOLD_CACHE_DIR", "~/c"}}).cache_folder == "/h/c");
  CHECK(from({{"KERNFOLD_CACHE_DIR", "c"}}).cache_folder == std::filesystem::current_path() / "c");
}

TEST_CASE("each setting is read", "[settings]") {
  const Settings read = from({{"KERNFOLD_CACHE_MAX_SIZE", "1.5GB"},
                              {"KERNFOLD_CACHE_MAX_FILES", "7"},
                              {"KERNFOLD_CACHE_READ_ONLY_DIRS", "/a::/b"},
                              {"KERNFOLD_NVRTC", "/n"},
                              {"KERNFOLD_REQUIRE_GPU", "1"},
                              {"KERNFOLD_SYNC", "True"},
                              {"KERNFOLD_VERBOSE", "on"},
                              {"KERNFOLD_MEMORY_BUDGET", "3GiB"},
                              {"KERNFOLD_NUM_THREADS", "3"}});
  CHECK(read.cache_limits.bytes == 1'500'000'000);
  CHECK(read.cache_limits.files == 7);
  CHECK(read.read_only_folders == std::vector<std::string>{"/a", "/b"});
  CHECK(read.nvrtc_override == "/n");
  CHECK((read.require_gpu && read.sync && read.verbose));
  CHECK(read.threads == 3);
  CHECK(read.memory_budget == size_t{3} << 30);
  CHECK(read.problems.empty());
}

TEST_CASE("a malformed setting is named, and the default stands", "[settings]") {
  const std::string variable =
      GENERATE("KERNFOLD_CACHE_MAX_SIZE", "KERNFOLD_CACHE_MAX_FILES", "KERNFOLD_REQUIRE_GPU",
               "KERNFOLD_NUM_THREADS", "KERNFOLD_MEMORY_BUDGET");
  const std::string value = GENERATE("lots", "-1", "99999999999999999999999");
  const Settings read = from({{variable, value}});
  REQUIRE(read.problems.size() == 1);
  CHECK_THAT(read.problems[0], says(variable) && says(value) && says("should be"));
  CHECK(read.cache_limits.bytes == 1'000'000'000);
  CHECK(read.cache_limits.files == 10'000);
  CHECK_FALSE(read.require_gpu);
  CHECK_FALSE(read.threads);
  CHECK_FALSE(read.memory_budget);
}

TEST_CASE("sizes and ages are read and printed", "[settings]") {
  CHECK(parse_size("4096") == 4096);
  CHECK(parse_size("2 KiB") == 2048);
  CHECK(parse_size("500m") == 500'000'000);
  for (const char* written : {"", "GB", "1e3", "inf", "nan", "5 parsecs"}) {
    CHECK_FALSE(parse_size(written));
  }
  CHECK(parse_duration("1.5h") == std::chrono::minutes(90));
  CHECK_FALSE(parse_duration("30"));
  CHECK(format_size(999) == "999 B");
  CHECK(format_size(999'999) == "1.0 MB");
}

TEST_CASE("changing the cache folder leaves earlier references valid", "[settings]") {
  const Scratch scratch;
  const cuda::Toolchain& before = toolchain();
  const std::string original = before.store.options().folder;
  add_package_folders({scratch / "packages", ""});
  set_cache_folder(scratch.path());
  CHECK(store().options().folder == scratch.path());
  CHECK(&toolchain().store == &store());
  CHECK(std::ranges::count(toolchain().package_folders, scratch / "packages") == 1);
  CHECK(before.store.options().folder == original);
  set_cache_folder(std::nullopt);
  CHECK(store().options().folder == original);
}

TEST_CASE("a topic warns once, and a handler may log", "[settings]") {
  std::vector<std::string> heard;
  set_log_handler([&](Level level, const std::string& message) {
    heard.push_back(message);
    if (level == Level::Info) warn_once("test: inner", "from the handler");
  });
  warn_once("test: outer", "first");
  warn_once("test: outer", "second");
  log(Level::Info, "third");
  set_log_handler({});
  CHECK(heard == std::vector<std::string>{"first", "third", "from the handler"});
}
