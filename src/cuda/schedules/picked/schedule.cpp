#include "cuda/schedules/picked/schedule.hpp"

#include <algorithm>
#include <bit>
#include <limits>
#include <numeric>

#include "base/arithmetic.hpp"
#include "base/format.hpp"
#include "cuda/codegen/printer.hpp"
#include "cuda/codegen/skeletons.hpp"
#include "cuda/launch/launcher.hpp"
#include "cuda/prepare/sorting.hpp"
#include "plan/picking.hpp"
#include "plan/skipping.hpp"

namespace kernfold::cuda {
namespace {

constexpr std::string_view picked_cuh =
#include "picked.cuh.inc"
    ;

enum EntryPoint : uint8_t { Reduce, ListPicks };
constexpr int threads = 128;
constexpr int level_bits = 5;

/// As where tiles are skipped, the sums stay accurate over many short tiles.
ir::Program program_of(ir::KernelSpec spec) {
  spec.skips = true;
  return build_program(spec);
}

class Picked : public plan::Schedule {
 public:
  Picked(const plan::Lowered& kernel, const plan::Picking& picking)
      : kernel_(kernel),
        picking_(picking),
        program_(program_of(kernel.spec)),
        footprint_(program_, /*own_words=*/6),
        code_{[this] { return source(); }} {}

  bool accepts(const plan::Problem& problem, const plan::DeviceInfo& info) const override {
    if (problem.rows == 0 || problem.columns == 0 || problem.folds != 1 ||
        problem.batch_rank > footprint_.batch_axes ||
        (!picking_.rows_pick &&
         problem.columns * picking_.picks > std::numeric_limits<int32_t>::max()))
      return false;
    // Estimates: a picked pair waits for memory and keeps half a warp idle, and a call must repay
    // the launches of a sort.
    constexpr double finding_cost = 500;
    constexpr double least_instructions = 1e9;
    return kernel_.overrides.skips == true ||
           (info.may_skip &&
            picking_.pays(problem, program_.pair_cost, 16 * (program_.pair_cost + finding_cost)) &&
            problem.pairs() * kernel_.program.pair_cost > least_instructions);
  }

  std::vector<plan::Source> sources() const override {
    return {source(), sorting_code().generate()};
  }

  void prepare(plan::Problem problem, const plan::Planning& planning) const override {
    const bool may_repeat = picking_.may_repeat || problem.blocks;
    // Only pairs within the ranges were picked.
    problem.blocks = nullptr;
    problem.live_ranges.reset();
    const plan::Module& module = planning.load(code_);
    const int64_t batches = problem.batches();
    const int64_t count = problem.columns * picking_.picks;
    std::vector<int64_t> numbers;  // of each level's spans, and then of the rows
    for (int64_t spans = count >> first_span_bits(); spans > 0 && !picking_.rows_pick;
         spans >>= level_bits)
      numbers.push_back(spans);
    const int64_t levels = std::ssize(numbers);
    const int64_t spans = std::reduce(numbers.begin(), numbers.end());
    numbers.push_back(problem.rows);

    const int64_t block_bytes = threads * footprint_.scratch_bytes;
    const int64_t affordable = block_bytes == 0 ? INT32_MAX : scratch_budget / block_bytes;
    Grid grid{.most_blocks = std::clamp<int64_t>(
                  affordable, 1, batches * ceil_div(std::ranges::max(numbers), threads))};
    grid.split.plane = round_up(batches * spans, 2);
    grid.split.state_bytes = round_up(grid.split.plane * program_.state_bytes(), 256);
    const auto launcher = std::make_shared<Launcher>(program_, footprint_, problem, threads, grid,
                                                     grid.most_blocks * block_bytes, planning);
    const auto add = [&](EntryPoint entry, int64_t blocks, const Sorted& picks, int64_t level) {
      const KernelLaunch launch{module.functions[entry], blocks, threads};
      planning.steps.add(
          [=](const plan::Bindings& bindings) {
            LaunchWords words;
            launcher->write(words, batches, bindings);
            words.add(picks.keys.in(bindings));
            words.add(picks.places.in(bindings));
            for (const int64_t word : {int64_t{may_repeat}, level, levels, spans}) words.add(word);
            launcher->launch(launch, words, bindings.stream);
          },
          picks.keys.buffer ? launcher->buffers({*picks.keys.buffer}) : launcher->buffers());
    };

    Sorted picks;
    if (!picking_.rows_pick) {
      const plan::Buffer memory = planning.steps.allocate(sorting_bytes(batches, count));
      add(ListPicks, batches * ceil_div(count, threads), {.keys = {memory}}, 0);
      picks = add_sort(memory, batches, count, {}, planning);
    }
    for (int64_t level = 0; level <= levels; ++level) {
      add(Reduce, std::min(grid.most_blocks, batches * ceil_div(numbers[level], threads)), picks,
          level);
    }
  }

  plan::Explanation explain(const plan::Problem& /*problem*/,
                            const plan::DeviceInfo& /*info*/) const override {
    return {picking_.in_words(), {}, program_.pair_cost, source().text};
  }

 private:
  /// There are no more spans than columns, so their states take no more memory than the points.
  int first_span_bits() const {
    return std::max(level_bits,
                    static_cast<int>(std::bit_width(static_cast<uint64_t>(picking_.picks - 1))));
  }

  plan::Source source() const {
    const ir::Program& program = program_;
    const std::string constants = text(
        "constexpr int PICKS = {}, INDICES = {}, FIRST_SPAN_BITS = {}, LEVEL_BITS = {};\n"
        "constexpr bool ROWS_PICK = {};\n",
        picking_.picks, picking_.input, first_span_bits(), level_bits, picking_.rows_pick);
    return {surround(
                program, footprint_, constants,
                text("{}{}\n{}", Printer(program).routines(footprint_), points_code(), picked_cuh)),
            plan::skipping_labels(kernel_.labels, "picked"),
            {"kernfold_picked", "kernfold_list_picks"}};
  }

  const plan::Lowered& kernel_;
  plan::Picking picking_;
  ir::Program program_;
  Footprint footprint_;
  plan::Code code_;
};

}  // namespace

std::unique_ptr<plan::Schedule> make_picked(const plan::Lowered& kernel) {
  const std::optional<plan::Picking> picking = plan::picking_of(kernel);
  return picking ? std::make_unique<Picked>(kernel, *picking) : nullptr;
}

}  // namespace kernfold::cuda
