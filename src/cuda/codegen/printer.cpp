#include "cuda/codegen/printer.hpp"

#include <algorithm>
#include <bit>
#include <cmath>

#include "base/format.hpp"
#include "kernfold/error.hpp"
#include "plan/totals.hpp"

namespace kernfold::cuda {
namespace {

using ir::Array;
using ir::Code;
using ir::Instruction;
using ir::Role;
using ir::Scope;
using ir::Type;

std::string literal(Type type, double value) {
  if (type == Type::Bool) return value != 0 ? "true" : "false";
  if (!is_real(type)) return text("{}({})", spelling(type), ir::whole(value));
  const auto narrow = static_cast<float>(value);
  if (type == Type::Float32) {
    return std::isfinite(narrow) ? text("({:.9e}f)", narrow)
                                 : text("__uint_as_float({:#x}u)", std::bit_cast<uint32_t>(narrow));
  }
  return std::isfinite(value) ? text("({:.17e})", value)
                              : text("__longlong_as_double({}ll)", std::bit_cast<int64_t>(value));
}

bool is_short_and_flat(const ir::Routine& body) {
  const auto is_long = [](const Instruction& instruction) {
    return !instruction.body.empty() || instruction.code == Code::Call;
  };
  return body.size() <= 40 && std::ranges::none_of(body, is_long);
}

std::string operand_of_contraction(const Array& array, const std::string& index, int column) {
  switch (static_cast<ir::Operand>(array.operand)) {
    case ir::Operand::Component: return "operands.component";
    case ir::Operand::OfRow: return text("operands.of_row[{}]", index);
    case ir::Operand::OfColumn: return text("operands.of_column[{}]", index);
    case ir::Operand::Weights: return text("operands.weights[{}]", index);
    case ir::Operand::Total: return "operands.total";
    case ir::Operand::ColumnSums: return text("operands.column_sums[{}]", index);
    case ir::Operand::Products: break;
  }
  return text("operands.products[{}][{}]", column, index);
}

}  // namespace

std::string_view spelling(Type type) {
  constexpr std::array<std::string_view, 5> names{"bool", "int", "i64", "float", "double"};
  return names[static_cast<size_t>(type)];
}

std::string_view stored_spelling(DType dtype) {
  constexpr std::array<std::string_view, 5> names{"float", "double", "Half", "BFloat", "i64"};
  return names[static_cast<size_t>(dtype)];
}

Printer::Printer(const ir::Program& program)
    : program_(program), scratch_offsets_(program.arrays.size()) {
  int64_t state_bytes = 0;
  for (const Array& array : program.arrays) {
    state_offsets_.push_back(state_bytes);
    if (array.role == Role::State) state_bytes += array.bytes();
  }
  // What only a merge needs comes last, so that the other kernels can do without.
  int64_t scratch_bytes = 0;
  for (const bool is_outer : {false, true}) {
    for (size_t id = 0; id < program.arrays.size(); ++id) {
      const Array& array = program.arrays[id];
      if (!array.is_internal() || !array.indexed || array.is_outer != is_outer) continue;
      scratch_offsets_[id] = scratch_bytes;
      scratch_bytes += array.bytes();
    }
  }
}

std::string Printer::routines(const Footprint& footprint) {
  std::string code = text("struct Parameters {{\n{}}};\n\n", members(Scope::Parameters));
  code += text("struct Row {{\n  i64 position;\n{}}};\n\n", members(Scope::Row));
  code += text("struct alignas({}) Column {{\n{}}};\nstatic_assert(sizeof(Column) == {});\n\n",
               footprint.column_alignment, members(Scope::Column), footprint.column_bytes);
  code += text("using ColumnWord = uint{};\n\n", footprint.column_alignment / 4);
  const bool is_two_way = !program_.column_outputs.empty();
  const std::string pair = text(
      "Guard<SPECULATES>& guard, const Parameters& parameters, Row& row, const Column* columns, "
      "const "
      "i64* positions{}",
      program_.contracts() || is_two_way ? ", Operands& operands" : "");
  code += function("hoist_parameters", "Parameters& parameters", program_.hoist_parameters);
  code += function("hoist_row", "const Parameters& parameters, Row& row", program_.hoist_row);
  code += function("hoist_column",
                   "const Parameters& parameters, Column* columns, const i64* positions",
                   program_.hoist_column);
  code += function("start", "Row& row", program_.start);
  code += function("start_outer", "Row& row", program_.start_outer);
  code += function("update", pair, program_.update);
  code += function("update_group", pair, program_.update_group);
  code += function("close_tile", "Row& row", program_.close_tile);
  code += function("merge", "Row& row, i64 place", program_.merge);
  code += function("finish", "Row& row, i64 place", program_.finish);
  code += function("guard_row", "const Parameters& parameters, Row& row, bool& fails",
                   program_.guard_row);
  code += function("guard_column",
                   "const Parameters& parameters, const Column* columns, const i64* positions, "
                   "bool& fails",
                   program_.guard_column);
  code += function("guard_masks",
                   "const Parameters& parameters, Row& row, const Column* columns, "
                   "const i64* positions, bool& fails",
                   program_.guard_masks);
  code += function("quick_update", pair, program_.quick_update);
  code += function("settle_row", "const Parameters& parameters, Row& row, bool& fails",
                   program_.settle_row);
  if (is_two_way) {
    code += function("settle_column",
                     "const Parameters& parameters, const Column* columns, const i64* positions, "
                     "Operands& operands, bool& fails",
                     program_.settle_column);
  }
  for (const bool is_outer : {false, true}) {
    code += text("DEVICE void {}(const Task& task, Row& row, i64 place) {{\n{}}}\n\n",
                 is_outer ? "save_outer" : "save",
                 for_each_state(is_outer, [&](int id, const std::string& held) {
                   return text("{} = {}", saved(id, "k"), held);
                 }));
  }
  return code;
}

/// The arrays of a scope that live in registers or in the tile; the widest first, to leave no
/// gaps.
std::string Printer::members(Scope scope) const {
  std::string list;
  // A column is padded anyway, and a loop that needs no positions then takes fewer loads.
  for (const int64_t size : scope == Scope::Column ? std::array{4, 8} : std::array{8, 4}) {
    for (size_t id = 0; id < program_.arrays.size(); ++id) {
      const Array& array = program_.arrays[id];
      if (array.scope == scope && bytes_of(array.type) == size) list += declaration(id, "  ");
    }
  }
  return list;
}

std::string Printer::function(std::string_view name, std::string_view parameters,
                              const ir::Routine& routine) {
  values_.clear();
  locals_.clear();
  const std::string body = block(routine, "  ");
  std::string declared;
  for (const auto& [id, line] : locals_) declared += line;
  const bool is_template = parameters.find("<SPECULATES>") != std::string_view::npos;
  // A row's or a column's divisor is hoisted, and always on the safe path.
  if (!is_template && body.find("(guard,") != std::string::npos)
    declared += "  Guard<false> guard;\n";
  return text("{}DEVICE void {}(const Task& task, {}) {{\n{}{}}}\n\n",
              is_template ? "template <bool SPECULATES>\n" : "", name, parameters, declared, body);
}

std::string Printer::for_each_state(
    bool is_outer, const std::function<std::string(int, const std::string&)>& statement) {
  std::string code;
  for (int id = 0; id < std::ssize(program_.arrays); ++id) {
    const Array& array = program_.arrays[id];
    if (array.role != Role::State || array.is_outer != is_outer) continue;
    code += text("#pragma unroll{}\n  for (int k = 0; k < {}; ++k) {};\n",
                 array.indexed ? " 4" : "", array.length, statement(id, internal(id, "k", 0)));
  }
  return code;
}

std::string Printer::declaration(size_t id, std::string_view indent) const {
  const Array& array = program_.arrays[id];
  if (!array.is_internal() || array.indexed) return {};
  return text("{}{} a{}[{}];\n", indent, spelling(array.type), id, array.length);
}

std::string Printer::saved(int id, const std::string& index) const {
  return text("saved<{}>(task, {}, {}, place)", spelling(program_.arrays[id].type),
              state_offsets_[id], index);
}

std::string Printer::internal(int id, const std::string& index, int column) {
  const Array& array = program_.arrays[id];
  if (array.indexed)
    return text("scratch<{}>(task, {}, {})", spelling(array.type), scratch_offsets_[id], index);
  switch (array.scope) {
    case Scope::Parameters: return text("parameters.a{}[{}]", id, index);
    case Scope::Row: return text("row.a{}[{}]", id, index);
    case Scope::Column: return text("columns[{}].a{}[{}]", column, id, index);
    case Scope::Local: break;
  }
  locals_[id] = declaration(id, "  ");
  return text("a{}[{}]", id, index);
}

std::string Printer::load(const Instruction& instruction, const std::string& index) {
  const Array& array = program_.arrays[instruction.array];
  if (array.role == Role::Operand) return operand_of_contraction(array, index, instruction.column);
  if (array.is_internal()) return internal(instruction.array, index, instruction.column);
  std::string position =
      array.scope == Scope::Row ? "row.position" : text("positions[{}]", instruction.column);
  if (array.role == Role::Position) return position;
  const ir::Input& input = program_.inputs[array.operand];
  if (array.scope == Scope::Parameters) {
    if (input.has_any_width())
      return text("read_integer_parameter(task, {}, {})", array.operand, index);
    return text("read_parameter<{}, {}>(task, {}, {})", stored_spelling(input.dtype),
                spelling(array.type), array.operand, index);
  }
  if (input.pair_list >= 0) position = text("listed(task, {}, {})", input.pair_list, position);
  if (input.has_any_width())
    return text("read_integer(task, {}, {}, {})", array.operand, position, index);
  return text("read<{}>(task, {}, {}, {})", stored_spelling(input.dtype), array.operand, position,
              index);
}

std::string Printer::store(int id, const std::string& index, const std::string& value) {
  const Array& array = program_.arrays[id];
  if (array.role == Role::Operand)
    return text("{} = {}", operand_of_contraction(array, index, 0), value);
  if (array.is_internal()) return text("{} = {}", internal(id, index, 0), value);
  const std::string_view stored =
      stored_spelling(array.type == Type::Int64 ? DType::Int64 : program_.stored);
  if (array.is_binned) {
    const plan::TotalLayout total = plan::total_layout(array.type);
    return text("write_bin<{}, {}, {}, {}>(task, {}, place, {}, {})", stored, array.length,
                total.first_limb, total.words, array.operand, index, value);
  }
  constexpr int64_t shortest_staged = 16;
  if (stages_outputs_ && is_real(array.type) && array.length >= shortest_staged) {
    return text("write_staged<{}, {}>(task, {}, place, {}, {})", stored, array.length,
                array.operand, index, value);
  }
  return text("write<{}>(task, {}, place * {} + {}, {})", stored, array.operand, array.length,
              index, value);
}

std::string Printer::expression(const Instruction& instruction, const std::vector<std::string>& x) {
  const auto infix = [&](std::string_view symbol) { return text("{} {} {}", x[0], symbol, x[1]); };
  // Signed overflow would be undefined, and quotients are those of uint64.
  const auto wrapping = [&](std::string_view symbol) {
    if (instruction.type != Type::Int64) return infix(symbol);
    return text("i64((unsigned long long){} {} {})", x[0], symbol, x[1]);
  };
  const auto call = [&](std::string_view name) { return text("{}({})", name, join(x)); };
  const auto math = [&](std::string_view name) {
    return call(text("{}{}", name, instruction.type == Type::Float32 ? "f" : ""));
  };
  const auto guarded = [&](std::string_view name) {
    return text("{}{}(guard, {})", name, instruction.value != 0 ? "<NEVER_NEGATIVE>" : "", join(x));
  };
  switch (instruction.code) {
    case Code::Add: return wrapping("+");
    case Code::Sub: return wrapping("-");
    case Code::Mul: return wrapping("*");
    case Code::Div: return wrapping("/");
    case Code::Rem: return infix("%");
    case Code::Less: return infix("<");
    case Code::LessEqual: return infix("<=");
    case Code::Equal: return infix("==");
    case Code::Neg:
      return instruction.type == Type::Int64 ? text("i64(0ull - {})", x[0]) : "-" + x[0];
    case Code::Fma: return math("fma");
    case Code::Larger: return math("fmax");
    case Code::Call: return math(formulas::describe(instruction.fn).c_name);
    case Code::Select: return text("{} ? {} : {}", x[0], x[1], x[2]);
    case Code::Convert: return call(spelling(instruction.type));
    case Code::QuickInverse: return call("quick_inverse");
    case Code::InverseScale: return guarded("inverse_scale");
    case Code::ModulusScale: return guarded("modulus_scale");
    case Code::QuickSqrt: return guarded("quick_sqrt");
    case Code::QuickRsqrt: return guarded("quick_rsqrt");
    case Code::QuickExp2:
      return instruction.type == Type::Float64 ? guarded("quick_exp2_64") : call("quick_exp2");
    case Code::FlushedExp2: return guarded("flushed_exp2");
    case Code::UsuallyOne: return guarded("usually_one");
    case Code::Presumed:
      return text("task.presumes_masks ? {} : {}", literal(Type::Bool, instruction.value), x[0]);
    case Code::SmallAngle: return guarded("small_angle");
    case Code::RoughSine: return call("rough_sine");
    case Code::RoughCosine: return call("__cosf");
    case Code::Load: return load(instruction, x[0]);
    case Code::LoadIncoming: return saved(instruction.array, x[0]);
    default: throw InternalError("an expression is left in the scalar code");
  }
}

std::string Printer::block(const ir::Routine& routine, const std::string& indent) {
  std::string code;
  for (const Instruction& instruction : routine) {
    std::vector<std::string> x;
    for (const int operand : instruction.operands) {
      if (operand >= 0) x.push_back(values_.at(operand));
    }
    std::string& name = values_[instruction.result] = text("v{}", instruction.result);
    const auto nested = [&] {
      return text(" {{\n{}{}}}\n", block(instruction.body, indent + "  "), indent);
    };
    switch (instruction.code) {
      case Code::Constant: name = literal(instruction.type, instruction.value); break;
      case Code::Store:
        code += text("{}{};\n", indent, store(instruction.array, x[0], x[1]));
        break;
      case Code::FailGuard: code += text("{}fails |= {};\n", indent, x[0]); break;
      case Code::Write:
        code += text("{}if ({}) *reinterpret_cast<i64*>({}) = {};\n", indent, x[0], x[1], x[2]);
        break;
      case Code::IfAny: code += text("{}if ({}){}", indent, x[0], nested()); break;
      case Code::Loop:
        // Left alone, NVRTC unrolls long loops whole and takes minutes.
        code += text("#pragma unroll {4}\n{0}for (int {1} = {2}; {1} < {3}; ++{1}){5}", indent,
                     name, x[0], x[1], is_short_and_flat(instruction.body) ? 4 : 1, nested());
        break;
      default:
        // In a template NVRTC follows each initialiser back through those of its operands, along
        // every path, which takes hours for a long minimum. It leaves assignments alone.
        code += text("{0}{1} {2}; {2} = {3};\n", indent, spelling(instruction.type), name,
                     expression(instruction, x));
    }
  }
  return code;
}

}  // namespace kernfold::cuda
