// A stage whose arrays stay on the host, and pass through a device in chunks.
#pragma once

#include "runtime/computation.hpp"
#include "runtime/streaming/route.hpp"

namespace kernfold::runtime::streaming {

/// `problem` is the stage's, as the CPU would run it, and so are the launch's bindings. The
/// computation must outlive the result. Both this and running throw DeviceError.
std::unique_ptr<plan::Launch> prepare(const Computation& computation, size_t stage, DType dtype,
                                      plan::Problem problem, const Route& route);

}  // namespace kernfold::runtime::streaming
