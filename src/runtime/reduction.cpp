// The public classes, in terms of the runtime's.
#include <algorithm>

#include "base/format.hpp"
#include "formulas/diagnostics.hpp"
#include "kernfold/kernfold.hpp"
#include "runtime/dispatch.hpp"
#include "runtime/execution.hpp"
#include "runtime/log.hpp"

namespace kernfold {
namespace {

Reduction derivative(const Reduction& reduction, runtime::Step::Kind kind,
                     const std::vector<std::string>& names) {
  const runtime::Computation& computation = runtime::Computation::of(reduction);
  const std::vector<std::string> known = reduction.argument_names();
  runtime::Step step{kind, {}, computation.real_outputs()};
  for (const std::string& name : names) {
    const auto found = std::ranges::find(known, name);
    if (found == known.end()) {
      throw FormulaError(text("there is no argument {} to differentiate; the arguments are {}",
                              formulas::quoted(name), join(known)));
    }
    step.inputs.push_back(static_cast<int>(found - known.begin()));
  }
  return computation.then(std::move(step));
}

}  // namespace

std::string_view version() { return KERNFOLD_VERSION; }

Reduction::Reduction(std::string formula, std::vector<std::string> aliases,
                     ReductionOptions options)
    : computation_(std::make_shared<runtime::Computation>(
          runtime::Recipe{{std::move(formula), std::move(aliases), std::move(options.reduction),
                           options.axis, options.k, std::move(options.weight)},
                          options.sum_scheme,
                          options.accumulator,
                          options.fast_math,
                          options.precision})) {
  for (const std::string& warning : computation_->pipeline().warnings)
    runtime::warn_once(warning, warning);
}

std::vector<std::string> Reduction::argument_names() const {
  std::vector<std::string> names(computation_->pipeline().inputs.size());
  for (size_t k = 0; k < names.size(); ++k) names[k] = computation_->input(k).name;
  return names;
}

std::vector<ArrayType> Reduction::outputs(const std::vector<ArrayView>& arguments,
                                          const CallOptions& options) const {
  return runtime::CallShape(*computation_, arguments, options).outputs;
}

void Reduction::operator()(const std::vector<ArrayView>& arguments, const OutputView& output,
                           const CallOptions& options) const {
  call(arguments, std::vector(1, output), options);
}

void Reduction::call(const std::vector<ArrayView>& arguments,
                     const std::vector<OutputView>& outputs, const CallOptions& options) const {
  runtime::dispatch(*this, arguments, outputs, options);
}

Plan Reduction::plan(const std::vector<ArrayView>& arguments, const CallOptions& options) const {
  const runtime::CallShape shape(*computation_, arguments, options);
  return Plan(std::make_shared<runtime::Execution>(*this, shape, options, arguments));
}

Reduction Reduction::grad(const std::vector<std::string>& names) const {
  return derivative(*this, runtime::Step::Kind::Reverse, names);
}

Reduction Reduction::jvp(const std::vector<std::string>& names) const {
  return derivative(*this, runtime::Step::Kind::Forward, names);
}

const std::vector<ArrayType>& Plan::outputs() const { return execution_->outputs(); }

size_t Plan::workspace_bytes() const { return execution_->workspace_bytes(); }

void Plan::run(std::span<const void* const> arguments, std::span<void* const> outputs,
               void* workspace, void* stream) const {
  const runtime::Computation& computation = execution_->computation();
  const formulas::Pipeline& pipeline = computation.pipeline();
  if (arguments.size() != pipeline.inputs.size() || outputs.size() != pipeline.outputs.size()) {
    throw ArgumentError(text("expected {} arguments and {} outputs, got {} and {}",
                             pipeline.inputs.size(), pipeline.outputs.size(), arguments.size(),
                             outputs.size()));
  }
  for (size_t k = 0; k < arguments.size(); ++k) {
    const size_t alignment = execution_->alignment_of_argument(k);
    runtime::require_address(arguments[k], alignment, alignment == 0, "argument",
                             computation.input(k).name);
  }
  for (size_t k = 0; k < outputs.size(); ++k) {
    const ArrayType& type = execution_->outputs()[k];
    runtime::require_address(outputs[k], size_of(type.dtype), type.elements() == 0, "output",
                             pipeline.outputs[k].slot.name);
  }
  runtime::require_address(workspace, 8, workspace_bytes() == 0, "argument", "workspace");
  execution_->run(arguments, outputs, workspace, stream, {});
}

}  // namespace kernfold
