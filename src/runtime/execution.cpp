#include "runtime/execution.hpp"

#include <algorithm>
#include <cmath>

#include "base/arithmetic.hpp"
#include "base/format.hpp"
#include "runtime/checked_sparsity.hpp"
#include "runtime/streaming/streamed_launch.hpp"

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
    problem.inputs[k] = {arrays[k]->rows.stride, arrays[k]->component_stride};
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

std::shared_ptr<const plan::Blocks> blocks_for(const formulas::Pipeline& pipeline,
                                               const formulas::Stage& stage, const CallShape& shape,
                                               const CallOptions& options) {
  if (!options.ranges) return nullptr;
  const CheckedRanges& ranges = CheckedRanges::of(*options.ranges);
  const auto half = [&](formulas::Category kept, bool distinct) {
    return ranges.blocks(kept, distinct, shape.rows(kept), shape.columns(kept));
  };
  std::shared_ptr<const plan::Blocks> blocks = half(stage.kept, stage.distinct_pairs);
  if (stage.kept != pipeline.kept) {
    half(pipeline.kept, false);
    ranges.require_same_mask();
  }
  return blocks;
}

Execution::Execution(Reduction reduction, const CallShape& shape, const CallOptions& options,
                     const std::vector<ArrayView>& arguments, std::optional<streaming::Route> route)
    : reduction_(std::move(reduction)),
      route_(route),
      pairs_(options.pairs),
      outputs_(shape.outputs) {
  const formulas::Pipeline& pipeline = computation().pipeline();
  if (pairs_) pair_lists_ = CheckedPairs::of(*pairs_).lists_on(shape.device);
  places_.resize(pipeline.slots.size());
  std::vector<Geometry> geometries(pipeline.slots.size());
  for (size_t k = 0; k < pipeline.inputs.size(); ++k) {
    places_[pipeline.inputs[k]] = {
        arguments[k].number ? Place::Kind::Number : Place::Kind::Argument, static_cast<int64_t>(k)};
    geometries[pipeline.inputs[k]] = shape.inputs[k];
    alignments_.push_back(
        std::ranges::count(arguments[k].shape, 0) > 0 ? 0 : size_of(arguments[k].dtype));
  }
  const auto place_of_output = [&](size_t k) {
    return Place{Place::Kind::Output, static_cast<int64_t>(k),
                 pipeline.outputs[k].slot.element == formulas::Element::Computed};
  };
  std::vector<size_t> collected;
  for (size_t k = 0; k < pipeline.outputs.size(); ++k) {
    const Geometry& geometry = shape.output_geometries[k];
    if (computation().is_written_directly(k) &&
        geometry.rows.size == shape.rows(pipeline.outputs[k].kept) &&
        std::ranges::equal(geometry.outer, shape.result_outer, {}, &Axis::size)) {
      places_[pipeline.outputs[k].parts.front()] = place_of_output(k);
    } else {
      collected.push_back(k);
    }
  }

  const int64_t batches = ArrayType{shape.outer}.elements();
  for (size_t number = 0; number < pipeline.stages.size(); ++number) {
    const formulas::Stage& stage = pipeline.stages[number];
    const Kernel& kernel = computation().stage_kernel(number, shape.dtype);
    const int64_t rows = shape.rows(stage.kept);
    for (const int id : kernel.output_slots) {
      if (places_[id].kind != Place::Kind::Unset) continue;
      const formulas::Slot& slot = pipeline.slots[id];
      places_[id] = {Place::Kind::Workspace, results_bytes_};
      geometries[id] = Geometry::packed(shape.outer, rows, slot.dim);
      const auto element_bytes =
          static_cast<int64_t>(size_of(dtype_of_element(slot.element, shape.dtype)));
      if (static_cast<double>(batches * rows) * static_cast<double>(slot.dim) > 0x1p48) {
        throw ArgumentError(
            "the gradients of the broadcast batch are past the limit of 2^48 elements; split the "
            "batch");
      }
      results_bytes_ += round_up(batches * rows * slot.dim * element_bytes, 256);
    }
    add_step(
        kernel,
        {.rows = rows,
         .columns = shape.columns(stage.kept),
         .blocks = blocks_for(pipeline, stage, shape, options),
         .contracts_directly = needs_portable_rounding(computation(), shape.is_copied || route_)},
        shape, geometries, Geometry::packed(shape.result_outer, rows, 1), std::nullopt, number);
  }
  for (const size_t k : collected) {
    add_step(computation().collecting_kernel(k, shape.dtype),
             {.rows = shape.rows(pipeline.outputs[k].kept), .columns = 1}, shape, geometries,
             shape.output_geometries[k], place_of_output(k), std::nullopt);
  }
}

void Execution::add_step(const Kernel& kernel, plan::Problem problem, const CallShape& shape,
                         const std::vector<Geometry>& geometries, const Geometry& destination,
                         std::optional<Place> collects_into, std::optional<size_t> stage) {
  const Geometry places = number_folds(shape.outer, destination, problem);
  if (problem.elements == 0) return;
  std::vector<const Geometry*> arrays;
  arrays.reserve(kernel.input_slots.size() + 1);
  for (const int slot : kernel.input_slots) arrays.push_back(&geometries[slot]);
  arrays.push_back(&places);
  set_strides(shape.outer, arrays, problem);
  problem.destination = problem.inputs.back();
  problem.inputs.pop_back();
  const double work = problem.pairs() * kernel.program().pair_cost;
  work_ += work;
  std::unique_ptr<plan::Launch> launch =
      route_ && stage
          ? streaming::prepare(computation(), *stage, shape.dtype, std::move(problem), *route_)
          : kernel.prepare(std::move(problem), shape.device);
  steps_.push_back({&kernel, std::move(launch), collects_into, work});
  scratch_bytes_ = std::max(scratch_bytes_, steps_.back().launch->workspace_bytes());
}

void Execution::run(std::span<const void* const> arguments, std::span<void* const> outputs,
                    void* workspace, void* stream, const std::function<void()>& poll,
                    const std::function<void(double)>& progress) const {
  auto* const memory = static_cast<std::byte*>(workspace);
  const auto source = [&](const Place& place) -> plan::InputData {
    if (place.kind == Place::Kind::Number)
      return {nullptr, *static_cast<const double*>(arguments[place.at])};
    return {place.kind == Place::Kind::Argument ? arguments[place.at] : memory + place.at};
  };
  const auto target = [&](const Place& place) -> plan::OutputData {
    return {place.kind == Place::Kind::Output ? outputs[place.at] : memory + place.at,
            place.computed};
  };
  std::array<plan::InputData, most_operands> sources;
  std::array<plan::OutputData, most_operands> targets;
  double work_done = 0;
  double reported = 0;
  for (const Step& step : steps_) {
    std::atomic<double> share_done = 0;
    const auto report = [&] {
      if (poll) poll();
      if (!progress) return;
      // Threads note their tasks out of order, and 1 is kept for the end of the call.
      const double done = (work_done + share_done * step.work) / std::max(work_, 1.0);
      progress(reported = std::clamp(done, reported, std::nextafter(1.0, 0.0)));
    };
    const std::function<void()> poll_and_report = std::cref(report);  // held without allocating
    const std::vector<int>& read = step.kernel->input_slots;
    const std::vector<int>& written = step.kernel->output_slots;
    for (size_t k = 0; k < read.size(); ++k) sources[k] = source(places_[read[k]]);
    for (size_t k = 0; k < written.size(); ++k)
      targets[k] = target(step.collects_into.value_or(places_[written[k]]));
    step.launch->run({{sources.data(), read.size()},
                      {targets.data(), written.size()},
                      pair_lists_,
                      memory + results_bytes_,
                      stream,
                      poll || progress ? &poll_and_report : nullptr,
                      progress ? &share_done : nullptr});
    work_done += step.work;
  }
}

}  // namespace kernfold::runtime
