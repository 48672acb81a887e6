// A reduction is start, update, merge and finish, written once in scalar code. Merging is
// commutative, so parts of the reduced axis may be combined in any fixed order.
#pragma once

#include <memory>
#include <optional>

#include "ir/lowering.hpp"
#include "ir/program_builder.hpp"

namespace kernfold::ir {

class Bounds;

struct ReducerContext {
  const KernelSpec& spec;
  const formulas::Term& term;
  ProgramBuilder& builder;
  Lowering& formula;

  int64_t dim(formulas::NodeId id) const { return (*spec.graph)[id].dim; }
  Scalar number(double value) const { return builder.pool().constant(spec.numerics.real(), value); }
  /// A component of the term's formula, for a column of the group.
  Scalar value(const Index& component, int column) const {
    return at_column(formula.component(term.value, component), column);
  }
  int add_state(Type type, int64_t length) const {
    return builder.add_array({Scope::Row, Role::State, type, length});
  }
  /// What is lost when `wide` is rounded to the type of the outputs; 0 if it is not finite there.
  Scalar tail_of(Scalar wide) const;
  bool is_of_integers() const { return (*spec.graph)[term.value].kind == formulas::Kind::Int; }
  /// Adds the outputs for the term's targets, in their order.
  std::vector<std::pair<formulas::Result, int>> add_outputs() const;
};

/// A component of one of the formulas::chunk_results of a part of the reduced axis.
using ChunkResults = std::function<Scalar(formulas::Result, const Index&)>;

class Reducer {
 public:
  virtual ~Reducer() = default;
  /// How many columns `update` would like to see at once.
  virtual int preferred_group() const { return 1; }
  /// The instructions that the first columns of a part cost beyond later ones.
  virtual double warm_up_cost() const { return 0; }
  /// The state, if it is no more than this.
  virtual std::optional<PlainSums> plain_sums() const { return std::nullopt; }
  /// Where has_only_short_sums holds.
  virtual BlockSums block_sums() const { return {}; }

  virtual void start(RoutineBuilder& code) = 0;
  virtual void update(RoutineBuilder& code, int columns) = 0;
  /// In place of all updates: takes up the state of the part that gave these results.
  virtual void resume(RoutineBuilder& code, const ChunkResults& part) = 0;
  virtual void close_tile(RoutineBuilder& /*code*/) {}
  virtual void merge(RoutineBuilder& code) = 0;
  virtual void finish(RoutineBuilder& code) = 0;

  // Where the spec skips: see bounds/skipping.hpp.
  struct Judgement {
    Scalar matters;
    Scalar promise;
  };
  virtual void open(RoutineBuilder& /*code*/, Scalar /*columns*/) {}
  /// Throws FormulaError if no box can ever be skipped.
  virtual Judgement judge(RoutineBuilder& code, Bounds& bounds) = 0;
};

std::unique_ptr<Reducer> make_reducer(const ReducerContext& context);

std::unique_ptr<Reducer> make_sum(const ReducerContext& context);
std::unique_ptr<Reducer> make_column_sum(const ReducerContext& context);
std::unique_ptr<Reducer> make_product(const ReducerContext& context);
std::unique_ptr<Reducer> make_extreme(const ReducerContext& context);
std::unique_ptr<Reducer> make_exponential(const ReducerContext& context);
/// For formulas::is_binned, and for any sum of integers.
std::unique_ptr<Reducer> make_bins(const ReducerContext& context);
std::unique_ptr<Reducer> make_listing(const ReducerContext& context);

}  // namespace kernfold::ir
