// What a Reduction holds: its recipe, its pipeline, and that pipeline's kernels for each dtype.
#pragma once

#include <deque>
#include <memory>

#include "base/recent.hpp"
#include "kernfold/reduction.hpp"
#include "runtime/plan_cache.hpp"
#include "runtime/recipe.hpp"
#include "runtime/two_way_kernel.hpp"

namespace kernfold::runtime {

class KERNFOLD_API Computation {
 public:
  /// Throws FormulaError.
  explicit Computation(Recipe recipe, const plan::Overrides& overrides = {});

  static const Computation& of(const Reduction& reduction) { return *reduction.computation_; }
  static Reduction make(Recipe recipe, const plan::Overrides& overrides = {});
  /// This reduction with one more step.
  Reduction then(Step step) const;
  /// The same reduction for the integers and conditions that the arguments hold, unless it is this
  /// one. `with_numbers` lets whole numbers be integers too. Throws FormulaError.
  std::optional<Reduction> suited_to(const std::vector<ArrayView>& arguments,
                                     bool with_numbers = true) const;
  /// With the step that lists the pairs of "Nonzero".
  const Reduction& listing() const;
  /// With the step that keeps one stage, for a part of its reduced axis; or that merges such parts.
  const Computation& chunk_stage(size_t stage) const;
  const Computation& merge_stage(size_t stage) const;

  /// No other in the process has it, even once this one has gone.
  uint64_t number() const { return number_; }
  /// Of the calls with no ranges or pairs.
  const PlanCache& plans() const { return plans_; }
  const plan::Overrides& overrides() const { return overrides_; }
  const Recipe& recipe() const { return recipe_; }
  const formulas::Pipeline& pipeline() const { return pipeline_; }
  const formulas::Slot& input(size_t position) const {
    return pipeline_.slots[pipeline_.inputs[position]];
  }
  /// The positions of the outputs that have a derivative.
  std::vector<int> real_outputs() const;

  /// Makes the kernel of every stage.
  void lower(DType dtype) const;
  bool is_lowered(DType dtype) const;
  const Kernel& stage_kernel(size_t stage, DType dtype) const;
  /// For this stage and the next at once. Null if they cannot share a pass.
  const TwoWayKernel* two_way_kernel(size_t stage, DType dtype) const;
  /// Adds an output's parts, and sums them over the axes that it lacks.
  const Kernel& collecting_kernel(size_t output, DType dtype) const;
  /// The same for one of its parts.
  const Kernel& summing_kernel(size_t output, DType dtype) const;
  /// Takes a sum, what its rounding has lost, and a term. Gives the first two again.
  const Kernel& accumulating_kernel(DType dtype) const;
  /// Writes a position of each row.
  const Kernel& numbering_kernel(DType dtype) const;
  /// Counts the points at which one of a stage's plan::guarded_slots is not finite.
  const Kernel& guarding_kernel(size_t stage, DType dtype) const;
  /// Whether the output is a sum over the rows of bins that nothing else reads.
  bool is_totalled(size_t output) const { return is_totalled_[output]; }
  /// Whether the output is a gradient whose parts no stage reads.
  bool is_final_gradient(size_t output) const { return is_final_gradient_[output]; }
  /// Whether a stage can write this output itself, when no axis is to be summed away.
  bool is_written_directly(size_t output) const { return is_written_directly_[output]; }

 private:
  /// Of the cache entries of its kernels.
  plan::Labels labels(DType dtype) const;
  std::optional<Reduction> with_aliases(const std::vector<std::string>& more) const;
  ir::KernelSpec empty_spec(DType dtype) const;
  ir::KernelSpec unreduced_spec(const formulas::Graph& graph, DType dtype) const;
  /// With the terms of the next stage too, if it is `two_way`.
  ir::KernelSpec spec_of_stage(size_t number, DType dtype, bool two_way) const;
  Kernel adding_kernel(size_t output, size_t parts, DType dtype) const;
  void set_tolerance(ir::KernelSpec& spec) const;
  const Lazy<Kernel>& slot_for(size_t kernel, DType dtype) const;

  const Computation& derived(Step::Kind kind, size_t stage) const;

  uint64_t number_;
  Recipe recipe_;
  plan::Overrides overrides_;
  formulas::Pipeline pipeline_;
  std::vector<bool> is_written_directly_;
  std::vector<bool> is_totalled_;
  std::vector<bool> is_final_gradient_;
  std::deque<std::array<Lazy<Kernel>, 4>> kernels_;   // stages, outputs, then guards; by dtype
  std::deque<std::array<Lazy<Reduction>, 2>> parts_;  // each stage's chunk and merge
  std::deque<std::array<Lazy<std::unique_ptr<TwoWayKernel>>, 4>> two_way_kernels_;
  std::deque<std::array<Lazy<Kernel>, 4>> slab_kernels_;  // outputs, accumulating, then numbering
  Lazy<Reduction> listing_;
  Recent<std::pair<std::vector<std::string>, Reduction>, 16> suited_;
  PlanCache plans_;
};

/// The type of a slot's elements in a call of `dtype`.
DType dtype_of_element(formulas::Element element, DType dtype);

}  // namespace kernfold::runtime
