#include "runtime/planner.hpp"

#include <algorithm>
#include <utility>

#include "base/format.hpp"
#include "runtime/copying.hpp"
#include "runtime/masks.hpp"
#include "runtime/memory.hpp"
#include "runtime/sparsity/sparsity.hpp"
#include "runtime/streaming/streamed_launch.hpp"
#include "runtime/totals.hpp"

namespace kernfold::runtime {
namespace {

/// Gives each row of the problem its place: its element of the output, and which of the rows that
/// fall on that element it is.
Geometry number_folds(const Shape& outer, const Geometry& output, plan::Problem& problem) {
  problem.elements = ArrayType{output.outer_sizes()}.elements() * output.rows.size;
  Geometry places = output;
  const auto fold = [&](Axis& axis, int64_t size) {
    if (axis.size == size) return;
    axis.stride = problem.folds * problem.elements;
    problem.folds *= size;
  };
  fold(places.rows, problem.rows);
  for (size_t axis = outer.size(); axis-- > 0;) fold(places.outer[axis], outer[axis]);
  return places;
}

/// Whether another pass over the same exponents may run on another device, or be cut otherwise.
bool needs_portable_rounding(const Computation& computation, bool is_from_host) {
  const std::vector<Step>& steps = computation.recipe().steps;
  return computation.pipeline().root.family == formulas::Family::Exponential && !steps.empty() &&
         (is_from_host || steps.back().kind == Step::Kind::ChunkStage);
}

/// Drops axes of size 1, and merges neighbours that every array steps through as one.
void set_strides(const Shape& outer, const std::vector<const Geometry*>& arrays,
                 plan::Problem& problem) {
  problem.inputs.resize(arrays.size());
  for (size_t k = 0; k < arrays.size(); ++k)
    problem.inputs[k] = {
        arrays[k]->rows.stride, arrays[k]->component_stride, {}, arrays[k]->integer};
  for (size_t axis = outer.size(); axis-- > 0;) {
    if (outer[axis] == 1) continue;
    const int last = problem.batch_rank - 1;
    bool continues = last >= 0;
    for (size_t k = 0; continues && k < arrays.size(); ++k) {
      continues =
          arrays[k]->outer[axis].stride == problem.inputs[k].batch[last] * problem.batch[last];
    }
    if (continues) {
      problem.batch[last] *= outer[axis];
      continue;
    }
    if (problem.batch_rank == plan::most_batch_axes) {
      throw ArgumentError(
          text("the batch shape {} is past the limit of {} separately strided or broadcast axes; "
               "expand the arguments and make them contiguous",
               shape_text(outer), plan::most_batch_axes));
    }
    problem.batch[problem.batch_rank++] = outer[axis];
    for (size_t k = 0; k < arrays.size(); ++k)
      problem.inputs[k].batch[last + 1] = arrays[k]->outer[axis].stride;
  }
}

}  // namespace

plan::Problem problem_of(const Call& call, const CallShape& shape, const formulas::Stage& stage) {
  plan::Problem problem{.rows = shape.rows(stage.kept), .columns = shape.columns(stage.kept)};
  if (const Sparsity* const sparsity = Sparsity::of(call.options))
    sparsity->restrict(problem, call.computation().pipeline(), stage, shape, call.options.stream);
  return problem;
}

void Planner::plan() {
  for (const int slot : pipeline_.positions) {
    places_[slot] = {Place::Kind::Position};
    geometries_[slot] = shape_.geometry_of_positions(pipeline_.slots[slot].category);
  }
  for (size_t k = 0; k < pipeline_.inputs.size(); ++k) place_argument(k);
  std::vector<Place> results;
  std::vector<size_t> collected;
  for (size_t k = 0; k < pipeline_.outputs.size(); ++k) {
    results.push_back(place_of_output(k));
    if (is_written_directly(k)) {
      places_[pipeline_.outputs[k].parts.front()] = results.back();
    } else {
      collected.push_back(k);
      if (is_totalled(k)) {
        place_totals(k);
      } else if (needs_slabs(k)) {
        start_running_total(k);
      }
    }
  }
  for (size_t stage = 0; stage < pipeline_.stages.size(); ++stage) {
    if (goes_two_ways(stage)) {
      add_two_stages(stage++);
    } else {
      add_stage(stage);
    }
  }
  for (const size_t k : collected) collect(k, results[k]);
  for (size_t k = 0; k < results.size() && route_.kind == Route::Kind::Copied; ++k) {
    add_download(results[k].buffer, bytes_of(shape_.outputs[k]), route_.device.index, k == 0,
                 steps_);
    end_pass({}, {{Place::Kind::Output, static_cast<int64_t>(k)}});
  }
  steps_.lay_out();
}

void Planner::place_argument(size_t position) {
  const ArrayView& view = call_.arguments[position];
  const int slot = pipeline_.inputs[position];
  const Geometry& geometry = geometries_[slot] = shape_.inputs[position];
  places_[slot] = {view.is_numbers() ? Place::Kind::Numbers : Place::Kind::Argument,
                   static_cast<int64_t>(position)};
  if (route_.kind != Route::Kind::Copied || view.is_numbers()) return;
  const Uploaded copy = add_upload(view, route_.device.index, steps_);
  end_pass({places_[slot]}, {});
  places_[slot] = {Place::Kind::Workspace, copy.offset, copy.buffer};
  if (is_sent_packed(view)) {
    geometries_[slot] =
        Geometry::packed(geometry.outer_sizes(), geometry.rows.size, pipeline_.slots[slot].dim);
    geometries_[slot].integer = geometry.integer;
  }
}

Planner::Place Planner::place_of_output(size_t position) {
  const bool computed = pipeline_.outputs[position].slot.element == formulas::Element::Computed;
  if (route_.kind != Route::Kind::Copied)
    return {Place::Kind::Output, static_cast<int64_t>(position), {}, computed};
  const auto bytes = static_cast<int64_t>(bytes_of(shape_.outputs[position]));
  return {Place::Kind::Workspace, 0, steps_.allocate(bytes), computed};
}

bool Planner::is_written_directly(size_t output) const {
  const Geometry& geometry = shape_.output_geometries[output];
  return computation_.is_written_directly(output) &&
         geometry.rows.size == shape_.rows(pipeline_.outputs[output].kept) &&
         std::ranges::equal(geometry.outer, shape_.result_outer, {}, &Axis::size);
}

bool Planner::is_totalled(size_t output) const {
  return computation_.is_totalled(output) && route_.kind != Route::Kind::Streamed &&
         ArrayType{shape_.outer}.elements() * shape_.rows(pipeline_.outputs[output].kept) > 0;
}

Shape Planner::outer_of_totals(size_t output) const {
  Shape outer = shape_.outer;
  const std::vector<Axis>& own = shape_.output_geometries[output].outer;
  for (size_t axis = outer.size(); axis > 0 && own[axis - 1].size == 1; --axis) outer[axis - 1] = 1;
  return outer;
}

ir::Type Planner::type_of(const formulas::Output& output) const {
  return output.slot.element == formulas::Element::Index ? ir::Type::Int64
                                                         : ir::Numerics{shape_.dtype}.real();
}

plan::Planning Planner::planning() const {
  return planning_for(execution_.device(), steps_, call_.options.poll);
}

void Planner::place_totals(size_t position) {
  const formulas::Output& output = pipeline_.outputs[position];
  const int64_t totals = ArrayType{outer_of_totals(position)}.elements();
  const int64_t rows = ArrayType{shape_.outer}.elements() * shape_.rows(output.kept);
  for (const int part : output.parts) {
    places_[part] = {.kind = Place::Kind::Workspace,
                     .buffer = add_totals(type_of(output), totals * output.slot.dim, planning()),
                     .rows_per_total = rows / totals};
  }
}

void Planner::collect(size_t position, const Place& result) {
  if (running_totals_.contains(position)) return write_running_total(position, result);
  const formulas::Output& output = pipeline_.outputs[position];
  Shape outer = shape_.outer;
  int64_t rows = shape_.rows(output.kept);
  if (is_totalled(position)) {
    outer = outer_of_totals(position);
    rows = 1;
    const int64_t count = ArrayType{outer}.elements() * output.slot.dim;
    for (const int part : output.parts) {
      places_[part] = {Place::Kind::Workspace, 0,
                       add_reading(places_[part].buffer, type_of(output), count, planning())};
      geometries_[part] = Geometry::packed(outer, 1, output.slot.dim);
    }
  }
  const Kernel& kernel = computation_.collecting_kernel(position, shape_.dtype);
  add_kernel(kernel, inputs_of(kernel), outer, {.rows = rows, .columns = 1},
             shape_.output_geometries[position], {result}, std::nullopt);
}

void Planner::apply_mask(size_t stage, plan::Problem& problem) {
  const plan::Mask mask =
      mask_of(call_, computation_.stage_kernel(stage, shape_.dtype), problem, route_);
  if (mask.blocks) (mask.yields_to_sorting ? problem.mask : problem.blocks) = mask.blocks;
  if (!mask.is_guarded) return;
  const plan::Buffer flag = steps_.allocate(8);
  const Kernel& kernel = computation_.guarding_kernel(stage, shape_.dtype);
  add_kernel(kernel, inputs_of(kernel), shape_.outer, {.rows = problem.columns, .columns = 1},
             Geometry::packed(Shape(shape_.outer.size(), 1), 1, 1),
             {{Place::Kind::Workspace, 0, flag}}, std::nullopt);
  problem.lifts_mask = flag;
}

int64_t Planner::bytes_of_result(const formulas::Slot& slot, int64_t rows) const {
  const int64_t all_rows = ArrayType{shape_.outer}.elements() * rows;
  if (static_cast<double>(all_rows) * static_cast<double>(slot.dim) > 0x1p48) {
    throw ArgumentError(
        "the gradients of the broadcast batch are past the limit of 2^48 elements; split the "
        "batch");
  }
  return all_rows * slot.dim * bytes_of_element(slot.element);
}

int64_t Planner::bytes_of_element(formulas::Element element) const {
  return static_cast<int64_t>(size_of(dtype_of_element(element, shape_.dtype)));
}

Planner::Place Planner::allocate(int64_t bytes) {
  return {Place::Kind::Workspace, 0, steps_.allocate(bytes)};
}

Planner::Arrays Planner::inputs_of(const Kernel& kernel) const {
  Arrays inputs;
  for (const int slot : kernel.input_slots) inputs.push_back({places_[slot], geometries_[slot]});
  return inputs;
}

void Planner::place_result(int id, int64_t rows) {
  const formulas::Slot& slot = pipeline_.slots[id];
  places_[id] = allocate(bytes_of_result(slot, rows));
  geometries_[id] = Geometry::packed(shape_.outer, rows, slot.dim);
}

bool Planner::is_added_over_batch(const Kernel& kernel) const {
  for (size_t k = 0; k < pipeline_.outputs.size(); ++k) {
    const std::vector<int>& parts = pipeline_.outputs[k].parts;
    if (std::ranges::find_first_of(parts, kernel.output_slots) != parts.end() &&
        shape_.output_geometries[k].outer_sizes() != shape_.outer)
      return true;
  }
  return false;
}

void Planner::add_stage(size_t number, std::shared_ptr<plan::Deferral> deferral) {
  const Kernel& kernel = computation_.stage_kernel(number, shape_.dtype);
  plan::Problem problem = problem_of(call_, shape_, pipeline_.stages[number]);
  problem.contracts_directly =
      needs_portable_rounding(computation_, route_.kind != Route::Kind::InPlace);
  problem.is_added_over_batch = is_added_over_batch(kernel);
  apply_mask(number, problem);
  if (takes_slabs(number)) return add_slabs(number, problem);
  if (!problem.blocks && !problem.mask) problem.deferral = std::move(deferral);
  std::vector<Place> writes;
  for (const int slot : kernel.output_slots) {
    if (places_[slot].kind == Place::Kind::Unset) place_result(slot, problem.rows);
    writes.push_back(places_[slot]);
  }
  const Geometry destination = Geometry::packed(shape_.result_outer, problem.rows, 1);
  add_kernel(kernel, inputs_of(kernel), shape_.outer, std::move(problem), destination,
             std::move(writes), number);
}

std::vector<Planner::Place> Planner::bind(const Arrays& inputs, const Shape& outer,
                                          const Geometry& destination, plan::Problem& problem) {
  const Geometry folded = number_folds(outer, destination, problem);
  if (problem.elements == 0) return {};
  std::vector<Place> reads;
  std::vector<const Geometry*> arrays;
  for (const auto& [place, geometry] : inputs) {
    if (place.kind == Place::Kind::Numbers) problem.numbers.push_back(reads.size());
    reads.push_back(place);
    arrays.push_back(&geometry);
  }
  arrays.push_back(&folded);
  set_strides(outer, arrays, problem);
  problem.destination = problem.inputs.back();
  problem.inputs.pop_back();
  return reads;
}

void Planner::add_kernel(const Kernel& kernel, const Arrays& inputs, const Shape& outer,
                         plan::Problem problem, const Geometry& destination,
                         std::vector<Place> writes, std::optional<size_t> stage) {
  std::vector<Place> reads = bind(inputs, outer, destination, problem);
  if (problem.elements == 0) return;
  const double work = problem.pairs() * kernel.program().pair_cost;
  if (route_.kind == Route::Kind::Streamed && stage) {
    streaming::add_launch({computation_, *stage, shape_.dtype}, std::move(problem), route_, steps_,
                          call_.options.poll);
  } else {
    kernel.prepare(std::move(problem), execution_.device(), steps_, call_.options.poll);
  }
  end_pass(std::move(reads), std::move(writes), work);
}

void Planner::end_pass(std::vector<Place> reads, std::vector<Place> writes, double work) {
  for (const std::vector<Place>* places : {&reads, &writes}) {
    for (const Place& place : *places) {
      if (place.kind == Place::Kind::Workspace) steps_.extend(place.buffer);
    }
  }
  execution_.passes_.push_back({std::move(reads), std::move(writes), steps_.size(), work});
  execution_.work_ += work;
}

Execution::Execution(const Call& call, const CallShape& shape, const Route& route) : route_(route) {
  Planner(call, shape, *this).plan();
}

}  // namespace kernfold::runtime
