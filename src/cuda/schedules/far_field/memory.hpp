// The arrays of far_layout.cuh. Each batch element has them all, one after another.
#pragma once

#include "cuda/launch/words.hpp"
#include "cuda/schedules/far_field/model.hpp"

namespace kernfold::cuda {

/// What one launch adds to them.
struct FarPass {
  const std::byte* gate = nullptr;
  const std::byte* gates = nullptr;
  const std::byte* is_exact = nullptr;
  int64_t number = 0;
  int64_t argument = 0;
  bool is_applying = false;
  std::array<const std::byte*, 2> keys{};
  std::array<const std::byte*, 2> sorted{};
};

class FarMemory {
 public:
  FarMemory(const FarKernel& kernel, const FarModel& model, const plan::Problem& problem);

  /// Whether 32 bits can number all that it holds.
  bool can_be_indexed() const;
  int64_t bytes() const { return batches_ * stride_ + alignment; }
  int64_t most_nodes(int side) const { return sides_[side].most_nodes; }
  /// It starts with a Report.
  const std::byte* state_of(const std::byte* memory, int64_t batch) const;

  /// The struct Far.
  void write(LaunchWords& words, const std::byte* memory, const FarPass& pass) const;

 private:
  static constexpr int64_t alignment = 128;

  struct Side {
    int64_t count = 0;
    int64_t most_nodes = 0;
    int64_t most_places = 0;
    std::vector<int64_t> offsets;
  };

  FarModel model_;
  int64_t batches_;
  int64_t stride_ = 0;
  int64_t most_entries_ = 0;  // of the ranges, and of the lists
  int64_t most_items_ = 0;
  int64_t most_fields_ = 0;
  std::array<Side, 2> sides_;
  std::vector<int64_t> offsets_;
};

}  // namespace kernfold::cuda
