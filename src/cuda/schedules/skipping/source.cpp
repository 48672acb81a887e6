#include "cuda/schedules/skipping/source.hpp"

#include <algorithm>
#include <bit>

#include "base/format.hpp"
#include "cuda/codegen/printer.hpp"
#include "cuda/codegen/skeletons.hpp"
#include "ir/assembly.hpp"
#include "plan/skipping.hpp"

namespace kernfold::cuda {
namespace {

constexpr std::string_view boxes_cuh =
#include "boxes.cuh.inc"
    ;
constexpr std::string_view building_cuh =
#include "building.cuh.inc"
    ;
constexpr std::string_view keys_cuh =
#include "keys.cuh.inc"
    ;
constexpr std::string_view pieces_cuh =
#include "pieces.cuh.inc"
    ;
constexpr std::string_view sampling_cuh =
#include "sampling.cuh.inc"
    ;
constexpr std::string_view trial_cuh =
#include "trial.cuh.inc"
    ;
constexpr std::string_view walking_cuh =
#include "walking.cuh.inc"
    ;

std::string coordinates_function(const ir::SkippingProgram& skipping, bool is_of_row) {
  std::string body;
  for (size_t axis = 0; axis < skipping.coordinates.size(); ++axis) {
    const ir::Coordinate& coordinate = skipping.coordinates[axis];
    body += text("  at[{}] = point.a{}[0] * parameters.a{}[0];\n", axis,
                 is_of_row ? coordinate.row : coordinate.column, coordinate.scale);
  }
  return text(
      "DEVICE void coordinates_of(const Parameters& parameters, const {}& point, Real* at) "
      "{{\n{}}}\n\n",
      is_of_row ? "Row" : "Column", body);
}

std::string boxed_function(const ir::SkippingProgram& skipping) {
  std::string body;
  for (const int array : skipping.boxed) {
    const auto end = [&](std::string_view box, int corner) {
      return skipping.program.arrays[array].role == ir::Role::Position
                 ? text("{}.positions[{}]", box, corner)
                 : text("{}.corners[{}].a{}[0]", box, corner, array);
    };
    body += text("  visit({}, {}, {}, {});\n", end("box", 0), end("box", 1), end("other", 0),
                 end("other", 1));
  }
  return text(
      "template <typename Box, typename Visit>\n"
      "DEVICE void for_each_boxed(Box& box, const Box& other, Visit visit) {{\n{}}}\n\n",
      body);
}

int copies_within(double instructions, double each, double most) {
  return static_cast<int>(
      std::bit_floor(static_cast<unsigned>(std::clamp(instructions / each, 1.0, most))));
}

}  // namespace

bool walks_in_shared_memory(const Footprint& footprint) {
  constexpr int64_t static_shared_bytes = 47 << 10;
  return footprint.scratch_bytes > 0 &&
         warp * (footprint.column_bytes + 8 + footprint.scratch_bytes) <= static_shared_bytes;
}

plan::Source skipping_source(const ir::SkippingProgram& skipping, const Footprint& footprint,
                             plan::Labels labels) {
  const ir::Program& program = skipping.program;
  // A step's columns are all read first, into registers.
  const double most_steps =
      std::max(1.0, 128 / static_cast<double>(footprint.column_bytes * program.group));
  const std::string constants = text(
      "using Real = {};\n"
      "constexpr int COORDINATES = {}, UNROLL = {}, JUDGE_UNROLL = {}, MATTERS = {}, PROMISE = "
      "{};\n"
      "constexpr int SIFT_UNROLL = {};\n"
      "constexpr bool SELECTS = {}, SIFTS = {}, KEEPS_POSITIONS = {}, SHARES_SCRATCH = {};\n",
      spelling(program.arrays[skipping.coordinates.front().row].type), skipping.coordinates.size(),
      copies_within(400, program.step_size, std::min(most_steps, 32.0 / program.group)),
      copies_within(200, skipping.judge_cost, 4), int{ir::Matters}, int{ir::Promise},
      copies_within(400, 2 + ir::cost_of(skipping.sift), 32), skipping.selected > 0,
      !skipping.sift.empty(), footprint.keeps_positions, walks_in_shared_memory(footprint));

  Printer printer(program);
  std::string code = printer.routines(footprint);
  code += printer.function("open_row", "Row& row", skipping.open);
  const auto add_verdict = [&](std::string_view name, const ir::Routine& routine) {
    code += "template <typename Verdict>\n" +
            printer.function(name,
                             "const Parameters& parameters, Row& row, const Column* columns, "
                             "const i64* positions, Verdict& operands",
                             routine);
  };
  add_verdict("judge", skipping.judge);
  add_verdict("sift", skipping.sift);
  code += text("DEVICE i64& columns_of(Row& row) {{ return row.a{}[0]; }}\n\n", skipping.columns);
  code += coordinates_function(skipping, true) + coordinates_function(skipping, false);
  code += text("{}{}{}\n{}\n{}{}", boxed_function(skipping), delivery_code(), points_code(),
               boxes_cuh, only_in(Image::Reduce, walking_cuh),
               only_in(Image::Others, text("{}\n{}\n{}\n{}\n{}", sampling_cuh, trial_cuh,
                                           pieces_cuh, keys_cuh, building_cuh)));
  return {surround(program, footprint, constants, std::move(code)),
          plan::skipping_labels(std::move(labels), "skipping"),
          {"kernfold_walk", "kernfold_merge", "kernfold_sample", "kernfold_frame", "kernfold_keys",
           "kernfold_pack", "kernfold_enclose", "kernfold_clear_cuts", "kernfold_find_cuts",
           "kernfold_try"}};
}

}  // namespace kernfold::cuda
