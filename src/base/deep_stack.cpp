#include "base/deep_stack.hpp"

#include <pthread.h>

#include <exception>
#include <system_error>
#include <vector>

#include "base/format.hpp"
#include "kernfold/error.hpp"

namespace kernfold {
namespace {

struct Job {
  const std::function<void()>* work = nullptr;
  pthread_t thread{};
  std::exception_ptr failure;
};

void* run_job(void* argument) {
  Job& job = *static_cast<Job*>(argument);
  try {
    (*job.work)();
  } catch (...) {
    job.failure = std::current_exception();
  }
  return nullptr;
}

/// Returns the error's number, or 0.
int start(Job& job) {
  // Address space only: a page costs memory once it is touched.
  constexpr size_t stack_bytes = size_t{256} << 20;
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, stack_bytes);
  const int error = pthread_create(&job.thread, &attributes, run_job, &job);
  pthread_attr_destroy(&attributes);
  return error;
}

}  // namespace

void run_with_deep_stack(const std::function<void()>& work) { run_with_deep_stacks({&work, 1}); }

void run_with_deep_stacks(std::span<const std::function<void()>> works) {
  std::vector<Job> jobs(works.size());
  size_t joined = 0;
  const auto join_up_to = [&](size_t end) {
    while (joined < end) pthread_join(jobs[joined++].thread, nullptr);
  };
  for (size_t k = 0; k < jobs.size(); ++k) {
    jobs[k].work = &works[k];
    if (start(jobs[k]) == 0) continue;
    // The process's limits may leave room for only one at a time.
    join_up_to(k);
    if (const int error = start(jobs[k]); error != 0) {
      throw DeviceError(
          text("cannot start the compiler's thread ({}); raise the limits on threads (ulimit -u) "
               "and on address space (ulimit -v)",
               std::generic_category().message(error)));
    }
  }
  join_up_to(jobs.size());
  for (const Job& job : jobs) {
    if (job.failure) std::rethrow_exception(job.failure);
  }
}

}  // namespace kernfold
