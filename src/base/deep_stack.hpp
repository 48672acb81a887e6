#pragma once

#include <functional>

namespace kernfold {

/// Runs `work` on a thread with a stack large enough to recurse over any formula within the limits,
/// however small the caller's is. Its exception, if any, is thrown here.
void run_with_deep_stack(const std::function<void()>& work);

}  // namespace kernfold
