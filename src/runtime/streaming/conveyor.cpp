#include "runtime/streaming/conveyor.hpp"

#include <cstring>
#include <utility>
#include <vector>

namespace kernfold::runtime::streaming {
namespace {

class GpuConveyor : public Conveyor {
 public:
  GpuConveyor(cuda::Gpu& gpu, size_t lane_bytes, size_t workspace_bytes)
      : lanes_(gpu, lane_bytes, workspace_bytes) {}

  std::byte* on_host(int lane) override { return lanes_.on_host(lane); }
  std::byte* on_device(int lane) override { return lanes_.on_device(lane); }
  std::byte* workspace() override { return lanes_.workspace(); }

  void upload(int lane, size_t offset, size_t bytes) override {
    lanes_.upload(lane, offset, bytes);
  }
  void take_turn(int lane, const std::function<void(void*)>& launch) override {
    lanes_.take_turn(lane, launch);
  }
  void download(int lane, size_t offset, size_t bytes) override {
    lanes_.download(lane, offset, bytes);
  }
  void wait(int lane) override { lanes_.wait(lane); }

 private:
  cuda::Lanes lanes_;
};

/// Results arrive no sooner than they are waited for, and memory starts as NaNs, so that a missing
/// copy or wait shows.
class CpuConveyor : public Conveyor {
 public:
  CpuConveyor(size_t lane_bytes, size_t workspace_bytes)
      : lane_bytes_(lane_bytes),
        host_(lane_count * lane_bytes, std::byte{0xff}),
        device_(lane_count * lane_bytes + workspace_bytes, std::byte{0xff}) {}

  std::byte* on_host(int lane) override { return host_.data() + lane * lane_bytes_; }
  std::byte* on_device(int lane) override { return device_.data() + lane * lane_bytes_; }
  std::byte* workspace() override { return on_device(lane_count); }

  void upload(int lane, size_t offset, size_t bytes) override {
    std::memcpy(on_device(lane) + offset, on_host(lane) + offset, bytes);
  }
  void take_turn(int /*lane*/, const std::function<void(void*)>& launch) override {
    launch(nullptr);
  }
  void download(int lane, size_t offset, size_t bytes) override {
    downloads_[lane].emplace_back(offset, bytes);
  }
  void wait(int lane) override {
    for (const auto& [offset, bytes] : std::exchange(downloads_[lane], {}))
      std::memcpy(on_host(lane) + offset, on_device(lane) + offset, bytes);
  }

 private:
  size_t lane_bytes_;
  std::vector<std::byte> host_;
  std::vector<std::byte> device_;
  std::array<std::vector<std::pair<size_t, size_t>>, lane_count> downloads_;
};

}  // namespace

std::unique_ptr<Conveyor> make_conveyor(Device device, size_t lane_bytes, size_t workspace_bytes) {
  if (device.kind == Device::Kind::Cpu)
    return std::make_unique<CpuConveyor>(lane_bytes, workspace_bytes);
  return std::make_unique<GpuConveyor>(cuda::Gpu::get(device.index), lane_bytes, workspace_bytes);
}

}  // namespace kernfold::runtime::streaming
