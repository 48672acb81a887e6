// The launches of a call in their order, and the workspace through which they pass results.
#pragma once

#include <array>
#include <atomic>
#include <functional>
#include <map>
#include <memory>
#include <span>
#include <vector>

#include "plan/code.hpp"

namespace kernfold::plan {

/// A part of the workspace.
struct Buffer {
  int id = -1;
};

struct InputData {
  const void* data = nullptr;
  const double* numbers = nullptr;  // in host memory, in place of `data`; an integer is an int64
};

struct OutputData {
  void* data = nullptr;
  bool computed = false;  // holds the type of the arithmetic, even if storage has 16 bits
  /// Unless it is 0, `data` holds totals, each of this many consecutive rows: see totals.hpp.
  int64_t rows_per_total = 0;
};

/// Where ranges or pairs lie on the GPU: the six arrays of the former, or the two of the latter.
using LiveIndices = std::array<const int64_t*, 6>;

/// The addresses of one run of a stage.
struct Bindings {
  std::span<const InputData> inputs;
  std::span<const OutputData> outputs;
  std::byte* workspace = nullptr;
  void* stream = nullptr;
  const LiveIndices* live_indices = nullptr;
  /// The CPU polls this on the calling thread; it may throw to abandon the work.
  const std::function<void()>* poll = nullptr;
  /// Where a launch that polls notes how far it is, from 0 to 1.
  std::atomic<double>* share_done = nullptr;
  /// Of each buffer. Steps::run sets it.
  const int64_t* offsets = nullptr;

  std::byte* operator[](Buffer buffer) const { return workspace + offsets[buffer.id]; }
};

/// Work with all its choices made.
using Launch = std::function<void(const Bindings&)>;

/// Something that is prepared from a call's data before a kernel can run.
struct Need {
  enum class Kind : uint8_t { Intervals, Runs, Tiles, Pairs, Centres };
  Kind kind = Kind::Tiles;
  /// All that sets it apart from others of its kind in the same call.
  std::vector<int64_t> key;

  auto operator<=>(const Need&) const = default;
};

/// Steps hold no data, so they serve every call of their layout, from any thread.
class Steps {
 public:
  /// It lasts from the next step to the last one that uses it.
  Buffer allocate(int64_t bytes);
  void add(Launch launch, const std::vector<Buffer>& used = {});
  /// Makes the buffer last through the steps so far.
  void extend(Buffer buffer);
  /// The buffer that meets the need. Only the first stage to ask calls `prepare`, which adds the
  /// steps that fill it; later ones share it.
  Buffer meet(const Need& need, const std::function<Buffer()>& prepare);
  /// Later steps work on other data, and share nothing that has been prepared.
  void forget_needs() { met_.clear(); }
  /// Keeps the module loaded as long as these steps exist.
  const Module& hold(std::shared_ptr<const Module> module);

  /// After the last step. Buffers that are never in use together share memory.
  void lay_out();
  int64_t workspace_bytes() const { return workspace_bytes_; }
  int64_t offset_of(Buffer buffer) const { return offsets_[buffer.id]; }
  size_t size() const { return launches_.size(); }

  void run(Bindings bindings, size_t begin, size_t end) const;
  void run(const Bindings& bindings) const { run(bindings, 0, size()); }

 private:
  struct Lifetime {
    int64_t bytes = 0;
    size_t begin = 0;  // in steps
    size_t end = 0;
  };

  std::vector<Launch> launches_;
  std::vector<Lifetime> buffers_;
  std::vector<int64_t> offsets_;
  std::map<Need, Buffer> met_;
  std::vector<std::shared_ptr<const Module>> modules_;
  int64_t workspace_bytes_ = 0;
};

}  // namespace kernfold::plan
