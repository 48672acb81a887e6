// XLA, PyTorch on request, and programs linked with -ffast-math make a thread flush denormals, and
// new threads inherit that. A result must not depend on which thread computed it.
#pragma once

#include <cfenv>

namespace kernfold {

/// While it lives, this thread keeps denormals, rounds to nearest and traps nothing.
class DefaultArithmetic {
 public:
  DefaultArithmetic() {
    fegetmode(&callers_);
    fesetmode(FE_DFL_MODE);
  }
  ~DefaultArithmetic() { fesetmode(&callers_); }
  DefaultArithmetic(const DefaultArithmetic&) = delete;
  DefaultArithmetic& operator=(const DefaultArithmetic&) = delete;

 private:
  femode_t callers_{};
};

}  // namespace kernfold
