// kernfold._core. It is private: _core.pyi documents it, and the Python package is the API.
#include <nanobind/nanobind.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <algorithm>

#include "call.hpp"
#include "cli/command.hpp"
#include "cuda/driver/gpu.hpp"
#include "interpreter.hpp"
#include "kernfold/kernfold.hpp"
#include "runtime/computation.hpp"
#include "runtime/log.hpp"
#include "runtime/settings.hpp"
#include "sparsity.hpp"
#include "structure.hpp"
#include "tape.hpp"
#include "tensors.hpp"
#include "views.hpp"
#include "xla.hpp"

namespace kernfold::python {
namespace {

namespace nb = nanobind;
using namespace nb::literals;
using runtime::Computation;
using runtime::Recipe;
using runtime::Step;

void bind_recipe(nb::module_& module) {
  nb::class_<Recipe>(module, "Recipe")
      .def(
          "__init__",
          [](Recipe* self, std::string formula, std::vector<std::string> aliases,
             std::string reduction, int axis, std::optional<int64_t> k,
             std::optional<std::string> weight, std::string_view sum_scheme,
             std::optional<std::string_view> accumulator, bool fast_math,
             std::string_view precision, std::optional<double> tolerance,
             std::string_view purpose) {
            new (self) Recipe{
                {std::move(formula), std::move(aliases), std::move(reduction), axis, k,
                 std::move(weight)},
                runtime::parse_sum_scheme(sum_scheme),
                accumulator ? std::optional(runtime::parse_dtype(*accumulator)) : std::nullopt,
                fast_math,
                runtime::parse_precision(precision),
                tolerance,
                runtime::parse_purpose(purpose)};
          },
          "formula"_a, "aliases"_a, "reduction"_a, "axis"_a, "k"_a.none(), "weight"_a.none(),
          "sum_scheme"_a, "accumulator"_a.none(), "fast_math"_a, "precision"_a,
          "tolerance"_a.none(), "purpose"_a)
      .def("check", [](const Recipe& recipe) { return runtime::check_options(recipe); })
      .def(
          "build",
          [](const Recipe& recipe, std::optional<int64_t> unroll_limit,
             std::optional<bool> many_rows_per_thread, std::optional<int64_t> splits,
             std::optional<int> x86_level, std::optional<bool> contracts,
             std::optional<int> newest_capability, std::optional<bool> skips, bool interpolates,
             std::optional<int64_t> turns, std::optional<int64_t> slab_bytes) {
            return Computation::make(
                recipe, {unroll_limit, many_rows_per_thread, splits, contracts, newest_capability,
                         x86_level, skips, interpolates, turns, slab_bytes});
          },
          "unroll_limit"_a = nb::none(), "many_rows_per_thread"_a = nb::none(),
          "splits"_a = nb::none(), "x86_level"_a = nb::none(), "contracts"_a = nb::none(),
          "newest_capability"_a = nb::none(), "skips"_a = nb::none(), "interpolates"_a = false,
          "turns"_a = nb::none(), "slab_bytes"_a = nb::none());
}

void bind_reduction(nb::module_& module) {
  nb::enum_<Backend>(module, "Backend")
      .value("AUTO", Backend::Auto)
      .value("CPU", Backend::Cpu)
      .value("GPU", Backend::Gpu);
  nb::enum_<Step::Kind>(module, "Step")
      .value("REVERSE", Step::Kind::Reverse)
      .value("FORWARD", Step::Kind::Forward)
      .value("RETURN_SAVED", Step::Kind::ReturnSaved)
      .value("GIVEN_SAVED", Step::Kind::GivenSaved)
      .value("CHUNK_STAGE", Step::Kind::ChunkStage)
      .value("MERGE_STAGE", Step::Kind::MergeStage);

  nb::class_<Reduction> reduction_class(module, "Reduction");
  bind_structure(reduction_class);
  reduction_class.def("check", check, "arguments"_a, "pairs"_a.none())
      .def("then",
           [](const Reduction& reduction, Step::Kind kind, std::vector<int> inputs,
              std::vector<int> outputs) {
             return Computation::of(reduction).then({kind, std::move(inputs), std::move(outputs)});
           })
      .def("call", call, "arguments"_a, "outputs"_a.none(), "allocate"_a, "stream"_a, "backend"_a,
           "gpu"_a, "ranges"_a.none(), "pairs"_a.none(), "spare_axes"_a)
      .def("call_on_tensors", call_on_tensors);
}

void bind_environment(nb::module_& module) {
  module.attr("version") = version();
  module.def("record", record);
  module.def("wrap_tensor", wrap_tensor, "kind"_a, "leaf_kind"_a, "tensor"_a, "axis"_a.none());
  module.def("use_exchange_api", use_exchange_api);
  module.def("use_torch", use_torch);
  module.def("add_package_folders", runtime::add_package_folders);
  module.def("cache_folder", [] {
    const std::string& folder = runtime::store().options().folder;
    return nb::bytes(folder.data(), folder.size());
  });
  module.def("set_cache_folder",
             [](const nb::bytes& folder) { runtime::set_cache_folder(folder.c_str()); });
  module.def("clear_cache", runtime::clear_cache, nb::call_guard<Unlocked>());
  module.def("loaded_kernels", [] {
    nb::list kernels;
    for (const KernelInfo& kernel : loaded_kernels()) {
      kernels.append(nb::make_tuple(kernel.formula, kernel.device, kernel.architecture,
                                    kernel.compiled, kernel.seconds));
    }
    return kernels;
  });
  module.def("memory_budget", memory_budget, nb::call_guard<Unlocked>());
  module.def("set_memory_budget", set_memory_budget, "bytes"_a.none());
  module.def("exchange_progress_callback", exchange_progress_callback, "callback"_a.none());
  module.def("why_no_gpu", cuda::why_no_gpu, nb::call_guard<Unlocked>());
  module.def(
      "run_command", [](const std::vector<nb::bytes>& words, const nb::bytes& drop_in_folder) {
        std::vector<const char*> argv(words.size());
        std::ranges::transform(words, argv.begin(), &nb::bytes::c_str);
        runtime::set_log_handler({});
        const int status =
            detail::run_command(static_cast<int>(argv.size()), argv.data(), drop_in_folder.c_str());
        hold_messages();
        return status;
      });
}

}  // namespace
}  // namespace kernfold::python

NB_MODULE(_core, module) {
  // Caches in the package keep objects alive until the interpreter ends.
  nanobind::set_leak_warnings(false);
  kernfold::python::translate_exceptions();
  kernfold::python::hold_messages();
  kernfold::python::bind_recipe(module);
  kernfold::python::bind_sparsity(module);
  kernfold::python::bind_reduction(module);
  kernfold::python::bind_environment(module);
  kernfold::python::bind_xla(module);
}
