#include <grp.h>
#include <sys/wait.h>
#include <unistd.h>

#include <functional>

#include "cache_fixture.hpp"
#include "catch.hpp"

using namespace kernfold::cache;

namespace {

constexpr gid_t team = 61000;
constexpr uid_t alice = 61001;
constexpr uid_t bob = 61002;
constexpr uid_t stranger = 61003;

/// Whether `work` succeeds in a child that is this user, with a group of the same number.
bool as_user(uid_t user, const std::function<bool()>& work) {
  const pid_t child = fork();
  if (child == 0) {
    umask(077);
    const bool became =
        setgroups(user == stranger ? 0 : 1, &team) == 0 && setgid(user) == 0 && setuid(user) == 0;
    _exit(became && work() ? 0 : 1);
  }
  int status = 1;
  waitpid(child, &status, 0);
  return status == 0;
}

/// Only root can, and not in every container.
bool can_play_users(const Scratch& scratch) {
  chmod(scratch.path().c_str(), 0755);
  const bool can = as_user(alice, [&] { return access(scratch.path().c_str(), X_OK) == 0; });
  if (!can) WARN("skipped: playing other users needs root");
  return can;
}

}  // namespace

TEST_CASE_METHOD(CacheFixture, "a new cache is private whatever the umask", "[cache]") {
  folder = scratch / "new/cache";
  const mode_t before = umask(0);
  store().publish(key(1), entry(1));
  umask(before);
  CHECK(mode(scratch / "new") == 0700);
  CHECK(mode(folder) == 0700);
  CHECK(mode(folder + "/" + shard_name(key(1))) == 0700);
  CHECK(mode(path(1)) == 0600);
}

TEST_CASE_METHOD(CacheFixture, "what any user could have written is not loaded", "[cache]") {
  const Store cache = store();
  cache.publish(key(1), entry(1));
  const int level = GENERATE(0, 1, 2);
  const std::string open = std::array{folder, folder + "/" + shard_name(key(1)), path(1)}[level];
  chmod(open.c_str(), GENERATE(0777, 01777, 0702));
  CHECK_FALSE(cache.load(key(1)));
  CHECK_THAT(warnings, says("any user can write to " + open + ",") && says("chmod"));

  // An open file is replaced. An open folder is neither written to nor quietly closed.
  CHECK(cache.publish(key(1), entry(1)) == (open == path(1)));
  CHECK(holds(cache, 1) == (open == path(1)));
  CHECK(topics.size() == 1);
}

TEST_CASE_METHOD(CacheFixture, "one's own cache may lie in an open scratch folder", "[cache]") {
  chmod(scratch.path().c_str(), 0777);
  store().publish(key(1), entry(1));
  CHECK(holds(store(), 1));
}

TEST_CASE_METHOD(CacheFixture, "a group shares a folder that is set up for it", "[cache]") {
  if (!can_play_users(scratch)) return;
  const Store cache = store();
  std::filesystem::create_directory(folder);
  REQUIRE(chown(folder.c_str(), alice, team) == 0);
  chmod(folder.c_str(), GENERATE(02770, 0770));

  CHECK(as_user(alice, [&] { return cache.publish(key(1), entry(1)); }));
  CHECK(mode(path(1)) == 0660);
  CHECK(status(path(1)).st_gid == team);
  set_age(path(1), std::chrono::hours(24));
  CHECK(as_user(bob, [&] { return holds(cache, 1); }));
  CHECK(status(path(1)).st_mtime > std::time(nullptr) - 3600);
  CHECK(as_user(stranger, [&] { return !holds(cache, 1); }));

  write_file(path(1), "damaged");
  CHECK(as_user(bob, [&] { return cache.publish(key(1), entry(1)); }));
  CHECK(as_user(alice, [&] { return holds(cache, 1) && prune(folder, {}).removed.size() == 1; }));
}

TEST_CASE_METHOD(CacheFixture, "a folder that a stranger could have planted is not trusted",
                 "[cache]") {
  if (!can_play_users(scratch)) return;
  const Store cache = store();
  std::filesystem::create_directory(folder);
  REQUIRE(chown(folder.c_str(), stranger, stranger) == 0);
  chmod(folder.c_str(), 0755);
  REQUIRE(as_user(stranger, [&] { return cache.publish(key(1), entry(1)); }));
  // Only root could have given the stranger a folder here, so it is there on purpose.
  CHECK(as_user(alice, [&] { return holds(cache, 1); }));

  chmod(scratch.path().c_str(), GENERATE(0777, 01777));
  CHECK(as_user(alice, [&] {
    return !holds(cache, 1) && warnings.find("any user could have put cache") != std::string::npos;
  }));
}
