#include <algorithm>

#include "plan/far_field.hpp"
#include "plan/totals.hpp"
#include "runtime/memory.hpp"
#include "runtime/planner.hpp"

namespace kernfold::runtime {
namespace {

using formulas::Element;

// Enough to fill a GPU, and to repay a slab's launches.
constexpr int64_t least_slab_bytes = int64_t{32} << 20;

int64_t bytes_of_arguments(const Call& call) {
  size_t bytes = 0;
  for (const ArrayView& view : call.arguments) bytes += bytes_of(ArrayType{view.shape, view.dtype});
  return static_cast<int64_t>(bytes);
}

}  // namespace

int64_t Planner::rows_of_output(size_t output) const {
  const Geometry& geometry = shape_.output_geometries[output];
  return ArrayType{geometry.outer_sizes()}.elements() * geometry.rows.size;
}

bool Planner::needs_slabs(size_t position) const {
  // A stream numbers its own chunks' positions.
  if (!computation_.is_final_gradient(position) ||
      (route_.kind == Route::Kind::Streamed && !pipeline_.positions.empty()))
    return false;
  const formulas::Output& output = pipeline_.outputs[position];
  const int64_t rows = shape_.rows(output.kept);
  if (rows_of_output(position) >= ArrayType{shape_.outer}.elements() * rows) return false;
  const auto bytes = bytes_of_result(pipeline_.slots[output.parts.front()], rows);
  if (const auto forced = computation_.overrides().slab_bytes) return bytes > *forced;
  return bytes > std::max(least_slab_bytes, bytes_of_arguments(call_));
}

bool Planner::is_slabbed(int slot) const {
  return std::ranges::any_of(running_totals_, [&](const auto& total) {
    return std::ranges::count(pipeline_.outputs[total.first].parts, slot) > 0;
  });
}

bool Planner::takes_slabs(size_t stage) const {
  return std::ranges::any_of(computation_.stage_kernel(stage, shape_.dtype).output_slots,
                             [&](int slot) { return is_slabbed(slot); });
}

void Planner::start_running_total(size_t output) {
  const int64_t rows = rows_of_output(output);
  const int64_t dim = pipeline_.outputs[output].slot.dim;
  const int64_t bytes = rows * dim * bytes_of_element(Element::Computed);
  RunningTotal total{allocate(2 * bytes)};
  total.lost = total.sums;
  total.lost.at = bytes;
  // A sum over an empty axis gives the zeros.
  add_kernel(computation_.summing_kernel(output, shape_.dtype),
             {{total.sums, Geometry::packed({0}, 2 * rows, dim)}}, {0},
             {.rows = 2 * rows, .columns = 1}, Geometry::packed({1}, 2 * rows, 1), {total.sums},
             std::nullopt);
  running_totals_[output] = total;
}

bool Planner::may_cut_rows(size_t stage, const plan::Problem& problem) const {
  // Lists of pairs and saved indices refer to the whole of the rows.
  if (call_.options.pairs || problem.lifts_mask || pipeline_.stages[stage].kept != pipeline_.kept)
    return false;
  // So does the error of a far field.
  const Kernel& kernel = computation_.stage_kernel(stage, shape_.dtype);
  return !plan::far::fits(problem) || !plan::far::code_for(kernel.lowered(), ir::Summing::InGroups);
}

void Planner::store_positions() {
  for (const int slot : pipeline_.positions) {
    if (places_[slot].kind != Place::Kind::Position) continue;
    const Geometry& geometry = geometries_[slot];
    const int64_t count =
        std::max(geometry.rows.size, ArrayType{geometry.outer_sizes()}.elements());
    const Place stored = allocate(count * bytes_of_element(Element::Index));
    const Geometry list = Geometry::packed({}, count, 1);
    add_kernel(computation_.numbering_kernel(shape_.dtype), {{places_[slot], list}}, {},
               {.rows = count, .columns = 1}, list, {stored}, std::nullopt);
    places_[slot] = stored;
  }
}

void Planner::add_slabs(size_t stage, const plan::Problem& problem) {
  const Kernel& kernel = computation_.stage_kernel(stage, shape_.dtype);
  int64_t all_bytes = 0;
  for (const int slot : kernel.output_slots) {
    if (is_slabbed(slot)) {
      all_bytes += bytes_of_result(pipeline_.slots[slot], problem.rows);
    } else if (places_[slot].kind == Place::Kind::Unset) {
      place_result(slot, problem.rows);
    }
  }
  // Each slab has steps of its own.
  constexpr int64_t most_slabs = 4096;
  const int64_t slab_bytes = computation_.overrides().slab_bytes.value_or(
      std::max({least_slab_bytes, bytes_of_arguments(call_) / 2, all_bytes / most_slabs}));
  const int64_t row_bytes = all_bytes / (ArrayType{shape_.outer}.elements() * problem.rows);
  const std::vector<Slab> slabs = cut_into_slabs(shape_.outer, problem.rows, slab_bytes / row_bytes,
                                                 may_cut_rows(stage, problem));
  if (pipeline_.layout == formulas::Layout::Dense || slabs.front().rows() < problem.rows)
    store_positions();

  for (const Slab& slab : slabs) {
    std::vector<Place> writes;
    for (const int slot : kernel.output_slots) {
      const int64_t bytes = ArrayType{slab.sizes}.elements() * pipeline_.slots[slot].dim *
                            bytes_of_element(Element::Computed);
      writes.push_back(is_slabbed(slot) ? allocate(bytes)
                                        : place_in_result(slot, problem.rows, slab));
    }
    steps_.forget_needs();
    add_kernel(kernel, inputs_of(kernel, slab), slab.outer(),
               problem.of_rows(slab.begin.back(), slab.rows()),
               Geometry::packed(slab.outer(), slab.rows(), 1), writes, stage);
    for (const auto& total : running_totals_) {
      for (size_t k = 0; k < writes.size(); ++k) {
        if (std::ranges::count(pipeline_.outputs[total.first].parts, kernel.output_slots[k]) > 0)
          add_to_running_total(total.first, writes[k], slab);
      }
    }
  }
  steps_.forget_needs();
}

Planner::Arrays Planner::inputs_of(const Kernel& kernel, const Slab& slab) const {
  Arrays inputs = inputs_of(kernel);
  for (size_t k = 0; k < inputs.size(); ++k) {
    const ir::Input& input = kernel.spec().inputs[k];
    auto& [place, geometry] = inputs[k];
    const DType dtype = is_floating(input.dtype) ? input.dtype : geometry.integer;
    place.skipped_bytes = slab.offset_in(geometry, input.scope == ir::Scope::Row) *
                          static_cast<int64_t>(size_of(dtype));
  }
  return inputs;
}

Planner::Place Planner::place_in_result(int id, int64_t rows, const Slab& slab) const {
  const formulas::Slot& slot = pipeline_.slots[id];
  Place place = places_[id];
  const int64_t first_row = slab.offset_in(Geometry::packed(shape_.outer, rows, 1));
  if (place.rows_per_total > 0) {
    // A slab lies within one total, or is made of whole ones.
    const int64_t words = plan::total_layout(ir::Numerics{shape_.dtype}.real()).words;
    place.skipped_bytes = first_row / place.rows_per_total * slot.dim * words * 8;
  } else {
    const Element element = place.computed ? slot.element : Element::Stored;
    place.skipped_bytes = first_row * slot.dim * bytes_of_element(element);
  }
  return place;
}

void Planner::add_to_running_total(size_t output, const Place& part, const Slab& slab) {
  const int64_t dim = pipeline_.outputs[output].slot.dim;
  const int64_t element_bytes = bytes_of_element(Element::Computed);
  const Geometry share = slab.share_of(shape_.output_geometries[output]);
  const int64_t count = ArrayType{share.outer_sizes()}.elements() * share.rows.size * dim;
  Place terms = part;
  if (count < ArrayType{slab.sizes}.elements() * dim) {
    terms = allocate(count * element_bytes);
    add_kernel(computation_.summing_kernel(output, shape_.dtype),
               {{part, Geometry::packed(slab.outer(), slab.rows(), dim)}}, slab.outer(),
               {.rows = slab.rows(), .columns = 1}, share, {terms}, std::nullopt);
  }
  auto [sums, lost] = running_totals_.at(output);
  sums.skipped_bytes = lost.skipped_bytes =
      slab.offset_in(shape_.output_geometries[output]) * dim * element_bytes;
  const Geometry list = Geometry::packed({}, count, 1);
  add_kernel(computation_.accumulating_kernel(shape_.dtype),
             {{sums, list}, {lost, list}, {terms, list}}, {}, {.rows = count, .columns = 1}, list,
             {sums, lost}, std::nullopt);
}

void Planner::write_running_total(size_t output, const Place& result) {
  const int64_t rows = rows_of_output(output);
  const Geometry sums = Geometry::packed({}, rows, pipeline_.outputs[output].slot.dim);
  add_kernel(computation_.summing_kernel(output, shape_.dtype),
             {{running_totals_.at(output).sums, sums}}, {}, {.rows = rows, .columns = 1},
             Geometry::packed({}, rows, 1), {result}, std::nullopt);
}

}  // namespace kernfold::runtime
