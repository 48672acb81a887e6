#include "cpu/codegen/printer.hpp"

#include "base/format.hpp"
#include "cpu/codegen/vector_math.hpp"
#include "kernfold/error.hpp"

namespace kernfold::cpu {

using ir::Array;
using ir::Code;
using ir::Instruction;
using ir::Scope;
using ir::Type;

void Printer::print(const ir::Routine& routine) {
  for (const Instruction& instruction : routine) print(instruction);
}

std::string Printer::column_at(const Value& number) {
  return ir_.assign(text("getelementptr inbounds [{} x i8], ptr %tile, {}",
                         layout_.bytes(Scope::Column), number.typed()));
}

void Printer::choose_box(std::string first, std::string last) {
  first_column_ = std::move(first);
  last_column_ = std::move(last);
}

void Printer::over_columns(const Value& begin, const Value& end, int step,
                           const std::function<void(const Value&)>& body) {
  ir_.loop(begin, end, step, [&](const Value& number) {
    choose_column(column_at(number));
    body(number);
  });
}

Value Printer::consecutive(const Value& first) {
  Value indices = ir_.binary("add nsw", first, lane_numbers(lanes_));
  first_of_consecutive_[indices.name] = first;
  return indices;
}

Value& Printer::operand(ir::Operand kind, int index, int column) {
  return operands_[{kind, index, column}];
}

Value& Printer::operand(const Instruction& access, const Value& index) {
  return operand(static_cast<ir::Operand>(program_.arrays[access.array].operand),
                 std::stoi(index.name), access.column);
}

std::string Printer::function(std::string_view name) {
  for (const auto& [key, held] : held_) {
    if (held.is_written && !held.home.empty()) ir_.store(held.home, ir_.load(held.slot, held.like));
  }
  return ir_.function(
      text("@{}(ptr noalias %parameters, ptr noalias %rows, ptr noalias %tile, i32 %count, "
           "ptr noalias %local, ptr noalias %incoming) #0",
           name));
}

Value Printer::component_of(const Array& array) const {
  return {"", array.type, layout_.lanes_of(array.scope) > 1 ? lanes_ : 1};
}

std::string Printer::address(const Instruction& access, Value index) {
  const Array& array = program_.arrays[access.array];
  const bool is_last = access.column > 0 && !last_column_.empty();
  const std::array<std::string, 4> regions{"%parameters", "%rows",
                                           is_last ? last_column_ : first_column_, "%local"};
  const std::string region =
      access.code == Code::LoadIncoming ? "%incoming" : regions[static_cast<size_t>(array.scope)];
  const int64_t column_offset =
      array.scope == Scope::Column && !is_last ? access.column * layout_.bytes(Scope::Column) : 0;
  std::string start = ir_.assign(text("getelementptr inbounds i8, ptr {}, i64 {}", region,
                                      layout_.offsets[access.array] + column_offset));
  if (access.array == layout_.borrowed)
    start = ir_.assign(text("load ptr, ptr {}, !invariant.load !{{}}", start));
  const Value component = component_of(array);
  index = ir_.binary("mul nsw", index, index.like(component.lanes));
  if (index.lanes > 1 && component.lanes > 1)
    index = ir_.binary("add nsw", index, lane_numbers(lanes_));
  return ir_.assign(text("getelementptr inbounds {}, ptr {}, {}", Value{"", array.type}.type_name(),
                         start, index.typed()));
}

Value Printer::read(int array, const Value& index) {
  return ir_.load(address(array, index), component_of(program_.arrays[array]));
}

void Printer::write(int array, const Value& index, const Value& value) {
  ir_.store(address(array, index),
            ir_.widen_opaquely(value, component_of(program_.arrays[array]).lanes));
}

Printer::Held* Printer::held(const Instruction& access, const Value& index) {
  const Array& array = program_.arrays[access.array];
  if (access.code == Code::LoadIncoming || array.indexed || array.scope == Scope::Column ||
      array.role == ir::Role::Output || index.name.starts_with('%')) {
    return nullptr;
  }
  const auto [entry, is_new] = held_.try_emplace({access.array, index.name});
  Held& component = entry->second;
  if (!is_new) return &component;
  component.like = component_of(array);
  component.slot = ir_.slot(component.like.type_name());
  if (array.scope == Scope::Local) return &component;
  ir_.on_entry([&] {
    component.home = address(access, index);
    ir_.store(component.slot, ir_.load(component.home, component.like));
  });
  return &component;
}

Value Printer::load(const Instruction& access, const Value& index) {
  const Array& array = program_.arrays[access.array];
  if (array.role == ir::Role::Operand) return operand(access, index);
  const Value like = component_of(array);
  if (const Held* component = held(access, index)) return ir_.load(component->slot, like);
  if (index.lanes == 1) return ir_.load(address(access, index), like);
  const Value wide{"", array.type, index.lanes};
  const auto first = first_of_consecutive_.find(index.name);
  if (like.lanes == 1 && first != first_of_consecutive_.end())
    return ir_.load(address(access, first->second), wide);
  return ir_.gather(address(access, index), wide);
}

void Printer::store(const Instruction& access, const Value& index, const Value& narrow) {
  const Array& array = program_.arrays[access.array];
  if (array.role == ir::Role::Operand) {
    operand(access, index) = narrow;
    return;
  }
  const Value value = ir_.widen_opaquely(narrow, component_of(array).lanes);
  if (Held* component = held(access, index)) {
    component->is_written = true;
    ir_.store(component->slot, value);
  } else if (index.lanes == 1) {
    ir_.store(address(access, index), value);
  } else {
    ir_.scatter(address(access, index), value);
  }
}

Value Printer::add_integers(const Value& a, const Value& b) {
  const bool a_is_wide = a.lanes > 1;
  const auto first = first_of_consecutive_.find(a_is_wide ? a.name : b.name);
  if (a.lanes == b.lanes || first == first_of_consecutive_.end())
    return ir_.binary("add nsw", a, b);
  return consecutive(ir_.binary("add nsw", first->second, a_is_wide ? b : a));
}

Value Printer::convert(const Value& x, Type to) {
  if (x.type == to) return x;
  if (!is_real(x.type))
    return ir_.cast(is_real(to) ? "sitofp" : to == Type::Int64 ? "sext" : "trunc", x, to);
  if (!is_real(to)) return ir_.cast("fptosi", x, to);
  return ir_.cast(to == Type::Float64 ? "fpext" : "fptrunc", x, to);
}

Value Printer::evaluate(const Instruction& instruction, const std::vector<Value>& x) {
  const bool real = !x.empty() && is_real(x[0].type);
  const auto arithmetic = [&](std::string_view name, const Value& a, const Value& b) {
    return ir_.binary(text("{}{}{}", real ? "f" : "", name, a.type == Type::Int32 ? " nsw" : ""), a,
                      b);
  };
  switch (instruction.code) {
    case Code::Constant: return constant(instruction.type, instruction.value);
    case Code::Add:
      return x[0].type == Type::Int32 ? add_integers(x[0], x[1]) : arithmetic("add", x[0], x[1]);
    case Code::Sub: return arithmetic("sub", x[0], x[1]);
    case Code::Mul: return arithmetic("mul", x[0], x[1]);

    case Code::Div: return ir_.binary(real ? "fdiv" : "udiv", x[0], x[1]);
    case Code::Rem: return ir_.binary("urem", x[0], x[1]);
    case Code::Neg: return arithmetic("sub", x[0].like(-0.0), x[0]);
    case Code::Fma: return ir_.intrinsic(instruction.value != 0 ? "fma" : "fmuladd", x);
    case Code::Larger: return ir_.select(ir_.compare("fcmp olt", x[0], x[1]), x[1], x[0]);
    case Code::Less: return ir_.compare(real ? "fcmp olt" : "icmp slt", x[0], x[1]);
    case Code::LessEqual: return ir_.compare(real ? "fcmp ole" : "icmp sle", x[0], x[1]);
    case Code::Equal: return ir_.compare(real ? "fcmp oeq" : "icmp eq", x[0], x[1]);
    case Code::Select: return ir_.select(x[0], x[1], x[2]);
    case Code::Convert: return convert(x[0], instruction.type);
    case Code::Call: return math_call(ir_, instruction.fn, x);
    case Code::QuickInverse: return ir_.binary("fdiv", x[0].like(1), x[0]);
    case Code::InverseScale: return inverse_scale(ir_, x[0]);
    case Code::ModulusScale: return modulus_scale(ir_, x[0], x[1]);
    case Code::UsuallyOne: return x[0];
    case Code::Presumed: return presumes_masks_ ? constant(Type::Bool, instruction.value) : x[0];
    case Code::FlushedExp2: return x[1];
    case Code::RoughSine: return rough_sine(ir_, x[0]);
    case Code::RoughCosine: return rough_cosine(ir_, x[0]);
    case Code::SmallAngle: return small_angle(ir_, x[0]);
    case Code::QuickSqrt: return ir_.intrinsic("sqrt", x);
    case Code::QuickRsqrt: return ir_.binary("fdiv", x[0].like(1), ir_.intrinsic("sqrt", x));
    case Code::QuickExp2: return quick_exp2(ir_, x[0]);
    case Code::Load:
    case Code::LoadIncoming: return load(instruction, x[0]);
    default: throw InternalError("an expression is left in the scalar code");
  }
}

void Printer::print(const Instruction& instruction) {
  std::vector<Value> x;
  for (const int operand : instruction.operands) {
    if (operand >= 0) x.push_back(values_.at(operand));
  }
  switch (instruction.code) {
    case Code::Store: store(instruction, x[0], x[1]); break;
    case Code::Write: {
      const std::string addresses =
          ir_.assign(text("inttoptr {} to <{} x ptr>", ir_.widen(x[1], lanes_).typed(), lanes_));
      ir_.scatter(addresses, ir_.widen(x[2], lanes_), x[0]);
      break;
    }
    case Code::FailGuard:
      ir_.if_any(x[0], [&] { ir_.store("%incoming", constant(Type::Int32, 1)); });
      break;
    case Code::IfAny: ir_.if_any(x[0], [&] { print(instruction.body); }); break;
    case Code::Loop:
      ir_.loop(x[0], x[1], 1, [&](const Value& counter) {
        values_[instruction.result] = counter;
        print(instruction.body);
      });
      break;
    default: values_[instruction.result] = evaluate(instruction, x);
  }
}

}  // namespace kernfold::cpu
