#include "runtime/streaming/merging_kernel.hpp"

#include <algorithm>
#include <memory>

#include "base/default_arithmetic.hpp"
#include "base/format.hpp"
#include "cpu/source.hpp"
#include "plan/reducer.hpp"
#include "runtime/kernel_table.hpp"

namespace kernfold::runtime::streaming {
namespace {

using formulas::Result;
using formulas::Term;

plan::Program merging_program(const Computation& computation, size_t stage, DType dtype) {
  constexpr int64_t unroll_limit = 16;
  const DefaultArithmetic for_folding_constants;
  const formulas::Pipeline& pipeline = computation.pipeline();
  const bool sums_in_float64 = computation.recipe().accumulator == DType::Float64;
  formulas::Graph graph;
  plan::KernelSpec spec{.graph = &graph,
                        .terms = pipeline.stages[stage].terms,
                        .reduces = false,
                        .numerics = {.stored = dtype, .sums_in_float64 = sums_in_float64}};
  for (Term& term : spec.terms) {
    for (const Result result : chunk_results(term, sums_in_float64)) {
      spec.inputs.push_back({plan::Scope::Row,
                             is_index(result) ? DType::Int64 : spec.numerics.computed(),
                             result_dim(pipeline.graph, term, result)});
    }
    // Of the formulas, only the dimensions matter here.
    term.value = graph.constant(0, pipeline.graph[term.value].dim).id;
    term.weight = graph.constant(0, pipeline.graph[term.weight].dim).id;
  }

  plan::ProgramBuilder builder(spec, unroll_limit);
  plan::Lowering formula(spec, builder);
  int first_input = 0;
  for (const Term& term : spec.terms) {
    const std::vector<Result> given = chunk_results(term, sums_in_float64);
    const std::unique_ptr<plan::Reducer> reducer =
        plan::make_reducer({spec, term, builder, formula});
    reducer->start(builder.start);
    reducer->resume(builder.update, [&](Result result, const plan::Index& component) {
      const auto position = static_cast<int>(std::ranges::find(given, result) - given.begin());
      return builder.input(first_input + position, component.scalar(builder.pool()));
    });
    reducer->close_tile(builder.close_tile);
    reducer->merge(builder.merge);
    reducer->finish(builder.finish);
    first_input += static_cast<int>(given.size());
  }
  plan::Program program = builder.take();
  // It decides how many threads are worth starting, and most of it is moving the state about.
  program.pair_cost = 4 * static_cast<double>(program.state_bytes());
  return program;
}

cpu::Kernel compiled(const plan::Program& program, cache::Labels labels) {
  const DefaultArithmetic for_printing_constants;
  const cpu::Target& target = cpu::host_target();
  const cpu::Layout layout(program, target);
  labels["variant"] = text("merging, lanes={}", layout.lanes);
  return {program, layout, cpu_module(generate_source(program, layout, target), labels, target)};
}

}  // namespace

MergingKernel::MergingKernel(const Computation& computation, size_t stage, DType dtype)
    : program_(merging_program(computation, stage, dtype)),
      kernel_(compiled(program_, computation.labels(dtype))) {}

void MergingKernel::run(std::span<const plan::InputData> inputs, int64_t parts, int64_t elements,
                        std::span<const plan::OutputData> outputs,
                        std::vector<std::byte>& workspace) const {
  plan::Problem problem{.batch_rank = 1,
                        .batch = {parts},
                        .rows = elements,
                        .columns = 1,
                        .elements = elements,
                        .folds = parts,
                        .destination = {.row = 1, .batch = {elements}}};
  for (const plan::Input& input : program_.inputs)
    problem.inputs.push_back({input.dim, 1, {elements * input.dim}});
  const std::unique_ptr<plan::Launch> launch =
      cpu::prepare(kernel_, std::move(problem), cpu_threads(), {});
  workspace.resize(std::max(workspace.size(), static_cast<size_t>(launch->workspace_bytes())));
  launch->run({.inputs = inputs, .outputs = outputs, .workspace = workspace.data()});
}

}  // namespace kernfold::runtime::streaming
