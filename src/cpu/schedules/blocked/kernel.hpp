// A contracting program, with the arrays and the choices that its blocked products need.
#pragma once

#include <optional>

#include "cpu/codegen/entries.hpp"
#include "ir/kernel_spec.hpp"

namespace kernfold::cpu {

/// Every width of a register block divides this.
constexpr int column_multiple = 12;
/// A chunk's products for a tile stay in the first cache.
constexpr int64_t widest_tile = 120;
/// Of components. The scalar code blocks a long sum in the same way, so both round alike.
constexpr int64_t block_of_sum = 128;

/// Each of a task's first chunks fetches a part of the next tile while it multiplies this one.
constexpr int64_t chunks_that_fetch = 8;

/// Component k of a long vector is at `first` + k in this array.
struct Place {
  int array = -1;
  int64_t first = 0;
  /// A side's routine must fill the array, which is not one of the inputs.
  bool is_computed = false;
};

struct Operands {
  std::vector<Place> row;
  std::vector<Place> column;
};

/// The inner squared distance that is computed as |u|² + |v|² - 2u·v, where u and v are the row's
/// and the column's coordinates less a centre. The numbers below `fewest_columns` are of arrays.
struct Expansion {
  size_t number = 0;
  /// If not 0, the expansion only bounds the distances, to find this many nearest columns.
  int64_t neighbours = 0;
  /// A task with fewer columns takes differences.
  int64_t fewest_columns = 1;

  int centre = -1;
  int row = -1;  // -2u
  int column = -1;
  /// |u|² and |v|². For neighbours, the bounds that expansion.hpp describes.
  int row_norm = -1;
  int column_norm = -1;
  int limit = -1;
  /// Some of the tile's columns, how many they are, and for each a bit for some of the lanes.
  int list = -1;
  int listed = -1;
  int lanes = -1;
};

/// The entry points that a kernel with an Expansion has beyond those of Entry.
enum class ExpansionEntry : uint8_t { FindCentre, CentreRows, CentreTile, Expand, Recompute };

constexpr Entry entry(ExpansionEntry own) { return own_entry(static_cast<int>(own)); }

class BlockedKernel {
 public:
  /// `always_expands` is for tests: even vectors and tasks that are too short to gain from it.
  BlockedKernel(const ir::KernelSpec& spec, ir::Program contracting, Target target,
                bool always_expands);

  /// How many columns, or components of an outer contraction, a register block has at most.
  int block_width(bool is_plain_product) const;
  /// The components of a column's vector that are computed at once.
  int component_lanes(int64_t length) const;
  int64_t tile_columns() const;

  Target target;
  ir::Type real;
  bool selects;
  /// Its `pair_cost` includes the contractions.
  ir::Program program;
  double formula_cost;
  std::vector<Operands> inner;
  std::vector<Operands> outer;
  /// Local arrays, with `widest_tile` components for each inner contraction, and for each weight.
  int products = -1;
  int weights = -1;
  std::optional<Expansion> expansion;
  Layout layout;

 private:
  /// Fills in all the members before `layout`.
  Layout add_arrays(const ir::KernelSpec& spec, bool always_expands);
  int input_to_borrow() const;
  int add_array(ir::Scope scope, int64_t length, std::optional<ir::Type> type = {});
  std::vector<Place> place_operands(const ir::Contraction::Side& side, ir::Scope scope,
                                    int64_t length);
};

/// Whether the kernel finds minima or maxima, and nothing else.
bool is_selection(const ir::KernelSpec& spec);
/// Whether each term is one multiply-add.
bool is_plain_product(const ir::Contraction& contraction);

}  // namespace kernfold::cpu
