#pragma once

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <string>
#include <system_error>
#include <utility>

namespace kernfold::cache {

[[noreturn]] inline void throw_errno(int error = errno) {
  throw std::system_error(error, std::generic_category());
}

/// An open file or folder. Working through descriptors means that the folder whose permissions
/// were checked is the folder that is used. Failures throw std::system_error.
class Descriptor {
 public:
  /// The cache's own folder, which may be reached through symbolic links.
  static Descriptor open_root(const std::string& path) {
    return Descriptor(::open(path.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  }

  /// Opens `name` in this folder. It follows no link, and does not wait if `name` is a pipe.
  Descriptor open(const std::string& name, int flags, mode_t mode = 0) const {
    return Descriptor(
        ::openat(number_, name.c_str(), flags | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC, mode));
  }

  Descriptor(Descriptor&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
  Descriptor& operator=(Descriptor&&) = delete;
  ~Descriptor() {
    if (number_ >= 0) ::close(number_);
  }

  int number() const { return number_; }

  struct stat status() const {
    struct stat status{};
    if (::fstat(number_, &status) != 0) throw_errno();
    return status;
  }

  /// On NFS a full disk may first show here.
  void close() {
    if (::close(std::exchange(number_, -1)) != 0) throw_errno();
  }

 private:
  explicit Descriptor(int number) : number_(number) {
    if (number < 0) throw_errno();
  }

  int number_;
};

}  // namespace kernfold::cache
