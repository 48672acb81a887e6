#include "runtime/streaming/chunked_stage.hpp"

#include <algorithm>

#include "base/format.hpp"
#include "base/quantities.hpp"
#include "runtime/streaming/window.hpp"

namespace kernfold::runtime::streaming {
namespace {

// Larger chunks gain nothing, and lock more of the host's memory.
constexpr int64_t largest_buffer_bytes = int64_t{256} << 20;
// The states of a split and the blocks' scratch memory, at their limits.
constexpr int64_t largest_usual_workspace = int64_t{256} << 20;

}  // namespace

ChunkedStage::ChunkedStage(const StageOf& stage, plan::Problem problem, const Route& route,
                           const std::function<void()>& poll)
    : problem_(std::move(problem)),
      route_(route),
      whole_kernel_(stage.kernel()),
      partial_kernel_(stage.partial().kernel()),
      outputs_(outputs_of(whole_kernel_.program())) {
  fit(poll);
}

// Only a launch knows its workspace, which may grow with the rows or with the columns.
void ChunkedStage::fit(const std::function<void()>& poll) {
  // Without room to split the columns, a chunk of few rows would leave the device mostly idle.
  const int64_t for_splits = std::min(route_.budget / 4, problem_.most_state_bytes);
  const Sizing sizing{whole_kernel_.program(), problem_, outputs_of(partial_kernel_.program()),
                      seconds_per_pair(whole_kernel_.program(), route_.device),
                      std::min((route_.budget - for_splits) / stream_count, largest_buffer_bytes)};
  for (const Chunking& candidate : ranked_chunkings(sizing)) {
    chunking_ = candidate;
    const int64_t room = route_.budget - stream_count * buffer_layout().bytes;
    most_state_bytes_ = 0;
    const int64_t unsplit_bytes = workspace_for_dense_chunks(poll);
    if (unsplit_bytes > room - for_splits) continue;
    most_state_bytes_ = std::min(room - unsplit_bytes, problem_.most_state_bytes);
    while (workspace_for_dense_chunks(poll) > room) most_state_bytes_ = most_state_bytes_ * 3 / 4;
    // With ranges each chunk has a schedule of its own, which is not known yet.
    const int64_t spare = problem_.blocks ? largest_usual_workspace : 0;
    workspace_bytes_ = std::min(room, workspace_for_dense_chunks(poll) + spare);
    return;
  }
  refuse();
}

BufferLayout ChunkedStage::buffer_layout() const {
  const ir::Program& program = kernel().program();
  return {program, outputs_of(program), problem_, chunking_.chunk(0, 0)};
}

plan::Problem ChunkedStage::problem_of(const Chunk& chunk) const {
  plan::Problem problem{.rows = chunk.count[0],
                        .columns = chunk.columns,
                        .numbers = problem_.numbers,
                        .contracts_directly = problem_.contracts_directly,
                        // As in a batch, the chunks' results may be added up and cancel.
                        .is_added_over_batch = true,
                        .elements = chunk.elements,
                        .destination = {.row = 1},
                        .most_state_bytes = most_state_bytes_};
  // The axes that a run takes more than one position of come first.
  for (int64_t stride = problem.rows; stride < chunk.elements; ++problem.batch_rank) {
    problem.batch[problem.batch_rank] = chunk.count[1 + problem.batch_rank];
    problem.destination.batch[problem.batch_rank] = stride;
    stride *= problem.batch[problem.batch_rank];
  }
  const std::vector<ir::Input>& inputs = kernel().program().inputs;
  for (size_t k = 0; k < inputs.size(); ++k)
    problem.inputs.push_back(window_of(inputs[k], problem_.inputs[k], chunk).packed_strides());
  return problem;
}

plan::Steps ChunkedStage::steps_for(plan::Problem problem,
                                    const std::function<void()>& poll) const {
  plan::Steps steps;
  kernel().prepare(std::move(problem), route_.device, steps, poll);
  steps.lay_out();
  return steps;
}

int64_t ChunkedStage::workspace_for_dense_chunks(const std::function<void()>& poll) const {
  int64_t bytes = 0;
  for (const int64_t run : {int64_t{0}, chunking_.runs() - 1}) {
    for (const int64_t part : {int64_t{0}, chunking_.parts() - 1}) {
      const plan::Problem problem = problem_of(chunking_.chunk(run, part));
      bytes = std::max(bytes, steps_for(problem, poll).workspace_bytes());
    }
  }
  return bytes;
}

plan::Steps ChunkedStage::prepare(const Chunk& chunk, std::shared_ptr<const plan::Blocks> blocks,
                                  const std::function<void()>& poll) const {
  plan::Problem problem = problem_of(chunk);
  problem.blocks = std::move(blocks);
  for (;; problem.most_state_bytes /= 2) {
    plan::Steps steps = steps_for(problem, poll);
    if (steps.workspace_bytes() <= workspace_bytes_) return steps;
    if (problem.most_state_bytes == 0) refuse();
  }
}

void ChunkedStage::refuse() const {
  throw DeviceError(
      text("the memory budget of {} is too small for a chunk of this reduction. Raise it, with "
           "set_memory_budget or KERNFOLD_MEMORY_BUDGET, or free some of the GPU's memory.",
           format_size(route_.budget)));
}

}  // namespace kernfold::runtime::streaming
