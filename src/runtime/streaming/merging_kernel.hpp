// A CPU kernel that merges the results of several parts of the reduced axis. Each part's state is
// taken up again, and then goes through the same merge passes as the parts of a split do.
#pragma once

#include "runtime/computation.hpp"

namespace kernfold::runtime::streaming {

class MergingKernel {
 public:
  /// It reads the formulas::chunk_results of the stage's terms, and gives the stage's own results.
  MergingKernel(const Computation& computation, size_t stage, DType dtype);
  MergingKernel(const MergingKernel&) = delete;
  MergingKernel& operator=(const MergingKernel&) = delete;

  /// Each input is contiguous, of shape (parts, elements, dim). If there are several parts, an
  /// output may lie on its input.
  void run(std::span<const plan::InputData> inputs, int64_t parts, int64_t elements,
           std::span<const plan::OutputData> outputs, std::vector<std::byte>& workspace) const;

 private:
  plan::Program program_;
  cpu::Kernel kernel_;
};

}  // namespace kernfold::runtime::streaming
