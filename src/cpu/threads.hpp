// The threads that CPU kernels run on.
#pragma once

#include <functional>

namespace kernfold::cpu {

/// The least of the CPUs this process may run on, its cgroup's quota and OMP_NUM_THREADS.
int available_threads();

/// Calls work(worker) on the calling thread, as worker 0, and on up to `workers` - 1 others; so
/// `work` must draw its tasks from a shared counter. If another call is using the pool, this one
/// runs alone rather than wait. While it waits for the others, it calls `idle` now and then.
/// Neither function may throw.
void run_on_threads(int workers, const std::function<void(int)>& work,
                    const std::function<void()>& idle);

}  // namespace kernfold::cpu
