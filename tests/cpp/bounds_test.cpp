// The interval rules, by property: random formulas and their bounds are compiled for the CPU, and
// every value in a random box must lie inside the box's bounds.
#include "ir/bounds/bounds.hpp"

#include <cmath>
#include <random>

#include "base/format.hpp"
#include "catch.hpp"
#include "cpu/codegen/entries.hpp"
#include "cpu/compile/jit.hpp"
#include "runtime/computation.hpp"
#include "scratch.hpp"

using namespace kernfold;

namespace {

using Random = std::mt19937;

constexpr int lanes = 8;
constexpr int columns = 12;
enum Result : uint8_t { Value, Low, High, IsWild, Size, Results };

// Between them they reach every primitive. A and B stand for operands.
// clang-format off
constexpr std::array forms{
    "A+B", "A-B", "A*B", "A/B", "-A", "Abs(A)", "Minimum(A,B)", "Maximum(A,B)",
    "Where(A<B,A,B)", "Where(A<=B,1,A)", "Where(Equal(A,B),B,2)", "Where((A<1)&(B>0),A,0)",
    "Floor(A)", "Ceil(A)", "Round(A,0)", "Square(A)", "A**3", "A**-2", "A**-3", "A**14",
    "A**0.3", "Powf(A,B)", "Sqrt(A)", "Rsqrt(A)", "XLogX(A)", "Exp(A)", "Exp(-p*Square(A))",
    "Expm1(A)", "Log(A)", "Log1p(A)", "Sin(A)", "Cos(A)", "Tan(A)", "Asin(A)", "Acos(A)",
    "Atan(A)", "Atan2(A,B)", "Sinh(A)", "Cosh(A)", "Tanh(A)", "Erf(A)", "Erfc(A)",
    "LogGamma(A)", "ReLU(A)", "Step(A)", "Sign(A)", "Sigmoid(A)", "Softplus(A)", "Mod(A,p,-1)",
    "Clamp(A,-1,B)", "A*B-A", "1-Square(A)", "Square(A)+Square(B)", "0.3*A+B", "A/p",
    "Norm2(Concat(A,B))", "ComplexAbs(Concat(A,B))", "ComplexExp(Concat(A,B))[0]",
    "ComplexExp(Concat(A,B))[1]", "ComplexDivide(Concat(A,1),Concat(B,A))[0]",
    "Square(Mod(A,1,-0.5))", "Abs(Mod(A,p,-p/2)/3)", "Square(Mod(A,p,2)*B)",
    "Square(A-p*Round(A/p,0))", "Abs(A-Floor(A+0.5)+2*Ceil(B))"};
// clang-format on

template <typename List>
auto one_of(Random& random, const List& list) {
  return *(list.begin() + random() % list.size());
}

std::string draw_formula(Random& random, const std::string& form, int depth) {
  const auto operand = [&]() -> std::string {
    if (depth > 0 && random() % 3 != 0)
      return draw_formula(random, one_of(random, forms), depth - 1);
    return one_of(random, std::array{"x[0]-y[0]", "x[1]-y[1]", "x[0]*y[1]", "y[0]/p+x[1]"});
  };
  const std::array operands{"(" + operand() + ")", "(" + operand() + ")"};
  std::string formula;
  for (size_t k = 0; k < form.size(); ++k) {
    const bool is_operand = (form[k] == 'A' || form[k] == 'B') && std::isalpha(form[k + 1]) == 0;
    formula += is_operand ? operands[form[k] - 'A'] : form.substr(k, 1);
  }
  return formula;
}

template <typename Real>
Real draw_number(Random& random) {
  using Limits = std::numeric_limits<Real>;
  const double sign = random() % 2 == 0 ? 1 : -1;
  const double unit = std::uniform_real_distribution<>()(random);
  switch (random() % 24) {
    case 0:
      return sign * one_of(random,
                           std::array<Real, 6>{0, Limits::infinity(), Limits::quiet_NaN(),
                                               Limits::denorm_min(), Limits::min(), Limits::max()});
    case 1: return sign * std::pow(10, 40 * unit - 20);
    case 2:
    case 3: return sign * 120 * unit;
    case 4:
    case 5:
    case 6: return sign * std::floor(6 * unit) / 2;
    default: return sign * 2 * unit;
  }
}

/// A formula's value for one pair, and its bounds for a box.
template <typename Real>
class Bounded {
 public:
  Bounded(const std::string& formula, const std::string& reduction, const cache::Store& store) {
    const runtime::Computation computation(
        runtime::Recipe{{formula, {"x=Vi(2)", "y=Vj(2)", "p=Pm(1)"}, reduction}});
    ir::KernelSpec spec =
        computation.stage_kernel(0, sizeof(Real) == 4 ? DType::Float32 : DType::Float64).spec();
    spec.skips = true;
    ir::ProgramBuilder builder(spec, 16);
    ir::Lowering lowering(spec, builder);
    ir::Bounds bounds(lowering);
    const ir::Scalar value = lowering.component(spec.terms[0].value, 0);
    results_ = builder.add_array({ir::Scope::Row, ir::Role::Value, value.type(), Results});
    builder.update.store(results_, Value, value);
    // The group's routine is free, and reads two columns as a judge does.
    const ir::Interval interval = bounds.of(value);
    builder.update_group.store(results_, Low, interval.low);
    builder.update_group.store(results_, High, interval.high);
    builder.update_group.store(results_, IsWild, interval.may_be_nan());
    builder.update_group.store(results_, Size, bounds.size_of(value));
    program_ = builder.take();

    layout_ = std::make_unique<cpu::Layout>(program_, lanes);
    cpu::ModuleWriter writer(program_, *layout_);
    writer.define("bound", [&](cpu::Printer& printer) {
      printer.choose_column("%tile");
      printer.print(program_.update_group);
    });
    module_ = cpu::load(writer.source(cpu::host_target(), {}), cpu::host_target(), store);
  }

  /// Returns the number of rows whose bounds said something.
  int check_a_box(Random& random) {
    draw_points(random);
    call(cpu::Entry::HoistParameters, 0);
    call(cpu::Entry::HoistRows, 0);
    call(cpu::Entry::HoistTile, 0, columns);
    for (size_t id = 0; id < program_.arrays.size(); ++id) {
      if (program_.arrays[id].scope == ir::Scope::Column && program_.arrays[id].is_internal())
        enclose(id);
    }
    call(cpu::Entry::FirstOfSchedule, columns);

    const Real* const results = array(results_);
    int tame = 0;
    for (int column = 0; column < columns; ++column) {
      call(cpu::Entry::ReduceTile, column, 1);
      for (int row = 0; row < lanes; ++row) {
        const auto of = [&](Result result) { return results[result * lanes + row]; };
        const bool is_inside = of(IsWild) != 0 || (of(Low) <= of(Value) && of(Value) <= of(High));
        if (!is_inside || (std::isfinite(of(Size)) && !(std::abs(of(Value)) <= of(Size))))
          FAIL(text("{} is not within {} to {}, or the size {}", of(Value), of(Low), of(High),
                    of(Size)));
        tame += column == 0 && of(IsWild) == 0 && std::isfinite(of(High) - of(Low)) ? 1 : 0;
      }
    }
    return tame;
  }

 private:
  Real* array(size_t id, int column = 0) {
    const ir::Scope scope = program_.arrays[id].scope;
    return reinterpret_cast<Real*>(regions_[static_cast<size_t>(scope)].data() +
                                   column * layout_->bytes(scope) + layout_->offsets[id]);
  }

  void draw_points(Random& random) {
    for (size_t id = 0; id < program_.inputs.size(); ++id) {
      const ir::Input& input = program_.inputs[id];
      if (input.scope != ir::Scope::Column) {
        std::generate_n(array(id), input.dim * (input.scope == ir::Scope::Row ? lanes : 1),
                        [&] { return draw_number<Real>(random); });
        continue;
      }
      for (int64_t k = 0; k < input.dim; ++k) {
        const Real centre = draw_number<Real>(random);
        const Real width = one_of(
            random,
            std::array<Real, 6>{0, std::numeric_limits<Real>::epsilon(), 1e-3, 0.03, 0.2, 1});
        for (int column = 0; column < columns; ++column) {
          const Real offset = width == 1
                                  ? draw_number<Real>(random)
                                  : width * std::uniform_real_distribution<Real>(-2, 2)(random);
          array(id, column)[k] = centre + offset;
        }
      }
    }
  }

  /// The box follows the columns.
  void enclose(size_t id) {
    Real& low = *array(id, columns) = *array(id);
    Real& high = *array(id, columns + 1) = low;
    for (int column = 0; column < columns; ++column) {
      const Real value = *array(id, column);
      if (value < low || std::isnan(value)) low = value;
      if (value > high || std::isnan(value)) high = value;
    }
  }

  void call(cpu::Entry entry, int first_column, int count = 0) {
    reinterpret_cast<cpu::EntryPoint>(module_->functions[static_cast<size_t>(entry)])(
        regions_[0].data(), regions_[1].data(),
        regions_[2].data() + first_column * layout_->bytes(ir::Scope::Column), count,
        regions_[3].data(), nullptr);
  }

  ir::Program program_;
  int results_ = 0;
  std::unique_ptr<cpu::Layout> layout_;
  std::shared_ptr<const plan::Module> module_;
  alignas(64) std::array<std::array<std::byte, 1 << 15>, 4> regions_{};
};

}  // namespace

TEST_CASE("every value in a box lies inside its bounds", "[bounds]") {
  const Scratch scratch;
  const cache::Store store({.folder = scratch.path()});
  const char* const wanted = std::getenv("KERNFOLD_TEST_BOUNDS_ROUNDS");
  const size_t rounds = wanted != nullptr ? std::stoul(wanted) : 3;
  constexpr int boxes = 300;
  for (size_t seed = 0; seed < rounds * forms.size(); ++seed) {
    Random random(seed);
    // The first round takes each form alone.
    const bool is_alone = seed < forms.size();
    const std::string formula = draw_formula(random, forms[seed % forms.size()], is_alone ? 0 : 2);
    // A minimum's values are computed exactly, and a sum's approximately.
    const std::string reduction = !is_alone && random() % 2 == 0 ? "Min" : "Sum";
    INFO(text("seed {}: {} of {}", seed, reduction, formula));
    const auto check = [&]<typename Real>(Real) {
      const auto bounded = std::make_unique<Bounded<Real>>(formula, reduction, store);
      int tame = 0;
      for (int box = 0; box < boxes; ++box) tame += bounded->check_a_box(random);
      return tame;
    };
    const int tame = is_alone || random() % 3 != 0 ? check(0.0F) : check(0.0);
    // Nothing bounds the power of 2 by which a complex division scales its divisor.
    if (is_alone && !formula.starts_with("ComplexDivide")) CHECK(tame > boxes * lanes / 20);
  }
}
