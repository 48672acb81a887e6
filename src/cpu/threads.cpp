#include "cpu/threads.hpp"

#include <pthread.h>
#include <sched.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cmath>
#include <condition_variable>
#include <csignal>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <limits>
#include <mutex>
#include <system_error>
#include <thread>

#include "base/fork_safety.hpp"

namespace kernfold::cpu {
namespace {

constexpr int unlimited = std::numeric_limits<int>::max();

int cpus_for(double quota, double period) {
  return quota > 0 && period > 0 ? static_cast<int>(std::ceil(quota / period)) : unlimited;
}

int cgroup_cpus() {
  const std::filesystem::path root = "/sys/fs/cgroup";
  double quota = 0;
  double period = 0;
  std::ifstream(root / "cpu/cpu.cfs_quota_us") >> quota;
  std::ifstream(root / "cpu/cpu.cfs_period_us") >> period;
  int cpus = cpus_for(quota, period);

  // In version 2 any ancestor of the process's group may set the limit.
  std::ifstream membership("/proc/self/cgroup");
  for (std::string line; std::getline(membership, line);) {
    if (!line.starts_with("0::/")) continue;
    for (std::filesystem::path group = line.substr(4);; group = group.parent_path()) {
      if (std::ifstream(root / group / "cpu.max") >> quota >> period)
        cpus = std::min(cpus, cpus_for(quota, period));
      if (group == group.parent_path()) break;
    }
  }
  return cpus;
}

int openmp_threads() {
  const char* const value = std::getenv("OMP_NUM_THREADS");
  const long threads = value != nullptr ? std::strtol(value, nullptr, 10) : 0;
  return threads > 0 && threads < unlimited ? static_cast<int>(threads) : unlimited;
}

class Pool {
 public:
  void run(int workers, const std::function<void(int)>& work, const std::function<void()>& idle) {
    if (is_taken_.exchange(true, std::memory_order_acquire)) {
      work(0);
      return;
    }
    std::unique_lock lock(mutex_);
    grow(workers - 1);
    work_ = &work;
    wanted_ = workers - 1;
    joined_ = 0;
    lock.unlock();
    has_work_.notify_all();
    work(0);

    lock.lock();
    wanted_ = 0;  // the tasks are all taken, so a thread that has not woken yet need not
    while (
        !has_ended_.wait_for(lock, std::chrono::milliseconds(50), [&] { return running_ == 0; })) {
      lock.unlock();
      idle();
      lock.lock();
    }
    is_taken_.store(false, std::memory_order_release);
  }

 private:
  void grow(int threads) {
    if (threads_ >= threads) return;
    // New threads inherit the mask, so signals keep going to the program's own threads.
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    for (; threads_ < threads; ++threads_) {
      try {
        std::thread([this] { serve(); }).detach();
      } catch (const std::system_error&) {
        break;  // at the limit on threads: fewer will do
      }
    }
    pthread_sigmask(SIG_SETMASK, &before, nullptr);
  }

  [[noreturn]] void serve() {
    std::unique_lock lock(mutex_);
    while (true) {
      has_work_.wait(lock, [&] { return joined_ < wanted_; });
      const int worker = ++joined_;
      const std::function<void(int)>& work = *work_;
      ++running_;
      lock.unlock();
      work(worker);
      lock.lock();
      if (--running_ == 0) has_ended_.notify_one();
    }
  }

  std::atomic<bool> is_taken_ = false;
  std::mutex mutex_;
  std::condition_variable has_work_;
  std::condition_variable has_ended_;
  const std::function<void(int)>* work_ = nullptr;
  int threads_ = 0;
  int wanted_ = 0;
  int joined_ = 0;
  int running_ = 0;
};

/// Never destroyed, since its threads outlive main. A forked child has none of them, so starts
/// anew.
Pool* pool = nullptr;

[[gnu::constructor]] void prepare() {
  pool = new Pool;
  pthread_atfork(nullptr, nullptr, [] { pool = new Pool; });
}

}  // namespace

int available_threads() {
  const int fixed_limit = once([] { return std::min(cgroup_cpus(), openmp_threads()); });
  cpu_set_t allowed;
  const bool is_known = sched_getaffinity(0, sizeof allowed, &allowed) == 0;
  const int cpus =
      is_known ? CPU_COUNT(&allowed) : static_cast<int>(std::thread::hardware_concurrency());
  return std::max(1, std::min(cpus, fixed_limit));
}

void run_on_threads(int workers, const std::function<void(int)>& work,
                    const std::function<void()>& idle) {
  if (workers > 1) {
    pool->run(workers, work, idle);
  } else {
    work(0);
  }
}

}  // namespace kernfold::cpu
