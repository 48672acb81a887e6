#include "cpu/schedules/blocked/schedule.hpp"

#include "base/format.hpp"
#include "cpu/schedules/blocked/distances.hpp"
#include "cpu/schedules/blocked/expansion.hpp"
#include "cpu/schedules/blocked/model.hpp"
#include "cpu/schedules/blocked/neighbours.hpp"
#include "cpu/schedules/blocked/ordering.hpp"
#include "cpu/schedules/blocked/products.hpp"
#include "ir/contractor.hpp"
#include "kernfold/error.hpp"

namespace kernfold::cpu {
namespace {

/// Entry::ReduceTile computes the inner contractions that are not expanded, runs `update` from them
/// to the weights, and then adds the outer contractions.
ModuleWriter::Additions additions_of(const BlockedKernel& kernel) {
  const ir::Program& program = kernel.program;
  return {.after_hoisting_rows =
              [&](Printer& printer) { compute_operands(kernel, printer, ir::Scope::Row); },
          .after_hoisting_column =
              [&](Printer& printer) { compute_operands(kernel, printer, ir::Scope::Column); },
          .before_tile =
              [&](Printer& printer) {
                for (size_t k = 0; k < kernel.inner.size(); ++k) {
                  if (!kernel.expansion || kernel.expansion->number != k)
                    print_inner(kernel, printer, {k, kernel.inner[k], program.inner[k].add_term});
                }
              },
          .step =
              [&](Printer& printer, const ir::Routine& update, const Value& number, int columns) {
                const auto place = [&](int64_t k, int column) {
                  return plus(printer.ir(), number, k * widest_tile + column);
                };
                for (int k = 0; k < std::ssize(kernel.inner); ++k) {
                  for (int column = 0; column < columns; ++column) {
                    printer.operand(ir::Operand::Products, k, column) =
                        printer.read(kernel.products, place(k, column));
                  }
                }
                printer.print(update);
                for (int k = 0; k < program.arrays[kernel.weights].length / widest_tile; ++k)
                  printer.write(kernel.weights, place(k, 0),
                                printer.operand(ir::Operand::Weights, k));
              },
          .after_tile =
              [&](Printer& printer) {
                for (size_t k = 0; k < kernel.outer.size(); ++k) print_outer(kernel, printer, k);
              }};
}

int64_t most_columns_of_a_row(const plan::Problem& problem) {
  if (!problem.blocks) return problem.columns;
  int64_t most = 0;
  for (const plan::RowBlock& block : problem.blocks->blocks)
    most = std::max(most, problem.blocks->columns_of(block));
  return most;
}

class Blocked : public plan::Schedule {
 public:
  Blocked(const plan::Lowered& lowered, ir::Program program)
      : lowered_(lowered),
        is_forced_(lowered.overrides.contracts == true),
        kernel_(lowered.spec, std::move(program), target_for(lowered.overrides.x86_level),
                is_forced_),
        code_{[this] { return source(); }} {}

  bool accepts(const plan::Problem& problem, const plan::DeviceInfo& /*info*/) const override {
    return is_forced_ || should_block(kernel_, problem);
  }

  std::vector<plan::Source> sources() const override { return {code_.generate()}; }

  void prepare(plan::Problem problem, const plan::Planning& planning) const override {
    const Expansion* const expansion = kernel_.expansion ? &*kernel_.expansion : nullptr;
    if (expansion == nullptr || expansion->neighbours == 0)
      problem = with_blocks_joined(std::move(problem), kernel_.layout);
    Cut cut = cut_of(problem, planning.info);
    Launcher::Reduce reduce = &Worker::reduce;
    if (expansion != nullptr && expansion->neighbours > 0) {
      const NeighbourSearch search(kernel_, *expansion,
                                   ceil_div(most_columns_of_a_row(problem), cut.splits));
      cut.blocking.spare_bytes = cut.blocking.chunks * search.bytes_of_a_chunk();
      reduce = std::bind_front(&NeighbourSearch::reduce, search);
    } else if (expansion != nullptr) {
      reduce = std::bind_front(sum_with_expansion, *expansion);
    }

    const int64_t rows = problem.rows;
    const bool orders = expansion != nullptr && orders_rows(*expansion, problem);
    const auto launcher = std::make_shared<const Launcher>(
        Executable{kernel_.program, kernel_.layout, planning.load(code_)}, std::move(problem),
        cut.blocking, planning.info.threads, cut.splits);
    const plan::Buffer memory = planning.steps.allocate(launcher->workspace_bytes());
    const plan::Buffer order =
        orders ? add_ordering(kernel_, *expansion, launcher, memory, planning.steps) : memory;
    planning.steps.add(
        [=](const plan::Bindings& bindings) {
          const auto reduce_in_order = [&](Worker& worker, Task task) {
            if (orders)
              task.order = reinterpret_cast<int64_t*>(bindings[order]) + task.batch * rows;
            reduce(worker, task);
          };
          launcher->run(bindings, bindings[memory], std::cref(reduce_in_order));
        },
        {memory, order});
  }

  plan::Explanation explain(const plan::Problem& problem,
                            const plan::DeviceInfo& info) const override {
    const ir::Program& program = kernel_.program;
    std::vector<std::string> contractions;
    for (size_t k = 0; k < program.inner.size(); ++k) {
      const bool is_expanded = kernel_.expansion && kernel_.expansion->number == k;
      contractions.push_back(text("a sum of length {}, {}", program.inner[k].length,
                                  !is_expanded ? "as written"
                                  : kernel_.expansion->neighbours > 0
                                      ? "filtered by a product and then refined"
                                      : "as a product around local centres"));
    }
    for (const ir::Contraction& outer : program.outer)
      contractions.push_back(text("a weighted sum of length {}", outer.length));
    const Cut cut = cut_of(problem, info);
    std::string schedule = text(
        "blocked products for {}: {} rows by tiles of {} columns, reduced axis in {} part(s), "
        "on up to {} thread(s); {}",
        kernel_.target.model, cut.blocking.chunks * kernel_.layout.lanes, cut.blocking.tile_columns,
        cut.splits, info.threads, join(contractions, "; "));
    return {std::move(schedule), std::move(contractions), kernel_.formula_cost,
            code_.generate().text};
  }

 private:
  Cut cut_of(const plan::Problem& problem, const plan::DeviceInfo& info) const {
    Cut cut = choose_cut(kernel_, problem, info.threads);
    cut.splits = lowered_.overrides.splits.value_or(cut.splits);
    return cut;
  }

  /// Ranges tie rows to their places.
  bool orders_rows(const Expansion& expansion, const plan::Problem& problem) const {
    return !problem.blocks && problem.rows > 0 &&
           (is_forced_ || is_worth_ordering(kernel_, expansion, problem));
  }

  plan::Source source() const {
    ModuleWriter module(kernel_.program, kernel_.layout, additions_of(kernel_));
    if (kernel_.expansion) define_expansion(kernel_, *kernel_.expansion, module);
    plan::Labels labels = lowered_.labels;
    labels["variant"] = text("blocked, lanes={}", kernel_.layout.lanes);
    return module.source(kernel_.target, std::move(labels));
  }

  const plan::Lowered& lowered_;
  bool is_forced_;
  BlockedKernel kernel_;
  plan::Code code_;
};

}  // namespace

std::unique_ptr<plan::Schedule> make_blocked(const plan::Lowered& kernel) {
  if (kernel.overrides.contracts == false) return nullptr;
  try {
    ir::KernelSpec spec = kernel.spec;
    if (kernel.overrides.contracts == true) spec.numerics.shortest_contraction = 2;
    spec.numerics.precision = Precision::Full;
    // No products are held in registers meanwhile, so a selection's list may be as long as ever.
    constexpr int64_t longest_list = 32;
    const int64_t k = spec.terms.front().k;
    if (is_selection(spec) && k > longest_list / 2 && k <= longest_list &&
        !spec.numerics.unroll_limit)
      spec.numerics.unroll_limit = k;
    std::optional<ir::Program> program = build_contracting_program(spec, /*limit_in_a_merge=*/1);
    if (program) return std::make_unique<Blocked>(kernel, std::move(*program));
  } catch (const FormulaError& limit) {
    kernel.inform(text("not contracting {}: {}", kernel.labels.at("formula"), limit.what()));
  }
  return nullptr;
}

}  // namespace kernfold::cpu
