#include "cuda/prepare/index_kernels.hpp"

#include <atomic>

#include "base/fork_safety.hpp"
#include "plan/totals.hpp"

namespace kernfold::cuda {
namespace {

constexpr std::string_view indices_cuh =
#include "indices.cuh.inc"
    ;
constexpr std::string_view short_blocks_cuh =
#include "short_blocks.cuh.inc"
    ;

/// In host memory that every GPU can write.
std::atomic<int64_t*> fault_word = nullptr;

int64_t* mapped_fault_word(Gpu& gpu) {
  int64_t* word = fault_word;
  if (word != nullptr) return word;
  const std::span<std::byte> memory = gpu.borrow_pinned(sizeof(int64_t));
  if (fault_word.compare_exchange_strong(word, new (memory.data()) int64_t{0})) return fault_word;
  gpu.return_pinned(memory);
  return word;
}

}  // namespace

const plan::Code& index_code() {
  return once([] {
    return plan::Code{[] {
      return plan::Source{std::string(indices_cuh).append(short_blocks_cuh),
                          {{"formula", "ranges and pairs"}, {"variant", "indices"}},
                          {"kernfold_join_intervals", "kernfold_list_tiles", "kernfold_copy_pairs",
                           "kernfold_spoil", "kernfold_join_blocks"}};
    }};
  });
}

IndexKernel::IndexKernel(const plan::Code& code, int entry, const plan::Planning& planning)
    : gpu_(Gpu::get(planning.info.device.index)),
      function_(planning.load(code).functions[entry]),
      synchronizes_(planning.info.synchronizes) {}

void IndexKernel::launch(int64_t blocks, int threads, std::initializer_list<int64_t> words,
                         void* stream) const {
  gpu_.launch({function_, blocks, threads}, words.begin(), stream, synchronizes_);
}

void spoil_outputs_after(const Faults& faults, const ir::Program& program,
                         const plan::Problem& problem, const plan::Planning& planning) {
  const IndexKernel spoil(IndexKernel::Spoil, planning);
  int64_t* const word = mapped_fault_word(Gpu::get(planning.info.device.index));
  const int64_t blocks = planning.info.multiprocessors;
  for (const ir::Array& output : program.arrays) {
    if (output.role != ir::Role::Output) continue;
    const int64_t values = problem.elements * output.length;
    const auto stored_bytes = static_cast<int64_t>(size_of(program.stored));
    planning.steps.add(
        [=](const plan::Bindings& bindings) {
          const plan::OutputData& target = bindings.outputs[output.operand];
          const bool is_stored = is_real(output.type) && !target.computed;
          const int64_t bytes =
              target.rows_per_total > 0
                  ? values / target.rows_per_total * 8 * plan::total_layout(output.type).words
                  : values * (is_stored ? stored_bytes : bytes_of(output.type));
          spoil.launch(blocks, 256,
                       {word_of(faults.flags.in(bindings)), faults.count, word_of(target.data),
                        bytes, word_of(word)},
                       bindings.stream);
        },
        {*faults.flags.buffer});  // NOLINT(bugprone-unchecked-optional-access): never in a table
  }
}

bool take_index_fault() {
  int64_t* const word = fault_word;
  return word != nullptr && std::atomic_ref(*word).exchange(0) != 0;
}

}  // namespace kernfold::cuda
