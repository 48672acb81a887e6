#include "cpu/layout.hpp"

#include "base/arithmetic.hpp"

namespace kernfold::cpu {

Layout::Layout(const plan::Program& program, const Target& target) {
  // Two vectors of rows share each load of a column, and give the core independent work.
  constexpr int64_t largest_doubled_row = 4096;
  const int real_bytes = program.stored == DType::Float64 ? 8 : 4;
  const bool is_small = program.bytes_where([](const plan::Array& array) {
    return array.scope == plan::Scope::Row || array.scope == plan::Scope::Local;
  }) <= largest_doubled_row;
  lanes = target.vector_bytes / real_bytes * (is_small ? 2 : 1);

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
