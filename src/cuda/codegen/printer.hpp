// Routines of scalar code as CUDA C++, for whichever skeleton surrounds them.
#pragma once

#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "cuda/codegen/footprint.hpp"

namespace kernfold::cuda {

std::string_view spelling(ir::Type type);
std::string_view stored_spelling(DType dtype);

class Printer {
 public:
  explicit Printer(const ir::Program& program);

  /// From now on long results go through `write_staged`, which the skeleton defines.
  void stage_outputs() { stages_outputs_ = true; }
  /// The structs of the scopes, and a function for each of the program's own routines.
  std::string routines(const Footprint& footprint);
  /// Its first parameter is the task.
  std::string function(std::string_view name, std::string_view parameters,
                       const ir::Routine& routine);
  /// A loop over the components of each State array of the outer contractions, or of each other
  /// one. `statement` is given the array and its component `k`.
  std::string for_each_state(bool is_outer,
                             const std::function<std::string(int, const std::string&)>& statement);
  int64_t state_offset(int id) const { return id < 0 ? -1 : state_offsets_[id]; }

 private:
  std::string members(ir::Scope scope) const;
  std::string declaration(size_t id, std::string_view indent) const;
  std::string saved(int id, const std::string& index) const;
  std::string internal(int id, const std::string& index, int column);
  std::string load(const ir::Instruction& instruction, const std::string& index);
  std::string store(int id, const std::string& index, const std::string& value);
  std::string expression(const ir::Instruction& instruction, const std::vector<std::string>& x);
  std::string block(const ir::Routine& routine, const std::string& indent);

  const ir::Program& program_;
  bool stages_outputs_ = false;
  std::vector<int64_t> scratch_offsets_;
  std::vector<int64_t> state_offsets_;
  std::map<int, std::string> values_;
  std::map<int, std::string> locals_;
};

}  // namespace kernfold::cuda
