#include "ir/reducers/running_sums.hpp"

#include <cmath>
#include <limits>

#include "ir/bounds/bounds.hpp"

namespace kernfold::ir {
namespace {

SumScheme scheme_of(const KernelSpec& spec) {
  if (!spec.reduces) return SumScheme::Direct;
  return spec.numerics.scheme == SumScheme::Auto ? SumScheme::Block : spec.numerics.scheme;
}

}  // namespace

RunningSums::RunningSums(const ReducerContext& context, int64_t length)
    : length_(length),
      type_(context.spec.numerics.sums_in_float64 ? Type::Float64 : context.spec.numerics.real()),
      scheme_(scheme_of(context.spec)),
      zero_(context.builder.pool().constant(type_, 0)),
      total_(context.add_state(type_, length)) {
  if (context.spec.skips) {
    shares_peak_ = length > 1 && !context.builder.unrolls(length);
    peak_ = context.builder.add_array({Scope::Row, Role::Value, type_, shares_peak_ ? 1 : length});
    reach_ = context.builder.add_array({Scope::Row, Role::Value, type_});
  }
  if (scheme_ == SumScheme::Direct) return;
  const Role role = scheme_ == SumScheme::Kahan ? Role::State : Role::Value;
  extra_ = context.builder.add_array({Scope::Row, role, type_, length});
}

std::optional<PlainSums> RunningSums::as_plain(PlainSums others, Type terms) const {
  if (scheme_ == SumScheme::Kahan || type_ != terms) return std::nullopt;
  others.totals = total_;
  return others;
}

void RunningSums::start(RoutineBuilder& code) const {
  code.each(length_, [&](const Index& k) {
    for (const int array : {total_, extra_, own_peaks()}) {
      if (array >= 0) code.store(array, k, zero_);
    }
  });
  if (shares_peak_) code.store(peak_, Index(), zero_);
}

void RunningSums::add_compensated(RoutineBuilder& code, const Index& k, Scalar term) const {
  const Scalar before = code.load(total_, k);
  const Scalar corrected = term - code.load(extra_, k);
  const Scalar after = before + corrected;
  // An infinite sum has no rounding error, and inf - inf would turn it into NaN.
  code.store(extra_, k, select(is_finite(after), (after - before) - corrected, zero_));
  code.store(total_, k, after);
}

void RunningSums::add(RoutineBuilder& code, const Index& k,
                      const std::vector<Scalar>& terms) const {
  if (scheme_ == SumScheme::Kahan) {
    for (const Scalar term : terms) add_compensated(code, k, convert(term, type_));
    return;
  }
  const int array = scheme_ == SumScheme::Block ? extra_ : total_;
  Scalar sum = code.load(array, k);
  for (const Scalar term : terms) sum = accumulated(sum, convert(term, type_));
  code.store(array, k, sum);
}

Scalar RunningSums::so_far(RoutineBuilder& code, const Index& k) const {
  const Scalar closed = total(code, k);
  return scheme_ == SumScheme::Block ? closed + code.load(extra_, k) : closed;
}

void RunningSums::scale(RoutineBuilder& code, const Index& k, Scalar factor) const {
  for (const int array : {total_, extra_, own_peaks()}) {
    if (array >= 0) code.store(array, k, code.load(array, k) * factor);
  }
  // The end of the tile finds it again.
  if (shares_peak_) code.store(peak_, Index(), zero_);
}

void RunningSums::close_tile(RoutineBuilder& code) const {
  if (scheme_ != SumScheme::Block && peak_ < 0) return;
  const Scalar earlier = shares_peak_ ? code.load(peak_) : zero_;
  if (shares_peak_) code.store(peak_, Index(), zero_.like(std::numeric_limits<double>::infinity()));
  code.each(length_, [&](const Index& k) {
    Scalar total = code.load(total_, k);
    if (scheme_ == SumScheme::Block) {
      const Scalar before = total;
      const Scalar tile = code.load(extra_, k);
      total = before + tile;
      code.store(total_, k, total);
      // Skipping has many short tiles, the largest first. What one loses starts the next.
      code.store(extra_, k,
                 peak_ < 0 ? zero_ : select(is_finite(total), tile - (total - before), zero_));
    }
    if (peak_ < 0) return;
    const Scalar size = call(formulas::Fn::Abs, total);
    if (!shares_peak_)
      return code.store(peak_, k, operation(Code::Larger, code.load(peak_, k), size));
    // A total that is NaN stays so, whatever is left out.
    const Scalar least = code.load(peak_);
    code.store(peak_, Index(), select(less(size, least), size, least));
  });
  if (shares_peak_) code.store(peak_, Index(), operation(Code::Larger, earlier, code.load(peak_)));
}

std::vector<Index> RunningSums::judged(Bounds& bounds) const {
  if (shares_peak_) return {bounds.any_component(*zero_.pool, length_)};
  std::vector<Index> all;
  all.reserve(length_);
  for (int64_t k = 0; k < length_; ++k) all.emplace_back(k);
  return all;
}

void RunningSums::open(RoutineBuilder& code, Scalar columns) const {
  const int digits = type_ == Type::Float32 ? std::numeric_limits<float>::digits
                                            : std::numeric_limits<double>::digits;
  // Compensation keeps twice the digits.
  const double half_ulps = std::ldexp(2, scheme_ == SumScheme::Kahan ? 2 * digits : digits);
  code.store(reach_, Index(), convert(columns, type_) * zero_.like(half_ulps));
}

Scalar RunningSums::matters(RoutineBuilder& code, const Index& k, Scalar size) const {
  const Scalar all = convert(size, type_) * code.load(reach_);
  // An infinite sum still feels the other infinity.
  return negation(
      both(less_equal(all, code.load(peak_, shares_peak_ ? Index() : k)), is_finite(all)));
}

void RunningSums::merge(RoutineBuilder& code, const Index& k, Scalar factor) const {
  const Scalar incoming = code.load_incoming(total_, k) * factor;
  if (scheme_ == SumScheme::Kahan) {
    code.store(extra_, k, code.load(extra_, k) + code.load_incoming(extra_, k) * factor);
    add_compensated(code, k, incoming);
  } else {
    code.store(total_, k, code.load(total_, k) + incoming);
  }
}

}  // namespace kernfold::ir
