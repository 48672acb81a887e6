// Scalar code: what one row does, as straight-line routines over small arrays. Both back ends print
// it, a GPU thread or a CPU vector lane taking the part of the row. A back end runs
//
//   hoist_parameters, hoist_row, start
//   for each tile of columns:  hoist_column on each;  update_group or update on each;  close_tile
//   merge, for each other part of the reduced axis
//   finish
#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "formulas/functions.hpp"
#include "formulas/reductions.hpp"
#include "formulas/types.hpp"
#include "kernfold/dtype.hpp"

namespace kernfold::ir {

enum class Type : uint8_t { Bool, Int32, Int64, Float32, Float64 };

constexpr bool is_real(Type type) { return type == Type::Float32 || type == Type::Float64; }
constexpr int64_t bytes_of(Type type) {
  return type == Type::Int64 || type == Type::Float64 ? 8 : 4;
}

/// The value of an integer constant. One that is too large, such as infinity, is the largest.
constexpr int64_t whole(double value) {
  return value >= 0x1p63 ? INT64_MAX : value <= -0x1p63 ? INT64_MIN : static_cast<int64_t>(value);
}

/// Int64 arithmetic wraps round, and integers are divided only where neither is negative.
/// Back ends must not fuse operations themselves.
enum class Code : uint8_t {
  Constant,
  Add,
  Sub,
  Mul,
  Div,
  Rem,
  Neg,
  Fma,     // the only fusion; a CPU that lacks it may round the product, unless `value` is 1
  Larger,  // of a number and a second operand that is ignored if NaN
  Less,
  LessEqual,
  Equal,
  Select,
  Convert,
  Call,  // the C library's `fn`

  // Each is within 2 ulp, and may be exact. Only QuickExp2 and ModulusScale also take float64.
  // Where `value` is 1, the operand of InverseScale, QuickSqrt or QuickRsqrt is known not to be
  // negative.
  QuickInverse,  // of a number from 2^-126 to 2^126 in size, or 0, an infinity or NaN
  InverseScale,  // the power of 2 that brings the operand into that range; nearly always 1
  // A power of 2 that brings operands 0 and 1 to where the sum of their squares, operand 2 before
  // scaling, is in that range, or float64's like it. They end below 1, unless huge.
  ModulusScale,
  QuickSqrt,
  QuickRsqrt,
  QuickExp2,    // in float32, results below 2^-126 may be 0, and from 2^127 infinite
  FlushedExp2,  // operand 1, or QuickExp2 of operand 0 where the guards pass: see flushing.hpp
  UsuallyOne,   // the operand, a scale that depends on the parameters alone and is seldom needed
  Presumed,     // the condition, or `value` in a tile that passes `guard_masks`
  SmallAngle,   // the operand up to `largest_small_angle` in size; else its equal from -pi to pi

  // Of an angle from -pi to pi, to within 4e-7. The sine of a small angle is within 4 ulp.
  RoughSine,
  RoughCosine,

  // Instructions only.
  Load,          // array[operand 0], of column number `column` in a group
  LoadIncoming,  // the same, from the state being merged in
  Store,         // array[operand 0] = operand 1
  Loop,          // `result` runs from operand 0 up to operand 1, about `value` times
  IfAny,         // the body changes nothing for a row whose condition is false, so may run anyway
  FailGuard,     // if operand 0 is true
  Write,         // if operand 0 is true, the Int64 at the address in operand 1 becomes operand 2

  // Expressions only: see scalar.hpp.
  Bound,
  Element,
  AtColumn,
  Fold,
  Table,
  Read,
  Earlier,
  Search,
};

constexpr double largest_small_angle = 0x1p15;

struct Instruction {
  Code code = Code::Constant;
  Type type = Type::Int32;
  int result = -1;
  std::array<int, 3> operands{-1, -1, -1};
  double value = 0;
  formulas::Fn fn{};
  int array = -1;
  int column = 0;
  std::vector<Instruction> body;
};

using Routine = std::vector<Instruction>;

/// What an array has a copy for.
enum class Scope : uint8_t { Parameters, Row, Column, Local };

enum class Role : uint8_t {
  Input,     // the components of operand number `operand`
  Output,    // likewise
  Position,  // the index of the row or the column
  Value,     // hoisted or temporary
  State,     // of a reduction: all that `merge` needs from another part
  Operand,   // what a routine exchanges with its back end; `operand` is the Operand
};

enum class Operand : uint8_t { Component, OfRow, OfColumn, Weights, Total, Products, ColumnSums };

struct Array {
  Scope scope = Scope::Local;
  Role role = Role::Value;
  Type type = Type::Float32;
  int64_t length = 1;
  int operand = -1;
  /// Some index is not a constant, so the array lives in memory and not in registers.
  bool indexed = false;
  /// Of the reduction that an outer contraction feeds. A row holds it only in a merge.
  bool is_outer = false;
  /// An Output that a launch may add up over the rows: see plan/totals.hpp.
  bool is_binned = false;

  bool is_internal() const { return role == Role::Value || role == Role::State; }
  int64_t bytes() const { return length * bytes_of(type); }
};

/// An array of the caller's that a kernel reads.
struct Input {
  Scope scope = Scope::Row;
  /// Int64 stands for any integer type, which a launch gives: see plan::Strides.
  DType dtype = DType::Float32;
  int64_t dim = 1;
  /// Which of the call's lists of pairs, if it has them, gives this input's row: 0 for i, 1 for j.
  int pair_list = -1;
  formulas::Use use = formulas::Use::Data;

  bool has_any_width() const { return !is_floating(dtype) && use != formulas::Use::SavedIndex; }
};

/// The State arrays of a vector of sums that any order of addition may fill; -1 where absent.
struct PlainSums {
  int totals = -1;
  int count = -1;    // of the columns
  int shift = -1;    // each term is weighted by exp(exponent - shift)
  int maximum = -1;  // of the exponents
};

/// Where a vector of blocked sums is kept, from component `first` on. A column's has no totals.
struct BlockSums {
  int of_tile = -1;
  int totals = -1;
  int64_t first = 0;
};

/// A sum of terms, each made of one component of a few long vectors of the row's and the column's.
/// A back end computes it for a whole tile of pairs at once, as a matrix product.
///
/// An inner contraction sums over the components, and `update` reads it from Operand::Products. An
/// outer one sums each component over the columns, with the Operand::Weights that `update` writes.
struct Contraction {
  /// With u and v the row's and the column's coordinates, each times its scale, a term is also
  enum class Form : uint8_t {
    General,     // nothing that tensor cores may compute
    Product,     // inner: u v.          Outer: weight * v
    Difference,  // inner: (v - u)^2.    Outer: weight * (v - u)
  };
  struct Side {
    int operands = 0;
    /// Writes one Operand::Component of each operand; then, unless General, coordinate and scale.
    Routine routine;
    bool is_stored = false;  // the scale is 1, and the call's dtype holds the coordinate exactly
  };

  Form form = Form::General;
  int64_t length = 0;
  Side row;
  Side column;
  Routine add_term;  // to Operand::Total, from the operands and the weights
  /// Inner only: the sum's node in the graph, which is the same in every stage of a pipeline.
  int64_t node = -1;
  /// Inner only: it is in the root's formula; for a softmax, in the exponent.
  bool is_of_root = false;
  /// Of a Difference: writes to Operand::Total the most that a term changes, as a share of its
  /// size, for each unit that the distance does. Empty if no such bound is known.
  Routine sensitivity;
  /// Of a Product: turns a pair's value in Operand::Total into a number that is negative if the
  /// value must be rounded as the scalar code would. Empty if none must.
  Routine clearance;

  // Outer only. If the sums have a shift, the last weight is written as an exponent.
  int first_weight = 0;
  int weights = 0;
  bool is_masked = false;  // a pair whose weight is -0 is left out, whatever its vectors hold
  int distance = -1;       // the inner Difference of the same coordinates
  PlainSums sums;
};

struct Program {
  std::vector<Input> inputs;
  int output_count = 0;
  DType stored = DType::Float32;
  std::vector<Array> arrays;

  Routine hoist_parameters;
  Routine hoist_row;
  Routine hoist_column;
  Routine start;
  Routine update;
  /// `update` for `group` columns at once; empty if `group` is 1.
  Routine update_group;
  int group = 1;
  Routine close_tile;
  Routine merge;
  Routine finish;
  /// Tests of a row's sums so far and of a hoisted column, for FlushedExp2 and `quick_update`.
  Routine guard_row;
  Routine guard_column;
  /// A test of a row against the first and the last of some columns that lie in order. If it is not
  /// empty and passes, the updates may presume their masks: see presumed_masks.hpp.
  Routine guard_masks;
  /// If not empty, it may replace `update` from one `close_tile` up to `settle_row`, which applies
  /// the factors that it leaves out. The result stands unless one of the guards fails, and the
  /// settling routines have guards too.
  Routine quick_update;
  Routine settle_row;
  Routine settle_column;

  /// Of a two-way program, the dimension of each sum over the rows. The updates add to their
  /// components in Operand::ColumnSums, and the back end writes them to the last outputs.
  std::vector<int64_t> column_outputs;

  /// Only in the programs of build_contracting_program.
  std::vector<Contraction> inner;
  std::vector<Contraction> outer;
  Routine start_outer;  // what `start` leaves out: the arrays that are `is_outer`
  Routine exponential;  // of Operand::Total, in place; empty unless the outer sums have a shift
  Precision precision = Precision::Full;
  bool is_transposed = false;  // the rows are what the root reduces over
  formulas::Family root_family = formulas::Family::Sum;

  /// Rough counts of machine instructions.
  double pair_cost = 0;
  double step_size = 0;  // of the code for one group, its rare branches included
  double part_cost = 0;  // what one more part of the reduced axis adds to a row

  /// Other kernels rely on this one's rounding of the contractions: see
  /// Problem::contracts_directly.
  bool shares_rounding() const { return root_family == formulas::Family::Exponential; }
  bool contracts() const { return !inner.empty() || !outer.empty(); }

  int64_t column_sums() const {
    int64_t total = 0;
    for (const int64_t dim : column_outputs) total += dim;
    return total;
  }
  int64_t column_sum_bytes() const { return column_sums() * (stored == DType::Float64 ? 8 : 4); }

  template <typename Predicate>
  int64_t bytes_where(Predicate predicate) const {
    int64_t total = 0;
    for (const Array& array : arrays) total += predicate(array) ? array.bytes() : 0;
    return total;
  }
  int64_t state_bytes() const {
    return bytes_where([](const Array& array) { return array.role == Role::State; });
  }
};

}  // namespace kernfold::ir
