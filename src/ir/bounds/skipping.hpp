// The scalar code of a kernel that skips tiles. Beyond what program.hpp describes, a back end
//
//   sorts the rows and the columns by their coordinates, and puts boxes around runs of columns
//   after `start`, sets `columns` and runs `open`
//   runs `judge` on a box before it enters it, and passes over one that matters to no row
//
// Boxes may come in any order. bounds.hpp says how one is laid out.
#pragma once

#include <string>
#include <variant>

#include "ir/kernel_spec.hpp"

namespace kernfold::ir {

constexpr int most_coordinates = 8;

/// The arrays that hold an Axis.
struct Coordinate {
  int row = -1;
  int column = -1;
  int scale = -1;
};

/// The Operand::Weights that `judge` writes.
enum Verdict : uint8_t {
  Matters,  // 0 if the box cannot change the row's result, and else 1
  Promise,  // of two boxes, the one with more should come first
};

struct SkippingProgram {
  Program program;
  std::vector<Coordinate> coordinates;
  /// A Row array of one Int64: the columns that the row has in all.
  int columns = -1;
  Routine open;
  Routine judge;
  /// Writes Matters for one column, or is empty. It is there if few pairs change a row, and each
  /// of those costs much.
  Routine sift;
  /// The Column arrays that `judge` reads, and so a box must hold.
  std::vector<int> boxed;
  double judge_cost = 0;
  /// K for the min and max families, and else 0.
  int64_t selected = 0;
  /// Each of their components is then in the boxes, and a dot product of them may be an exponent.
  bool unrolls_long_vectors = false;
};

/// Whether it has long vectors, in a reduction that can bound them as weights: see weights.cpp.
bool has_long_weights(const KernelSpec& spec);

/// The program, or in words why there is none.
std::variant<SkippingProgram, std::string> build_skipping_program(KernelSpec spec);

}  // namespace kernfold::ir
