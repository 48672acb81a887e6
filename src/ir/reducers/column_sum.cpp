// A sum over the rows, for each column. The back end holds it, and `update` adds one row's term.
#include "ir/reducer.hpp"
#include "kernfold/error.hpp"

namespace kernfold::ir {
namespace {

class ColumnSum : public Reducer {
 public:
  explicit ColumnSum(const ReducerContext& context)
      : context_(context),
        length_(context.dim(context.term.value)),
        sums_(context.builder.add_column_sums(length_)) {}

  BlockSums block_sums() const override { return sums_; }

  void update(RoutineBuilder& code, int /*columns*/) override {
    for (int64_t k = 0; k < length_; ++k) {
      const Index place = sums_.first + k;
      code.store(sums_.of_tile, place,
                 accumulated(code.load(sums_.of_tile, place), context_.value(k, 0)));
    }
  }

  void start(RoutineBuilder& /*code*/) override {}
  void merge(RoutineBuilder& /*code*/) override {}
  void finish(RoutineBuilder& /*code*/) override {}
  void resume(RoutineBuilder& /*code*/, const ChunkResults& /*part*/) override {
    throw InternalError("a two-way kernel takes no chunks");
  }
  Judgement judge(RoutineBuilder& /*code*/, Bounds& /*bounds*/) override {
    throw InternalError("a two-way kernel skips no tiles");
  }

 private:
  ReducerContext context_;
  int64_t length_;
  BlockSums sums_;
};

}  // namespace

std::unique_ptr<Reducer> make_column_sum(const ReducerContext& context) {
  return std::make_unique<ColumnSum>(context);
}

}  // namespace kernfold::ir
