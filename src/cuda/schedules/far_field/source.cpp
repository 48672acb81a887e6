#include "cuda/schedules/far_field/source.hpp"

#include <algorithm>
#include <bit>

#include "base/arithmetic.hpp"
#include "base/format.hpp"
#include "cuda/codegen/printer.hpp"
#include "cuda/codegen/skeletons.hpp"
#include "cuda/schedules/far_field/model.hpp"

namespace kernfold::cuda {
namespace {

constexpr std::string_view far_check_cuh =
#include "far_check.cuh.inc"
    ;
constexpr std::string_view far_ends_cuh =
#include "far_ends.cuh.inc"
    ;
constexpr std::string_view far_grids_cuh =
#include "far_grids.cuh.inc"
    ;
constexpr std::string_view far_layout_cuh =
#include "far_layout.cuh.inc"
    ;
constexpr std::string_view far_operands_cuh =
#include "far_operands.cuh.inc"
    ;
constexpr std::string_view far_pairs_cuh =
#include "far_pairs.cuh.inc"
    ;
constexpr std::string_view far_search_cuh =
#include "far_search.cuh.inc"
    ;
constexpr std::string_view far_tree_cuh =
#include "far_tree.cuh.inc"
    ;

constexpr int64_t words_of_far = 54;

using Numbers = std::vector<int>;

std::string table(std::string_view name, const Numbers& numbers) {
  return text("__device__ const int {}[] = {{{}}};\n", name, join(numbers));
}

template <typename Things, typename Number>
Numbers each(const Things& things, Number number) {
  Numbers numbers(things.size());
  std::ranges::transform(things, numbers.begin(), number);
  return numbers;
}

/// Where each of `count` owners starts among the sorted `owners`, and where the last one ends.
Numbers starts(const Numbers& owners, int64_t count) {
  Numbers firsts;
  for (int owner = 0; owner <= count; ++owner)
    firsts.push_back(static_cast<int>(std::ranges::lower_bound(owners, owner) - owners.begin()));
  return firsts;
}

std::string common_constants(const FarKernel& kernel) {
  const ir::FarField& far = kernel.far;
  return text(
      "using Real = {};\n"
      "constexpr int AXES = {}, FACTORS = {}, CHARGES = {}, FIELDS = {}, COMPONENTS = {};\n"
      "constexpr int PARAMETERS = {}, KERNELS = {}, ROWS = {}, MOST_ORDER = {}, SAMPLED = {};\n"
      "constexpr int MOST_PASSES = {}, NODE_BYTES = {}, STATE_BYTES = {};\n"
      "constexpr double SEARCHING_SHARE = {};\n",
      kernel.real_bytes == 8 ? "double" : "float", far.coordinates, far.weights(0), far.weights(1),
      far.fields.size(), far.components(), far.parameters.size(), far.kernels, kernel.rows_per_lane,
      kernel.highest_order, plan::far::sampled_rows, most_far_passes, kernel.node_bytes,
      kernel.state_bytes, searching_share);
}

std::string rules_of_the_check(const ir::FarField& far) {
  using namespace plan::far;
  const OrderRule order(far.coordinates);
  return text(
      "constexpr int SUMS = {}, MOST_ATTEMPTS = {}, RAISE = {}, REGIONS = {};\n"
      "constexpr double ORDER_OF_1 = {}, ORDER_OF_A_DIGIT = {}, LOWEST_ORDER = {};\n"
      "constexpr double LARGEST_SHARE = {}, EVEN_SHARE = {}, MARGIN = {};\n"
      "constexpr double LEAST_AIM = {}, GREATEST_AIM = {}, AIM_FOR_A_TOTAL = {};\n",
      far.sums.size(), most_attempts, plan::far::raise, regions, order.of_1, order.of_a_digit,
      lowest_order, largest_share, even_share, margin, least_aim, greatest_aim, aim_for_a_total);
}

std::string tables_of_sums(const ir::FarField& far) {
  using F = ir::FarField;
  Numbers sums_of_components;
  for (int sum = 0; sum < std::ssize(far.sums); ++sum)
    sums_of_components.insert(sums_of_components.end(), far.sums[sum].components, sum);
  const auto sum_of = [&](const F::Product& product) { return far.fields[product.field].sum; };
  return table("sums_of_components", sums_of_components) +
         table("first_components", starts(sums_of_components, std::ssize(far.sums))) +
         table("added_over_rows", each(far.sums, &F::Sum::is_added_over_rows)) +
         table("first_fields", starts(each(far.fields, &F::Field::component), far.components())) +
         table("factors_of_fields", each(far.fields, &F::Field::factor)) +
         table("first_products", starts(each(far.products, sum_of), std::ssize(far.sums))) +
         table("fields_of_products", each(far.products, &F::Product::field)) +
         table("kernels_of_products", each(far.products, &F::Product::kernel)) +
         table("charges_of_products", each(far.products, &F::Product::charge));
}

plan::Source source_of_trees(const FarKernel& kernel) {
  return {
      text("#define DEVICE __device__ __forceinline__\nusing i64 = long long;\n{}{}{}\n{}\n{}{}",
           common_constants(kernel), rules_of_the_check(kernel.far), tables_of_sums(kernel.far),
           far_layout_cuh, far_grids_cuh,
           only_in(Image::Others, text("{}\n{}", far_tree_cuh, far_check_cuh))),
      {{"formula", "trees"}, {"variant", "far field, trees"}},
      {"kernfold_far_spread", "kernfold_far_descend", "kernfold_far_open", "kernfold_far_tree",
       "kernfold_far_measure", "kernfold_far_grids", "kernfold_far_draw", "kernfold_far_collect",
       "kernfold_far_judge"}};
}

std::string copies(std::string_view to, std::string_view from, std::span<const int> arrays) {
  std::string code;
  for (size_t k = 0; k < arrays.size(); ++k)
    code += text("  {}[{}] = {}.a{}[0];\n", to, k, from, arrays[k]);
  return code;
}

/// The routines of FarField::ends, and what passes between them and the far field's own arrays.
std::string code_of_ends(const FarKernel& kernel) {
  const ir::FarField& far = kernel.far;
  Printer printer(far.ends);
  std::string code = printer.routines(kernel.footprint);
  code +=
      text("DEVICE void unpack(const Parameters& given, Real* scales, Real* own) {{\n{}{}}}\n\n",
           copies("scales", "given", far.scales), copies("own", "given", far.parameters));
  for (const int side : {0, 1}) {
    const std::span arrays(far.sides[side]);
    code += text(
        "DEVICE void coordinates_of(const Parameters&, const {}& point, Real* at, Real* weights = "
        "nullptr) {{\n"
        "{}  if (weights == nullptr) return;\n{}}}\n\n",
        side == 0 ? "Row" : "Column", copies("at", "point", arrays.first(far.coordinates)),
        copies("weights", "point", arrays.subspan(far.coordinates)));
  }
  const auto exchange = [&](bool sets) {
    return printer.for_each_state(false, [&](int array, const std::string& held) {
      for (const ir::FarField::Sum& sum : far.sums) {
        const std::string total = text("totals[{} + k]", sum.first_component);
        if (array == sum.totals) return text("{} = {}", sets ? held : total, sets ? total : held);
        if (array == sum.count && sets) return held + " = columns";
      }
      return std::string("{}");
    });
  };
  return code + text(
                    "DEVICE void get_totals(const Task& task, Row& row, Real* totals) {{\n{}}}\n\n"
                    "DEVICE void set_totals(const Task& task, Row& row, const Real* totals, i64 "
                    "columns) {{\n{}}}\n\n{}",
                    exchange(false), exchange(true), delivery_code());
}

/// A class holds each program's routines, since they all have the same names.
std::string class_of(std::string_view head, const ir::Program& program, std::string_view more) {
  return text("{} {{\nusing Task = Given;\n{}{}}};\n\n", head,
              Printer(program).routines(Footprint(program)), more);
}

std::string code_of_groups(const ir::FarField& far, int rows_per_lane) {
  using Group = ir::FarField::Group;
  Numbers first_slots;
  Numbers charges;
  for (const Group& group : far.groups) {
    first_slots.push_back(static_cast<int>(charges.size()));
    charges.insert(charges.end(), group.charges.begin(), group.charges.end());
  }
  std::string code = table("shapes_of_groups", each(far.groups, &Group::shape)) +
                     table("first_fields_of_groups", each(far.groups, &Group::first_field)) +
                     table("first_slots", first_slots) + table("charges_of_slots", charges) +
                     "template <int SHAPE>\nstruct FieldSums;\n\n";
  int64_t column_bytes = 0;
  double step_size = 0;
  bool retries = true;
  for (size_t k = 0; k < far.shapes.size(); ++k) {
    const ir::FieldSums& shape = far.shapes[k];
    const Footprint footprint(shape.program);
    column_bytes = std::max(column_bytes, footprint.column_bytes);
    step_size = std::max(step_size, shape.program.step_size);
    retries = retries && footprint.speculation == Speculation::Retried;
    code += class_of(text("template <>\nstruct FieldSums<{}>", k), shape.program,
                     text("static constexpr int SLOTS = {};\n"
                          "DEVICE void get_totals(const Row& row, Real* totals) {{\n"
                          "#pragma unroll\n"
                          "  for (int k = 0; k < {}; ++k) totals[k] = row.a{}[k];\n}}\n",
                          shape.charges, shape.fields, shape.totals));
  }
  const double steps = std::clamp(400 / (step_size * rows_per_lane), 1.0, 4.0);
  return code + text(
                    "constexpr int GROUPS = {}, SHAPES = {}, COLUMN_BYTES = {}, UNROLL = {};\n"
                    "constexpr bool RETRIES = {};\n",
                    far.groups.size(), far.shapes.size(), column_bytes,
                    std::bit_floor(static_cast<unsigned>(steps)), retries);
}

plan::Source source_of_formula(const FarKernel& kernel, plan::Labels labels) {
  using namespace plan::far;
  const ir::FarField& far = kernel.far;
  const std::string constants = text(
      "{}constexpr int SAMPLE_UNROLL = {}, ZOOMS = {}, ZOOM = {}, LEAVES_OF_A_PART = {};\n"
      "constexpr double ALLOWANCE = {}, OF_THE_NEAREST = {}, CLEARLY = {};\n",
      common_constants(kernel), far.ends.step_size < 50 ? 4 : 1, zooms, 1 << bits_of_a_zoom,
      leaves_of_a_part, allowance, of_the_nearest, clearly);
  // A probe's last routine reads the parameters too.
  const std::string others =
      text("{}{}\n{}{}\n{}", class_of("struct Probe", far.probe, "Parameters parameters;\n"),
           far_search_cuh, code_of_ends(kernel), points_code(), far_ends_cuh);
  const std::string code =
      text("{}\n{}\n{}{}", far_layout_cuh, far_operands_cuh,
           only_in(Image::Reduce,
                   text("{}\n{}", code_of_groups(far, kernel.rows_per_lane), far_pairs_cuh)),
           only_in(Image::Others, others));
  Footprint unflushed = kernel.footprint;
  unflushed.speculation = Speculation::None;
  labels["variant"] = "far field";
  return {surround(far.ends, unflushed, constants, code),
          std::move(labels),
          {"kernfold_far_pairs", "kernfold_far_search", "kernfold_far_compare",
           "kernfold_far_frame", "kernfold_far_keys", "kernfold_far_gather", "kernfold_far_sample",
           "kernfold_far_finish", "kernfold_merge"}};
}

int highest_order_for(int coordinates, int64_t real_bytes) {
  if (coordinates == 3) return real_bytes == 8 ? 14 : 11;
  return real_bytes == 8 ? plan::far::highest_order : 16;
}

int rows_per_lane_for(const ir::FarField& far, int64_t real_bytes) {
  int64_t bytes = 0;
  for (const ir::FieldSums& shape : far.shapes)
    bytes = std::max(bytes, hoisted_bytes(shape.program, ir::Scope::Row));
  // With six, one item holds most leaves of the usual order.
  const int64_t most = real_bytes == 8 ? 2 : bytes <= 24 ? 6 : 4;
  return static_cast<int>(std::clamp<int64_t>(288 / bytes, 1, most));
}

}  // namespace

FarKernel::FarKernel(ir::FarField code, const plan::Labels& labels)
    : far(std::move(code)),
      footprint(far.ends, words_of_far),
      real_bytes(far.ends.stored == DType::Float64 ? 8 : 4),
      highest_order(highest_order_for(far.coordinates, real_bytes)),
      rows_per_lane(rows_per_lane_for(far, real_bytes)),
      node_bytes(round_up(48 + (2 * far.coordinates + 2) * real_bytes, 16)),
      state_bytes(4096 + (std::ssize(far.parameters) + far.kernels) * real_bytes),
      of_formula{[this, &labels] { return source_of_formula(*this, labels); }},
      of_trees{[this] { return source_of_trees(*this); }} {}

bool FarKernel::serves(const ir::FarField& far) {
  constexpr int64_t most_column_bytes = 368;  // four tiles of 32 are within 48 KB
  // More would take minutes to compile, and tens of KB for each point.
  constexpr int most_weights = 512;
  return std::max(far.weights(0), far.weights(1)) <= most_weights &&
         std::ranges::all_of(far.shapes, [](const ir::FieldSums& shape) {
           const Footprint footprint(shape.program);
           return footprint.column_bytes <= most_column_bytes && !footprint.keeps_positions &&
                  footprint.scratch_bytes == 0;
         });
}

}  // namespace kernfold::cuda
