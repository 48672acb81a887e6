#include "runtime/call_shape.hpp"

#include <algorithm>

#include "base/fork_safety.hpp"
#include "base/format.hpp"
#include "runtime/sparsity/sparsity.hpp"

namespace kernfold::runtime {
namespace {

using formulas::Category;

using formulas::Layout;
using formulas::Slot;

[[noreturn]] void fail(const std::string& name, const std::string& expected,
                       const std::string& got) {
  throw ArgumentError(text("argument '{}': expected {}, got {}", name, expected, got));
}

void require_countable(const Shape& shape, const std::string& what) {
  // Leaves room to count bytes, and the parts of a split.
  constexpr double most_elements = 0x1p48;
  double elements = 1;
  for (const int64_t size : shape) elements *= static_cast<double>(std::max<int64_t>(size, 1));
  if (elements > most_elements) {
    throw ArgumentError(
        text("{} of shape {} is past the limit of 2^48 elements", what, shape_text(shape)));
  }
}

void require_well_formed(const Slot& slot, const ArrayView& view) {
  if (std::ranges::any_of(view.shape, [](int64_t size) { return size < 0; })) {
    fail(slot.name, "sizes of at least 0", "shape " + shape_text(view.shape));
  }
  require_countable(view.shape, "an argument");
  if (!view.numbers.empty() && view.shape != Shape{std::ssize(view.numbers)})
    fail(slot.name, text("the shape of its {} numbers", view.numbers.size()),
         shape_text(view.shape));
  if (!view.strides.empty() && view.strides.size() != view.shape.size()) {
    fail(slot.name, text("{} strides", view.shape.size()), text("{}", view.strides.size()));
  }
  const auto elements = static_cast<size_t>(ArrayType{view.shape}.elements());
  if (view.elements && view.strides.empty() && *view.elements != elements) {
    fail(slot.name, text("{} elements for shape {}", elements, shape_text(view.shape)),
         text("{}", *view.elements));
  }
}

/// The axes between the batch axes and the components.
size_t row_axes(const Slot& slot, Layout layout) {
  return slot.category == Category::Pair && layout == Layout::Dense ? 2 : 1;
}

std::string expected_shape(const Slot& slot, Layout layout) {
  const std::array<std::string_view, 4> rows{"M, ", "N, ", "",
                                             layout == Layout::Dense ? "M, N, " : "pairs, "};
  return text("shape (batch..., {}{})", rows[static_cast<size_t>(slot.category)], slot.dim);
}

}  // namespace

std::string device_name(Device device) {
  return device.kind == Device::Kind::Cpu ? "cpu" : text("cuda:{}", device.index);
}

std::string shape_text(const Shape& shape) {
  return text("({}{})", join(shape), shape.size() == 1 ? "," : "");
}

Shape strides_of(const ArrayView& view) {
  if (!view.strides.empty()) return view.strides;
  Shape strides(view.shape.size(), 1);
  for (size_t axis = strides.size(); axis-- > 1;)
    strides[axis - 1] = strides[axis] * view.shape[axis];
  return strides;
}

Geometry Geometry::packed(const Shape& outer, int64_t rows, int64_t dim) {
  Geometry geometry{std::vector<Axis>(outer.size()), {rows, rows == 1 ? 0 : dim}};
  int64_t stride = rows * dim;
  for (size_t axis = outer.size(); axis-- > 0; stride *= outer[axis]) {
    geometry.outer[axis] = {outer[axis], outer[axis] == 1 ? 0 : stride};
  }
  return geometry;
}

Shape Geometry::outer_sizes() const {
  Shape sizes(outer.size());
  std::ranges::transform(outer, sizes.begin(), &Axis::size);
  return sizes;
}

CallShape::CallShape(const Computation& computation, const std::vector<ArrayView>& arguments,
                     const CallOptions& options)
    : computation_(computation), layout_(computation.pipeline().layout) {
  const formulas::Pipeline& pipeline = computation.pipeline();
  if (arguments.size() != pipeline.inputs.size()) {
    std::vector<std::string> names(pipeline.inputs.size());
    for (size_t k = 0; k < names.size(); ++k) names[k] = computation.input(k).name;
    throw ArgumentError(
        text("expected {} arguments ({}), got {}", names.size(), join(names), arguments.size()));
  }
  find_dtype_and_device(arguments, options);

  size_t batch_rank = 0;
  for (size_t k = 0; k < arguments.size(); ++k) {
    const size_t trailing = 1 + row_axes(computation.input(k), layout_);
    batch_rank = std::max(batch_rank, std::max(arguments[k].shape.size(), trailing) - trailing);
  }
  batch_.resize(batch_rank);
  inputs.reserve(arguments.size());
  for (size_t k = 0; k < arguments.size(); ++k) {
    if (k == pipeline.root_arguments && layout_ != Layout::Listed) {
      // An index that no argument has takes one value, whatever an upstream gradient claims.
      const std::string& result_name = once([] { return std::string("out"); });
      for (Extent& extent : extents_)
        extent.set_by = extent.set_by != nullptr ? extent.set_by : &result_name;
    }
    inputs.push_back(add_argument(computation.input(k), arguments[k]));
  }
  apply_sparsity(options);

  for (const Extent& extent : batch_) outer.push_back(extent.size);
  if (layout_ == Layout::Dense) outer.push_back(extents_[0].size);
  result_outer = outer;
  if (pipeline.merges_parts) result_outer.at(0) = 1;
  for (const Category kept : {Category::I, Category::J}) {
    Shape all = outer;
    all.push_back(rows(kept));
    require_countable(all, "a broadcast batch");
  }
  if (pipeline.tally != formulas::ReductionKind::Tally::None && columns(pipeline.kept) > INT32_MAX)
    throw ArgumentError("a row's counts are limited to 2^31 pairs; split the reduced axis");
  for (const formulas::Output& output : pipeline.outputs) add_output(output, arguments);
}

void CallShape::find_dtype_and_device(const std::vector<ArrayView>& arguments,
                                      const CallOptions& options) {
  const std::string* first = nullptr;
  const std::string* first_real = nullptr;
  dtype = options.default_dtype;
  if (!is_floating(dtype)) throw ArgumentError("default_dtype must be a floating-point type");
  for (size_t k = 0; k < arguments.size(); ++k) {
    const ArrayView& view = arguments[k];
    const Slot& slot = computation_.input(k);
    if (first_real == nullptr && !view.is_numbers() && is_floating(view.dtype)) {
      first_real = &slot.name;
      dtype = view.dtype;
    }
    require_element(slot, view, first_real);
    if (view.is_numbers()) continue;
    if (first == nullptr) {
      first = &slot.name;
      device = view.device;
    }
    if (view.device != device) {
      fail(slot.name, text("an array on {}, like '{}'", device_name(device), *first),
           text("one on {}; move it", device_name(view.device)));
    }
  }
  if (const auto accumulator = computation_.recipe().accumulator;
      accumulator && size_of(*accumulator) < size_of(dtype)) {
    throw ArgumentError(
        text("the accumulator (dtype_acc) is {}, narrower than the arguments' {}; leave it unset",
             name_of(*accumulator), name_of(dtype)));
  }
  if (device.kind != Device::Kind::Cuda) return;
  if (options.backend == Backend::Cpu)
    fail(*first, "a host array for the CPU backend", "one on " + device_name(device));
  if (options.gpu && *options.gpu != device.index) {
    fail(*first, text("an array on the chosen device, cuda:{}", *options.gpu),
         "one on " + device_name(device));
  }
}

void CallShape::require_element(const Slot& slot, const ArrayView& view,
                                const std::string* first_real) const {
  const auto got = [&] { return text("{}; convert it", name_of(view.dtype)); };
  if (slot.kind != formulas::Kind::Real && slot.use != formulas::Use::SavedIndex) {
    if (view.is_numbers() && !view.integer)
      fail(slot.name, "one integer, or an array of them", "real numbers");
    if (is_floating(view.dtype)) fail(slot.name, "integers or booleans", got());
    return;
  }
  const DType wanted = dtype_of_element(slot.element, dtype);
  if (view.is_numbers() || view.dtype == wanted) return;
  if (first_real == nullptr) fail(slot.name, "float32, float64, float16 or bfloat16", got());
  fail(slot.name, text("{}, like '{}'", name_of(wanted), *first_real), got());
}

void CallShape::agree_on_rows(Category category, int64_t size, const std::string& name) {
  // A diagonal has one length, which the category Pair holds.
  Extent& extent =
      extents_[static_cast<size_t>(layout_ == Layout::Diagonal ? Category::Pair : category)];
  if (extent.set_by == nullptr) extent = {size, &name};
  if (extent.size != size)
    fail(name, text("{} rows, like '{}'", extent.size, *extent.set_by), text("{}", size));
}

Geometry CallShape::add_argument(const Slot& slot, const ArrayView& view) {
  require_well_formed(slot, view);
  const bool is_parameter = slot.category == Category::Parameter;
  const auto wrong_shape = [&] {
    fail(slot.name, expected_shape(slot, layout_),
         view.number         ? "a number"
         : view.is_numbers() ? text("{} numbers", view.numbers.size())
                             : "shape " + shape_text(view.shape));
  };
  const Shape strides = strides_of(view);
  size_t left = view.shape.size();
  const auto take = [&] {
    --left;
    return Axis{view.shape[left], view.shape[left] == 1 ? 0 : strides[left]};
  };
  if (!is_parameter && left < 1 + row_axes(slot, layout_)) wrong_shape();
  const Axis components = left > 0 ? take() : Axis{};
  if (components.size != slot.dim) wrong_shape();

  Geometry geometry{std::vector<Axis>(batch_.size()), {}, components.stride};
  if (!is_floating(view.dtype)) geometry.integer = view.dtype;
  Axis along_i;
  if (is_parameter) {
    if (left > batch_.size() && take().size != 1) {
      fail(slot.name,
           text("{} with at most the {} batch axes of the i and j arguments",
                expected_shape(slot, layout_), batch_.size()),
           "shape " + shape_text(view.shape));
    }
  } else if (layout_ != Layout::Dense) {
    geometry.rows = take();
    agree_on_rows(slot.category, geometry.rows.size, slot.name);
  } else {
    if (slot.category != Category::I)
      agree_on_rows(Category::J, (geometry.rows = take()).size, slot.name);
    if (slot.category != Category::J)
      agree_on_rows(Category::I, (along_i = take()).size, slot.name);
  }
  const size_t first_given = batch_.size() - left;
  for (size_t axis = batch_.size(); axis-- > first_given;) {
    const int64_t size = (geometry.outer[axis] = take()).size;
    if (size == 1) continue;
    if (batch_[axis].set_by == nullptr) batch_[axis] = {size, &slot.name};
    if (batch_[axis].size != size) {
      fail(slot.name,
           text("size 1 or {}, like '{}', on batch axis {}", batch_[axis].size,
                *batch_[axis].set_by, axis),
           text("{} in shape {}", size, shape_text(view.shape)));
    }
  }
  if (layout_ == Layout::Dense) geometry.outer.push_back(along_i);
  return geometry;
}

void CallShape::apply_sparsity(const CallOptions& options) {
  const std::string& reduction = computation_.recipe().definition.reduction;
  if (options.ranges && layout_ != Layout::Reduced) {
    throw ArgumentError(
        text("{} reduces nothing, so it takes no ranges; Pairs evaluates chosen pairs", reduction));
  }
  if (options.pairs.has_value() != (layout_ == Layout::Listed)) {
    throw ArgumentError(text("the reduction {} {} list of pairs", reduction,
                             options.pairs ? "takes no" : "needs a"));
  }
  const Sparsity* const sparsity = Sparsity::of(options);
  if (sparsity != nullptr && sparsity->on_gpu && device != Device::cuda(sparsity->on_gpu->gpu)) {
    throw ArgumentError(text("the {} are on cuda:{}, but the arrays are on {}; move them",
                             options.ranges ? "ranges" : "pairs", sparsity->on_gpu->gpu,
                             device_name(device)));
  }
  if (sparsity == nullptr || !options.pairs) return;
  const std::string& list_name = once([] { return std::string("pairs"); });
  agree_on_rows(Category::Pair, sparsity->count_pairs(), list_name);
  if (!sparsity->on_gpu) return require_inside(*sparsity->memo->pairs.find());
  require_as_many_j_as_i(sparsity->on_gpu->lengths[0], sparsity->on_gpu->lengths[1]);
  if (sparsity->count_pairs() > 0 && std::ranges::count(ends_of_indices(), 0) > 0)
    throw ArgumentError("pairs: an argument has no rows, so there can be no pair");
}

std::array<int64_t, 2> CallShape::ends_of_indices() const {
  const auto end = [](const Extent& extent) {
    return extent.set_by != nullptr ? extent.size : INT64_MAX;
  };
  return {end(extents_[0]), end(extents_[1])};
}

Geometry CallShape::geometry_of_positions(Category index) const {
  Geometry geometry{std::vector<Axis>(outer.size()), {rows(index), 1}};
  if (layout_ == Layout::Dense && index == Category::I) {
    geometry.rows = {};
    geometry.outer.back() = {outer.back(), 1};
  }
  return geometry;
}

void CallShape::require_inside(const CheckedPairs& pairs) const {
  for (const Category index : {Category::I, Category::J}) {
    const Extent& extent = extents_[static_cast<size_t>(index)];
    if (extent.set_by != nullptr) pairs.require_below(index, extent.size, *extent.set_by);
  }
}

int64_t CallShape::rows(Category kept) const {
  const Category index = layout_ == Layout::Reduced ? kept
                         : layout_ == Layout::Dense ? Category::J
                                                    : Category::Pair;
  return extents_[static_cast<size_t>(index)].size;
}

int64_t CallShape::columns(Category kept) const {
  return layout_ == Layout::Reduced ? rows(opposite(kept)) : 1;
}

void CallShape::add_output(const formulas::Output& output,
                           const std::vector<ArrayView>& arguments) {
  Shape shape = result_outer;
  if (output.shaped_like) {
    const Geometry& like = inputs[*output.shaped_like];
    const bool per_pair = layout_ == Layout::Listed && output.slot.category == Category::Pair;
    const int64_t row_count = per_pair ? rows(output.kept) : like.rows.size;
    shape = arguments[*output.shaped_like].shape;
    if (per_pair) shape[shape.size() - 2] = row_count;
    output_geometries.push_back(Geometry::packed(like.outer_sizes(), row_count, 1));
  } else {
    const int64_t row_count = output.slot.category == Category::Parameter ? 1 : rows(output.kept);
    shape.push_back(row_count);
    shape.insert(shape.end(), output.trailing_shape.begin(), output.trailing_shape.end());
    output_geometries.push_back(Geometry::packed(result_outer, row_count, 1));
  }
  require_countable(shape, "an output");
  outputs.push_back({std::move(shape), dtype_of_element(output.slot.element, dtype), device});
}

}  // namespace kernfold::runtime
