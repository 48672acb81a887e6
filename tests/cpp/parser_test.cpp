#include "formulas/parser.hpp"

#include <fstream>
#include <sstream>

#include "catch.hpp"
#include "formulas/derivative.hpp"
#include "formulas/operators.hpp"
#include "formulas/printer.hpp"
#include "formulas/reductions.hpp"
#include "kernfold/error.hpp"

namespace {

using namespace kernfold::formulas;

struct Formulas {
  Graph graph;
  Variables variables{{"x = Vi(3)", "y = Vj(3)", "sigma = Pm(1)"}};

  Expr operator()(std::string_view source) { return parse(source, graph, variables); }
};

std::string page(const std::string& name) {
  std::stringstream contents;
  contents << std::ifstream(KERNFOLD_SOURCE_DIR "/docs/" + name).rdbuf();
  return contents.str();
}

}  // namespace

TEST_CASE("precedence is Python's, and equal formulas are one node") {
  Formulas f;
  CHECK(f("x|y+sigma") == f("Scalprod(x, Add(y, sigma))"));
  CHECK(f("-x**2") == f("Minus(Square(x))"));
  CHECK(f("x**-2**2") == f("Pow(x, -4)"));
  CHECK(f("x-y-sigma") == f("(x-y)-sigma"));
  CHECK(f("x > y") == f("LessThan(y, x)"));
  CHECK(f("x[-1]") == f("Elem(Var(0,3,0), 2)"));
  CHECK(f("\n SqDist( x ,y, )\t") == f("Sum((x-y)*(x-y))"));
  CHECK(f("x-y-sigma") != f("x-(y-sigma)"));
}

TEST_CASE("a wrong formula gets its line, a caret and the nearest name") {
  CHECK_THROWS_WITH(
      Formulas()("Exp(\n  -SqDst(x, y))"),
      "line 2, column 4 of the formula: unknown operator 'SqDst'; did you mean 'SqDist'?\n"
      "    -SqDst(x, y))\n"
      "     ^");
  const auto [source, message] = GENERATE(table<std::string, std::string>({
      {"x/simga", "unknown variable 'simga'; did you mean 'sigma'?"},
      {"exp(x)", "did you mean 'Exp'?"},
      {"x+unrelated", "declare it with an alias"},
      {"", "got the end of the formula"},
      {"(x+y", "expected an operator, ',' or ')'"},
      {"x y", "column 3"},
      {"x^2", "write f ** n"},
      {"x==y", "write Equal(f, g)"},
      {"2x", "'2x' is not a number"},
      {"x/0", "division by zero"},
      {"x+Concat(x,y)", "dimension 3 and 6 do not combine"},
      {"Exp(x,y)", "Exp: expected the arguments (f), got 2"},
      {"Exp", "expected the arguments of Exp(f)"},
      {"x[3]", "outside a vector of dimension 3"},
      {"x[-4]", "index -4 is outside"},
      {"x[2:1]", "the slice is empty"},
      {"Elem(x,sigma)", "argument 2 must be an integer"},
      {"Exp([1,2])", "got a list"},
      {"Conj(x)", "must be even, got 3"},
      {"Grad(x,x+y,x)", "with respect to a variable"},
      {"Vi(3)", "it belongs in an alias"},
      {"Sum_Reduction(x,0)", "name the reduction separately"},
      {"Var(0,2,0)", "contradicts x"},
      {"TensorDot(x,y,[3],[3],[0],[1])", "must be distinct and between 0 and 0"},
      {"x+\xc3\xa9", "x+??"},
  }));
  CAPTURE(source);
  CHECK_THROWS_AS(Formulas()(source), kernfold::FormulaError);
  CHECK_THROWS_WITH(Formulas()(source), says(message));
}

TEST_CASE("aliases give names, positions and categories") {
  const auto variables = Variables({" b = Vj( 2 , 5 ) ", "Exp=Pm(0,1)", "Var(1,4,0)"}).in_order();
  REQUIRE(variables.size() == 3);
  CHECK(variables[0].name == "Exp");
  CHECK(variables[1].name == "Var(1,4,0)");
  CHECK(variables[2].category == Category::J);
  CHECK(variables[2].dim == 5);

  using Aliases = std::vector<std::string>;
  CHECK_THROWS_WITH(Variables(Aliases{"x = Var(0,3,0)"}), says("expected the form 'x = Vi(3)'"));
  CHECK_THROWS_WITH(Variables(Aliases{"x = Vi(0)"}), says("at least 1"));
  CHECK_THROWS_WITH(Variables(Aliases{"2x = Vi(1)"}), says("does not start with a digit"));
  CHECK_THROWS_WITH(Variables(Aliases{"x=Vi(1)", "x=Vj(1)"}), says("declared twice"));
  CHECK_THROWS_WITH(Variables(Aliases{"x=Vi(1,1)", "y=Vj(1)"}),
                    says("position 1 already belongs to x"));
  CHECK_THROWS_WITH(Variables(Aliases{"x=Vi(1,1)"}).in_order(), says("no variable has position 0"));
}

TEST_CASE("a derivative of a shared recursion grows as the graph does, not as its text would") {
  Formulas f;
  Expr value = f("sigma");
  for (int step = 0; step < 100; ++step) value = sin(value) * cos(value);
  const Expr derivative = reverse_derivative(value, f("sigma"), f("1"));
  CHECK(f.graph.size() < 2000);
  CHECK(to_text(f.graph, derivative.id, {"x", "y", "sigma"}).size() < 20'000);
}

TEST_CASE("the reference documents every operator and reduction") {
  for (const Operator& op : operators()) {
    CHECK_THAT(page("operators.md"),
               says("`" + std::string(op.name) + "(" + std::string(op.parameters) + ")`"));
  }
  for (const ReductionKind& kind : reduction_kinds()) {
    CHECK_THAT(page("reductions.md"), says("`" + std::string(kind.name) + "`"));
  }
}
