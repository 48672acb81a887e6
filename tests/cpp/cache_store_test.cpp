#include <sys/resource.h>

#include <atomic>
#include <thread>

#include "cache/reader.hpp"
#include "cache_fixture.hpp"
#include "catch.hpp"

using namespace kernfold::cache;
using namespace std::chrono_literals;

namespace {

std::string golden(const std::string& name) {
  return read_file(KERNFOLD_SOURCE_DIR "/tests/data/" + name + ".kernfold");
}

constexpr const char* golden_key = "f0417224176ac0f0b836f49c4c2c797c";

}  // namespace

TEST_CASE("keys tell parts apart, and do not change between releases", "[cache]") {
  CHECK(make_key({"golden", "entry"}) == golden_key);
  CHECK(make_key({"ab", "c"}) != make_key({"a", "bc"}));
  CHECK(make_key({"a", ""}) != make_key({"a"}));
}

TEST_CASE("the released format is read and written byte for byte", "[cache]") {
  const Reading reading = decode(golden_key, golden("format-1"));
  REQUIRE(reading.condition == Condition::Sound);
  CHECK(reading.created == 1767225600);
  CHECK(reading.entry.labels == Labels{{"arch", "sm_90"}, {"formula", "Sum_j Exp(-SqDist(x,y))"}});
  CHECK(reading.entry.source == "source text\n");
  CHECK(reading.entry.binary == std::string("\177ELF\0\377", 6));
  CHECK(encode(golden_key, reading.entry, reading.created) == golden("format-1"));
}

TEST_CASE("a later format is told from damage", "[cache]") {
  const Reading reading = decode(golden_key, golden("format-999"));
  CHECK(reading.condition == Condition::OtherFormat);
  CHECK_THAT(reading.problem, says("format 999"));
}

TEST_CASE("every cut, every flipped bit and a wrong name are noticed", "[cache]") {
  const std::string whole = golden("format-1");
  REQUIRE(whole.size() > 100);
  const auto damaged = [](const std::string& bytes) {
    return decode(golden_key, bytes).condition == Condition::Damaged;
  };
  for (size_t at = 0; at < whole.size(); ++at) {
    REQUIRE(damaged(whole.substr(0, at)));
    for (int bit = 0; bit < 8; ++bit) {
      std::string flipped = whole;
      flipped[at] = static_cast<char>(flipped[at] ^ (1 << bit));
      REQUIRE(damaged(flipped));
    }
  }
  CHECK(damaged(whole + "x"));
  CHECK(decode(make_key({"another"}), whole).condition == Condition::Damaged);
}

TEST_CASE_METHOD(CacheFixture, "loading writes nothing, and publishing one file", "[cache]") {
  const Store cache = store();
  CHECK_FALSE(cache.load(key(1)));
  CHECK_FALSE(std::filesystem::exists(folder));
  CHECK(cache.publish(key(1), entry(1)));
  CHECK(holds(cache, 1));
  CHECK(list_files(folder).size() == 1);
  CHECK(cache.keys_starting_with(key(1).substr(0, 5)) == std::vector{key(1)});
  CHECK(warnings.empty());
}

TEST_CASE_METHOD(CacheFixture, "a key cannot name a path", "[cache]") {
  CHECK_FALSE(store().publish("../../escape", entry(1)));
  CHECK_FALSE(store().load("../../escape"));
  CHECK(std::filesystem::is_empty(scratch.path()));
}

TEST_CASE_METHOD(CacheFixture, "only a different entry is replaced", "[cache]") {
  const Store cache = store();
  cache.publish(key(1), entry(1));
  const auto first = status(path(1)).st_ino;
  CHECK(cache.publish(key(1), entry(1)));
  CHECK(status(path(1)).st_ino == first);
  CHECK(cache.publish(key(1), entry(2)));
  CHECK(cache.load(key(1)).value_or(Entry{}).binary == entry(2).binary);
}

TEST_CASE_METHOD(CacheFixture, "whatever lies in an entry's place is a miss, and is repaired",
                 "[cache]") {
  const Store cache = store();
  cache.publish(key(1), entry(1));
  SECTION("nothing") { write_file(path(1), ""); }
  SECTION("half of it") { write_file(path(1), read_file(path(1)).substr(0, 90)); }
  SECTION("a later format") { write_file(path(1), golden("format-999")); }
  SECTION("a huge file") { std::filesystem::resize_file(path(1), size_t{1} << 31); }
  SECTION("a pipe") {
    std::filesystem::remove(path(1));
    REQUIRE(mkfifo(path(1).c_str(), 0600) == 0);
  }
  SECTION("a link to a sound entry elsewhere") {
    std::filesystem::rename(path(1), scratch / "moved");
    std::filesystem::create_symlink(scratch / "moved", path(1));
  }
  CHECK_FALSE(cache.load(key(1)));
  CHECK(cache.publish(key(1), entry(1)));
  CHECK(holds(cache, 1));
  CHECK(warnings.empty());
}

TEST_CASE_METHOD(CacheFixture, "a folder that cannot be made gives one kind of warning",
                 "[cache]") {
  write_file(scratch / "file", "");
  folder = GENERATE(true, false) ? scratch / "file/cache" : "";
  const Store cache = store();
  for (const int number : {1, 2}) {
    CHECK_FALSE(cache.publish(key(number), entry(number)));
    CHECK_FALSE(cache.load(key(number)));
  }
  CHECK(topics.size() == 1);
  CHECK_THAT(warnings, says("could not be saved") && says("KERNFOLD_CACHE_DIR"));
}

TEST_CASE_METHOD(CacheFixture, "a limit on file size does not kill the process", "[cache]") {
  rlimit before{};
  getrlimit(RLIMIT_FSIZE, &before);
  const rlimit small{1000, before.rlim_max};
  setrlimit(RLIMIT_FSIZE, &small);
  const bool stored = store().publish(key(1), entry(1, 5000));
  setrlimit(RLIMIT_FSIZE, &before);
  CHECK_FALSE(stored);
  CHECK(list_files(folder).empty());
  CHECK_THAT(warnings, says("File too large"));
}

TEST_CASE_METHOD(CacheFixture, "a handler that throws does not fail the computation", "[cache]") {
  const Store cache({.warn = [](const auto&, const auto&) { throw std::runtime_error("strict"); }});
  CHECK_FALSE(cache.publish(key(1), entry(1)));
}

TEST_CASE_METHOD(CacheFixture, "read-only folders are searched and never changed", "[cache]") {
  const std::string site = scratch / "site";
  const Store site_store({.folder = site});
  site_store.publish(key(1), entry(1));
  site_store.publish(key(2), entry(2));
  set_age(entry_path(site, key(1)), 24h);
  write_file(entry_path(site, key(2)), "damaged");

  const Store cache = store({}, {scratch / "absent", site});
  CHECK(holds(cache, 1));
  CHECK(status(entry_path(site, key(1))).st_mtime < std::time(nullptr) - 3600);
  CHECK_THAT(warnings, says("absent is missing"));
  CHECK(topics.size() == 1);

  CHECK_FALSE(cache.load(key(2)));
  cache.publish(key(2), entry(2));
  CHECK(holds(cache, 2));
  CHECK(read_file(entry_path(site, key(2))) == "damaged");
}

TEST_CASE_METHOD(CacheFixture, "threads that write, read and evict see only whole entries",
                 "[cache][threads]") {
  const Store cache({.folder = folder, .limits = {.files = 6}});
  std::atomic<int> hits = 0;
  std::atomic<int> wrong = 0;
  {
    std::vector<std::jthread> threads(16);
    for (int first = 0; std::jthread & thread : threads) {
      thread = std::jthread([&, first = first++] {
        for (int step = 0; step < 20; ++step) {
          const int number = (first + step) % 8;
          if (const auto found = cache.load(key(number))) {
            ++(found->binary == entry(number, 20'000).binary ? hits : wrong);
          } else {
            cache.publish(key(number), entry(number, 20'000));
          }
        }
      });
    }
  }
  CHECK(hits > 0);
  CHECK(wrong == 0);
}
