// Any text must give a formula or a FormulaError. `make fuzz` runs this under libFuzzer.
#include <cstdint>
#include <string>

#include "formulas/operators.hpp"
#include "formulas/pipeline_derivative.hpp"
#include "formulas/printer.hpp"
#include "kernfold/error.hpp"

namespace {

using namespace kernfold::formulas;

/// Bytes from 128 up stand for an operator's name, which mutation would rarely spell.
std::string with_operators(std::string_view bytes) {
  std::string source;
  for (const char byte : bytes) {
    const size_t number = static_cast<unsigned char>(byte) - size_t{128};
    source += number < operators().size() ? std::string(operators()[number].name) + "("
                                          : std::string(1, byte);
  }
  return source;
}

}  // namespace

// The input is a formula, then '#' and one more alias if there is a '#'.
// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const std::string input(data, data + size);
  const size_t mark = input.find('#');
  Definition definition{with_operators(input.substr(0, mark)),
                        {"x=Vi(4)", "y=Vj(4)", "z=Vj(2)", "p=Pm(1)"}};
  if (mark != std::string::npos) definition.aliases.push_back(input.substr(mark + 1));
  try {
    const Pipeline pipeline = build_pipeline(definition);
    to_text(pipeline.graph, pipeline.stages[0].terms[0].value,
            std::vector<std::string>(pipeline.slots.size(), "v"));
    if (pipeline.graph.size() < 500) pruned(reverse_mode(pipeline, {0, 1, 3}, {0}));
  } catch (const kernfold::FormulaError&) {
    return 0;
  }
  return 0;
}
