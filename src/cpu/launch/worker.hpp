// One thread's share of a launch: it packs data, and calls the kernel's entry points on it.
#pragma once

#include <algorithm>
#include <utility>

#include "base/arithmetic.hpp"
#include "cpu/codegen/entries.hpp"
#include "plan/splitting.hpp"
#include "plan/steps.hpp"

namespace kernfold::cpu {

/// A program with its code for one target.
struct Executable {
  const ir::Program& program;
  const Layout& layout;
  const plan::Module& module;
};

/// A chunk is one vector of rows. A task's chunks all pass over a tile while it is in the cache.
struct Blocking {
  int64_t chunks = 1;
  int64_t tile_columns = 1;
  /// A tile's last column is repeated up to a multiple of this.
  int64_t column_multiple = 1;
  int64_t spare_bytes = 0;     // of each worker, for the schedule's own use
  bool copies_chunks = false;  // as joined blocks need

  int64_t region_bytes(const Layout& layout) const;
  int64_t worker_bytes(const Layout& layout) const {
    return region_bytes(layout) + round_up(spare_bytes, 64);
  }
};

/// What all the workers of a launch have in common.
struct Work {
  Executable kernel;
  plan::Problem problem;
  Blocking blocking;
  plan::Split split;
};

/// A few chunks of rows against one part of their columns.
struct Task {
  int64_t batch = 0;
  plan::RowBlock block;
  int64_t chunks = 0;
  int64_t split = 0;
  int64_t begin = 0;  // the positions of the columns: see plan::Interval
  int64_t end = 0;
  /// If set, the block's rows are places in this list of the batch's rows.
  const int64_t* order = nullptr;
};

class Worker {
 public:
  Worker(const Work& work, const plan::Bindings& bindings, std::byte* memory, int number,
         const std::function<bool()>& proceed);

  /// `start`, Entry::ReduceTile on each tile and chunk, and `finish`.
  void reduce(const Task& task);
  /// One vector of the merge pass from `parts` parts, starting at state number `first`.
  void merge(int64_t parts, int64_t first);

  /// Enters the task's batch, and loads its rows with empty states.
  void start(const Task& task);
  /// Loads the task's tiles in turn, while visit(position, count, padded count) is true. With
  /// joined blocks, what a visit does to the states of rows that do not meet its tile is undone.
  template <typename Visit>
  void for_each_tile(const Task& task, Visit visit) const;
  /// Writes the results, or the states of a part.
  void finish(const Task& task) const;

  void enter(int64_t batch);
  void load_rows(std::byte* region, std::span<const int64_t> rows) const;
  /// Returns the number of columns with the padding.
  int64_t load_tile(std::span<const int64_t> columns, bool may_borrow = true) const;
  /// Asks for the start of each of these points, which will soon be loaded. They need not exist.
  void prefetch(ir::Scope scope, std::span<const int64_t> positions) const;
  /// For Layout::Columns::InLanes.
  void load_column_lanes(std::span<const int64_t> columns) const;
  /// The columns at consecutive positions, from `position` on.
  void find_columns(const Task& task, int64_t position, std::span<int64_t> columns) const;
  void call(Entry entry, std::byte* rows, int64_t count = 0,
            const std::byte* incoming = nullptr) const {
    call_on(tile_, entry, rows, count, incoming);
  }
  /// With columns that were packed elsewhere.
  void call_on(std::byte* tile, Entry entry, std::byte* rows, int64_t count = 0,
               const std::byte* incoming = nullptr) const {
    const auto function =
        reinterpret_cast<EntryPoint>(kernel_.module.functions[static_cast<size_t>(entry)]);
    function(parameters_, rows, tile, static_cast<int32_t>(count), local_, incoming);
  }
  /// Calls a routine with guards, and returns whether none fails.
  bool passes(std::byte* tile, Entry entry, std::byte* rows, int64_t count) const {
    int32_t fails = 0;
    call_on(tile, entry, rows, count, reinterpret_cast<std::byte*>(&fails));
    return fails == 0;
  }

  const Layout& layout() const { return layout_; }
  const Blocking& blocking() const { return blocking_; }
  std::byte* chunk(int64_t number) const { return rows_ + number * layout_.bytes(ir::Scope::Row); }
  std::byte* parameters() const { return parameters_; }
  std::byte* tile() const { return tile_; }
  std::byte* spare() const { return spare_; }
  /// One of the program's arrays, in the chunk or the column of this number.
  template <typename T>
  T* array(int id, int64_t number = 0) const {
    return reinterpret_cast<T*>(bytes_at(id, number));
  }

  /// False once the call is abandoned. It is asked before each tile.
  const std::function<bool()>& proceed;

 private:
  /// Of the batch element that was last entered.
  int64_t batch_offset(const plan::Strides& strides) const;
  /// Shortens a tile of a joined block to the stretch that it starts in.
  const plan::Stretch& cut_to_stretch(const Task& task, int64_t position,
                                      std::span<int64_t>& columns) const;
  /// Copies the states of the task's rows that do not meet a stretch, or brings them back.
  void set_aside(const Task& task, const plan::Stretch& stretch, bool brings_back) const;
  std::byte* bytes_at(int array, int64_t number) const;
  void pack_scope(ir::Scope scope, std::byte* region, std::span<const int64_t> positions,
                  bool may_borrow = false) const;
  void deliver(std::byte* rows, std::span<const int64_t> places, bool is_final) const;
  /// Calls visit(plane, lanes, size) for each component of the state.
  template <typename Visit>
  void for_each_plane(std::byte* rows, Visit visit) const;
  /// Calls visit(region, rows).
  template <typename Visit>
  void for_each_chunk(const Task& task, Visit visit) const;

  const Executable& kernel_;
  const Layout& layout_;
  const plan::Problem& problem_;
  const Blocking& blocking_;
  const plan::Split& split_;
  const plan::Bindings& bindings_;
  std::byte* states_;
  std::byte* spare_;
  std::byte* parameters_;
  std::byte* local_;
  std::byte* rows_;
  std::byte* tile_;
  plan::BatchAxes batch_index_{};
};

template <typename Visit>
void Worker::for_each_tile(const Task& task, Visit visit) const {
  std::array<int64_t, plan::most_tile_columns> memory;
  for (int64_t at = task.begin; at < task.end && proceed();) {
    std::span columns = std::span(memory).first(std::min(blocking_.tile_columns, task.end - at));
    const plan::Stretch* const stretch =
        blocking_.copies_chunks ? &cut_to_stretch(task, at, columns) : nullptr;
    const int64_t position = std::exchange(at, at + std::ssize(columns));
    find_columns(task, position, columns);
    if (stretch != nullptr) set_aside(task, *stretch, false);
    if (!visit(position, std::ssize(columns), load_tile(columns))) return;
    if (stretch != nullptr) set_aside(task, *stretch, true);
  }
}

}  // namespace kernfold::cpu
