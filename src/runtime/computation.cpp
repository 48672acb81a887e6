#include "runtime/computation.hpp"

#include <set>

#include "base/format.hpp"
#include "formulas/binned.hpp"
#include "formulas/definitions.hpp"
#include "plan/masking.hpp"

namespace kernfold::runtime {

using formulas::Category;
using formulas::Element;

namespace {

std::atomic<uint64_t> computations_made = 0;

void add_row_input(ir::KernelSpec& spec, int64_t slot, DType dtype, int64_t dim) {
  spec.input_of_slot[slot] = static_cast<int>(spec.inputs.size());
  spec.scope_of_slot[slot] = ir::Scope::Row;
  spec.inputs.push_back({ir::Scope::Row, dtype, dim});
}

void add_sum(ir::KernelSpec& spec, formulas::Expr value) {
  spec.terms.push_back({.value = value.id, .targets = {{formulas::Result::Sum, -1}}});
}

}  // namespace

DType dtype_of_element(Element element, DType dtype) {
  if (element == Element::Index) return DType::Int64;
  return element == Element::Stored ? dtype : ir::Numerics{dtype}.computed();
}

Computation::Computation(Recipe recipe, const plan::Overrides& overrides)
    : number_(++computations_made),
      recipe_(std::move(recipe)),
      overrides_(overrides),
      pipeline_(pruned(build_pipeline(recipe_))),
      kernels_(2 * pipeline_.stages.size() + pipeline_.outputs.size()),
      parts_(pipeline_.stages.size()),
      two_way_kernels_(pipeline_.stages.size()),
      slab_kernels_(pipeline_.outputs.size() + 2) {
  if (pipeline_.root.family == formulas::Family::Listing) {
    // One thread must see all of a row's columns.
    overrides_.splits = 1;
    overrides_.contracts = false;
  }
  std::set<int> binned;
  std::set<int> read(pipeline_.inputs.begin(), pipeline_.inputs.end());
  for (const formulas::Stage& stage : pipeline_.stages) {
    for (const formulas::Term& term : stage.terms) {
      for (const int slot : pipeline_.slots_read(term)) read.insert(slot);
      if (is_binned(pipeline_.graph, term)) binned.insert(term.targets.front().slot);
    }
  }
  for (const formulas::Output& output : pipeline_.outputs) {
    is_written_directly_.push_back(output.parts.size() == 1 &&
                                   !read.contains(output.parts.front()));
    const auto is_free_bins = [&](int part) {
      return binned.contains(part) && !read.contains(part);
    };
    is_totalled_.push_back(output.slot.category == Category::Parameter &&
                           std::ranges::all_of(output.parts, is_free_bins));
    const auto is_read = [&](int part) { return read.contains(part); };
    is_final_gradient_.push_back(output.shaped_like && !output.parts.empty() &&
                                 std::ranges::none_of(output.parts, is_read));
  }
}

Reduction Computation::make(Recipe recipe, const plan::Overrides& overrides) {
  return Reduction(std::make_shared<Computation>(std::move(recipe), overrides));
}

Reduction Computation::then(Step step) const {
  Recipe recipe = recipe_;
  recipe.steps.push_back(std::move(step));
  return make(std::move(recipe), overrides_);
}

std::optional<Reduction> Computation::with_aliases(const std::vector<std::string>& more) const {
  if (more.empty()) return std::nullopt;
  const auto make_suited = [&] {
    Recipe recipe = recipe_;
    std::ranges::copy(more, std::back_inserter(recipe.definition.aliases));
    return std::make_shared<const std::pair<std::vector<std::string>, Reduction>>(
        more, make(std::move(recipe), overrides_));
  };
  return suited_.get([&](const auto& known) { return known.first == more; }, make_suited)->second;
}

std::optional<Reduction> Computation::suited_to(const std::vector<ArrayView>& arguments,
                                                bool with_numbers) const {
  using formulas::Kind;
  const auto is_integers = [](const ArrayView& view) {
    return !view.is_numbers() && !is_floating(view.dtype);
  };
  if (!pipeline_.has_integers && std::ranges::none_of(arguments, is_integers)) return std::nullopt;
  const bool has_uint64 = std::ranges::count(arguments, DType::UInt64, &ArrayView::dtype) > 0;
  std::vector<std::string> more;
  for (int k = 0; std::cmp_less(k, std::min(arguments.size(), pipeline_.root_arguments)); ++k) {
    const ArrayView& view = arguments[k];
    const auto differentiates = [&](const Step& step) {
      return step.kind <= Step::Kind::Forward && std::ranges::count(step.inputs, k) > 0;
    };
    const bool is_whole_number =
        view.integer && with_numbers && std::ranges::none_of(recipe_.steps, differentiates);
    if (!is_integers(view) && !is_whole_number) continue;
    const bool is_unsigned = view.dtype == DType::UInt64 ||
                             (is_whole_number && has_uint64 && view.number.value_or(-1) >= 0);
    const Kind found = view.dtype == DType::Bool ? Kind::Bool
                       : is_unsigned             ? Kind::Unsigned
                                                 : Kind::Int;
    if (formulas::overrides(found, input(k).kind)) more.push_back(kind_alias(k, found));
  }
  return with_aliases(more);
}

const Reduction& Computation::listing() const {
  return listing_.get([&] { return then({Step::Kind::ListPairs}); });
}

const Computation& Computation::derived(Step::Kind kind, size_t stage) const {
  return of(parts_[stage][kind == Step::Kind::MergeStage ? 1 : 0].get(
      [&] { return then({kind, {static_cast<int>(stage)}}); }));
}

const Computation& Computation::chunk_stage(size_t stage) const {
  return derived(Step::Kind::ChunkStage, stage);
}

const Computation& Computation::merge_stage(size_t stage) const {
  return derived(Step::Kind::MergeStage, stage);
}

void Computation::lower(DType dtype) const {
  for (size_t stage = 0; stage < pipeline_.stages.size(); ++stage) stage_kernel(stage, dtype);
}

bool Computation::is_lowered(DType dtype) const {
  return pipeline_.stages.empty() || slot_for(pipeline_.stages.size() - 1, dtype).find() != nullptr;
}

std::vector<int> Computation::real_outputs() const {
  std::vector<int> positions;
  for (int k = 0; k < std::ssize(pipeline_.outputs); ++k) {
    if (pipeline_.outputs[k].slot.element == Element::Stored) positions.push_back(k);
  }
  return positions;
}

const Lazy<Kernel>& Computation::slot_for(size_t kernel, DType dtype) const {
  return kernels_[kernel].at(static_cast<size_t>(dtype));
}

ir::KernelSpec Computation::empty_spec(DType dtype) const {
  const ir::Numerics numerics{dtype,
                              recipe_.sum_scheme,
                              recipe_.accumulator == DType::Float64,
                              recipe_.fast_math,
                              recipe_.precision,
                              overrides_.unroll_limit};
  return {.numerics = numerics};
}

ir::KernelSpec Computation::unreduced_spec(const formulas::Graph& graph, DType dtype) const {
  ir::KernelSpec spec = empty_spec(dtype);
  spec.graph = &graph;
  spec.reduces = false;
  return spec;
}

void Computation::set_tolerance(ir::KernelSpec& spec) const {
  // The sums of chunks may cancel, so the errors allowed in them are not known.
  if (!recipe_.tolerance ||
      std::ranges::count(recipe_.steps, Step::Kind::ChunkStage, &Step::kind) > 0)
    return;
  spec.numerics.tolerance = *recipe_.tolerance;
  spec.numerics.is_operator = recipe_.purpose == Purpose::Operator;
  for (const formulas::Output& output : pipeline_.outputs) {
    const bool is_added = output.shaped_like ? output.slot.category == Category::Parameter
                                             : recipe_.purpose == Purpose::Total;
    for (size_t term = 0; is_added && term < spec.terms.size(); ++term) {
      for (const formulas::Term::Target& target : spec.terms[term].targets) {
        if (std::ranges::count(output.parts, target.slot) > 0) spec.added_over_rows.insert(term);
      }
    }
  }
}

plan::Labels Computation::labels(DType dtype) const {
  return {{"formula", summary(recipe_)},
          {"dtype", std::string(name_of(dtype))},
          {"recipe", to_json({recipe_, dtype})}};
}

ir::KernelSpec Computation::spec_of_stage(size_t number, DType dtype, bool two_way) const {
  const formulas::Stage& stage = pipeline_.stages[number];
  ir::KernelSpec spec = empty_spec(dtype);
  spec.graph = &pipeline_.graph;
  spec.terms = stage.terms;
  if (two_way) {
    const std::vector<formulas::Term>& more = pipeline_.stages[number + 1].terms;
    spec.terms.insert(spec.terms.end(), more.begin(), more.end());
    spec.column_terms = more.size();
  }
  spec.root = pipeline_.merges_parts ? nullptr : &pipeline_.root;
  spec.reduces = pipeline_.layout == formulas::Layout::Reduced && !pipeline_.merges_parts;
  spec.is_transposed = stage.kept != pipeline_.kept;
  set_tolerance(spec);
  for (int id = 0; id < std::ssize(pipeline_.slots); ++id) {
    const Category category = pipeline_.in_kernel(pipeline_.slots[id].category);
    spec.scope_of_slot[id] = category == Category::Parameter ? ir::Scope::Parameters
                             : category == stage.kept        ? ir::Scope::Row
                                                             : ir::Scope::Column;
  }
  for (const formulas::Term& term : spec.terms) {
    for (const int id : pipeline_.slots_read(term)) {
      if (!spec.input_of_slot.try_emplace(id, static_cast<int>(spec.inputs.size())).second)
        continue;
      const formulas::Slot& slot = pipeline_.slots[id];
      const bool is_listed = pipeline_.layout == formulas::Layout::Listed &&
                             (slot.category == Category::I || slot.category == Category::J);
      spec.inputs.push_back({spec.scope_of_slot.at(id), dtype_of_element(slot.element, dtype),
                             slot.dim, is_listed ? static_cast<int>(slot.category) : -1, slot.use});
    }
  }
  return spec;
}

const Kernel& Computation::stage_kernel(size_t number, DType dtype) const {
  return slot_for(number, dtype).get([&] {
    return Kernel(spec_of_stage(number, dtype, false), labels(dtype), overrides_);
  });
}

const TwoWayKernel* Computation::two_way_kernel(size_t stage, DType dtype) const {
  const auto make = [&]() -> std::unique_ptr<TwoWayKernel> {
    if (overrides_.turns == 0 || recipe_.tolerance || !goes_both_ways(pipeline_, stage))
      return nullptr;
    // With more, the code may pass a limit that neither stage does, and has little left to share.
    constexpr size_t most_arrays = 32;
    const ir::KernelSpec spec = spec_of_stage(stage, dtype, true);
    if (spec.inputs.size() + spec.terms.size() > most_arrays || !has_only_short_sums(spec))
      return nullptr;
    return std::make_unique<TwoWayKernel>(spec, labels(dtype), overrides_);
  };
  return two_way_kernels_[stage].at(static_cast<size_t>(dtype)).get(make).get();
}

Kernel Computation::adding_kernel(size_t output, size_t parts, DType dtype) const {
  const formulas::Slot& slot = pipeline_.outputs[output].slot;
  formulas::Graph graph;
  ir::KernelSpec spec = unreduced_spec(graph, dtype);
  formulas::Expr total = graph.constant(0, slot.type());
  const Element element = slot.element == Element::Index ? Element::Index : Element::Computed;
  for (const int part : std::span(pipeline_.outputs[output].parts).first(parts)) {
    add_row_input(spec, part, dtype_of_element(element, dtype), slot.dim);
    total = total + graph.leaf(formulas::Op::Variable, part, slot.type());
  }
  add_sum(spec, total);
  return {spec, labels(dtype), overrides_};
}

const Kernel& Computation::collecting_kernel(size_t output, DType dtype) const {
  return slot_for(pipeline_.stages.size() + output, dtype).get([&] {
    return adding_kernel(output, pipeline_.outputs[output].parts.size(), dtype);
  });
}

const Kernel& Computation::summing_kernel(size_t output, DType dtype) const {
  return slab_kernels_[output].at(static_cast<size_t>(dtype)).get([&] {
    return adding_kernel(output, 1, dtype);
  });
}

const Kernel& Computation::accumulating_kernel(DType dtype) const {
  return slab_kernels_[pipeline_.outputs.size()].at(static_cast<size_t>(dtype)).get([&] {
    formulas::Graph graph;
    ir::KernelSpec spec = unreduced_spec(graph, dtype);
    const auto input = [&](int slot) {
      add_row_input(spec, slot, dtype_of_element(Element::Computed, dtype), 1);
      return graph.leaf(formulas::Op::Variable, slot, 1);
    };
    const formulas::Expr sum = input(0);
    const formulas::Expr lost = input(1);
    const formulas::Expr term = input(2) + lost;
    const formulas::Expr next = sum + term;
    add_sum(spec, next);
    add_sum(spec, select(is_finite(next), term - (next - sum), 0));
    return Kernel(spec, labels(dtype), overrides_);
  });
}

const Kernel& Computation::numbering_kernel(DType dtype) const {
  return slab_kernels_.back().at(static_cast<size_t>(dtype)).get([&] {
    formulas::Graph graph;
    ir::KernelSpec spec = unreduced_spec(graph, dtype);
    add_row_input(spec, 0, DType::Int64, 1);
    add_sum(spec, graph.leaf(formulas::Op::Variable, 0, {formulas::Kind::Int, 1}));
    return Kernel(spec, labels(dtype), overrides_);
  });
}

const Kernel& Computation::guarding_kernel(size_t stage, DType dtype) const {
  return slot_for(pipeline_.stages.size() + pipeline_.outputs.size() + stage, dtype).get([&] {
    formulas::Graph graph;
    ir::KernelSpec spec = unreduced_spec(graph, dtype);
    formulas::Expr is_faulty = graph.truth(false);
    for (const int64_t id : plan::guarded_slots(stage_kernel(stage, dtype).spec())) {
      const formulas::Slot& slot = pipeline_.slots[id];
      add_row_input(spec, id, dtype_of_element(slot.element, dtype), slot.dim);
      const formulas::Expr variable = graph.leaf(formulas::Op::Variable, id, slot.dim);
      is_faulty = either(is_faulty, any(negation(is_finite(variable)), slot.dim));
    }
    add_sum(spec, as_int(is_faulty));
    return Kernel(spec, labels(dtype), overrides_);
  });
}

}  // namespace kernfold::runtime
