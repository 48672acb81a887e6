#include "call.hpp"

#include <nanobind/ndarray.h>

#include <algorithm>
#include <bit>
#include <string>

#include "interpreter.hpp"

namespace kernfold::python {
namespace {

namespace nb = nanobind;
using Array = nb::ndarray<nb::ro>;

std::optional<DType> known_dtype(nb::dlpack::dtype dtype) {
  using Code = nb::dlpack::dtype_code;
  const auto is = [&](Code code, uint8_t bits) {
    return dtype.code == static_cast<uint8_t>(code) && dtype.bits == bits && dtype.lanes == 1;
  };
  if (is(Code::Float, 32)) return DType::Float32;
  if (is(Code::Float, 64)) return DType::Float64;
  if (is(Code::Float, 16)) return DType::Float16;
  if (is(Code::Bfloat, 16)) return DType::BFloat16;
  if (is(Code::Int, 64)) return DType::Int64;
  return std::nullopt;
}

std::string unknown_dtype(nb::dlpack::dtype dtype) {
  using Code = nb::dlpack::dtype_code;
  const std::string bits = std::to_string(dtype.bits);
  switch (static_cast<Code>(dtype.code)) {
    case Code::Int: return "int" + bits + "; convert it";
    case Code::UInt: return "uint" + bits + "; convert it";
    case Code::Bool: return "bool; convert it";
    case Code::Complex:
      return "complex" + bits + "; pass (re, im) pairs of real numbers, as torch.view_as_real does";
    default: return "another type of " + bits + " bits; convert it";
  }
}

/// `what` is asked only for an error's message. `alive` keeps the memory for the length of the
/// call.
template <typename Describe>
ArrayView view_of(nb::handle object, std::vector<Array>& alive, Describe what) {
  if (PyFloat_Check(object.ptr())) return PyFloat_AsDouble(object.ptr());
  Array& array = alive.emplace_back();
  const char* const expected = ": expected float32, float64, float16 or bfloat16, got ";
  if (!nb::try_cast(object, array, /*convert=*/false))
    throw ArgumentError(what() + expected + "another type; convert it");
  const std::optional<DType> dtype = known_dtype(array.dtype());
  if (!dtype) throw ArgumentError(what() + expected + unknown_dtype(array.dtype()));
  Device device;
  if (array.device_type() == nb::device::cuda::value ||
      array.device_type() == nb::device::cuda_managed::value) {
    device = Device::cuda(array.device_id());
  } else if (array.device_type() != nb::device::cpu::value &&
             array.device_type() != nb::device::cuda_host::value) {
    throw ArgumentError(
        what() + ": expected an array on the CPU or a CUDA GPU, got another device; move it");
  }
  return {array.data(), *dtype, Shape(array.shape_ptr(), array.shape_ptr() + array.ndim()), device,
          Shape(array.stride_ptr(), array.stride_ptr() + array.ndim())};
}

std::vector<ArrayView> views_of(const Reduction& reduction, const nb::list& arguments,
                                std::vector<Array>& alive) {
  std::vector<ArrayView> views;
  views.reserve(arguments.size());
  alive.reserve(arguments.size());
  for (const nb::handle argument : arguments) {
    views.push_back(view_of(argument, alive, [&] {
      const std::vector<std::string> names = reduction.argument_names();
      return views.size() < names.size() ? "argument '" + names[views.size()] + "'"
                                         : "an extra argument";
    }));
  }
  return views;
}

OutputView output_of(nb::handle object, std::vector<Array>& alive) {
  const ArrayView view = view_of(object, alive, [] { return std::string("out"); });
  int64_t stride = 1;
  for (size_t axis = view.shape.size(); axis-- > 0; stride *= view.shape[axis]) {
    if (view.shape[axis] > 1 && view.strides[axis] != stride &&
        ArrayType{view.shape}.elements() > 0) {
      throw ArgumentError(
          "out: expected a contiguous array, got a strided view; copy the result into it instead");
    }
  }
  return {const_cast<void*>(view.data), view.dtype, view.shape, view.device};
}

nb::tuple tuple_of(const Shape& shape) {
  nb::list sizes;
  for (const int64_t size : shape) sizes.append(size);
  return nb::tuple(sizes);
}

nb::str dtype_name(DType dtype) { return nb::str(name_of(dtype).data(), name_of(dtype).size()); }

void* append_new(nb::list& arrays, nb::handle allocate, const Shape& shape, DType dtype) {
  const nb::object made = allocate(tuple_of(shape), dtype_name(dtype));
  arrays.append(made[0]);
  return PyLong_AsVoidPtr(nb::object(made[1]).ptr());
}

void* append_bytes(nb::list& arrays, nb::handle allocate, size_t bytes) {
  return append_new(arrays, allocate, {static_cast<int64_t>(bytes + 7) / 8}, DType::Int64);
}

bool is_on_a_gpu(const ArrayView& view) { return view.device.kind == Device::Kind::Cuda; }

/// For arrays on a GPU, with new outputs and every option at its default.
nb::list call_by_plan(const Reduction& reduction, RecentPlans& recent,
                      const std::vector<ArrayView>& views, nb::handle allocate, void* stream) {
  std::optional<Plan> plan = recent.find(views);
  if (!plan) {
    {
      const Unlocked interpreter;
      plan = reduction.plan(views);
    }
    recent.add(views, *plan);
  }
  std::vector<const void*> sources(views.size());
  std::ranges::transform(views, sources.begin(), [](const ArrayView& view) {
    return view.number ? &*view.number : view.data;
  });
  nb::list results;
  std::vector<void*> targets(plan->outputs().size());
  std::ranges::transform(plan->outputs(), targets.begin(), [&](const ArrayType& type) {
    return append_new(results, allocate, type.shape, type.dtype);
  });
  nb::list temporaries;
  const size_t bytes = plan->workspace_bytes();
  void* const workspace = bytes == 0 ? nullptr : append_bytes(temporaries, allocate, bytes);
  {
    const Unlocked interpreter;
    plan->run(sources, targets, workspace, stream);
  }
  deliver_messages();
  return results;
}

}  // namespace

nb::list call(const Reduction& reduction, RecentPlans& recent, const nb::list& arguments,
              nb::handle outputs, nb::handle allocate, uintptr_t stream, Backend backend, int gpu,
              const Ranges* ranges, const PairList* pairs) {
  std::vector<Array> alive;
  const std::vector<ArrayView> views = views_of(reduction, arguments, alive);
  const bool has_options =
      backend == Backend::Cpu || gpu >= 0 || ranges != nullptr || pairs != nullptr;
  if (!has_options && outputs.is_none() && std::ranges::any_of(views, is_on_a_gpu))
    return call_by_plan(reduction, recent, views, allocate, std::bit_cast<void*>(stream));

  CallOptions options{.stream = std::bit_cast<void*>(stream), .backend = backend};
  if (gpu >= 0) options.gpu = gpu;
  if (ranges != nullptr) options.ranges = *ranges;
  if (pairs != nullptr) options.pairs = *pairs;

  nb::list results;
  std::vector<OutputView> targets;
  if (outputs.is_none()) {
    for (ArrayType& type : reduction.outputs(views, options)) {
      void* const data = append_new(results, allocate, type.shape, type.dtype);
      targets.emplace_back(data, type.dtype, std::move(type.shape), type.device);
    }
  } else {
    for (const nb::handle output : outputs) targets.push_back(output_of(output, alive));
  }

  nb::list temporaries;
  {
    Unlocked interpreter;
    options.allocate = [&](size_t bytes) {
      void* data = nullptr;
      interpreter.locked([&] { data = append_bytes(temporaries, allocate, bytes); });
      return data;
    };
    options.poll = [&] {
      interpreter.locked([] {
        if (PyErr_CheckSignals() != 0) throw nb::python_error();
      });
    };
    reduction.call(views, targets, options);
  }
  deliver_messages();
  return results;
}

}  // namespace kernfold::python
