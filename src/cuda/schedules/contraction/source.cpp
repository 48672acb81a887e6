#include "cuda/schedules/contraction/source.hpp"

#include <algorithm>
#include <ranges>
#include <set>

#include "base/format.hpp"
#include "cuda/codegen/printer.hpp"
#include "cuda/codegen/skeletons.hpp"

namespace kernfold::cuda {
namespace {

using ir::Contraction;

constexpr std::string_view contracting_cuh =
#include "contracting.cuh.inc"
    ;
constexpr std::string_view cursor_cuh =
#include "cursor.cuh.inc"
    ;
constexpr std::string_view direct_sums_cuh =
#include "direct_sums.cuh.inc"
    ;
constexpr std::string_view doubles_cuh =
#include "doubles.cuh.inc"
    ;
constexpr std::string_view fixed_point_limbs_cuh =
#include "fixed_point_limbs.cuh.inc"
    ;
constexpr std::string_view floating_limbs_cuh =
#include "floating_limbs.cuh.inc"
    ;
constexpr std::string_view inner_cuh =
#include "inner.cuh.inc"
    ;
constexpr std::string_view local_centres_cuh =
#include "local_centres.cuh.inc"
    ;
constexpr std::string_view multiplier_cuh =
#include "multiplier.cuh.inc"
    ;
constexpr std::string_view outer_cuh =
#include "outer.cuh.inc"
    ;
constexpr std::string_view packed_cuh =
#include "packed.cuh.inc"
    ;
constexpr std::string_view packing_cuh =
#include "packing.cuh.inc"
    ;
constexpr std::string_view pipeline_cuh =
#include "pipeline.cuh.inc"
    ;
constexpr std::string_view point_cuh =
#include "point.cuh.inc"
    ;
constexpr std::string_view probe_cuh =
#include "probe.cuh.inc"
    ;
constexpr std::string_view register_tiles_cuh =
#include "register_tiles.cuh.inc"
    ;
constexpr std::string_view slices_cuh =
#include "slices.cuh.inc"
    ;
constexpr std::string_view staging_cuh =
#include "staging.cuh.inc"
    ;
constexpr std::string_view tensor_cores_cuh =
#include "tensor_cores.cuh.inc"
    ;

std::string constants(const ir::Program& program, const Tiling& tiling, int newest_capability) {
  const bool is_double = program.stored == DType::Float64;
  std::string code = text(
      "#define KERNFOLD_TENSOR_CORES\n"
      "using Real = {};\nusing Mask = unsigned{};\nconstexpr Real LARGEST_REAL = {};\n"
      "#define INFINITE Real(__int_as_float(0x7f800000))\n"
      "constexpr float LEAST_SHARE_OF_NORMS = {};\n",
      is_double ? "double" : "float", tiling.columns > 64 ? " long long" : "",
      is_double ? "0x1.fffffffffffffp1023" : "0x1.fffffep127f",
      program.precision == Precision::Fast ? 1.0 / 64 : 1.0 / 4);
  const std::initializer_list<std::pair<std::string_view, int64_t>> numbers = {
      {"NEWEST_CAPABILITY", newest_capability},
      {"THREADS", tiling.threads},
      {"LEAST_BLOCKS", tiling.blocks_per_multiprocessor},
      {"COLUMNS", tiling.columns},
      {"UNROLLS_TILE", tiling.unrolls_tile},
      {"ONLY_WEIGHS", tiling.only_weighs},
      {"SPECULATES_TILE", is_double && tiling.outer.empty()},
      {"IS_TRANSPOSED", program.is_transposed},
      {"SHARES_ROUNDING", program.shares_rounding()},
      {"IS_FOR_CLUSTERS", tiling.is_for_clusters},
      {"IS_ONLY_SOURCE", !is_of_use(Data::Scattered, program)},
      {"MOST_VOTERS", Tiling::most_voters},
      {"LOCAL_CENTRES", tiling.local_centres},
      {"LOCAL_CENTRE_BYTES", tiling.local_centre_bytes},
      {"INNERS", std::ssize(program.inner)},
      {"OUTERS", std::ssize(program.outer)},
      {"MULTIPLIES_OUTER", tiling.multiplies_outer},
      {"SHIFTS", !program.exponential.empty()},
      {"SLICE", tiling.slice},
      {"SLICES", tiling.slices},
      {"FUSED", tiling.fused},
      {"BETWEEN_FUSED",
       tiling.fused > 1 ? tiling.outer[1].column_limbs - tiling.outer[0].column_limbs : 0},
      {"MOST_WEIGHTS", tiling.most_weights},
      {"WEIGHT_LIMBS", tiling.weight_limbs},
      {"VALUE_LIMBS", tiling.value_limbs},
      {"LONGEST_CENTRE", tiling.longest_centre},
      {"CENTRE_BYTES", tiling.centre_bytes},
      {"ROW_BYTES", tiling.row_bytes},
      {"COLUMN_BYTES", tiling.column_bytes},
      {"SCALES_BYTES", tiling.scales_bytes},
      {"HEADER_BYTES", tiling.header_bytes},
      {"SHARED_HEADER_BYTES", tiling.shared_header_bytes},
      {"INNER_LOADS", tiling.inner_loads},
      {"JOINS_LOADS", tiling.joins_loads},
      {"SLOT_BYTES", tiling.slot_bytes},
      {"BLOCK_STAGES", tiling.block_stages},
      {"SPARE_HEADERS", tiling.spare_headers},
      {"WARPGROUP_STAGES", tiling.warpgroup_stages},
      {"CONTROL_BYTES", Tiling::control_bytes},
      {"REREADS_ROWS", tiling.reread_row_bytes > 0},
      {"ROW_SCRATCH_BYTES", tiling.row_scratch_bytes}};
  for (const auto& [name, value] : numbers) code += text("constexpr int {} = {};\n", name, value);
  return code;
}

std::string warpgroup_product(int64_t points, bool is_bfloat) {
  const int64_t count = points / 2;
  std::vector<std::string> numbers;
  std::vector<std::string> operands;
  for (int64_t k = 0; k < count; ++k) {
    numbers.push_back(text("%{}", k));
    operands.push_back(text("\"+f\"(sums[{}])", k));
  }
  return text(
      R"(KERNFOLD_WGMMA({0}, {1}, "m64n{2}k16.f32.{3}.{3}", "{{{4}}}, {{%{1}, %{6}, %{7}, %{8}}}", )"
      "\"%{9}\", \"%{10}\", {5})\n\n",
      is_bfloat, count, points, is_bfloat ? "bf16" : "f16", join(numbers), join(operands),
      count + 1, count + 2, count + 3, count + 4, count + 5);
}

std::string warpgroup_products(const Tiling& tiling) {
  std::set<std::pair<int64_t, bool>> shapes;
  for (const Packing& packing : tiling.inner) {
    if (packing.chunks > 0 && packing.operand != Operand::Doubles)
      shapes.emplace(tiling.columns, packing.is_bfloat);
  }
  if (tiling.multiplies_outer) shapes.emplace(tiling.slice + tiling.local_centres, true);
  std::string code;
  for (const auto& [points, is_bfloat] : shapes) code += warpgroup_product(points, is_bfloat);
  return code;
}

std::string description(Printer& printer, const std::string& name, const Contraction& contraction,
                        const Packing& packing, const std::string& particulars) {
  constexpr std::array<std::string_view, 3> forms{"GENERAL", "PRODUCT", "DIFFERENCE"};
  return text(
      "template <>\nstruct {} {{\nstatic constexpr Form FORM = {};\n"
      "static constexpr int LENGTH = {}, ROW_OPERANDS = {}, COLUMN_OPERANDS = {}, CENTRE = {};\n"
      "static constexpr int ROW_COPY = {}, COLUMN_COPY = {}, COLUMN_LIMBS = {};\n{}\n"
      "static {}static {}static {}}};\n\n",
      name, forms[static_cast<size_t>(contraction.form)], contraction.length,
      contraction.row.operands, contraction.column.operands, packing.centre, packing.row_copy,
      packing.column_copy, packing.column_limbs, particulars,
      printer.function("of_row", "const Parameters& parameters, Row& row, Operands& operands",
                       contraction.row.routine),
      printer.function("of_column",
                       "const Parameters& parameters, const Column* columns, const i64* positions, "
                       "Operands& operands",
                       contraction.column.routine),
      printer.function("add_term", "Operands& operands", contraction.add_term));
}

std::string descriptions(Printer& printer, const ir::Program& program, const Tiling& tiling) {
  constexpr std::array<std::string_view, 4> operands{"PLAIN", "FLOATING_LIMBS", "FIXED_POINT_LIMBS",
                                                     "DOUBLES"};
  std::string code;
  for (size_t k = 0; k < program.inner.size(); ++k) {
    const Contraction& inner = program.inner[k];
    const Packing& packing = tiling.inner[k];
    const bool is_precise = packing.limbs > 1 || packing.is_stored;
    const bool requests =
        !tiling.joins_loads ||
        std::ranges::none_of(tiling.inner | std::views::drop(k + 1), &Packing::chunks);
    // No work stands between their products, so the tensor cores are given both at once.
    const bool precedes_stored = tiling.joins_loads && packing.is_stored &&
                                 k + 1 < program.inner.size() && tiling.inner[k + 1].is_stored;
    code += description(
        printer, text("Inner<{}>", k), inner, packing,
        text("static constexpr Operand OPERAND = {};\n"
             "static constexpr int LIMBS = {}, STEPS = {}, CHUNKS = {}, LOCAL_CENTRES_AT = {};\n"
             "static constexpr int ROW_LIMBS = {}, ROW_SCALES = {}, COLUMN_SCALES = {};\n"
             "static constexpr bool IS_STORED = {}, IS_BFLOAT = {}, VOTES = {};\n"
             "static constexpr bool NEEDS_CLEARANCE = {}, IS_AWAITED_LATER = {};\n"
             "static constexpr int IN_SLOT = {};\nstatic constexpr bool REQUESTS = {};\n"
             "using RowWords = uint{};\n\nstatic {}static {}",
             operands[static_cast<size_t>(packing.operand)], packing.limbs, packing.steps,
             packing.chunks, packing.local_centres, packing.row_limbs, packing.row_scales,
             packing.column_scales, packing.is_stored, packing.is_bfloat,
             inner.is_of_root && (packing.operand == Operand::FixedPointLimbs ||
                                  inner.form == Contraction::Form::Difference),
             !inner.clearance.empty() && is_precise, precedes_stored, packing.in_slot, requests,
             packing.limbs == 1 ? 2 : 4,
             printer.function("sensitivity", "const Parameters& parameters, Operands& operands",
                              inner.sensitivity),
             printer.function("clearance",
                              "const Parameters& parameters, Row& row, const Column* columns, "
                              "const i64* positions, Operands& operands",
                              inner.clearance)));
  }
  for (size_t k = 0; k < program.outer.size(); ++k) {
    const Contraction& outer = program.outer[k];
    code += description(
        printer, text("Outer<{}>", k), outer, tiling.outer[k],
        text("static constexpr int SLICES = {}, FIRST_WEIGHT = {}, WEIGHTS = {}, DISTANCE = {};\n"
             "static constexpr int TOTALS = {}, COUNT = {}, SHIFT = {}, MAXIMUM = {};\n"
             "static constexpr int RADII = {};\nstatic constexpr bool IS_MASKED = {};\n",
             tiling.outer[k].slices, outer.first_weight, outer.weights, outer.distance,
             printer.state_offset(outer.sums.totals), printer.state_offset(outer.sums.count),
             printer.state_offset(outer.sums.shift), printer.state_offset(outer.sums.maximum),
             tiling.outer[k].radii, outer.is_masked));
  }
  return code;
}

/// For the states that a thread holds itself. Beside an outer contraction they are all sums.
std::string gathering(Printer& printer) {
  return text("DEVICE void gather_quad(const Task& task, Row& row) {{\n{}}}\n\n",
              printer.for_each_state(false, [](int /*id*/, const std::string& held) {
                return text("{0} = sum_over_quad({0})", held);
              }));
}

/// Only those that it uses, since they take time to parse.
std::string multipliers(const Tiling& tiling) {
  std::string code(multiplier_cuh);
  for (const auto& [operand, skeleton] : {std::pair{Operand::FloatingLimbs, floating_limbs_cuh},
                                          {Operand::FixedPointLimbs, fixed_point_limbs_cuh},
                                          {Operand::Doubles, doubles_cuh}}) {
    if (std::ranges::count(tiling.inner, operand, &Packing::operand) > 0)
      code += text("\n{}", skeleton);
  }
  return code;
}

}  // namespace

plan::Source generate_source(const ContractingKernel& kernel, const Tiling& tiling,
                             std::optional<int> newest_capability, plan::Labels labels) {
  const ir::Program& program = kernel.program;
  Printer printer(program);
  std::string code = text("{}\n{}\n{}", packed_cuh, tensor_cores_cuh, warpgroup_products(tiling));
  if (!program.outer.empty()) {  // whose reducers finish their components in order
    code += text("{}\n", staging_cuh);
    printer.stage_outputs();
  }
  code += printer.routines(kernel.footprint);
  code += printer.function("exponential", "Operands& operands", program.exponential);
  code += gathering(printer);
  code += descriptions(printer, program, tiling);
  code += text("{}\n{}\n{}\n{}\n{}\n{}\n", point_cuh, cursor_cuh, pipeline_cuh, register_tiles_cuh,
               multipliers(tiling), local_centres_cuh);
  code += only_in(Image::Others, packing_cuh);
  code += only_in(Image::Reduce, text("{}\n{}\n{}\n{}\n{}", inner_cuh, slices_cuh, direct_sums_cuh,
                                      outer_cuh, contracting_cuh));
  std::vector<std::string> entry_points{"kernfold_reduce", "kernfold_merge", "kernfold_centre",
                                        "kernfold_pack"};
  if (tiling.is_for_clusters) {
    code += only_in(Image::Others, probe_cuh);
    entry_points.emplace_back("kernfold_probe");
  }
  labels["variant"] = tiling.is_for_clusters ? "clustered" : "contracting";
  return {surround(program, kernel.footprint,
                   constants(program, tiling, newest_capability.value_or(with_warpgroups)), code),
          std::move(labels), std::move(entry_points), tiling.slot_bytes > 0};
}

}  // namespace kernfold::cuda
