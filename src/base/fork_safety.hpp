// A forked child has one thread, so a lock that another thread held at the fork stays taken.
#pragma once

#include <atomic>
#include <mutex>

namespace kernfold {

/// fork() waits until no thread has one of these. They nest. What runs under one must neither fork
/// nor wait for Python's lock, which the forking thread holds.
class NoFork {
 public:
  NoFork();
  NoFork(const NoFork&) = delete;
  NoFork& operator=(const NoFork&) = delete;
  ~NoFork();
};

/// What `make` gave at the first call from this place. It stands for a function's static variable,
/// whose guard is a lock too. The value is never destroyed, since other threads may still use it
/// while the process exits.
template <typename Make>
auto& once(Make make) {
  using Value = decltype(make());
  static constinit std::atomic<Value*> made = nullptr;
  if (Value* const value = made.load(std::memory_order_acquire)) return *value;
  const NoFork no_fork;
  static auto* const value = new Value(make());
  made.store(value, std::memory_order_release);
  return *value;
}

/// Locks the process's one T for as long as it lives.
template <typename T>
class ProcessWide {
 public:
  T& operator*() const { return guarded_.value; }
  T* operator->() const { return &guarded_.value; }

 private:
  struct Guarded {
    std::mutex mutex;
    T value;
  };
  static Guarded& instance() {
    return once([] { return Guarded{}; });
  }

  NoFork no_fork_;
  Guarded& guarded_ = instance();
  std::scoped_lock<std::mutex> lock_{guarded_.mutex};
};

}  // namespace kernfold
