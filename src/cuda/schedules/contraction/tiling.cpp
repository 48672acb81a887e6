#include "cuda/schedules/contraction/tiling.hpp"

#include <algorithm>
#include <utility>

#include "base/arithmetic.hpp"

namespace kernfold::cuda {
namespace {

using ir::Contraction;
using Form = Contraction::Form;

constexpr int64_t step = 16;
constexpr int64_t limb_bytes = 2;

bool is_multiplied(const Contraction& contraction) { return contraction.form != Form::General; }

int64_t real_bytes(const ir::Program& program) { return program.stored == DType::Float64 ? 8 : 4; }

int64_t scales_size(const Packing& inner) {
  return inner.operand == Operand::FixedPointLimbs ? 16 : 8;
}

int64_t take(int64_t& used, int64_t bytes) { return std::exchange(used, used + bytes); }

bool is_stored(const Contraction& inner, const ir::Program& program) {
  return size_of(program.stored) == 2 && inner.form == Form::Product && inner.row.is_stored &&
         inner.column.is_stored;
}

/// A derivative's own dot products are only summed, so their bias stays a few ulp.
bool suits_fixed_point(const Contraction& inner, const ir::Program& program) {
  return program.stored != DType::Float64 && program.precision == Precision::Full &&
         (inner.form == Form::Difference ||
          (inner.form == Form::Product && inner.is_of_root && !is_stored(inner, program)));
}

/// Whether it changes a row, or needs the position of its column.
bool has_effects(const ir::Program& program, const ir::Routine& routine) {
  return std::ranges::any_of(routine, [&](const ir::Instruction& instruction) {
    if (has_effects(program, instruction.body)) return true;
    if (instruction.array < 0) return false;
    const ir::Array& array = program.arrays[instruction.array];
    if (array.role == ir::Role::Operand || array.scope == ir::Scope::Local) return false;
    return instruction.code != ir::Code::Load ||
           (array.scope == ir::Scope::Column && !array.is_internal());
  });
}

}  // namespace

// No guard sees the bias of a dot product in floating-point limbs. It scales the products, which
// changes no order and hardly a softmax, but adds up in a sum of their exponentials.
bool is_of_use(Data data, const ir::Program& program) {
  if (program.stored == DType::Float64 && data == Data::Clustered) {
    return std::ranges::any_of(program.inner, [](const Contraction& inner) {
      return inner.form == Form::Difference && inner.is_of_root;
    });
  }
  const auto has_fixed = [&](bool only_products) {
    return std::ranges::any_of(program.inner, [&](const Contraction& inner) {
      return inner.is_of_root && suits_fixed_point(inner, program) &&
             (!only_products || inner.form == Form::Product);
    });
  };
  return data == Data::Clustered ? has_fixed(false)
                                 : program.root_family != formulas::Family::Sum || !has_fixed(true);
}

ContractingKernel::ContractingKernel(ir::Program scalar_code)
    : program(std::move(scalar_code)),
      footprint(program, own_words),
      tiling(program, footprint, Data::Scattered) {
  if (is_of_use(Data::Clustered, program)) clustered.emplace(program, footprint, Data::Clustered);
}

int64_t ContractingKernel::packed_bytes(const plan::Problem& problem) const {
  constexpr int64_t alignment = 256;
  return round_up(
      std::max(tiling.packed_bytes(problem), clustered ? clustered->packed_bytes(problem) : 0),
      alignment);
}

Tiling::Tiling(const ir::Program& program, const Footprint& footprint, Data data)
    : is_for_clusters(data == Data::Clustered),
      row_scratch_bytes(program.bytes_where([](const ir::Array& array) {
        return array.is_internal() && array.indexed && !array.is_outer;
      })) {
  shape_inner(program);
  shape_outer(program);
  lay_out(program, footprint);

  constexpr double most_unrolled_instructions = 4000;
  const int64_t steps = columns / 2 / program.group;
  unrolls_tile = row_scratch_bytes == 0 &&
                 program.step_size * static_cast<double>(steps) <= most_unrolled_instructions;
  // While one block waits for its products, another can use the rest of the multiprocessor.
  if (registers(program) <= 128) blocks_per_multiprocessor = 2;
  only_weighs = !outer.empty() && !has_effects(program, program.update);
  shape_loads();

  // A tile of one load is so short that the arrival of every lane would take 4% of it.
  if (inner_loads == 1 && outer.empty() && program.stored != DType::Float64) spare_headers = 4;
  // The most that every GPU with tensor cores gives a block, and that sm_90 has for all of them.
  constexpr int64_t for_a_block = 99 << 10;
  constexpr int64_t for_all_on_sm_90 = 226 << 10;
  if (shared_bytes(first_with_tensor_cores) > for_a_block) block_stages = 2;
  while (shared_bytes(with_warpgroups) * blocks_per_multiprocessor > for_all_on_sm_90 &&
         warpgroup_stages > block_stages)
    --warpgroup_stages;
}

// The chunks depend on the length alone, so that every kernel rounds a contraction alike.
void Tiling::shape_inner(const ir::Program& program) {
  for (const Contraction& contraction : program.inner) {
    Packing& packing = inner.emplace_back();
    if (!is_multiplied(contraction) || (is_for_clusters && program.stored == DType::Float64))
      continue;
    packing.is_stored = is_stored(contraction, program);
    packing.is_bfloat = packing.is_stored && program.stored == DType::BFloat16;
    // The steps that registers and shared memory hold: all at once, or each of several chunks.
    int64_t most_at_once = 8;
    int64_t most_in_each = 4;
    if (program.stored == DType::Float64) {
      packing.operand = Operand::Doubles;
      packing.limbs = 4;
      most_at_once = 4;
      most_in_each = 2;
    } else if (is_for_clusters && suits_fixed_point(contraction, program)) {
      packing.operand = Operand::FixedPointLimbs;
      packing.limbs = 3;
      most_at_once = 6;
      most_in_each = 2;
    } else {
      packing.operand = Operand::FloatingLimbs;
      packing.limbs = packing.is_stored || program.precision == Precision::Fast ? 1 : 2;
    }
    const int64_t steps = ceil_div(contraction.length, step);
    packing.chunks = steps <= most_at_once ? 1 : ceil_div(steps, most_in_each);
    packing.steps = ceil_div(steps, packing.chunks);
    inner_loads += packing.chunks;
  }
  // Rows that are read anew for each tile should meet many columns there.
  if (program.outer.empty() && inner.size() == 1 && inner_loads > 1) columns = 128;
}

void Tiling::shape_outer(const ir::Program& program) {
  if (program.outer.empty()) return;
  multiplies_outer = std::ranges::any_of(program.outer, is_multiplied);
  // Each slice computes the weights again, but tensor cores keep theirs in registers.
  const int64_t widest = multiplies_outer ? 80 : 256;
  const int64_t longest = std::ranges::max(program.outer, {}, &Contraction::length).length;
  slice = round_up(ceil_div(longest, ceil_div(longest, widest)), 8);
  slices = 0;
  for (const Contraction& contraction : program.outer) {
    outer.push_back({.slices = ceil_div(contraction.length, slice)});
    slices += outer.back().slices;
    most_weights = std::max(most_weights, contraction.weights);
    if (is_for_clusters && contraction.form == Form::Difference) local_centres = 16;
  }
  if (program.outer.size() == 2 && slices == 2 && !program.inner.empty() &&
      std::ranges::all_of(program.outer, is_multiplied)) {
    fused = 2;
    slices = 1;
  }
  if (program.precision == Precision::Fast) return;
  weight_limbs = size_of(program.stored) == 2 ? 2 : 3;
  const auto needs_limbs = [&](const Contraction& contraction) {
    return is_multiplied(contraction) &&
           (program.stored != DType::BFloat16 || contraction.form != Form::Product ||
            !contraction.column.is_stored);
  };
  if (std::ranges::any_of(program.outer, needs_limbs)) value_limbs = weight_limbs;
  // A softmax and its derivatives are rounded as coarsely as these weights.
  if (program.stored == DType::BFloat16 && value_limbs == 1 &&
      program.root_family == formulas::Family::Exponential)
    weight_limbs = 1;
}

void Tiling::lay_out(const ir::Program& program, const Footprint& footprint) {
  for (Packing& packing : inner) {
    if (packing.chunks > 0 && !packing.is_stored)
      packing.column_scales = take(scales_bytes, scales_size(packing));
  }
  for (size_t k = 0; k < outer.size() && local_centres > 0; ++k) {
    if (program.outer[k].distance >= 0) outer[k].radii = take(scales_bytes, sizeof(float));
  }
  column_bytes = header_bytes = scales_bytes + footprint.column_bytes;
  constexpr int64_t widest_shared_column = 64;
  if (inner_loads > 0)
    shared_header_bytes =
        footprint.column_bytes <= widest_shared_column ? header_bytes : scales_bytes;

  const auto place_copies = [&](const Contraction& contraction, Packing& packing) {
    const int64_t bytes = round_up(contraction.length, 4) * real_bytes(program);
    packing.row_copy = take(row_bytes, contraction.row.operands * bytes);
    packing.column_copy = take(column_bytes, contraction.column.operands * bytes);
  };
  for (size_t k = 0; k < inner.size(); ++k) {
    const Contraction& contraction = program.inner[k];
    Packing& packing = inner[k];
    place_copies(contraction, packing);
    if (packing.chunks != 1) reread_row_bytes += row_bytes - packing.row_copy;
    if (contraction.form == Form::Difference) {
      // Each component has a plain centre and a dithered one.
      packing.centre =
          take(centre_bytes, round_up(2 * contraction.length * real_bytes(program), 256));
      longest_centre = std::max(longest_centre, contraction.length);
    }
    if (packing.chunks == 0) continue;
    const int64_t chunk_bytes = packing.steps * step * packing.limbs * limb_bytes;
    packing.row_limbs = take(row_bytes, packing.chunks * chunk_bytes);
    packing.column_limbs = take(column_bytes, packing.chunks * chunk_bytes);
    packing.row_scales = take(row_bytes, scales_size(packing));
  }
  const int64_t slice_bytes = (slice + local_centres) * value_limbs * limb_bytes;
  for (size_t k = 0; k < outer.size(); ++k) {
    const Contraction& contraction = program.outer[k];
    place_copies(contraction, outer[k]);
    if (!is_multiplied(contraction)) continue;
    outer[k].column_limbs = take(column_bytes, outer[k].slices * slice_bytes);
    if (contraction.distance < 0) continue;
    Packing& distance = inner[contraction.distance];
    outer[k].centre = distance.centre;
    if (local_centres > 0 && distance.local_centres < 0) {
      distance.local_centres =
          take(local_centre_bytes, round_up(contraction.length * local_centres * 4, 256));
    }
  }
}

void Tiling::shape_loads() {
  const auto load_of = [&](const Packing& packing) {
    return packing.chunks == 0 ? 0 : packing.steps * step * packing.limbs * limb_bytes * columns;
  };
  if (multiplies_outer) slot_bytes = (slice + local_centres) * value_limbs * limb_bytes * columns;
  int64_t joined = fused * slot_bytes;
  for (const Packing& packing : inner) {
    slot_bytes = std::max(slot_bytes, load_of(packing));
    joined += load_of(packing);
  }
  // Four must fit for each block on sm_90, and two for one block on any GPU.
  const int64_t largest_joined_load =
      ((blocks_per_multiprocessor == 2 ? 26 : 48) << 10) - shared_header_bytes * columns;
  joins_loads = multiplies_outer && inner_loads > 0 && joined <= largest_joined_load &&
                std::ranges::max(inner, {}, &Packing::chunks).chunks == 1;
  if (!joins_loads) return;
  slot_bytes = joined;
  int64_t used = 0;
  for (Packing& packing : inner) packing.in_slot = take(used, load_of(packing));
}

/// Roughly, for one thread.
int64_t Tiling::registers(const ir::Program& program) const {
  constexpr int64_t for_addresses = 32;
  const int64_t pairs = columns / 2 * real_bytes(program) / 4;
  const int64_t row_words = program.bytes_where([](const ir::Array& array) {
    return array.is_internal() && array.scope == ir::Scope::Row && !array.indexed &&
           !array.is_outer;
  }) / 4;
  int64_t count = for_addresses + 2 * row_words;
  for (const Packing& packing : inner) {
    const int64_t fragments = 4 * packing.steps * packing.limbs;
    count += packing.chunks == 1 ? pairs + fragments : 2 * (pairs + fragments);
    if (packing.operand == Operand::FixedPointLimbs && packing.chunks == 1) count += pairs;
  }
  if (multiplies_outer) count += weight_limbs < 3 ? slice / 2 : slice + weight_limbs * pairs / 2;
  count += (fused - 1) * (slice / 2 + pairs);
  if (!outer.empty()) count += (most_weights - (inner.empty() ? 0 : 1)) * pairs;
  return count;
}

int64_t Tiling::shared_bytes(int capability) const {
  if (capability < first_with_tensor_cores || slot_bytes == 0) return 0;
  const int64_t header = shared_header_bytes * columns;
  if (capability != with_warpgroups) return block_stages * (slot_bytes + header);
  return warpgroup_stages * (slot_bytes + header) + spare_headers * header + control_bytes;
}

int64_t Tiling::packed_bytes(const plan::Problem& problem) const {
  return local_centre_bytes + row_bytes * round_up(problem.rows, 32) +
         column_bytes * round_up(problem.columns, columns);
}

}  // namespace kernfold::cuda
