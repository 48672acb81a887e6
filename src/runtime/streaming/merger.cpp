#include "runtime/streaming/merger.hpp"

#include <algorithm>

#include "runtime/streaming/window.hpp"

namespace kernfold::runtime::streaming {

Merger::Merger(const Computation& whole, size_t stage, const Computation& partial, DType dtype)
    : to_part_(partial, 0, dtype),
      to_whole_(whole, stage, dtype),
      results_(outputs_of(partial.stage_kernel(0, dtype).program())),
      parts_(results_.size()) {}

void Merger::add(const Chunk& chunk, std::span<const std::byte* const> results) {
  elements_ = chunk.elements;
  for (size_t k = 0; k < results_.size(); ++k) {
    const Output& result = results_[k];
    const auto bytes = static_cast<size_t>(result.bytes((held_ + 1) * elements_));
    parts_[k].resize(std::max(parts_[k].size(), bytes));
    Window window = Window::contiguous(elements_ * result.dim, bytes_of(result.type));
    // An empty place's -1 is shifted too, but its value keeps it from ever being selected.
    if (result.type == plan::Type::Int64) window.index_shift = chunk.first_column;
    pack(results[k], window, place(k, held_));
  }
  ++held_;
  for (int64_t count = ++added_; count % 2 == 0; count /= 2) merge_last_two();
}

void Merger::finish(std::span<const plan::OutputData> outputs) {
  to_whole_.run(parts_from(0), held_, elements_, outputs, workspace_);
  added_ = held_ = 0;
}

std::byte* Merger::place(size_t result, int64_t part) {
  return parts_[result].data() + results_[result].bytes(part * elements_);
}

std::vector<plan::InputData> Merger::parts_from(int64_t first) {
  std::vector<plan::InputData> inputs(results_.size());
  for (size_t k = 0; k < inputs.size(); ++k) inputs[k] = {place(k, first)};
  return inputs;
}

void Merger::merge_last_two() {
  std::vector<plan::OutputData> merged(results_.size());
  for (size_t k = 0; k < merged.size(); ++k) merged[k] = {place(k, held_ - 2), true};
  to_part_.run(parts_from(held_ - 2), 2, elements_, merged, workspace_);
  --held_;
}

}  // namespace kernfold::runtime::streaming
