// Constant data on a GPU, for work on any stream.
#pragma once

#include <deque>
#include <span>

#include "cuda/driver/gpu.hpp"

namespace kernfold::cuda {

/// Neither making nor destroying one waits for other work, or disturbs a capture: its memory is
/// freed later, once the work that reads it has ended.
class Table {
 public:
  /// The parts lie end to end, and are complete on return.
  Table(Gpu& gpu, std::initializer_list<std::span<const std::byte>> parts);
  /// Memory that the work of one stream fills.
  Table(Gpu& gpu, size_t bytes);
  Table(const Table&) = delete;
  Table& operator=(const Table&) = delete;
  ~Table();

  const std::byte* data() const { return static_cast<const std::byte*>(memory_.data()); }
  /// After work that reads it has been queued. A graph keeps the whole plan instead.
  void note_use(void* stream) const;

 private:
  Gpu& gpu_;
  DeviceBuffer memory_;
  mutable std::mutex mutex_;
  mutable std::deque<void*> uses_;  // an event after each that may not have ended, oldest first
};

}  // namespace kernfold::cuda
