#include "cpu/compile/target.hpp"

#include <llvm/ADT/StringMap.h>
#include <llvm/Config/llvm-config.h>
#include <llvm/TargetParser/Host.h>

#include <set>

#include "base/fork_safety.hpp"
#include "base/format.hpp"
#include "kernfold/error.hpp"

namespace kernfold::cpu {
namespace {

#ifdef __aarch64__
constexpr bool is_arm = true;
#else
constexpr bool is_arm = false;
#endif

Target detect() {
  const std::string triple = llvm::sys::getProcessTriple();
  const std::string model = llvm::sys::getHostCPUName().str();
  // The model's name would bring in SVE, which a kernel or a hypervisor may have turned off. A
  // Grace's SVE vectors are no wider than NEON's.
  if (is_arm) return {triple, model, "+neon,-sve,-sme", 16};

  const auto present = llvm::sys::getHostCPUFeatures();
  std::set<std::string> features;
  for (const auto& feature : present)
    features.insert((feature.second ? "+" : "-") + feature.first().str());
  const int vector_bytes = present.lookup("avx512vl") ? 64 : present.lookup("avx2") ? 32 : 16;
  return {triple, model, join(features, ","), vector_bytes};
}

}  // namespace

const Target& host_target() {
  return once([] { return detect(); });
}

Target target_for(std::optional<int> x86_level) {
  if (!x86_level) return host_target();
  const int level = *x86_level;
  const int vector_bytes = level >= 4 ? 64 : level == 3 ? 32 : 16;
  if (is_arm || level < 1 || level > 4 || vector_bytes > host_target().vector_bytes) {
    throw DeviceError(text("this CPU cannot run code for x86-64 level {}", level));
  }
  return {host_target().triple, level == 1 ? "x86-64" : text("x86-64-v{}", level), "",
          vector_bytes};
}

int vector_registers(const Target& target) { return is_arm || target.vector_bytes == 64 ? 32 : 16; }

std::string compiler_name() { return "LLVM " LLVM_VERSION_STRING; }

double estimated_seconds(const ir::Program& program, double pairs) {
  constexpr double vector_instructions_per_second = 2e9;
  return pairs * program.pair_cost / host_target().lanes(program) / vector_instructions_per_second;
}

}  // namespace kernfold::cpu
