#include "cuda/driver/table.hpp"

#include "cuda/driver/scopes.hpp"

namespace kernfold::cuda {

Table::Table(Gpu& gpu, std::initializer_list<std::span<const std::byte>> parts) : gpu_(gpu) {
  gpu.reclaim();
  size_t bytes = 0;
  for (const auto& part : parts) bytes += part.size();
  // Our own stream never waits for another, so neither does this.
  const RelaxedCapture relaxed;
  memory_ = gpu.allocate(bytes, gpu.table_stream_);
  auto* next = static_cast<std::byte*>(memory_.data());
  for (const auto& part : parts) {
    gpu.upload(next, part.data(), part.size(), gpu.table_stream_);
    next += part.size();
  }
  gpu.synchronize(gpu.table_stream_);
}

Table::Table(Gpu& gpu, size_t bytes) : gpu_(gpu) {
  gpu.reclaim();
  const RelaxedCapture relaxed;
  memory_ = gpu.allocate(bytes, gpu.table_stream_);
  gpu.synchronize(gpu.table_stream_);
}

Table::~Table() {
  if (forked_after_start()) return;
  gpu_.retire({std::move(memory_), std::move(uses_)});
}

void Table::note_use(void* stream) const {
  if (gpu_.is_capturing(stream)) return;
  const int ordinal = gpu_.info().ordinal;
  const CurrentContext api(gpu_.context_, ordinal);
  const RelaxedCapture relaxed;
  const std::scoped_lock lock(mutex_);
  void* event = nullptr;
  if (!uses_.empty() && api->query_event(uses_.front()) == Status::Success) {
    event = uses_.front();
    uses_.pop_front();
  } else {
    check(api->create_event(&event, event_without_timing), "creating an event on", ordinal);
  }
  uses_.push_back(event);
  check(api->record_event(event, stream), "ordering work on", ordinal);
}

}  // namespace kernfold::cuda
