#pragma once

#include <fcntl.h>
#include <sys/stat.h>

#include <array>
#include <chrono>
#include <ctime>
#include <set>
#include <string>
#include <vector>

#include "cache/layout.hpp"
#include "cache/store.hpp"
#include "scratch.hpp"

/// A cache folder that does not exist yet, and the warnings of the stores made over it.
struct CacheFixture {
  Scratch scratch;
  std::string folder = scratch / "cache";
  std::set<std::string> topics;
  std::string warnings;

  kernfold::cache::Store store(kernfold::cache::Limits limits = {},
                               std::vector<std::string> read_only = {}) {
    return kernfold::cache::Store({folder, std::move(read_only), limits,
                                   [this](const std::string& topic, const std::string& message) {
                                     topics.insert(topic);
                                     warnings += message + "\n";
                                   }});
  }

  static std::string key(int number) { return kernfold::cache::make_key({std::to_string(number)}); }

  static kernfold::cache::Entry entry(int number, size_t bytes = 100) {
    return {{{"number", std::to_string(number)}},
            "source",
            std::to_string(number) + std::string(bytes, '\0')};
  }

  static bool holds(const kernfold::cache::Store& store, int number) {
    const auto found = store.load(key(number));
    return found && found->labels == entry(number).labels &&
           found->binary.starts_with(std::to_string(number));
  }

  std::string path(int number) const { return kernfold::cache::entry_path(folder, key(number)); }

  static void set_age(const std::string& path, std::chrono::seconds age) {
    const timespec then{std::time(nullptr) - age.count(), 0};
    const std::array times = {then, then};
    utimensat(AT_FDCWD, path.c_str(), times.data(), 0);
  }

  static struct stat status(const std::string& path) {
    struct stat status{};
    lstat(path.c_str(), &status);
    return status;
  }

  static mode_t mode(const std::string& path) { return status(path).st_mode & ALLPERMS; }
};
