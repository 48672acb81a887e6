#include "base/deep_stack.hpp"

#include <pthread.h>

#include <exception>
#include <system_error>

#include "base/format.hpp"
#include "kernfold/error.hpp"

namespace kernfold {

void run_with_deep_stack(const std::function<void()>& work) {
  // Address space only: a page costs memory once it is touched.
  constexpr size_t stack_bytes = size_t{256} << 20;
  struct Job {
    const std::function<void()>& work;
    std::exception_ptr failure;
  } job{work, nullptr};
  const auto run = [](void* argument) -> void* {
    Job& running = *static_cast<Job*>(argument);
    try {
      running.work();
    } catch (...) {
      running.failure = std::current_exception();
    }
    return nullptr;
  };

  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, stack_bytes);
  pthread_t thread{};
  const int error = pthread_create(&thread, &attributes, run, &job);
  pthread_attr_destroy(&attributes);
  if (error != 0) {
    throw DeviceError(
        text("cannot start the compiler's thread ({}); raise the limits on threads (ulimit -u) and "
             "on address space (ulimit -v)",
             std::generic_category().message(error)));
  }
  pthread_join(thread, nullptr);
  if (job.failure) std::rethrow_exception(job.failure);
}

}  // namespace kernfold
