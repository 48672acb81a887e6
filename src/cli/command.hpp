// The `kernfold` command. It lives in the shared library, so that the executable and the wheel's
// script are the same program, and it can use the library's internals without making them public.
#pragma once

#include "kernfold/export.hpp"

namespace kernfold::detail {

/// Runs the command and returns its exit status.
KERNFOLD_API int run_command(int argc, const char* const* argv);

}  // namespace kernfold::detail
