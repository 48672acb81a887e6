#include "ir/bounds/coordinates.hpp"

#include <algorithm>
#include <functional>

#include "ir/scalar_math.hpp"

namespace kernfold::ir {
namespace {

using formulas::Fn;
using Trend = formulas::IntervalRule::Trend;

/// How the formula depends on an expression.
struct Path {
  enum Kind : uint8_t {
    Weight,    // as a factor or a term of a sum
    Argument,  // of a function or a condition
    Distance,  // likewise, and through its size
  };
  Kind kind = Weight;
  Scalar scale;
};

/// The kinds of axes, the most telling first. A potential is a difference but no coordinate, so
/// only the first kind that is found counts.
enum Evidence : uint8_t { InDistance, InProduct, Compared };

class Search {
 public:
  explicit Search(const Lowering& formula) : formula_(formula) {}

  void reach(Scalar x, const Path& path) {
    if (x.level() != Level::Pair) return;
    Path& best = pending_.try_emplace(x.id, path).first->second;
    if (path.kind > best.kind) best = path;
    if (path.kind == best.kind) best.scale = larger(best.scale, path.scale);
  }

  std::vector<Axis> run() {
    // Users come before their operands, so each expression is visited once.
    while (!pending_.empty()) {
      const auto [id, path] = *pending_.begin();
      pending_.erase(id);
      visit({path.scale.pool, id}, path);
    }
    const auto* const first = std::ranges::find_if_not(found_, &std::vector<Axis>::empty);
    return first == found_.end() ? std::vector<Axis>() : *first;
  }

 private:
  static Scalar larger(Scalar a, Scalar b) { return a == b ? a : operation(Code::Larger, a, b); }
  static Scalar of(Fn fn, Scalar x) { return apply(fn, std::array{x}, false); }
  static Path as_argument(const Path& path) {
    return {std::max(path.kind, Path::Argument), path.scale};
  }

  void visit(Scalar x, const Path& path) {
    if (const Lowering::Function* function = formula_.function_behind(x))
      return visit_function(*function, path);
    const Scalar a = x.operand(0);
    const Scalar b = x.operand(1);
    switch (x.node().code) {
      case Code::Call: return visit_function(Lowering::Function::of_call(x), path);
      case Code::Div:
        if (is_real(x.type())) visit_function({Fn::Div, {a, b}}, path);
        return;
      case Code::Mul: return visit_product(a, b, path);
      // A kernel may lie inside a loop over its weights.
      case Code::Fold:
        if (path.kind == Path::Weight) reach(b, path);
        return;
      case Code::Read:
        if (path.kind == Path::Weight) reach(a.operand(2), path);
        return;
      case Code::Element: return;  // a table's entries have no order
      case Code::Less:
      case Code::LessEqual:
      case Code::Equal:
        note(Compared, a, b, path);
        reach(a, as_argument(path));
        return reach(b, as_argument(path));
      case Code::Add:
      case Code::Sub:
        if (path.kind != Path::Weight)
          note(path.kind == Path::Distance ? InDistance : Compared, a, b, path);
        break;
      default: break;
    }
    for (const int operand : x.node().operands) {
      if (operand >= 0) reach({x.pool, operand}, path);
    }
  }

  void visit_product(Scalar a, Scalar b, Path path) {
    if (path.kind != Path::Weight) {
      note(InProduct, a, b, path);
      if (a.level() == Level::Pair && b.level() == Level::Pair)
        path = {Path::Distance, of(Fn::Sqrt, path.scale)};
      for (const Scalar factor : {a, b}) {
        if (factor.level() == Level::Parameters && is_real(factor.type()))
          path.scale = path.scale * of(Fn::Abs, factor);
      }
    }
    reach(a, path);
    reach(b, path);
  }

  void visit_function(const Lowering::Function& function, Path path) {
    const std::vector<Scalar>& operands = function.operands;
    if (function.fn == Fn::Div) {
      reach(operands[1], as_argument(path));
      if (path.kind != Path::Weight && operands[1].level() == Level::Parameters)
        path.scale = path.scale / of(Fn::Abs, operands[1]);
      return reach(operands[0], path);
    }
    path = as_argument(path);
    const Trend trend = formulas::describe(function.fn).intervals.trend;
    if (trend == Trend::Even || trend == Trend::Wave || trend == Trend::Power)
      path.kind = Path::Distance;
    if (function.fn == Fn::Sqrt) path.scale = path.scale * path.scale;
    for (const Scalar operand : operands) reach(operand, path);
  }

  void note(Evidence evidence, Scalar row, Scalar column, const Path& path) {
    if (row.level() == Level::Column) std::swap(row, column);
    if (row.level() != Level::Row || column.level() != Level::Column) return;
    // Labels and indices order the points only where nothing else does.
    if (!is_real(row.type())) evidence = Compared;
    for (Scalar* side : {&row, &column}) {
      if (side->is(Code::Neg)) *side = side->operand(0);
      *side = convert(*side, path.scale.type());
    }
    for (Axis& axis : found_[evidence]) {
      if (axis.row != row || axis.column != column) continue;
      axis.scale = larger(axis.scale, path.scale);
      return;
    }
    found_[evidence].push_back({row, column, path.scale});
  }

  const Lowering& formula_;
  std::map<int, Path, std::greater<>> pending_;
  std::array<std::vector<Axis>, 3> found_;
};

}  // namespace

std::vector<Axis> find_axes(const Lowering& formula, const std::vector<Scalar>& ranked,
                            const std::vector<Scalar>& summed) {
  Search search(formula);
  for (const Scalar x : ranked) search.reach(x, {Path::Argument, x.like(1)});
  for (const Scalar x : summed) search.reach(x, {Path::Weight, x.like(1)});
  return search.run();
}

}  // namespace kernfold::ir
