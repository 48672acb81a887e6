// The kernels that read and check ranges and pairs on the GPU. They serve every formula.
#pragma once

#include "cuda/prepare/prepared.hpp"

namespace kernfold::cuda {

const plan::Code& index_code();

/// One entry point of indices.cuh, or of other code that serves every formula, loaded.
class IndexKernel {
 public:
  enum Entry : uint8_t { JoinIntervals, ListTiles, CopyPairs, Spoil, JoinBlocks };
  IndexKernel(Entry entry, const plan::Planning& planning)
      : IndexKernel(index_code(), entry, planning) {}
  IndexKernel(const plan::Code& code, int entry, const plan::Planning& planning);

  /// `words` are the fields of its parameter.
  void launch(int64_t blocks, int threads, std::initializer_list<int64_t> words,
              void* stream) const;

 private:
  Gpu& gpu_;
  void* function_;
  bool synchronizes_;
};

inline int64_t word_of(const void* address) { return reinterpret_cast<int64_t>(address); }

/// A kernel cannot throw. So this adds the steps that, after a fault, fill the stage's outputs with
/// NaN and -1 and leave word for `take_index_fault`.
void spoil_outputs_after(const Faults& faults, const ir::Program& program,
                         const plan::Problem& problem, const plan::Planning& planning);

/// Whether outputs have been spoilt since this was last asked.
bool take_index_fault();

}  // namespace kernfold::cuda
