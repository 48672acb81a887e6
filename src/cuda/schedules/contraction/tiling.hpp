// The shape of a contracting kernel, and of the packed copy of its operands. Both follow from the
// program alone, so that one source serves every GPU.
//
// The copy of a batch element holds its local centres, the rows' arrays, then the columns'. An
// offset below counts bytes for each point: the array starts that many times the padded number of
// points in. The columns' first array has a header for each tile: its ScaleAndMargin, then its
// Columns.
#pragma once

#include <optional>
#include <vector>

#include "cuda/codegen/footprint.hpp"
#include "plan/problem.hpp"

namespace kernfold::cuda {

constexpr int first_with_tensor_cores = 80;
constexpr int with_warpgroups = 90;

/// What the tensor cores are given of an inner contraction's coordinates.
enum class Operand : uint8_t { Plain, FloatingLimbs, FixedPointLimbs, Doubles };

/// A program has a source for either or both kinds of data, and a probe chooses between them. For
/// clusters, limbs are in fixed point, and float64 goes without tensor cores.
enum class Data : uint8_t { Scattered, Clustered };

/// On a GPU with tensor cores.
bool is_of_use(Data data, const ir::Program& program);

/// Where one contraction's operands are.
struct Packing {
  int64_t row_copy = 0;  // the operands as they are, 4 components at a time
  int64_t column_copy = 0;
  int64_t centre = 0;  // in bytes, among the centres of a batch element
  int64_t column_limbs = 0;

  // Inner only.
  Operand operand = Operand::Plain;
  int64_t local_centres = -1;  // in bytes, if a weighted sum needs them
  int64_t row_limbs = 0;
  int64_t row_scales = 0;
  int64_t column_scales = 0;  // in the header
  int64_t limbs = 1;          // of 16 bits, that a coordinate is split into
  int64_t steps = 1;          // of 16 components, in a chunk
  int64_t chunks = 0;         // none if tensor cores do not compute it
  int64_t in_slot = 0;        // in bytes, in a joined load
  bool is_stored = false;     // the coordinates have 16 bits already
  bool is_bfloat = false;

  // Outer only.
  int64_t slices = 0;
  int64_t radii = 0;  // in the header
};

struct Tiling {
  Tiling(const ir::Program& program, const Footprint& footprint, Data data);

  bool is_for_clusters;
  int threads = 256;
  int blocks_per_multiprocessor = 1;
  int64_t columns = 64;  // of a tile
  bool unrolls_tile = true;
  bool only_weighs = false;  // so `update` may run on columns that do not count
  std::vector<Packing> inner;
  std::vector<Packing> outer;

  int64_t slice = 8;          // the components of an outer contraction that one task sums
  int64_t slices = 1;         // of all outer contractions, each of which takes a task
  int64_t fused = 1;          // the outer contractions in a task
  int64_t local_centres = 0;  // each adds a component to a slice
  bool multiplies_outer = false;
  int most_weights = 1;
  int weight_limbs = 1;
  int value_limbs = 1;

  int64_t longest_centre = 0;
  int64_t centre_bytes = 0;
  int64_t local_centre_bytes = 0;
  // For each point.
  int64_t row_bytes = 0;
  int64_t column_bytes = 0;
  int64_t scales_bytes = 0;
  int64_t header_bytes = 0;
  int64_t shared_header_bytes = 0;
  int64_t row_scratch_bytes = 0;
  int64_t reread_row_bytes = 0;  // that are read for every tile

  // Shared memory: pipeline.cuh explains.
  int64_t inner_loads = 0;
  bool joins_loads = false;
  int64_t slot_bytes = 0;  // 0 if nothing is left to tensor cores
  int64_t block_stages = 3;
  int64_t warpgroup_stages = 4;
  int64_t spare_headers = 1;
  static constexpr int64_t control_bytes = 256;
  static constexpr int64_t most_voters = 32;  // the probe's blocks, for a batch element

  int64_t rows() const { return threads / 2; }
  int64_t shared_bytes(int capability) const;
  /// Of one batch element.
  int64_t packed_bytes(const plan::Problem& problem) const;

 private:
  void shape_inner(const ir::Program& program);
  void shape_outer(const ir::Program& program);
  void shape_loads();
  void lay_out(const ir::Program& program, const Footprint& footprint);
  int64_t registers(const ir::Program& program) const;
};

struct ContractingKernel {
  /// What the struct BatchGroup of packed.cuh adds to a Launch.
  static constexpr int64_t own_words = 10;

  explicit ContractingKernel(ir::Program scalar_code);

  ir::Program program;
  Footprint footprint;
  Tiling tiling;  // for scattered data
  /// It has the same rows in a tile and the same slices, so both save the same parts.
  std::optional<Tiling> clustered;

  /// Of one batch element, with room for either.
  int64_t packed_bytes(const plan::Problem& problem) const;
};

}  // namespace kernfold::cuda
