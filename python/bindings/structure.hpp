// What Python can read of a reduction's pipeline: its arguments, outputs and stages.
#pragma once

#include <nanobind/nanobind.h>

#include "kernfold/reduction.hpp"

namespace kernfold::python {

void bind_structure(nanobind::class_<Reduction>& reduction_class);

}  // namespace kernfold::python
