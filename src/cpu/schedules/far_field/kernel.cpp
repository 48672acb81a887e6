#include "cpu/schedules/far_field/kernel.hpp"

namespace kernfold::cpu {

// One vector of rows, since leaves are small.
FarCode::FarCode(const ir::Program& program, const Target& target, plan::Labels labels,
                 const std::string& part)
    : layout(program, std::max(8, target.lanes(program))),
      code{[this, &program, target, labels = std::move(labels), part] {
        plan::Labels own = labels;
        own["variant"] = "far field, " + part;
        return ModuleWriter(program, layout).source(target, std::move(own));
      }} {}

FarKernel::FarKernel(const ir::FarField& far, const Target& target, const plan::Labels& labels)
    : far(far),
      ends(far.ends, target, labels, "ends"),
      field_sums(far.shapes.front().program, target, labels, "fields"),
      probe(far.probe, target, labels, "probe") {}

std::vector<std::byte> Loaded::parameters(std::span<const double> values) const {
  std::vector<std::byte> region(layout.bytes(ir::Scope::Parameters));
  for (int64_t k = 0; k < std::ssize(values); ++k)
    set(region.data(), ir::OfParameters, k, values[k]);
  call(Entry::HoistParameters, region.data(), nullptr);
  return region;
}

}  // namespace kernfold::cpu
