// Sum and Mean.
#include <algorithm>

#include "ir/bounds/bounds.hpp"
#include "ir/complex_results.hpp"
#include "ir/flushing.hpp"
#include "ir/reducers/running_sums.hpp"

namespace kernfold::ir {
namespace {

using formulas::Result;

class Sum : public Reducer {
 public:
  explicit Sum(const ReducerContext& context)
      : context_(context), sums_(context, context.dim(context.term.value)) {
    const auto counts = [](formulas::Term::Target target) {
      return target.result == Result::Mean || target.result == Result::Count;
    };
    if (std::ranges::any_of(context.term.targets, counts))
      count_ = context.add_state(Type::Int64, 1);
  }

  /// Sums that live in memory are read and written once for several columns.
  int preferred_group() const override { return context_.builder.unrolls(sums_.length()) ? 1 : 8; }

  std::optional<PlainSums> plain_sums() const override {
    return sums_.as_plain({.count = count_}, context_.spec.numerics.real());
  }

  BlockSums block_sums() const override { return sums_.as_blocks(); }

  void start(RoutineBuilder& code) override {
    sums_.start(code);
    if (count_ >= 0) code.store(count_, Index(), context_.builder.pool().integer(0));
  }

  void update(RoutineBuilder& code, int columns) override {
    Flushing flushing;
    code.each(sums_.length(), [&](const Index& k) {
      std::vector<Scalar> terms(columns);
      for (int column = 0; column < columns; ++column) terms[column] = context_.value(k, column);
      if (columns == 1 && k.is_constant() && context_.spec.reduces &&
          context_.spec.numerics.fast_math) {
        if (sums_.length() % 2 == 0)
          terms = addends_of(terms[0], context_.value(k.lowest() ^ 1, 0));
        const auto so_far = [this, k](RoutineBuilder& test) { return sums_.so_far(test, k); };
        for (Scalar& term : terms)
          term = context_.builder.update_flushes ? flushing.rewrite(term, so_far) : term;
      }
      sums_.add(code, k, terms);
    });
    flushing.add_guards(context_.builder.guard_row, context_.builder.guard_column);
    if (count_ < 0 || context_.spec.skips) return;
    const Scalar count = code.load(count_);
    code.store(count_, Index(), count + count.like(columns));
  }

  void close_tile(RoutineBuilder& code) override { sums_.close_tile(code); }

  void resume(RoutineBuilder& code, const ChunkResults& part) override {
    code.each(sums_.length(), [&](const Index& k) {
      if (!context_.spec.numerics.sums_in_float64)
        return sums_.add(code, k, {part(Result::Sum, k)});
      const Scalar head = convert(part(Result::Sum, k), Type::Float64);
      const Scalar tail = convert(part(Result::SumTail, k), Type::Float64);
      sums_.add(code, k, {select(is_finite(head), head + tail, tail * tail.like(overflow_scale))});
    });
    if (count_ >= 0) code.store(count_, Index(), convert(part(Result::Count, {}), Type::Int64));
  }

  void merge(RoutineBuilder& code) override {
    const Scalar one = convert(context_.number(1), sums_.type());
    code.each(sums_.length(), [&](const Index& k) { sums_.merge(code, k, one); });
    if (count_ >= 0) code.store(count_, Index(), code.load(count_) + code.load_incoming(count_));
  }

  void finish(RoutineBuilder& code) override {
    for (const auto& output : context_.add_outputs()) {
      if (output.first == Result::Count) {
        code.store(output.second, Index(), code.load(count_));
        continue;
      }
      code.each(sums_.length(), [&](const Index& k) {
        Scalar result = sums_.total(code, k);
        if (output.first == Result::Mean)
          result = result / convert(code.load(count_), result.type());
        if (output.first == Result::SumTail) result = sum_tail(context_, result);
        code.store(output.second, k, result);
      });
    }
  }

  void open(RoutineBuilder& code, Scalar columns) override {
    sums_.open(code, columns);
    if (count_ >= 0) code.store(count_, Index(), columns);
  }

  Judgement judge(RoutineBuilder& code, Bounds& bounds) override {
    Judgement all{context_.builder.pool().constant(Type::Bool, 0), context_.number(0)};
    for (const Index& k : sums_.judged(bounds)) {
      const Scalar size = bounds.size_of(context_.value(k, 0));
      all = {either(all.matters, sums_.matters(code, k, size)), all.promise + size};
    }
    return all;
  }

 private:
  ReducerContext context_;
  RunningSums sums_;
  int count_ = -1;
};

}  // namespace

std::unique_ptr<Reducer> make_sum(const ReducerContext& context) {
  return std::make_unique<Sum>(context);
}

}  // namespace kernfold::ir
