// All that determines a kernel's code. Sizes and strides do not: they are launch arguments.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <vector>

#include "formulas/reductions.hpp"
#include "ir/program.hpp"

namespace kernfold::ir {

struct Numerics {
  DType stored = DType::Float32;
  SumScheme scheme = SumScheme::Auto;
  bool sums_in_float64 = false;
  bool fast_math = true;
  Precision precision = Precision::Full;
  /// Vectors longer than this become loops. Chosen from the formula unless set.
  std::optional<int64_t> unroll_limit;
  /// Shorter vectors are quicker in a thread's registers.
  int64_t shortest_contraction = 17;
  /// The relative L2 error that each sum may have.
  double tolerance = 0;
  /// The approximation must be the same linear map whatever the weights are.
  bool is_operator = false;

  Type real() const { return stored == DType::Float64 ? Type::Float64 : Type::Float32; }
  DType computed() const { return stored == DType::Float64 ? stored : DType::Float32; }
  auto operator<=>(const Numerics&) const = default;
};

struct KernelSpec {
  const formulas::Graph* graph = nullptr;
  /// The kernel's outputs are the terms' targets, in order.
  std::vector<formulas::Term> terms;
  /// So many of the last terms are summed over the rows instead, for each column.
  size_t column_terms = 0;
  /// Of the terms, where there is a tolerance: those whose rows are added together afterwards.
  std::set<size_t> added_over_rows;
  /// The reduction that the terms are, or are derivatives of. Its formula is rounded the same way
  /// in every kernel, since a derivative compares it with what the forward kernel saved.
  const formulas::Term* root = nullptr;
  std::vector<Input> inputs;
  std::map<int64_t, int> input_of_slot;
  /// Also of the root's variables that this kernel does not read.
  std::map<int64_t, Scope> scope_of_slot;
  /// The rows are the index that the root reduces.
  bool is_transposed = false;
  /// False if each row has one column and no input varies with it: nothing is reduced.
  bool reduces = true;
  /// Columns come in any order and in short tiles, and some never come: see bounds.hpp.
  bool skips = false;
  Numerics numerics;

  bool is_column_term(size_t term) const { return term + column_terms >= terms.size(); }
  /// Whether the rows or the columns have an input that is long enough to contract.
  bool has_long_vectors() const;
  /// The nodes that the terms are computed from, operands first.
  std::vector<formulas::NodeId> nodes() const;
};

/// Whether every term is a blocked sum of reals in the type of the arithmetic, with no loop over
/// components.
bool has_only_short_sums(const KernelSpec& spec);

/// Throws FormulaError if the code would be past a limit.
Program build_program(const KernelSpec& spec);
/// The same kernel with its contractions taken out, if it has any.
std::optional<Program> build_contracting_program(const KernelSpec& spec);

}  // namespace kernfold::ir
