// The processor that code is compiled for. All that tells x86-64 from Arm is in target.cpp.
#pragma once

#include <optional>
#include <string>

#include "ir/program.hpp"

namespace kernfold::cpu {

struct Target {
  std::string triple;
  std::string model;     // "znver4"
  std::string features;  // "+avx2,-avx512f,..."
  int vector_bytes = 16;

  /// Of the program's reals, in one vector.
  int lanes(const ir::Program& program) const {
    return vector_bytes / (program.stored == DType::Float64 ? 8 : 4);
  }
};

const Target& host_target();

/// This CPU, or an x86-64 level (1 to 4) with no further features. Throws DeviceError if this CPU
/// is below it, or is an Arm.
Target target_for(std::optional<int> x86_level);

int vector_registers(const Target& target);

/// A rough time for one thread of this CPU.
double estimated_seconds(const ir::Program& program, double pairs);

/// "LLVM 19.1.7"
std::string compiler_name();

}  // namespace kernfold::cpu
