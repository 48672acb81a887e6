#include "ir/far_field/far_field.hpp"

#include <algorithm>

#include "formulas/binned.hpp"
#include "ir/assembly.hpp"
#include "ir/far_field/jumps.hpp"
#include "ir/far_field/separation.hpp"
#include "kernfold/error.hpp"

namespace kernfold::ir {
namespace {

/// Numbers things in the order in which they first come.
template <typename Key>
class Numbering {
 public:
  int operator()(const Key& key) {
    const auto [entry, is_new] = numbers_.try_emplace(key, static_cast<int>(keys.size()));
    if (is_new) keys.push_back(key);
    return entry->second;
  }
  std::vector<Key> keys;

 private:
  std::map<Key, int> numbers_;
};

void add_ends(const KernelSpec& spec, ProgramBuilder& builder, FarField& far) {
  builder.set_unroll_limit(unroll_limit_of(spec));
  Lowering formula(spec, builder);
  Reducers reducers;
  const int group = add_reductions(spec, builder, formula, reducers);
  for (size_t k = 0; k < reducers.size(); ++k) {
    // NOLINTNEXTLINE(bugprone-unchecked-optional-access): they are blocked sums in one type
    const PlainSums state = reducers[k]->plain_sums().value();
    far.sums[k].totals = state.totals;
    far.sums[k].count = state.count;
  }
  far.ends = finished(builder, reducers, group);
}

void add_groups(const Kernels& kernels, DType real, Summing summing, FarField& far) {
  constexpr int most_fields = 16;
  constexpr size_t enough_charges = 24;
  Numbering<std::vector<FarField::Product>> shapes;
  for (auto product = far.products.begin(); product != far.products.end();) {
    const int first = product->field;
    Numbering<int> charges;
    std::vector<FarField::Product> shape;
    const auto is_full = [&] {
      const int field = product->field - first;
      return summing == Summing::InGroups && !shape.empty() && field != shape.back().field &&
             (field == most_fields || charges.keys.size() >= enough_charges);
    };
    for (; product != far.products.end() && !is_full(); ++product)
      shape.push_back({product->field - first, product->kernel, charges(product->charge)});
    far.groups.push_back({shapes(shape), first, charges.keys});
  }
  for (const auto& shape : shapes.keys) far.shapes.push_back(sum_fields(kernels, real, shape));
}

FarField assemble(const KernelSpec& spec, Summing summing) {
  constexpr int64_t longest_vector = 4096;
  constexpr size_t most_kernels = 48;
  ProgramBuilder builder(spec, longest_vector);
  KernelSpec with_bounds = spec;
  with_bounds.skips = true;
  Lowering formula(with_bounds, builder);
  FarField far;
  std::vector<Scalar> summed;
  for (const formulas::Term& term : spec.terms) {
    if ((*spec.graph)[term.value].kind != formulas::Kind::Real || is_binned(*spec.graph, term))
      throw FormulaError("it counts, or adds to bins");
    const int64_t dim = (*spec.graph)[term.value].dim;
    if (dim > longest_vector) throw FormulaError("its vectors are too long");
    far.sums.push_back({.first_component = static_cast<int>(summed.size()),
                        .components = static_cast<int>(dim),
                        .is_added_over_rows = spec.added_over_rows.contains(far.sums.size())});
    for (int64_t k = 0; k < dim; ++k) summed.push_back(formula.component(term.value, k));
  }

  Separation separation(formula, summed);
  Numbering<int> factors;
  Numbering<int> kernels;
  Numbering<int> charges;
  Numbering<std::array<int, 3>> fields;
  for (int sum = 0; sum < std::ssize(far.sums); ++sum) {
    const int first = far.sums[sum].first_component;
    for (int component = first; component < first + far.sums[sum].components; ++component) {
      for (const auto& [ids, kernel] : separation.of(summed[component])) {
        far.products.push_back({fields({sum, component, factors(ids.first)}), kernels(kernel.id),
                                charges(ids.second)});
      }
    }
  }
  if (kernels.keys.size() > most_kernels) throw FormulaError("it has too many different kernels");
  for (const auto& [sum, component, factor] : fields.keys)
    far.fields.push_back({sum, component, factor});

  Kernels expressions{separation.axes()};
  for (const int id : kernels.keys) expressions.values.push_back({&builder.pool(), id});
  bound_jumps(formula, expressions);
  far.coordinates = static_cast<int>(expressions.axes.size());
  far.kernels = static_cast<int>(kernels.keys.size());
  for (const Axis& axis : expressions.axes) {
    far.sides[0].push_back(builder.keep(axis.row, Level::Row));
    far.sides[1].push_back(builder.keep(axis.column, Level::Column));
    far.scales.push_back(builder.keep(axis.scale, Level::Parameters));
  }
  for (const int id : factors.keys)
    far.sides[0].push_back(builder.keep({&builder.pool(), id}, Level::Row));
  for (const int id : charges.keys)
    far.sides[1].push_back(builder.keep({&builder.pool(), id}, Level::Column));
  for (const Scalar parameter : expressions.parameters())
    far.parameters.push_back(builder.keep(parameter, Level::Parameters));

  add_groups(expressions, spec.numerics.computed(), summing, far);
  add_probe(expressions, spec.numerics.computed(), far);
  add_ends(spec, builder, far);
  return far;
}

}  // namespace

std::variant<FarField, std::string> build_far_field(KernelSpec spec, Summing summing) {
  if (!spec.reduces || spec.root->family != formulas::Family::Sum) return "it is no sum";
  spec.numerics.scheme = SumScheme::Block;
  spec.numerics.sums_in_float64 = false;
  return assembled_or_reason([&] { return assemble(spec, summing); });
}

}  // namespace kernfold::ir
