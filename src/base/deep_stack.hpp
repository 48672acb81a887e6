#pragma once

#include <functional>
#include <span>

namespace kernfold {

/// Runs `work` on a thread with a stack large enough to recurse over any formula within the limits,
/// however small the caller's is. Its exception, if any, is thrown here.
void run_with_deep_stack(const std::function<void()>& work);
/// The same for several at once, each on a thread of its own. It returns or throws when all are
/// done.
void run_with_deep_stacks(std::span<const std::function<void()>> works);

}  // namespace kernfold
