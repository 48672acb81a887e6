#include "cpu/launch/worker.hpp"

#include <algorithm>
#include <bit>
#include <cstring>
#include <numeric>
#include <utility>

#include "base/arithmetic.hpp"
#include "cpu/launch/packing.hpp"
#include "cpu/launch/totals.hpp"

namespace kernfold::cpu {
namespace {

using ir::Role;
using ir::Scope;

// A merge needs one chunk for the result and one for the part that comes in.
constexpr int64_t chunks_to_merge = 2;

int64_t chunks_held(const Blocking& blocking) {
  return std::max(blocking.chunks * (blocking.copies_chunks ? 2 : 1), chunks_to_merge);
}

}  // namespace

int64_t Blocking::region_bytes(const Layout& layout) const {
  return layout.bytes(Scope::Parameters) + layout.bytes(Scope::Local) +
         chunks_held(*this) * layout.bytes(Scope::Row) +
         round_up(round_up(tile_columns, column_multiple) * layout.bytes(Scope::Column), 64);
}

Worker::Worker(const Work& work, const plan::Bindings& bindings, std::byte* memory, int number,
               const std::function<bool()>& proceed)
    : proceed(proceed),
      kernel_(work.kernel),
      layout_(work.kernel.layout),
      problem_(work.problem),
      blocking_(work.blocking),
      split_(work.split),
      bindings_(bindings),
      states_(memory),
      spare_(memory + split_.state_bytes + number * blocking_.worker_bytes(layout_)),
      parameters_(spare_ + round_up(blocking_.spare_bytes, 64)),
      local_(parameters_ + layout_.bytes(Scope::Parameters)),
      rows_(local_ + layout_.bytes(Scope::Local)),
      tile_(chunk(chunks_held(blocking_))) {}

std::byte* Worker::bytes_at(int array, int64_t number) const {
  const std::array regions{parameters_, rows_, tile_, local_};
  const Scope scope = kernel_.program.arrays[array].scope;
  return regions[static_cast<size_t>(scope)] + number * layout_.bytes(scope) +
         layout_.offsets[array];
}

int64_t Worker::batch_offset(const plan::Strides& strides) const {
  int64_t offset = 0;
  for (int axis = 0; axis < problem_.batch_rank; ++axis)
    offset += batch_index_[axis] * strides.batch[axis];
  return offset;
}

void Worker::pack_scope(Scope scope, std::byte* region, std::span<const int64_t> positions,
                        bool may_borrow) const {
  const ir::Program& program = kernel_.program;
  for (size_t id = 0; id < program.arrays.size(); ++id) {
    const ir::Array& array = program.arrays[id];
    if (array.scope != scope || (array.role != Role::Input && array.role != Role::Position))
      continue;
    const int64_t size = bytes_of(array.type);
    Packed to = layout_.lanes_of(scope) > 1
                    ? Packed{region + layout_.offsets[id], size, size * layout_.lanes}
                    : Packed{region + layout_.offsets[id], layout_.bytes(scope), size};
    if (array.role == Role::Position) {
      for (int64_t k = 0; k < std::ssize(positions); ++k)
        std::memcpy(to.data + k * to.row_step, &positions[k], 8);
      continue;
    }
    const ir::Input& input = program.inputs[array.operand];
    std::span<const int64_t> rows = positions;
    std::array<int64_t, most_lanes> listed;
    if (input.pair_list >= 0 && problem_.pair_lists) {
      const std::vector<int64_t>& list = problem_.pair_lists->lists[input.pair_list];
      std::ranges::transform(positions, listed.begin(), [&](int64_t pair) { return list[pair]; });
      rows = {listed.data(), positions.size()};
    }
    const plan::Strides& strides = problem_.inputs[array.operand];
    const plan::InputData& source = bindings_.inputs[array.operand];
    const int64_t offset = batch_offset(strides);
    if (std::cmp_equal(id, layout_.borrowed)) {
      const bool borrows = may_borrow && source.data != nullptr && strides.component == 1 &&
                           is_floating(input.dtype) && std::cmp_equal(size_of(input.dtype), size);
      for (int64_t k = 0; k < std::ssize(rows); ++k) {
        std::byte* const place = to.data + k * to.row_step;
        const std::byte* const components = borrows ? static_cast<const std::byte*>(source.data) +
                                                          (offset + rows[k] * strides.row) * size
                                                    : place + Layout::borrowed_copy;
        std::memcpy(place, static_cast<const void*>(&components), sizeof components);
      }
      if (borrows) continue;
      to.data += Layout::borrowed_copy;
    }
    pack(source, is_floating(input.dtype) ? input.dtype : strides.integer, offset, strides, rows,
         array.length, to);
  }
}

template <typename Visit>
void Worker::for_each_plane(std::byte* rows, Visit visit) const {
  std::byte* plane = states_;
  for (size_t id = 0; id < kernel_.program.arrays.size(); ++id) {
    const ir::Array& array = kernel_.program.arrays[id];
    if (array.role != Role::State) continue;
    const int64_t size = bytes_of(array.type);
    for (int64_t k = 0; k < array.length; ++k, plane += split_.plane * size) {
      visit(plane, rows + layout_.offsets[id] + k * layout_.lanes * size, size);
    }
  }
}

/// Sends the first lanes to `places`: of the outputs, or of the planes.
void Worker::deliver(std::byte* rows, std::span<const int64_t> places, bool is_final) const {
  if (!is_final) {
    const auto is_gap = [](int64_t a, int64_t b) { return b != a + 1; };
    const bool are_consecutive = std::ranges::adjacent_find(places, is_gap) == places.end();
    for_each_plane(rows, [&](std::byte* plane, const std::byte* lanes, int64_t size) {
      if (are_consecutive) {
        std::memcpy(plane + places[0] * size, lanes, places.size() * size);
        return;
      }
      for (const int64_t place : places) {
        // Constant sizes are copied without a call.
        std::memcpy(plane + place * size, lanes, 4);
        if (size == 8) std::memcpy(plane + place * size + 4, lanes + 4, 4);
        lanes += size;
      }
    });
    return;
  }
  call(Entry::Finish, rows);
  const ir::Program& program = kernel_.program;
  for (size_t id = 0; id < program.arrays.size(); ++id) {
    const ir::Array& array = program.arrays[id];
    if (array.role != Role::Output) continue;
    const plan::OutputData& output = bindings_.outputs[array.operand];
    const DType dtype = array.type == ir::Type::Int64                        ? DType::Int64
                        : output.computed && array.type == ir::Type::Float32 ? DType::Float32
                                                                             : program.stored;
    const int64_t size = bytes_of(array.type);
    const Packed results{rows + layout_.offsets[id], size, size * layout_.lanes};
    if (output.rows_per_total > 0) {
      add_to_totals(results, array, output, places);
    } else {
      unpack(results, array.length, output.data, dtype, places);
    }
  }
}

void Worker::enter(int64_t batch) {
  for (int axis = 0; axis < problem_.batch_rank; ++axis) {
    batch_index_[axis] = batch % problem_.batch[axis];
    batch /= problem_.batch[axis];
  }
  pack_scope(Scope::Parameters, parameters_, std::array<int64_t, 1>{});
  call(Entry::HoistParameters, nullptr);
}

void Worker::load_rows(std::byte* region, std::span<const int64_t> rows) const {
  // Spare lanes repeat the last row, and so take no branch that it does not.
  std::array<int64_t, most_lanes> padded;
  std::fill(std::ranges::copy(rows, padded.begin()).out, padded.begin() + layout_.lanes,
            rows.back());
  pack_scope(Scope::Row, region, std::span(padded).first(layout_.lanes));
  call(Entry::HoistRows, region);
}

int64_t Worker::load_tile(std::span<const int64_t> columns, bool may_borrow) const {
  const int64_t count = round_up(std::ssize(columns), blocking_.column_multiple);
  pack_scope(Scope::Column, tile_, columns, may_borrow);
  for (int64_t spare = std::ssize(columns); spare < count; ++spare)
    pack_scope(Scope::Column, tile_ + spare * layout_.bytes(Scope::Column), columns.last(1), true);
  call(Entry::HoistTile, nullptr, count);
  return count;
}

void Worker::prefetch(Scope scope, std::span<const int64_t> positions) const {
  constexpr uint64_t line = 64;
  constexpr uint64_t most_bytes = 8 * line;
  for (size_t k = 0; k < problem_.inputs.size(); ++k) {
    const ir::Input& input = kernel_.program.inputs[k];
    if (input.scope != scope || bindings_.inputs[k].data == nullptr) continue;
    const plan::Strides& strides = problem_.inputs[k];
    // Unsigned, since an address that is never read may wrap around.
    const uint64_t size = size_of(is_floating(input.dtype) ? input.dtype : strides.integer);
    const uint64_t first =
        std::bit_cast<uintptr_t>(bindings_.inputs[k].data) + batch_offset(strides) * size;
    const uint64_t step = strides.row * size;
    for (uint64_t at = 0; at < std::min(input.dim * size, most_bytes); at += line) {
      for (const int64_t position : positions)
        __builtin_prefetch(std::bit_cast<const void*>(first + position * step + at), 0, 2);
    }
  }
}

void Worker::load_column_lanes(std::span<const int64_t> columns) const {
  pack_scope(Scope::Column, tile_, columns);
  call(Entry::HoistTile, nullptr, 1);
}

void Worker::find_columns(const Task& task, int64_t position, std::span<int64_t> columns) const {
  if (!problem_.blocks) {
    for (int64_t& column : columns) column = position++;
    return;
  }
  const plan::Interval* const intervals = problem_.blocks->intervals.data();
  const plan::Interval* interval =
      std::ranges::upper_bound(intervals + task.block.first_interval,
                               intervals + task.block.end_interval, position, {},
                               &plan::Interval::position) -
      1;
  for (int64_t& column : columns) {
    if (position == interval[1].position) ++interval;
    column = interval->column + position++ - interval->position;
  }
}

const plan::Stretch& Worker::cut_to_stretch(const Task& task, int64_t position,
                                            std::span<int64_t>& columns) const {
  find_columns(task, position, columns.first(1));
  const plan::Stretch& stretch = problem_.blocks->stretch_at(task.block.row_begin, columns.front());
  columns = columns.first(std::min<size_t>(columns.size(), stretch.end - columns.front()));
  return stretch;
}

void Worker::set_aside(const Task& task, const plan::Stretch& stretch, bool brings_back) const {
  const int64_t distance = blocking_.chunks * layout_.bytes(Scope::Row);
  for (int64_t c = 0; c < task.chunks; ++c) {
    // A chunk starts at a multiple of its lanes, which divide 64.
    const int64_t first = (task.block.row_begin + c * layout_.lanes) % plan::joined_rows;
    const auto words = std::bit_cast<std::array<uint64_t, 2>>(stretch.rows);
    uint64_t absent = ~words[first / 64] >> first % 64 & ~uint64_t{0} >> (64 - layout_.lanes);
    while (absent != 0) {
      const int begin = std::countr_zero(absent);
      const int count = std::countr_one(absent >> begin);
      absent &= absent + (uint64_t{1} << begin);
      for_each_plane(chunk(c), [&](const std::byte* /*plane*/, std::byte* lanes, int64_t size) {
        std::byte* const own = lanes + begin * size;
        std::memcpy(brings_back ? own : own + distance, brings_back ? own + distance : own,
                    count * size);
      });
    }
  }
}

template <typename Visit>
void Worker::for_each_chunk(const Task& task, Visit visit) const {
  std::array<int64_t, most_lanes> rows;
  for (int64_t c = 0; c < task.chunks; ++c) {
    const int64_t first = task.block.row_begin + c * layout_.lanes;
    const int64_t count = std::min<int64_t>(layout_.lanes, task.block.row_end - first);
    for (int64_t lane = 0; lane < count; ++lane)
      rows[lane] = task.order != nullptr ? task.order[first + lane] : first + lane;
    visit(chunk(c), std::span(rows).first(count));
  }
}

void Worker::start(const Task& task) {
  enter(task.batch);
  for_each_chunk(task, [&](std::byte* region, std::span<const int64_t> rows) {
    load_rows(region, rows);
    call(Entry::Start, region);
  });
}

void Worker::finish(const Task& task) const {
  const int64_t origin =
      task.split * problem_.folds * problem_.elements + batch_offset(problem_.destination);
  for_each_chunk(task, [&](std::byte* region, std::span<int64_t> rows) {
    for (int64_t& row : rows) row = origin + row * problem_.destination.row;
    deliver(region, rows, !split_.merges());
  });
}

void Worker::reduce(const Task& task) {
  start(task);
  for_each_tile(task, [&](int64_t /*position*/, int64_t count, int64_t /*padded*/) {
    for (int64_t c = 0; c < task.chunks; ++c) call(Entry::ReduceTile, chunk(c), count);
    return true;
  });
  finish(task);
}

void Worker::merge(int64_t parts, int64_t first) {
  const int64_t step = plan::merge_groups(parts) * problem_.elements;
  const int64_t count = std::min<int64_t>(layout_.lanes, step - first);
  const int64_t end = parts * problem_.elements;
  call(Entry::Start, chunk(0));
  for (int64_t place = first; place < end; place += step) {
    // Lanes with no part left merge an empty state.
    const int64_t present = std::min(count, end - place);
    if (present < layout_.lanes) call(Entry::Start, chunk(1));
    for_each_plane(chunk(1), [&](const std::byte* plane, std::byte* lanes, int64_t size) {
      std::memcpy(lanes, plane + place * size, present * size);
    });
    call(Entry::Merge, chunk(0), 0, chunk(1));
  }
  std::array<int64_t, most_lanes> places;
  std::iota(places.begin(), places.begin() + count, first);
  deliver(chunk(0), std::span(places).first(count), plan::merge_groups(parts) == 1);
}

}  // namespace kernfold::cpu
