#include "ir/invariants.hpp"

#include <algorithm>
#include <map>

#include "ir/complex_results.hpp"
#include "ir/factors.hpp"
#include "ir/program_builder.hpp"

namespace kernfold::ir {
namespace {

bool is_sum(Scalar x) { return x.is(Code::Add) || x.is(Code::Sub); }

Scalar unsigned_part(Scalar x) { return x.is(Code::Neg) ? x.operand(0) : x; }

void add_operands(Scalar x, std::set<int>& ids) {
  for (const int id : x.node().operands) {
    if (id >= 0 && (*x.pool)[id].level == Level::Pair && ids.insert(id).second)
      add_operands({x.pool, id}, ids);
  }
}

/// Sums and differences that are equal up to their sign become one node, an old one if there is
/// any.
class Sums {
 public:
  explicit Sums(const std::vector<Summand>& summands) {
    for (const int id : pair_values(summands)) {
      const Scalar x{summands.front().value.pool, id};
      if (is_sum(x)) note(x.operand(0), x.is(Code::Sub) ? -x.operand(1) : x.operand(1), x);
    }
  }

  Scalar of(Scalar a, Scalar b) {
    const auto known = sums_.find({a.id, b.id});
    return known != sums_.end() ? known->second : note(a, b, a + b);
  }

 private:
  Scalar note(Scalar a, Scalar b, Scalar sum) {
    for (const auto& [first, second] : {std::pair{a, b}, std::pair{b, a}}) {
      sums_.try_emplace({first.id, second.id}, sum);
      sums_.try_emplace({(-first).id, (-second).id}, -sum);
    }
    return sum;
  }

  std::map<std::pair<int, int>, Scalar> sums_;
};

/// Writes expressions as p * first + q * second. Those two may appear inside p and q as well.
class LinearForms {
 public:
  using Form = std::optional<std::array<Scalar, 2>>;

  LinearForms(Sums& sums, Scalar first, Scalar second = {})
      : sums_(sums), first_(first), second_(second) {}

  Form of(Scalar x) {
    if (const auto known = forms_.find(x.id); known != forms_.end()) return known->second;
    return forms_[x.id] = find(x);
  }

 private:
  Form find(Scalar x) {
    if (x == first_ || x == second_ || x.constant() == 0.0)
      return {{x.like(x == first_ ? 1 : 0), x.like(x == second_ ? 1 : 0)}};
    if (x.is(Code::Neg)) return scaled(of(x.operand(0)), x.like(-1));
    if (x.level() != Level::Pair) return std::nullopt;
    if (x.is(Code::Mul)) {
      const Form form = scaled(of(x.operand(0)), x.operand(1));
      return form ? form : scaled(of(x.operand(1)), x.operand(0));
    }
    const bool chooses = x.is(Code::Select);
    if (!chooses && !is_sum(x)) return std::nullopt;
    const Form a = of(x.operand(chooses ? 1 : 0));
    const Form b = scaled(of(x.operand(chooses ? 2 : 1)), x.like(x.is(Code::Sub) ? -1 : 1));
    if (!a || !b) return std::nullopt;
    const auto part = [&](Scalar p, Scalar q) {
      return chooses ? select(x.operand(0), p, q) : sums_.of(p, q);
    };
    return {{part(a->front(), b->front()), part(a->back(), b->back())}};
  }

  static Form scaled(const Form& form, Scalar factor) {
    if (!form) return std::nullopt;
    return {{form->front() * factor, form->back() * factor}};
  }

  Sums& sums_;
  Scalar first_;
  Scalar second_;
  std::map<int, Form> forms_;
};

bool is_invariant(Scalar x, const Summand& summand) {
  return x.level() == Level::Parameters || x.level() == summand.kept;
}

/// What multiplies a pair's value somewhere in the summands, and does not vary over all pairs.
std::vector<Scalar> hoisted_factors(const std::vector<Summand>& summands) {
  constexpr size_t most = 24;  // each two of them are tried together
  std::vector<Scalar> factors;
  for (const int id : pair_values(summands)) {
    const Scalar x{summands.front().value.pool, id};
    for (size_t k = 0; k < 2 && x.is(Code::Mul) && is_real(x.type()); ++k) {
      const Scalar factor = x.operand(k);
      const auto leaves = [&](const Summand& summand) { return is_invariant(factor, summand); };
      if (factors.size() < most && std::ranges::any_of(summands, leaves) &&
          std::ranges::count(factors, factor) == 0)
        factors.push_back(factor);
    }
  }
  return factors;
}

std::vector<Summand> without(std::vector<Summand> summands, Sums& sums, Scalar factor) {
  LinearForms forms(sums, factor);
  for (Summand& summand : summands) {
    if (!is_invariant(factor, summand) || summand.value.level() != Level::Pair) continue;
    if (const auto form = forms.of(summand.value)) {
      summand.value = form->front();
      summand.own = checked_product(summand.own, factor);
    }
  }
  return summands;
}

/// Only a complex factor, which rotates and scales: any other mixture of two sums might cancel.
std::vector<Summand> without(std::vector<Summand> summands, Sums& sums, Scalar a, Scalar b) {
  LinearForms forms(sums, a, b);
  for (size_t k = 0; k < summands.size(); ++k) {
    if (partner_of(summands, k) != k + 1) continue;
    Summand& re = summands[k];
    Summand& im = summands[k + 1];
    if (!is_invariant(a, re) || !is_invariant(b, re) || re.cross.constant() != 0.0) continue;
    const auto first = forms.of(re.value);
    const auto second = forms.of(im.value);
    if (!first || !second) continue;
    const auto [p, q] = *first;
    if (p.level() != Level::Pair || q.level() != Level::Pair) continue;
    for (const double sign : {1, -1}) {
      const Scalar unit = a.like(sign);
      if (*second != std::array{unit * q, -(unit * p)}) continue;
      re.value = p;
      re.cross = checked_product(re.own, b);
      re.own = checked_product(re.own, a);
      im.value = q;
      im.cross = checked_product(im.own, -(unit * b));
      im.own = checked_product(im.own, unit * a);
    }
  }
  return summands;
}

void count_value(Scalar x, std::set<int>& counted);

/// An operand of a sum, with which a product fuses.
void count_addend(Scalar x, std::set<int>& counted) {
  if (!x.is(Code::Mul) || x.level() != Level::Pair) return count_value(x, counted);
  for (const size_t k : {0, 1}) count_value(x.operand(k), counted);
}

void count_value(Scalar x, std::set<int>& counted) {
  x = unsigned_part(x);
  if (x.level() != Level::Pair || !counted.insert(x.id).second) return;
  if (is_sum(x)) {
    const size_t fused = fuses(x, x.operand(1)) ? 1 : 0;
    count_addend(x.operand(fused), counted);
    return count_value(x.operand(1 - fused), counted);
  }
  for (const int id : x.node().operands) {
    if (id >= 0) count_value({x.pool, id}, counted);
  }
}

}  // namespace

size_t partner_of(const std::vector<Summand>& summands, size_t number) {
  const Summand& summand = summands[number];
  return !summand.may_be_complex ? number : summand.component % 2 == 0 ? number + 1 : number - 1;
}

std::vector<Summand> without_invariants(std::vector<Summand> summands,
                                        const std::function<bool(const Summand&)>& allowed) {
  Sums sums(summands);
  int64_t fewest = count_operations(summands);
  const auto consider = [&](std::vector<Summand> other) {
    const int64_t operations = count_operations(other);
    if (operations >= fewest || !std::ranges::all_of(other, allowed)) return;
    fewest = operations;
    summands = std::move(other);
  };
  const std::vector<Scalar> factors = hoisted_factors(summands);
  // A factor may gain only once another has gone.
  for (int round = 0; round < 2; ++round) {
    for (const Scalar factor : factors) consider(without(summands, sums, factor));
  }
  if (std::ranges::none_of(summands, &Summand::may_be_complex)) return summands;
  for (size_t a = 0; a < factors.size(); ++a) {
    for (size_t b = 0; b < a; ++b) consider(without(summands, sums, factors[a], factors[b]));
  }
  return summands;
}

std::vector<std::vector<Scalar>> addends_of_all(const std::vector<Summand>& summands) {
  std::set<int> needed_whole;
  for (const Summand& summand : summands) add_operands(unsigned_part(summand.value), needed_whole);
  std::vector<std::vector<Scalar>> addends;
  addends.reserve(summands.size());
  for (size_t k = 0; k < summands.size(); ++k) {
    const Scalar value = summands[k].value;
    const bool splits =
        summands[k].may_be_complex && !needed_whole.contains(unsigned_part(value).id);
    addends.push_back(splits ? addends_of(value, summands[partner_of(summands, k)].value)
                             : std::vector{value});
  }
  return addends;
}

int64_t count_operations(const std::vector<Summand>& summands) {
  std::set<int> counted;
  int64_t additions = 0;
  for (const std::vector<Scalar>& addends : addends_of_all(summands)) {
    for (const Scalar addend : addends) count_addend(unsigned_part(addend), counted);
    additions += std::ssize(addends);
  }
  return additions + std::ssize(counted);
}

std::set<int> pair_values(const std::vector<Summand>& summands) {
  std::set<int> ids;
  for (const Summand& summand : summands) {
    if (summand.value.level() == Level::Pair && ids.insert(summand.value.id).second)
      add_operands(summand.value, ids);
  }
  return ids;
}

}  // namespace kernfold::ir
