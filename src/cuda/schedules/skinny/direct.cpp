#include "cuda/schedules/skinny/direct.hpp"

#include <algorithm>
#include <bit>
#include <set>

#include "base/arithmetic.hpp"
#include "base/format.hpp"
#include "cuda/codegen/printer.hpp"

namespace kernfold::cuda {
namespace {

using ir::Contraction;

constexpr std::string_view direct_points_cuh =
#include "direct_points.cuh.inc"
    ;
constexpr std::string_view direct_tile_cuh =
#include "direct_tile.cuh.inc"
    ;

constexpr int64_t vector_bytes = 16;

int64_t real_bytes(const ir::Program& program) { return program.stored == DType::Float64 ? 8 : 4; }

/// The components that are read at once if this is the long side: about 32 registers of them.
int64_t chunk_of(const ir::Program& program, const Contraction::Side& side) {
  const auto fitting = static_cast<uint64_t>(128 / (side.operands * real_bytes(program)));
  return std::max<int64_t>(4, static_cast<int64_t>(std::bit_floor(fitting)));
}

void find_hoisted(const ir::Program& program, const ir::Routine& routine, ir::Scope scope,
                  std::set<int>& found) {
  for (const ir::Instruction& instruction : routine) {
    find_hoisted(program, instruction.body, scope, found);
    if (instruction.array < 0) continue;
    const ir::Array& array = program.arrays[instruction.array];
    if (array.scope == scope && array.is_internal()) found.insert(instruction.array);
  }
}

/// Fetches from another lane the hoisted values that a side's routine reads.
std::string sharing(const ir::Program& program, const Contraction::Side& side, ir::Scope scope) {
  std::set<int> hoisted;
  find_hoisted(program, side.routine, scope, hoisted);
  std::string body;
  for (const int id : hoisted)
    body += text("  to.a{0}[0] = __shfl_sync(~0u, from.a{0}[0], lane);\n", id);
  return text("static DEVICE void share({0}& to, const {0}& from, int lane) {{\n{1}}}\n",
              scope == ir::Scope::Row ? "Row" : "Column", body);
}

std::string description(Printer& printer, const ir::Program& program, size_t number) {
  const Contraction& inner = program.inner[number];
  return text(
      "template <>\nstruct Inner<{}> {{\n"
      "static constexpr int LENGTH = {}, ROW_OPERANDS = {}, COLUMN_OPERANDS = {};\n"
      "static constexpr int ROW_CHUNK = {}, COLUMN_CHUNK = {};\n"
      "static {}static {}static {}{}{}}};\n\n",
      number, inner.length, inner.row.operands, inner.column.operands, chunk_of(program, inner.row),
      chunk_of(program, inner.column),
      printer.function("of_row", "const Parameters& parameters, Row& row, Operands& operands",
                       inner.row.routine),
      printer.function("of_column",
                       "const Parameters& parameters, const Column* columns, const i64* positions, "
                       "Operands& operands",
                       inner.column.routine),
      printer.function("add_term", "Operands& operands", inner.add_term),
      sharing(program, inner.row, ir::Scope::Row),
      sharing(program, inner.column, ir::Scope::Column));
}

}  // namespace

DirectLayout::DirectLayout(const ir::Program& program, const Footprint& footprint, int few_points)
    : few(few_points) {
  const int64_t real = real_bytes(program);
  const auto staged = [&](const Contraction::Side& many, const Contraction::Side& other) {
    const int64_t chunk_bytes = chunk_of(program, many) * real;
    return (chunk_bytes + vector_bytes) * many.operands * direct_tile +
           chunk_bytes * other.operands * few;
  };
  for (const Contraction& inner : program.inner)
    totals_at =
        std::max({totals_at, staged(inner.row, inner.column), staged(inner.column, inner.row)});
  const int64_t sums = real * few * (direct_tile + 1);
  columns_at = round_up(totals_at + std::ssize(program.inner) * sums, vector_bytes);
  bytes = columns_at + direct_tile * footprint.column_bytes;
}

std::string direct_points_code(const ir::Program& program, const Footprint& footprint) {
  std::string code = text(
      "using Real = {};\nconstexpr int INNERS = {};\n\n"
      "struct Operands {{\n  int component;\n  Real of_row[8], of_column[8];\n  Real total;\n"
      "  Real products[GROUP][INNERS];\n}};\n\ntemplate <int NUMBER>\nstruct Inner;\n\n",
      program.stored == DType::Float64 ? "double" : "float", program.inner.size());
  Printer printer(program);
  code += printer.routines(footprint);
  for (size_t number = 0; number < program.inner.size(); ++number)
    code += description(printer, program, number);
  return code += direct_points_cuh;
}

std::string direct_tile_code(const DirectLayout& layout) {
  return text("\nconstexpr int TILE = {}, FEW = {}, TOTALS_AT = {}, COLUMNS_AT = {};\n\n{}\n",
              direct_tile, layout.few, layout.totals_at, layout.columns_at, direct_tile_cuh);
}

bool can_compute_directly(const ir::Program& program) {
  std::set<int> hoisted;
  for (const Contraction& inner : program.inner)
    find_hoisted(program, inner.row.routine, ir::Scope::Row, hoisted);
  return program.outer.empty() &&
         std::ranges::none_of(hoisted, [&](int id) { return program.arrays[id].indexed; });
}

bool is_plain_matrix(const plan::Problem& problem) {
  constexpr int64_t most_points = int64_t{1} << 30;
  return !problem.blocks && !problem.live_ranges && !problem.pair_lists && !problem.live_pairs &&
         std::min({problem.rows, problem.columns, problem.batches()}) > 0 &&
         std::max(problem.rows, problem.columns) < most_points;
}

}  // namespace kernfold::cuda
