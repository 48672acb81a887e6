#include "base/fork_safety.hpp"

#include <pthread.h>

namespace kernfold {
namespace {

// glibc lets readers pass a waiting writer, which nesting needs.
pthread_rwlock_t gate = PTHREAD_RWLOCK_INITIALIZER;

// A handler that was registered on first use could miss a fork that is under way.
[[gnu::constructor]] void prepare() {
  // The lock knows its writer by a thread id, which is another in the child.
  pthread_atfork([] { pthread_rwlock_wrlock(&gate); }, [] { pthread_rwlock_unlock(&gate); },
                 [] { pthread_rwlock_init(&gate, nullptr); });
}

}  // namespace

NoFork::NoFork() { pthread_rwlock_rdlock(&gate); }

NoFork::~NoFork() { pthread_rwlock_unlock(&gate); }

}  // namespace kernfold
