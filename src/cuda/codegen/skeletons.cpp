#include "cuda/codegen/skeletons.hpp"

#include <algorithm>

#include "base/format.hpp"
#include "cuda/compile/toolchain.hpp"

namespace kernfold::cuda {
namespace {

constexpr std::string_view ptx_cuh =
#include "ptx.cuh.inc"
    ;
constexpr std::string_view numbers_cuh =
#include "numbers.cuh.inc"
    ;
constexpr std::string_view addressing_cuh =
#include "addressing.cuh.inc"
    ;
constexpr std::string_view angles_cuh =
#include "angles.cuh.inc"
    ;
constexpr std::string_view approximations_cuh =
#include "approximations.cuh.inc"
    ;
constexpr std::string_view delivery_cuh =
#include "delivery.cuh.inc"
    ;
constexpr std::string_view exp64_cuh =
#include "exp64.cuh.inc"
    ;
constexpr std::string_view integers_cuh =
#include "integers.cuh.inc"
    ;
constexpr std::string_view masks_cuh =
#include "masks.cuh.inc"
    ;
constexpr std::string_view points_cuh =
#include "points.cuh.inc"
    ;
constexpr std::string_view totals_cuh =
#include "totals.cuh.inc"
    ;
constexpr std::string_view merge_cuh =
#include "merge.cuh.inc"
    ;

std::string names_of_dtypes() {
  const auto code = [](DType dtype) { return static_cast<int>(dtype); };
  using enum DType;
  return text(
      "enum {{ INT32 = {}, INT16 = {}, INT8 = {}, UINT32 = {}, UINT16 = {}, UINT8 = {}, BOOL = {} "
      "}};\n",
      code(Int32), code(Int16), code(Int8), code(UInt32), code(UInt16), code(UInt8), code(Bool));
}

}  // namespace

std::string only_in(Image image, std::string_view code) {
  return text("#ifndef {}\n{}#endif\n", image_macros[image == Image::Reduce ? 1 : 0], code);
}

std::string_view delivery_code() { return delivery_cuh; }

std::string masks_code(const ir::Program& program) {
  return text("constexpr bool PRESUMES_MASKS = {};\n\n{}\n", !program.guard_masks.empty(),
              masks_cuh);
}

std::string_view points_code() { return points_cuh; }

std::string surround(const ir::Program& program, const Footprint& footprint,
                     std::string_view constants, std::string kernels) {
  const bool merges_quickly =
      program.merge.size() <= 32 && footprint.scratch_bytes == 0 &&
      std::ranges::all_of(program.merge, [](const ir::Instruction& instruction) {
        return instruction.body.empty();
      });
  const std::string common = text(
      "constexpr int INPUTS = {}, OUTPUTS = {}, BATCH_AXES = {}, SCRATCH_BYTES = {};\n"
      "constexpr int GROUP = {}, MERGE_UNROLL = {};\n"
      "constexpr bool FLUSHES = {};\n"
      "constexpr float LARGEST_SMALL_ANGLE = {};\n",
      std::max<size_t>(1, program.inputs.size()), program.output_count, footprint.batch_axes,
      footprint.scratch_bytes, program.group, merges_quickly ? 8 : 1,
      footprint.speculation == Speculation::Flushing, ir::largest_small_angle);
  if (kernels.find("small_angle(") != std::string::npos)
    kernels.insert(0, text("{}\n", angles_cuh));
  if (kernels.find("read_integer") != std::string::npos)
    kernels.insert(0, text("{}\n{}\n", names_of_dtypes(), integers_cuh));
  if (kernels.find("write_bin<") != std::string::npos) kernels.insert(0, text("{}\n", totals_cuh));
  if (kernels.find("quick_exp2_64(") != std::string::npos)
    kernels.insert(0, text("{}\n", exp64_cuh));
  return text("{}{}\n{}\n{}\n{}\n{}\n{}\n{}", common, constants, ptx_cuh, numbers_cuh,
              approximations_cuh, addressing_cuh, kernels, only_in(Image::Others, merge_cuh));
}

}  // namespace kernfold::cuda
