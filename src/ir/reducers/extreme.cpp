// The K smallest values of each component, with their indices; the largest are the smallest of the
// negated values. A few are kept as a sorted list in registers, and many as a heap in memory.
//
// An empty place holds (+inf, -1), which nothing precedes unless it is smaller: so NaN and +inf are
// never selected. Unless tiles are skipped, columns come in ascending order, and only a merge
// compares indices to break ties.
#include <bit>
#include <limits>

#include "ir/bounds/bounds.hpp"
#include "ir/reducer.hpp"

namespace kernfold::ir {
namespace {

using formulas::Result;

constexpr double infinity = std::numeric_limits<double>::infinity();
constexpr int64_t longest_sorted_list = 32;

struct Entry {
  Scalar value;
  Scalar index;
};

Entry choose(Scalar condition, const Entry& a, const Entry& b) {
  return {select(condition, a.value, b.value), select(condition, a.index, b.index)};
}

Scalar smaller(const Entry& a, const Entry& b) { return less(a.value, b.value); }

Scalar precedes(const Entry& a, const Entry& b) {
  return either(smaller(a, b), both(equal(a.value, b.value), less(a.index, b.index)));
}

using Order = Scalar (*)(const Entry&, const Entry&);

class Extreme : public Reducer {
 public:
  explicit Extreme(const ReducerContext& context)
      : context_(context),
        pool_(context.builder.pool()),
        k_(context.term.k),
        dim_(context.dim(context.term.value)),
        uses_heap_(k_ > 1 && (k_ * dim_ > longest_sorted_list || !context.builder.unrolls(k_))),
        values_(context.add_state(context.spec.numerics.real(), k_ * dim_)),
        index_type_(context.spec.skips ? Type::Int32 : Type::Int64),
        indices_(context.add_state(index_type_, k_ * dim_)) {}

  int preferred_group() const override { return k_ > 1 && dim_ == 1 && !uses_heap_ ? 4 : 1; }

  /// About K ln(N/K) columns enter a row's list, and the 32 rows that run together all wait.
  double warm_up_cost() const override {
    const auto k = static_cast<double>(k_);
    const double insertion = uses_heap_ ? 40.0 * heap_levels() : 7 * k;
    return k_ == 1 ? 0 : static_cast<double>(dim_) * 32 * 8 * k * insertion;
  }

  void start(RoutineBuilder& code) override {
    const auto clear = [&](const Index& place) { put(code, place.scalar(pool_), blank(infinity)); };
    if (uses_heap_) {
      code.loop(k_ * dim_, clear);
    } else {
      code.each(k_ * dim_, clear);
    }
  }

  void update(RoutineBuilder& code, int columns) override {
    const bool skips = context_.spec.skips;
    each_component(code, [&](const Index& d) {
      std::vector<Entry> entries;
      for (int column = 0; column < columns; ++column) {
        const Scalar value = context_.value(d, column);
        entries.push_back(
            {context_.term.largest ? -value : value,
             convert(at_column(context_.builder.position(Scope::Column), column), index_type_)});
      }
      const auto offer_all = [&] {
        for (const Entry& entry : entries) offer(code, d, entry, skips ? precedes : smaller);
      };
      if (columns == 1 || k_ == 1) return offer_all();
      const Entry threshold = worst(code, d);
      Scalar any = pool_.constant(Type::Bool, 0);
      for (const Entry& entry : entries)
        any = either(any, (skips ? less_equal : less)(entry.value, threshold.value));
      code.if_any(any, offer_all);
    });
  }

  void resume(RoutineBuilder& code, const ChunkResults& part) override {
    const bool has_indices = context_.term.sources.back().result == Result::Indices;
    each_component(code, [&](const Index& d) {
      code.loop(k_, [&](const Index& rank) {
        const Scalar value = part(Result::Values, rank * dim_ + d);
        const Scalar index =
            has_indices ? part(Result::Indices, rank * dim_ + d) : pool_.constant(Type::Int64, 0);
        offer(code, d, {context_.term.largest ? -value : value, index}, smaller);
      });
    });
  }

  void merge(RoutineBuilder& code) override {
    each_component(code, [&](const Index& d) {
      code.loop(k_, [&](const Index& rank) {
        const Index place = rank * dim_ + d;
        offer(code, d, {code.load_incoming(values_, place), code.load_incoming(indices_, place)},
              precedes);
      });
    });
  }

  void finish(RoutineBuilder& code) override {
    const auto outputs = context_.add_outputs();
    const auto write = [&](Scalar place, const Entry& entry) {
      for (const auto& [result, output] : outputs) {
        code.store(output, place,
                   result == Result::Indices ? entry.index
                   : context_.term.largest   ? -entry.value
                                             : entry.value);
      }
    };
    if (!uses_heap_) {
      code.each(k_ * dim_,
                [&](const Index& k) { write(k.scalar(pool_), get(code, k.scalar(pool_))); });
      return;
    }
    each_component(code, [&](const Index& d) {
      code.loop(k_, [&](const Index& taken) {
        write(place(pool_.integer(k_ - 1) - taken.scalar(pool_), d), worst(code, d));
        replace_top(code, d, blank(-infinity));
      });
    });
  }

  Judgement judge(RoutineBuilder& code, Bounds& bounds) override {
    const Scalar first =
        convert(bounds.of(context_.builder.position(Scope::Column)).low, index_type_);
    Judgement all{pool_.constant(Type::Bool, 0), context_.number(0)};
    for (int64_t d = 0; d < dim_; ++d) {
      const Interval& values = bounds.of(context_.value(d, 0));
      const Entry best{context_.term.largest ? -values.high : values.low, first};
      const Entry last = worst(code, d);
      const Scalar enters = bounds.is_of_one_column()
                                ? less_equal(best.value, last.value)
                                : either(values.may_be_nan(), precedes(best, last));
      all = {either(all.matters, enters), all.promise - best.value};
    }
    return all;
  }

 private:
  void each_component(RoutineBuilder& code, const std::function<void(const Index&)>& body) const {
    if (uses_heap_ && dim_ > 1) {
      code.loop(dim_, body);
    } else {
      code.each(dim_, body);
    }
  }

  int heap_levels() const { return static_cast<int>(std::bit_width(static_cast<uint64_t>(k_))); }

  Entry blank(double value) const {
    return {context_.number(value), pool_.constant(index_type_, -1)};
  }

  Scalar place(Scalar rank, const Index& d) const {
    return rank * pool_.integer(dim_) + d.scalar(pool_);
  }

  Entry get(RoutineBuilder& code, Scalar at) const {
    return {code.load(values_, at), code.load(indices_, at)};
  }

  void put(RoutineBuilder& code, Scalar at, const Entry& entry) const {
    code.store(values_, at, entry.value);
    code.store(indices_, at, entry.index);
  }

  Entry worst(RoutineBuilder& code, const Index& d) const {
    return get(code, place(pool_.integer(uses_heap_ ? 0 : k_ - 1), d));
  }

  void offer(RoutineBuilder& code, const Index& d, const Entry& entry, Order order) const {
    if (k_ == 1) return insert_sorted(code, d, entry, order);
    const Scalar enters = order(entry, worst(code, d));
    code.if_any(enters, [&] {
      if (!uses_heap_) return insert_sorted(code, d, entry, order);
      replace_top(code, d, choose(enters, entry, worst(code, d)));
    });
  }

  void insert_sorted(RoutineBuilder& code, const Index& d, const Entry& entry, Order order) const {
    // From the end, so that each place is overwritten in its own register.
    Entry held = worst(code, d);
    for (int64_t rank = k_ - 1; rank >= 0; --rank) {
      const Entry before = rank > 0 ? get(code, place(pool_.integer(rank - 1), d)) : entry;
      const Entry arriving = rank > 0 ? choose(order(entry, before), before, entry) : entry;
      put(code, place(pool_.integer(rank), d), choose(order(entry, held), arriving, held));
      held = before;
    }
  }

  /// Every row takes as many steps as the heap is deep, so that rows can share instructions.
  void replace_top(RoutineBuilder& code, const Index& d, const Entry& entry) const {
    const int hole = context_.builder.add_array({.type = Type::Int32});
    const Scalar last = pool_.integer(k_ - 1);
    code.store(hole, Index(), pool_.integer(0));
    code.loop(heap_levels() - 1, [&](const Index& /*level*/) {
      const Scalar rank = code.load(hole);
      const Scalar first = rank * pool_.integer(2) + pool_.integer(1);
      const Scalar left_rank = select(less(first, last), first, last);
      const Scalar right_rank = select(less(first, last), first + pool_.integer(1), last);
      const Entry left = get(code, place(left_rank, d));
      const Entry right = get(code, place(right_rank, d));
      const Scalar right_is_worse = precedes(left, right);
      const Entry child = choose(right_is_worse, right, left);
      const Scalar sinks = both(less_equal(first, last), precedes(entry, child));
      put(code, place(rank, d), choose(sinks, child, entry));
      code.store(hole, Index(), select(sinks, select(right_is_worse, right_rank, left_rank), rank));
    });
    put(code, place(code.load(hole), d), entry);
  }

  ReducerContext context_;
  ScalarPool& pool_;
  int64_t k_;
  int64_t dim_;
  bool uses_heap_;
  int values_;
  Type index_type_;  // no more than 2^31 points are ever sorted
  int indices_;
};

}  // namespace

std::unique_ptr<Reducer> make_extreme(const ReducerContext& context) {
  return std::make_unique<Extreme>(context);
}

}  // namespace kernfold::ir
