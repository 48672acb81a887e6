#include "call.hpp"

#include <algorithm>
#include <bit>
#include <utility>

#include "interpreter.hpp"
#include "views.hpp"

namespace kernfold::python {
namespace {

namespace nb = nanobind;

nb::tuple tuple_of(const Shape& shape) {
  nb::list sizes;
  for (const int64_t size : shape) sizes.append(size);
  return nb::tuple(sizes);
}

/// The allocator's arguments.
nb::tuple request(const Shape& shape, DType dtype) {
  Shape strides(shape.size(), 1);
  for (size_t axis = shape.size(); axis-- > 1;)
    strides[axis - 1] = strides[axis] * std::max<int64_t>(shape[axis], 1);
  const std::string_view name = name_of(dtype);
  return nb::make_tuple(tuple_of(shape), tuple_of(strides), nb::str(name.data(), name.size()));
}

nb::tuple request_bytes(size_t bytes) {
  return request({static_cast<int64_t>(bytes + 7) / 8}, DType::Int64);
}

void* append_new(nb::list& arrays, nb::handle allocate, const nb::tuple& request) {
  const nb::object made = nb::steal(PyObject_Call(allocate.ptr(), request.ptr(), nullptr));
  if (!made.is_valid()) throw nb::python_error();
  arrays.append(made[0]);
  return PyLong_AsVoidPtr(nb::object(made[1]).ptr());
}

/// It holds a reference. An nb::object would drop that at a thread's end, without Python's lock.
thread_local PyObject* progress_callback = nullptr;

bool is_on_a_gpu(const ArrayView& view) { return view.device.kind == Device::Kind::Cuda; }

std::shared_ptr<const RecentPlan> plan_for(const Reduction& reduction, RecentPlans& recent,
                                           const std::vector<ArrayView>& views) {
  if (auto known = recent.find(views)) return known;
  const auto plan_unlocked = [&] {
    const Unlocked interpreter;
    return reduction.plan(views);
  };
  const auto made = std::make_shared<RecentPlan>(RecentPlan{views, plan_unlocked()});
  for (const ArrayType& type : made->plan.outputs())
    made->outputs.push_back(request(type.shape, type.dtype));
  if (made->plan.workspace_bytes() > 0)
    made->workspace = request_bytes(made->plan.workspace_bytes());
  recent.add(made);
  return made;
}

/// For arrays on a GPU, with new outputs and every option at its default.
nb::list call_by_plan(const RecentPlan& planned, const std::vector<ArrayView>& views,
                      nb::handle allocate, void* stream) {
  std::vector<const void*> sources(views.size());
  std::ranges::transform(views, sources.begin(), [](const ArrayView& view) {
    return view.number ? &*view.number : view.data;
  });
  nb::list results;
  std::vector<void*> targets(planned.outputs.size());
  std::ranges::transform(planned.outputs, targets.begin(), [&](const nb::tuple& output) {
    return append_new(results, allocate, output);
  });
  nb::list temporaries;
  void* const workspace =
      planned.workspace.empty() ? nullptr : append_new(temporaries, allocate, planned.workspace);
  {
    const Unlocked interpreter;
    planned.plan.run(sources, targets, workspace, stream);
  }
  deliver_messages();
  return results;
}

}  // namespace

nb::object call(const Reduction& reduction, RecentPlans& recent, nb::handle arguments,
                nb::handle outputs, nb::handle allocate, uintptr_t stream, Backend backend, int gpu,
                const Ranges* ranges, const PairList* pairs, nb::handle spare_axes) {
  std::vector<Array> alive;
  std::optional<std::vector<ArrayView>> readable = views_of(reduction, arguments, alive);
  if (!readable) return nb::none();
  std::vector<ArrayView>& views = *readable;
  drop_axes(views, spare_axes);
  const bool has_options =
      backend == Backend::Cpu || gpu >= 0 || ranges != nullptr || pairs != nullptr;
  if (!has_options && outputs.is_none() && std::ranges::any_of(views, is_on_a_gpu)) {
    return call_by_plan(*plan_for(reduction, recent, views), views, allocate,
                        std::bit_cast<void*>(stream));
  }

  CallOptions options{.stream = std::bit_cast<void*>(stream), .backend = backend};
  if (gpu >= 0) options.gpu = gpu;
  if (ranges != nullptr) options.ranges = *ranges;
  if (pairs != nullptr) options.pairs = *pairs;

  nb::list results;
  std::vector<OutputView> targets;
  if (outputs.is_none()) {
    for (ArrayType& type : reduction.outputs(views, options)) {
      void* const data = append_new(results, allocate, request(type.shape, type.dtype));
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
      interpreter.locked([&] { data = append_new(temporaries, allocate, request_bytes(bytes)); });
      return data;
    };
    options.poll = [&] {
      interpreter.locked([] {
        if (PyErr_CheckSignals() != 0) throw nb::python_error();
      });
    };
    if (PyObject* const callback = progress_callback) {
      options.progress = [&interpreter, callback](double done) {
        interpreter.locked([&] { nb::handle{callback}(done); });
      };
    }
    reduction.call(views, targets, options);
  }
  deliver_messages();
  return results;
}

nb::object exchange_progress_callback(nb::handle callback) {
  PyObject* const previous =
      std::exchange(progress_callback, callback.is_none() ? nullptr : callback.inc_ref().ptr());
  return previous == nullptr ? nb::none() : nb::steal(previous);
}

void check(const Reduction& reduction, nb::handle arguments, const PairList* pairs) {
  CallOptions options;
  if (pairs != nullptr) options.pairs = *pairs;
  reduction.outputs(views_without_data(reduction, arguments), options);
}

}  // namespace kernfold::python
