#include "cpu/layout.hpp"

#include <algorithm>
#include <map>

#include "base/arithmetic.hpp"

namespace kernfold::cpu {
namespace {

/// Whether a step is mostly one chain of dependent instructions, as a long sum is, and one too long
/// for a core to overlap with the next step's.
bool is_one_long_chain(const plan::Program& program) {
  constexpr int shortest = 24;
  std::map<int, int> depths;
  int longest = 0;
  for (const plan::Instruction& instruction : program.update) {
    int& depth = depths[instruction.result];
    for (const int operand : instruction.operands) depth = std::max(depth, depths[operand] + 1);
    longest = std::max(longest, depth);
  }
  return program.group == 1 && longest >= shortest && program.pair_cost < 2.5 * longest;
}

}  // namespace

Layout::Layout(const plan::Program& program, const Target& target) {
  // Several vectors of rows share each load of a column, and give the core independent work.
  constexpr int64_t largest_doubled_row = 4096;
  const int real_bytes = program.stored == DType::Float64 ? 8 : 4;
  const bool is_small = program.bytes_where([](const plan::Array& array) {
    return array.scope == plan::Scope::Row || array.scope == plan::Scope::Local;
  }) <= largest_doubled_row;
  const int vectors = !is_small ? 1 : is_one_long_chain(program) ? 4 : 2;
  lanes = target.vector_bytes / real_bytes * vectors;

  for (const plan::Array& array : program.arrays) {
    const bool has_lanes = array.scope == plan::Scope::Row || array.scope == plan::Scope::Local;
    int64_t& used = region_bytes[static_cast<size_t>(array.scope)];
    offsets.push_back(round_up(used, has_lanes ? 64 : bytes_of(array.type)));
    if (array.scope == plan::Scope::Local && !array.indexed) continue;
    used = offsets.back() + array.bytes() * (has_lanes ? lanes : 1);
  }
  for (size_t scope = 0; scope < region_bytes.size(); ++scope) {
    region_bytes[scope] = round_up(region_bytes[scope],
                                   static_cast<plan::Scope>(scope) == plan::Scope::Column ? 8 : 64);
  }
}

}  // namespace kernfold::cpu
