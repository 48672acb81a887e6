#include "runtime/streaming/streamed_launch.hpp"

#include <algorithm>
#include <chrono>

#include "base/format.hpp"
#include "base/quantities.hpp"
#include "runtime/log.hpp"
#include "runtime/streaming/merger.hpp"
#include "runtime/streaming/window.hpp"

namespace kernfold::runtime::streaming {
namespace {

/// One pass over a stage's chunks. While one stream's chunk is computed, the host takes the other
/// stream's results and fills it again.
class Pass {
 public:
  /// There is a `merger` if the stage merges.
  Pass(const ChunkedStage& stage, Device device, const plan::Bindings& bindings, Merger* merger)
      : stage_(stage),
        program_(stage.kernel().program()),
        results_(outputs_of(program_)),
        layout_(stage.buffer_layout()),
        bindings_(bindings),
        merger_(merger),
        streams_(cuda::Gpu::get(device.index), layout_.bytes, stage.workspace_bytes()) {
    for (Turn& turn : turns_) turn.windows.resize(program_.inputs.size());
  }

  void run() {
    const Chunking& chunking = stage_.chunking();
    for (int64_t run = 0; run < chunking.runs(); ++run) {
      bool has_results = false;
      for (int64_t part = 0; part < chunking.parts(); ++part) {
        poll();
        const Chunk chunk = chunking.chunk(run, part);
        std::shared_ptr<const plan::Blocks> blocks;
        if (stage_.problem().blocks)
          blocks = stage_.problem().blocks->within(chunk.first[0], chunk.count[0],
                                                   chunk.first_column, chunk.columns);
        // Rows with no pairs at all still need the results of an empty reduction.
        const bool is_needed = !has_results && part == chunking.parts() - 1;
        if (blocks && blocks->blocks.empty() && !is_needed) continue;
        has_results = true;
        receive(next_turn_);
        send(next_turn_, chunk, std::move(blocks));
        next_turn_ = (next_turn_ + 1) % stream_count;
      }
    }
    for (int k = 0; k < stream_count; ++k) receive((next_turn_ + k) % stream_count);
    finish_run();
  }

 private:
  using Clock = std::chrono::steady_clock;
  static constexpr std::chrono::milliseconds poll_period{100};

  struct Turn {
    std::optional<Chunk> under_way;
    std::vector<std::optional<Window>> windows;  // of each input, as the device has it
    plan::Steps steps;
  };

  void poll() {
    if (bindings_.poll == nullptr || Clock::now() < next_poll_) return;
    (*bindings_.poll)();
    next_poll_ = Clock::now() + poll_period;
  }

  int64_t element_bytes(const Output& output, bool computed) const {
    const bool is_stored = is_real(output.type) && !computed;
    return is_stored ? static_cast<int64_t>(size_of(program_.stored)) : bytes_of(output.type);
  }

  plan::InputData send_input(int turn, size_t k, const Chunk& chunk) {
    const plan::InputData& source = bindings_.inputs[k];
    if (source.numbers != nullptr) return source;
    const ir::Input& input = program_.inputs[k];
    const Window window = window_of(input, stage_.problem().inputs[k], chunk);
    if (turns_[turn].windows[k] != window) {
      pack(source.data, window, streams_.on_host(turn) + layout_.inputs[k],
           input.pair_list >= 0 ? stage_.problem().pair_lists->lists[input.pair_list].data()
                                : nullptr);
      streams_.upload(turn, layout_.inputs[k], window.bytes());
      turns_[turn].windows[k] = window;
    }
    return {streams_.on_device(turn) + layout_.inputs[k]};
  }

  void send(int turn, const Chunk& chunk, std::shared_ptr<const plan::Blocks> blocks) {
    std::vector<plan::InputData> inputs(program_.inputs.size());
    for (size_t k = 0; k < inputs.size(); ++k) inputs[k] = send_input(turn, k, chunk);
    std::vector<plan::OutputData> outputs(results_.size());
    for (size_t k = 0; k < outputs.size(); ++k) {
      outputs[k] = {streams_.on_device(turn) + layout_.outputs[k],
                    merger_ != nullptr || bindings_.outputs[k].computed};
    }
    turns_[turn].steps = stage_.prepare(chunk, std::move(blocks),
                                        bindings_.poll != nullptr ? *bindings_.poll : nullptr);
    streams_.take_turn(turn, [&](void* stream) {
      turns_[turn].steps.run({inputs, outputs, streams_.workspace(), stream});
    });
    for (size_t k = 0; k < outputs.size(); ++k) {
      streams_.download(
          turn, layout_.outputs[k],
          chunk.elements * results_[k].dim * element_bytes(results_[k], outputs[k].computed));
    }
    turns_[turn].under_way = chunk;
  }

  void receive(int turn) {
    const std::optional<Chunk> chunk = std::exchange(turns_[turn].under_way, std::nullopt);
    if (!chunk) return;
    streams_.wait(turn);
    std::vector<const std::byte*> results(results_.size());
    for (size_t k = 0; k < results.size(); ++k)
      results[k] = streams_.on_host(turn) + layout_.outputs[k];
    if (merger_ != nullptr) {
      if (chunk->first_element != merged_element_) finish_run();
      merged_element_ = chunk->first_element;
      merger_->add(*chunk, results);
    } else {
      const std::vector<plan::OutputData> outputs = outputs_from(chunk->first_element);
      for (size_t k = 0; k < results.size(); ++k) {
        const int64_t size = element_bytes(results_[k], outputs[k].computed);
        pack(results[k], Window::contiguous(chunk->elements * results_[k].dim, size),
             outputs[k].data);
      }
    }
    note_done(*chunk);
  }

  void finish_run() {
    if (merger_ != nullptr && !merger_->is_empty()) merger_->finish(outputs_from(merged_element_));
  }

  /// The stage's own outputs on the host.
  std::vector<plan::OutputData> outputs_from(int64_t element) const {
    std::vector<plan::OutputData> outputs(bindings_.outputs.begin(), bindings_.outputs.end());
    for (size_t k = 0; k < outputs.size(); ++k) {
      const Output& output = stage_.outputs()[k];
      outputs[k].data = static_cast<std::byte*>(outputs[k].data) +
                        element * output.dim * element_bytes(output, outputs[k].computed);
    }
    return outputs;
  }

  void note_done(const Chunk& chunk) const {
    if (bindings_.share_done == nullptr) return;
    const plan::Problem& problem = stage_.problem();
    const double of_run = static_cast<double>(chunk.first_column + chunk.columns) /
                          static_cast<double>(std::max<int64_t>(1, problem.columns));
    *bindings_.share_done =
        (static_cast<double>(chunk.first_element) + of_run * static_cast<double>(chunk.elements)) /
        static_cast<double>(problem.elements);
  }

  const ChunkedStage& stage_;
  const ir::Program& program_;
  std::vector<Output> results_;  // of a chunk
  BufferLayout layout_;
  const plan::Bindings& bindings_;
  Merger* merger_;
  std::array<Turn, stream_count> turns_;
  cuda::StreamPair streams_;  // goes first, and waits for the streams' launches
  int next_turn_ = 0;
  int64_t merged_element_ = 0;  // the first of the run that the merger holds
  Clock::time_point next_poll_ = Clock::now() + poll_period;
};

}  // namespace

void add_launch(const StageOf& stage, plan::Problem problem, const Route& route, plan::Steps& steps,
                const std::function<void()>& poll) {
  const auto chunked = std::make_shared<const ChunkedStage>(stage, std::move(problem), route, poll);
  steps.add([=](const plan::Bindings& bindings) {
    std::optional<Merger> merger;
    if (chunked->merges()) merger.emplace(stage);
    Pass(*chunked, route.device, bindings, merger ? &*merger : nullptr).run();
    const Chunking& chunking = chunked->chunking();
    log(Level::Info,
        text("streamed {} in {} x {} chunks (of the rows x of the reduced axis), through {}",
             summary(stage.computation.recipe()), chunking.runs(), chunking.parts(),
             format_size(stream_count * chunked->buffer_layout().bytes +
                         chunked->workspace_bytes())));
  });
}

}  // namespace kernfold::runtime::streaming
