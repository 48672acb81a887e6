// Preloaded into a process, this makes the cache's files misbehave as a file server's can.
// DISK_FAULT is CALL=OUTCOME. The call is read, write, fsync, close, linkat or mkdirat. The
// outcome is an errno; "kill", to die at that point; or "lie", to succeed and report failure.
#undef _FORTIFY_SOURCE
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <string>
#include <string_view>

namespace {

/// The outcome planned for this call, or null.
const char* planned(std::string_view call) {
  const char* fault = std::getenv("DISK_FAULT");
  if (fault == nullptr || !std::string_view(fault).starts_with(call)) return nullptr;
  return fault + call.size() + 1;
}

const char* planned(std::string_view call, int descriptor, std::string_view suffix) {
  const char* outcome = planned(call);
  if (outcome == nullptr) return nullptr;
  std::array<char, 4096> path{};
  const std::string link = "/proc/self/fd/" + std::to_string(descriptor);
  if (readlink(link.c_str(), path.data(), path.size() - 1) < 0) return nullptr;
  return std::string_view(path.data()).ends_with(suffix) ? outcome : nullptr;
}

int fail(const char* outcome) {
  if (std::string_view(outcome) == "kill") std::raise(SIGKILL);
  errno = std::string_view(outcome) == "lie" ? EIO : std::stoi(outcome);
  return -1;
}

}  // namespace

#pragma GCC visibility push(default)
extern "C" {

ssize_t read(int descriptor, void* bytes, size_t count) {
  if (const char* outcome = planned("read", descriptor, ".kernfold")) return fail(outcome);
  return syscall(SYS_read, descriptor, bytes, count);
}

ssize_t write(int descriptor, const void* bytes, size_t count) {
  const char* outcome = planned("write", descriptor, ".kernfold-part");
  const ssize_t written = syscall(SYS_write, descriptor, bytes, outcome ? count / 2 : count);
  return outcome == nullptr ? written : fail(outcome);
}

int fsync(int descriptor) {
  if (const char* outcome = planned("fsync", descriptor, ".kernfold-part")) return fail(outcome);
  return static_cast<int>(syscall(SYS_fsync, descriptor));
}

int close(int descriptor) {
  const char* outcome = planned("close", descriptor, ".kernfold-part");
  const int status = static_cast<int>(syscall(SYS_close, descriptor));
  return outcome == nullptr ? status : fail(outcome);
}

int linkat(int from_folder, const char* from, int to_folder, const char* to, int flags) noexcept {
  const char* outcome = planned("linkat");
  if (outcome != nullptr && std::string_view(outcome) != "lie") return fail(outcome);
  const int status = static_cast<int>(syscall(SYS_linkat, from_folder, from, to_folder, to, flags));
  return outcome == nullptr ? status : fail(outcome);
}

int mkdirat(int folder, const char* name, mode_t mode) noexcept {
  if (const char* outcome = planned("mkdirat")) return fail(outcome);
  return static_cast<int>(syscall(SYS_mkdirat, folder, name, mode));
}

}  // extern "C"
#pragma GCC visibility pop
