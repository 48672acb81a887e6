// From the results of a run's chunks to the run's own. They are merged on the host, two equal
// shares at a time, so both the memory and the rounding error grow with the logarithm of their
// number.
#pragma once

#include "runtime/computation.hpp"
#include "runtime/streaming/sizing.hpp"

namespace kernfold::runtime::streaming {

class Merger {
 public:
  /// `partial` is the stage of `whole` as a formulas::chunk_stage.
  Merger(const Computation& whole, size_t stage, const Computation& partial, DType dtype);

  bool is_empty() const { return held_ == 0; }
  /// Takes what `partial` gave for the next chunk of the run.
  void add(const Chunk& chunk, std::span<const std::byte* const> results);
  /// Writes the run's results, and is then ready for another run.
  void finish(std::span<const plan::OutputData> outputs);

 private:
  std::byte* place(size_t result, int64_t part);
  /// Merges the parts from `first` on. If there are several, an output may lie on one of them.
  void merge(const Reduction& merging, int64_t first, std::span<const plan::OutputData> outputs);
  void merge_last_two();

  Reduction to_part_;
  Reduction to_whole_;
  DType dtype_;
  std::vector<Output> results_;

  int64_t elements_ = 0;
  int64_t added_ = 0;
  int64_t held_ = 0;
  std::vector<std::vector<std::byte>> parts_;  // for each result, of shape (held, elements, dim)
  std::vector<std::byte> workspace_;
};

}  // namespace kernfold::runtime::streaming
