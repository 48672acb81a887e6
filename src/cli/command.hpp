// The `kernfold` command. It lives in the shared library, so that the executable and the wheel's
// script are the same program, and it can use the library's internals without making them public.
#pragma once

#include "kernfold/export.hpp"

namespace kernfold::detail {

/// Runs the command and returns its exit status. The Python package gives `drop_in_folder`, which
/// holds its stand-ins for pykeops and keopscore.
KERNFOLD_API int run_command(int argc, const char* const* argv,
                             const char* drop_in_folder = nullptr);

}  // namespace kernfold::detail
