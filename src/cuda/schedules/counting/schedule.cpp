#include "cuda/schedules/counting/schedule.hpp"

#include <algorithm>
#include <bit>

#include "base/format.hpp"
#include "cuda/codegen/printer.hpp"
#include "cuda/codegen/skeletons.hpp"
#include "cuda/launch/duration.hpp"
#include "cuda/launch/launcher.hpp"
#include "ir/counting.hpp"

namespace kernfold::cuda {
namespace {

constexpr std::string_view counting_cuh =
#include "counting.cuh.inc"
    ;

enum EntryPoint : uint8_t { Reduce, Merge };

constexpr int threads = 256;
constexpr int merge_threads = warp;
// Together they are within the 48 KB that any block may have.
constexpr int64_t bytes_of_bins = 32 << 10;
constexpr int64_t bytes_of_a_tile = 7 << 10;
constexpr int64_t bytes_of_edges = 8 << 10;

class Counting : public GatedSchedule {
 public:
  Counting(const plan::Lowered& kernel, ir::CountingProgram counting)
      : kernel_(kernel),
        counting_(std::move(counting)),
        footprint_(counting_.program),
        rows_(at_most(bytes_of_bins / (4 * counting_.bins), warp)),
        tile_(at_most(bytes_of_a_tile / (footprint_.column_bytes + 8), threads)),
        code_{[this] { return source(); }} {}

  /// Whether it has as many batch axes as any call, and needs no scratch memory but for the bins.
  bool is_whole() const {
    return footprint_.batch_axes == plan::most_batch_axes &&
           footprint_.scratch_bytes == 4 * counting_.bins;
  }

  bool accepts(const plan::Problem& /*problem*/, const plan::DeviceInfo& /*info*/) const override {
    return true;
  }

  std::vector<plan::Source> sources() const override { return {code_.generate()}; }

  void prepare_gated(plan::Problem problem, std::optional<plan::Buffer> gate,
                     const plan::Planning& planning) const override {
    const ir::Program& program = counting_.program;
    const Grid grid = choose_grid(problem, planning.info);
    const plan::Module& module = planning.load(code_);
    const int64_t each_to_merge = merge_threads * footprint_.scratch_bytes;
    const int64_t merge_blocks = std::min(blocks_to_merge(problem, grid.split, merge_threads),
                                          scratch_budget / each_to_merge);
    const int64_t most_tasks = tasks_in_a_launch(program, problem, grid.tasks, planning.info);
    const auto launcher = std::make_shared<Launcher>(program, footprint_, std::move(problem), rows_,
                                                     grid, merge_blocks * each_to_merge, planning);
    launcher->set_gate({gate}, 0);
    const int64_t tasks = launcher->grid().tasks;
    const KernelLaunch reduce{module.functions[Reduce], std::min(tasks, grid.most_blocks), threads};
    if (tasks > 0) {
      planning.steps.add(
          [=](const plan::Bindings& bindings) {
            LaunchWords words;
            launcher->write(words, tasks, bindings);
            launcher->launch_in_turns(reduce, words, tasks, most_tasks, bindings.stream);
          },
          launcher->buffers());
    }
    launcher->finish({module.functions[Merge], merge_blocks, merge_threads}, planning);
  }

  plan::Explanation explain(const plan::Problem& problem,
                            const plan::DeviceInfo& info) const override {
    return {text("{} threads count in the bins of {} row(s), reduced axis in {} part(s)", threads,
                 rows_, choose_grid(problem, info).split.splits),
            {},
            counting_.program.pair_cost,
            code_.generate().text};
  }

 private:
  static int64_t at_most(int64_t fitting, int64_t most) {
    return static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(std::min(fitting, most))));
  }

  Grid choose_grid(const plan::Problem& problem, const plan::DeviceInfo& info) const {
    constexpr int64_t blocks_at_once = 4;
    const int64_t row_tiles = count_row_tiles(problem, rows_);
    const int64_t tasks = row_tiles * problem.batches();
    const plan::Split split = choose_split(counting_.program, problem,
                                           {.tasks = tasks,
                                            .enough = blocks_at_once * info.multiprocessors,
                                            .task_cost = 4 * static_cast<double>(counting_.bins),
                                            .least_work = 1e5},
                                           kernel_.overrides.splits);
    return {row_tiles, 1, tasks * split.splits, INT32_MAX, tile_, split};
  }

  /// `find_bins`, as a member of a class whose own `read_parameter` has the edges in shared memory.
  std::string finder(Printer& printer) const {
    const ir::Program& program = counting_.program;
    const ir::Type real = kernel_.spec.numerics.real();
    const ir::Input* const edges = counting_.edges ? &program.inputs[*counting_.edges] : nullptr;
    const bool are_held = edges != nullptr && edges->dim * bytes_of(real) <= bytes_of_edges;
    return text(
        "using Edge = {};\nconstexpr int EDGES = {}, EDGES_INPUT = {};\n"
        "DEVICE Edge read_edge(const Task& task, int k) {{\n"
        "  return read_parameter<{}, Edge>(task, EDGES_INPUT, k);\n}}\n\n"
        "struct Finder {{\nconst Edge* edges;\n\n"
        "template <typename Stored, typename Real>\n"
        "DEVICE Real read_parameter(const Task& task, int input, int k) const {{\n"
        "  if (EDGES > 0 && input == EDGES_INPUT) return edges[k];\n"
        "  return ::read_parameter<Stored, Real>(task, input, k);\n}}\n\n{}}};\n\n",
        spelling(real), are_held ? edges->dim : 0, counting_.edges.value_or(0),
        stored_spelling(are_held ? edges->dtype : program.stored),
        printer.function("find_bins",
                         "Guard<SPECULATES>& guard, const Parameters& parameters, Row& row, "
                         "const Column* columns, const i64* positions",
                         counting_.find_bins));
  }

  plan::Source source() const {
    const std::string constants =
        text("constexpr int THREADS = {}, ROWS = {}, TILE = {}, BINS = {};\n", threads, rows_,
             tile_, counting_.bins);
    Printer printer(counting_.program);
    std::string code = printer.routines(footprint_);
    code += finder(printer);
    code += text(
        "DEVICE int bin_found(const Row& row, int k) {{ return row.a{}[k]; }}\n"
        "DEVICE int count_found(const Row& row, int k) {{ return row.a{}[k]; }}\n\n",
        counting_.found_bins, counting_.found_counts);
    plan::Labels labels = kernel_.labels;
    labels["variant"] = "counting";
    return {surround(counting_.program, footprint_, constants,
                     code + only_in(Image::Reduce, counting_cuh)),
            std::move(labels),
            {"kernfold_reduce", "kernfold_merge"}};
  }

  const plan::Lowered& kernel_;
  ir::CountingProgram counting_;
  Footprint footprint_;
  int64_t rows_;
  int64_t tile_;
  plan::Code code_;
};

}  // namespace

std::unique_ptr<GatedSchedule> make_gated_counting(const plan::Lowered& kernel) {
  std::optional<ir::CountingProgram> counting = ir::build_counting_program(kernel.spec);
  if (!counting || 4 * counting->bins > bytes_of_bins) return nullptr;
  auto schedule = std::make_unique<Counting>(kernel, std::move(*counting));
  return schedule->is_whole() ? std::move(schedule) : nullptr;
}

std::unique_ptr<plan::Schedule> make_counting(const plan::Lowered& kernel) {
  return make_gated_counting(kernel);
}

}  // namespace kernfold::cuda
