// The scalar code of a sum whose far field is interpolated.
//
// Each component of a result is a sum of a row's factors times fields, and each field is a sum,
// over the columns, of kernels times charges. So a box of columns can be replaced by a grid of
// proxies with charges of their own, and a box of rows by a grid on which the fields are taken.
#pragma once

#include <string>
#include <variant>

#include "ir/kernel_spec.hpp"

namespace kernfold::ir {

/// The inputs of FieldSums and FarField::probe, which are also their first arrays.
enum FarInput : uint8_t { OfParameters, OfRow, OfColumn };

/// A GPU's thread holds its fields in registers, and so sums a group of them at a time.
enum class Summing : uint8_t { AllFields, InGroups };

/// Takes the parameters, a row's coordinates, and a column's coordinates and charges.
struct FieldSums {
  Program program;
  int totals = -1;
  int fields = 0;
  int charges = 0;
};

struct FarField {
  /// A result of the kernel. `totals` and `count` are its State arrays in `ends`.
  struct Sum {
    int totals = -1;
    int count = -1;
    int first_component = 0;  // among those of all sums
    int components = 0;
    bool is_added_over_rows = false;
  };
  struct Field {
    int sum = 0;
    int component = 0;  // among those of all sums
    int factor = 0;
  };
  /// What is added to a field for each column.
  struct Product {
    int field = 0;
    int kernel = 0;
    int charge = 0;

    auto operator<=>(const Product&) const = default;
  };
  /// Consecutive fields. Groups whose products have the same shape share their code.
  struct Group {
    int shape = 0;
    int first_field = 0;
    std::vector<int> charges;
  };

  /// The whole sum as it was written, which reads the call's inputs and finishes its results.
  Program ends;
  /// Its hoisted arrays. A side has its coordinates, and then its factors or its charges.
  std::array<std::vector<int>, 2> sides;
  std::vector<int> scales;  // of the axes
  std::vector<int> parameters;

  int coordinates = 0;
  int kernels = 0;
  std::vector<Sum> sums;
  std::vector<Field> fields;
  std::vector<Product> products;

  /// With Summing::AllFields there is one of each, which takes all the charges in their order.
  std::vector<Group> groups;
  std::vector<FieldSums> shapes;

  /// Measures how well the kernels are interpolated along one line through one of two boxes.
  ///
  ///   parameters   those of the kernels; each kernel's importance; 1 for the side and the axis of
  ///                the line, and 0 for the others; how far the line is from the boxes' nearest
  ///                points (0) towards their furthest (1); how far to either side of that point
  ///                it is tested too, in radii
  ///   a row        the least and the greatest coordinate, for each side and axis
  ///   a column     a node from -1 to 1, and its barycentric weight
  Program probe;
  int probe_error = -1;

  int weights(int side) const { return static_cast<int>(sides[side].size()) - coordinates; }
  int components() const { return sums.back().first_component + sums.back().components; }
};

/// The code, or in words why there is none.
std::variant<FarField, std::string> build_far_field(KernelSpec spec, Summing summing);

}  // namespace kernfold::ir
