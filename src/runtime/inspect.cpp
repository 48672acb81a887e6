#include "runtime/inspect.hpp"

#include <algorithm>
#include <numeric>
#include <set>

#include "base/default_arithmetic.hpp"
#include "base/format.hpp"
#include "cuda/prepare/tallies.hpp"
#include "formulas/printer.hpp"
#include "ir/far_field/far_field.hpp"
#include "plan/masking.hpp"
#include "plan/skipping.hpp"
#include "runtime/computation.hpp"
#include "runtime/settings.hpp"

namespace kernfold::runtime {
namespace {

std::vector<std::vector<int>> argument_choices(int arguments) {
  constexpr int most_for_all_choices = 6;
  std::vector<std::vector<int>> choices;
  if (arguments > most_for_all_choices) {
    std::vector<int>& all = choices.emplace_back(arguments);
    std::iota(all.begin(), all.end(), 0);
    for (int k = 0; k < arguments; ++k) choices.push_back({k});
    return choices;
  }
  for (unsigned bits = 1; bits < 1U << arguments; ++bits) {
    std::vector<int>& choice = choices.emplace_back();
    for (int k = 0; k < arguments; ++k) {
      if ((bits >> k & 1) != 0) choice.push_back(k);
    }
  }
  return choices;
}

std::string explain_skipping(const ir::KernelSpec& spec) {
  const auto built = ir::build_skipping_program(spec);
  const auto* const skipping = std::get_if<ir::SkippingProgram>(&built);
  if (skipping == nullptr) return "no: " + std::get<std::string>(built);
  return text("by {} coordinate(s), at about {:.0f} instructions a box",
              skipping->coordinates.size(), skipping->judge_cost);
}

std::string explain_far_field(const ir::KernelSpec& spec) {
  const auto built = ir::build_far_field(spec, ir::Summing::AllFields);
  const auto* const far = std::get_if<ir::FarField>(&built);
  if (far == nullptr) return "no: " + std::get<std::string>(built);
  return text("{} kernel(s) of {} coordinate(s), from {} charge(s) to {} field(s){}", far->kernels,
              far->coordinates, far->weights(1), far->fields.size(),
              spec.numerics.tolerance > 0 ? "" : "; but only with a tolerance");
}

void explain_two_way(const Computation& computation, size_t stage, DType dtype,
                     const plan::Problem& problem, const plan::DeviceInfo& info,
                     plan::Explanation& explanation) {
  const TwoWayKernel* const kernel = computation.two_way_kernel(stage, dtype);
  if (kernel == nullptr) return;
  const plan::TwoWaySchedule* const schedule =
      kernel->schedule_that_pays(problem,
                                 {&computation.stage_kernel(stage, dtype).program(),
                                  &computation.stage_kernel(stage + 1, dtype).program()},
                                 info);
  if (schedule == nullptr) return;
  explanation.schedule += text(
      "; where this kernel and the next would both take every pair in tiles, one pass does both: "
      "{}",
      schedule->explain(problem, info));
}

}  // namespace

std::vector<plan::Source> gpu_sources(const TypedRecipe& typed, bool with_gradients) {
  const DefaultArithmetic for_printing_constants;
  std::vector<plan::Source> sources{cuda::index_code().generate()};
  std::set<std::string> seen;
  const auto add_source = [&](plan::Source source) {
    if (seen.insert(source.text).second) sources.push_back(std::move(source));
  };
  const auto add_kernel = [&](const Kernel& kernel) {
    for (const auto& schedule : kernel.schedules(Device::Kind::Cuda)) {
      std::vector<plan::Source> own = schedule->sources();
      if (!settings().skip && !own.empty() && own.front().labels.contains(plan::skipping_label))
        continue;
      for (plan::Source& source : own) add_source(std::move(source));
    }
  };
  const auto add_tallies = [&] { add_source(cuda::tally_code().generate()); };
  const auto add = [&](const Computation& computation) {
    const formulas::Pipeline& pipeline = computation.pipeline();
    for (size_t k = 0; k < pipeline.stages.size(); ++k) {
      add_kernel(computation.stage_kernel(k, typed.dtype));
      const TwoWayKernel* const both = computation.two_way_kernel(k, typed.dtype);
      if (const auto* schedule = both != nullptr ? both->schedule(Device::Kind::Cuda) : nullptr)
        add_source(schedule->source());
    }
    for (size_t k = 0; k < pipeline.outputs.size(); ++k) {
      if (pipeline.outputs[k].shaped_like || !computation.is_written_directly(k) ||
          computation.is_totalled(k)) {
        add_kernel(computation.collecting_kernel(k, typed.dtype));
      }
      if (computation.is_final_gradient(k)) {
        add_kernel(computation.summing_kernel(k, typed.dtype));
        add_kernel(computation.accumulating_kernel(typed.dtype));
        if (!pipeline.positions.empty()) add_kernel(computation.numbering_kernel(typed.dtype));
      }
      if (computation.is_totalled(k) && !pipeline.outputs[k].parts.empty()) add_tallies();
    }
    if (pipeline.root.family == formulas::Family::Listing) add_tallies();
    for (size_t k = 0; k < pipeline.stages.size() && !pipeline.positions.empty(); ++k) {
      const ir::KernelSpec& spec = computation.stage_kernel(k, typed.dtype).spec();
      if (!spec.reduces || plan::guarded_slots(spec).empty()) continue;
      add_kernel(computation.guarding_kernel(k, typed.dtype));
      add_tallies();
    }
  };

  const Computation forward(typed.recipe);
  add(forward);
  const formulas::Pipeline& root = forward.pipeline();
  if (root.tally == formulas::ReductionKind::Tally::Nonzeros && typed.recipe.steps.empty())
    add(Computation::of(forward.listing()));
  if (!with_gradients || forward.real_outputs().empty()) return sources;
  if (typed.recipe.steps.empty()) add(Computation::of(forward.then({Step::Kind::ReturnSaved})));
  std::vector<int> reals;
  for (int k = 0; k < std::ssize(root.inputs); ++k) {
    if (forward.input(k).kind == formulas::Kind::Real) reals.push_back(k);
  }
  for (std::vector<int> choice : argument_choices(static_cast<int>(reals.size()))) {
    for (int& argument : choice) argument = reals[argument];
    add(Computation::of(forward.then({Step::Kind::Reverse, choice, forward.real_outputs()})));
  }
  return sources;
}

std::vector<KernelExplanation> explain(const TypedRecipe& typed, int64_t i_rows, int64_t j_rows,
                                       int multiprocessors) {
  constexpr int capability_with_tensor_cores = 80;
  const plan::DeviceInfo gpu{.device = Device::cuda(),
                             .capability = capability_with_tensor_cores,
                             .multiprocessors = multiprocessors,
                             .memory_bytes = SIZE_MAX,
                             .may_skip = settings().skip};
  const plan::DeviceInfo cpu{
      .device = Device::cpu(), .threads = cpu_threads(), .may_skip = settings().skip};
  const DefaultArithmetic for_printing_constants;
  const Computation computation(typed.recipe);
  const formulas::Pipeline& pipeline = computation.pipeline();
  std::vector<std::string> names(pipeline.slots.size());
  std::ranges::transform(pipeline.slots, names.begin(), &formulas::Slot::name);

  std::vector<KernelExplanation> explanations;
  for (size_t number = 0; number < pipeline.stages.size(); ++number) {
    const formulas::Stage& stage = pipeline.stages[number];
    const Kernel& kernel = computation.stage_kernel(number, typed.dtype);
    const bool keeps_i = stage.kept == formulas::Category::I;
    plan::Problem problem{.rows = keeps_i ? i_rows : j_rows, .columns = keeps_i ? j_rows : i_rows};
    KernelExplanation& explanation = explanations.emplace_back();
    if (pipeline.layout == formulas::Layout::Reduced) {
      explanation.reduces = keeps_i ? "j" : "i";
    } else {
      problem.columns = 1;
    }
    problem.elements = problem.rows;
    for (const formulas::Term& term : stage.terms) {
      for (const formulas::NodeId root : term.roots()) {
        if (root == term.value || pipeline.graph[root].op != formulas::Op::Constant) {
          explanation.formulas.push_back(to_text(pipeline.graph, root, names));
        }
      }
    }
    explanation.skipping = explain_skipping(kernel.spec());
    explanation.far_field = explain_far_field(kernel.spec());
    explanation.gpu = kernel.schedule_for(problem, gpu).explain(problem, gpu);
    explanation.cpu = kernel.schedule_for(problem, cpu).explain(problem, cpu);
    explain_two_way(computation, number, typed.dtype, problem, gpu, explanation.gpu);
    explain_two_way(computation, number, typed.dtype, problem, cpu, explanation.cpu);
  }
  return explanations;
}

}  // namespace kernfold::runtime
