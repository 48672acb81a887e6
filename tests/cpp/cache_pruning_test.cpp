#include <algorithm>

#include "cache/pruning.hpp"
#include "cache_fixture.hpp"
#include "catch.hpp"

using namespace kernfold::cache;
using namespace std::chrono_literals;

TEST_CASE_METHOD(CacheFixture, "the least recently used entry is evicted", "[cache]") {
  const Store cache = store(GENERATE(Limits{.files = 3}, Limits{.bytes = 38'000}));
  for (const int number : {1, 2, 3}) {
    cache.publish(key(number), entry(number, 10'000));
    set_age(path(number), 10h - std::chrono::hours(number));
  }
  CHECK(holds(cache, 1));
  cache.publish(key(4), entry(4, 10'000));
  CHECK_FALSE(holds(cache, 2));
  for (const int number : {1, 3, 4}) CHECK(holds(cache, number));
}

TEST_CASE_METHOD(CacheFixture, "a cache that scans only now and then stays near its limit",
                 "[cache]") {
  const Store cache = store({.files = 200});
  size_t most = 0;
  for (int number = 0; number < 400; ++number) {
    cache.publish(key(number), entry(number));
    if (number > 180) most = std::max(most, list_files(folder).size());
  }
  CHECK(most > 180);
  CHECK(most <= 210);
}

TEST_CASE("under the default limits about one write in 200 scans the folder", "[cache]") {
  int scans = 0;
  for (int number = 0; number < 20'000; ++number) {
    scans += eviction_due(CacheFixture::key(number), 30'000, Limits{}) ? 1 : 0;
  }
  CHECK(scans > 70);
  CHECK(scans < 130);
  CHECK(eviction_due(CacheFixture::key(0), 20'000'001, Limits{}));
}

TEST_CASE_METHOD(CacheFixture, "a limit of zero turns saving off, quietly", "[cache]") {
  CHECK_FALSE(store({.bytes = 0}).publish(key(1), entry(1)));
  CHECK_FALSE(store({.files = 0}).publish(key(1), entry(1)));
  CHECK_FALSE(std::filesystem::exists(folder));
  CHECK(warnings.empty());
}

TEST_CASE_METHOD(CacheFixture, "an entry above the limit does not empty the cache", "[cache]") {
  const Store cache = store({.bytes = 1000});
  cache.publish(key(1), entry(1));
  CHECK_FALSE(cache.publish(key(2), entry(2, 5000)));
  CHECK(holds(cache, 1));
  CHECK_THAT(warnings, says("KERNFOLD_CACHE_MAX_SIZE"));
}

TEST_CASE_METHOD(CacheFixture, "pruning spares live writers and other people's files", "[cache]") {
  store().publish(key(1), entry(1));
  const std::string shard = folder + "/" + shard_name(key(1)) + "/";
  const std::string abandoned = shard + temporary_name(key(1));
  const std::vector<std::string> kept = {shard + temporary_name(key(1)),
                                         shard + "notes.kernfold",
                                         shard + key(1),
                                         shard + "a",
                                         folder + "/" + entry_name(key(1)),
                                         entry_path(scratch / "elsewhere", key(2))};
  for (const std::string& file : kept) write_file(file, "x");
  REQUIRE(shard_name(key(1)) != shard_name(key(2)));
  std::filesystem::create_directory_symlink(scratch / "elsewhere/" + shard_name(key(2)),
                                            folder + "/" + shard_name(key(2)));
  write_file(abandoned, "x");
  set_age(abandoned, 2h);

  CHECK(prune(folder, {}, true).removed.size() == 2);
  CHECK(std::filesystem::exists(path(1)));
  CHECK(prune(folder, {}).removed.size() == 2);
  CHECK_FALSE(std::filesystem::exists(path(1)));
  CHECK_FALSE(std::filesystem::exists(abandoned));
  for (const std::string& file : kept) CHECK(std::filesystem::exists(file));
}
