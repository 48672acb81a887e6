#include "structure.hpp"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/set.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "runtime/computation.hpp"

namespace kernfold::python {
namespace {

namespace nb = nanobind;
using formulas::Family;
using formulas::Result;
using runtime::Computation;

void bind_enums(nb::module_& module) {
  nb::enum_<Family>(module, "Family")
      .value("SUM", Family::Sum)
      .value("PRODUCT", Family::Product)
      .value("EXTREME", Family::Extreme)
      .value("EXPONENTIAL", Family::Exponential);
  nb::enum_<Result>(module, "Result")
      .value("SUM", Result::Sum)
      .value("MEAN", Result::Mean)
      .value("COUNT", Result::Count)
      .value("PRODUCT", Result::Product)
      .value("NONZERO_PRODUCT", Result::NonzeroProduct)
      .value("ZERO_COUNT", Result::ZeroCount)
      .value("ZERO_SUM", Result::ZeroSum)
      .value("VALUES", Result::Values)
      .value("INDICES", Result::Indices)
      .value("PICKS", Result::Picks)
      .value("LOG_SUM_EXP", Result::LogSumExp)
      .value("SOFTMAX", Result::Softmax)
      .value("MAX_AND_SUMS", Result::MaxAndSums)
      .value("SHIFT_AND_SUMS", Result::ShiftAndSums);
}

nb::list stages_of(const Reduction& reduction) {
  const formulas::Pipeline& pipeline = Computation::of(reduction).pipeline();
  nb::list stages;
  for (const formulas::Stage& stage : pipeline.stages) {
    std::set<int> read;
    nb::list terms;
    for (const formulas::Term& term : stage.terms) {
      for (const int slot : pipeline.slots_read(term)) read.insert(slot);
      nb::list targets;
      for (const auto& [result, slot] : term.targets) targets.append(nb::make_tuple(result, slot));
      terms.append(nb::make_tuple(term.family, term.k, term.largest, targets));
    }
    stages.append(nb::make_tuple(static_cast<int>(stage.kept), read, terms));
  }
  return stages;
}

}  // namespace

void bind_structure(nb::module_& module, nb::class_<Reduction>& reduction_class) {
  bind_enums(module);
  reduction_class
      .def("arguments",
           [](const Reduction& reduction) {
             const Computation& computation = Computation::of(reduction);
             nb::list arguments;
             for (size_t k = 0; k < computation.pipeline().inputs.size(); ++k) {
               const formulas::Slot& slot = computation.input(k);
               arguments.append(
                   nb::make_tuple(slot.name, static_cast<int>(slot.category), slot.dim));
             }
             return arguments;
           })
      .def("trailing_shapes",
           [](const Reduction& reduction) {
             std::vector<Shape> shapes;
             for (const formulas::Output& output : Computation::of(reduction).pipeline().outputs)
               shapes.push_back(output.trailing_shape);
             return shapes;
           })
      .def("output_kinds",
           [](const Reduction& reduction) {
             nb::list kinds;
             for (const formulas::Output& output : Computation::of(reduction).pipeline().outputs) {
               kinds.append(nb::make_tuple(static_cast<int>(output.slot.category),
                                           static_cast<int>(output.slot.element),
                                           output.shaped_like));
             }
             return kinds;
           })
      .def("pair_axes",
           [](const Reduction& reduction) {
             return Computation::of(reduction).pipeline().layout == formulas::Layout::Dense ? 2 : 1;
           })
      .def("real_outputs",
           [](const Reduction& reduction) { return Computation::of(reduction).real_outputs(); })
      .def("saved_count",
           [](const Reduction& reduction) {
             return Computation::of(reduction).pipeline().saved.size();
           })
      .def("input_slots",
           [](const Reduction& reduction) { return Computation::of(reduction).pipeline().inputs; })
      .def("output_parts",
           [](const Reduction& reduction) {
             nb::list parts;
             for (const formulas::Output& output : Computation::of(reduction).pipeline().outputs)
               parts.append(output.parts);
             return parts;
           })
      .def("stages", stages_of);
}

}  // namespace kernfold::python
