// An operator's trees and lists, which outlast a run so that a solve builds them once. A kernel
// finds out whether they still fit the call's points.
#pragma once

#include <mutex>
#include <thread>

#include "cuda/driver/table.hpp"

namespace kernfold::cuda {

/// They belong to the first thread and stream that run. Other runs, and those that a graph
/// captures, build the same ones again in their workspace.
class KeptLists {
 public:
  KeptLists(Gpu& gpu, int64_t bytes) : gpu_(gpu), memory_(gpu, bytes) {}

  /// Null if this run must use its workspace.
  const std::byte* memory_for(void* stream) {
    if (gpu_.is_capturing(stream)) return nullptr;
    const std::pair user{std::this_thread::get_id(), stream};
    std::call_once(claimed_, [&] { owner_ = user; });
    return user == owner_ ? memory_.data() : nullptr;
  }
  /// Returns whether the memory holds what a whole run left there.
  bool begin_run(void* stream) {
    return memory_for(stream) != nullptr && std::exchange(is_whole_, false);
  }
  void end_run(void* stream) {
    if (memory_for(stream) == nullptr) return;
    memory_.note_use(stream);
    is_whole_ = true;
  }

 private:
  Gpu& gpu_;
  Table memory_;
  std::once_flag claimed_;
  std::pair<std::thread::id, void*> owner_;
  bool is_whole_ = false;
};

}  // namespace kernfold::cuda
