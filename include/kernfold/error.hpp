// Every failure is an exception: the library never exits or aborts.
#pragma once

#include <stdexcept>

#include "kernfold/export.hpp"

namespace kernfold {

/// The base of all kernfold's exceptions. The message names the cause and the remedy.
class KERNFOLD_API Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// A formula, an alias or an option of the reduction is wrong, or is past a limit.
class KERNFOLD_API FormulaError : public Error {
 public:
  using Error::Error;
};

/// The arrays or the options of a call do not suit the reduction.
class KERNFOLD_API ArgumentError : public Error {
 public:
  using Error::Error;
};

/// The machine cannot do the work: a driver, compiler, device or memory problem.
class KERNFOLD_API DeviceError : public Error {
 public:
  using Error::Error;
};

/// A fault in kernfold itself.
class KERNFOLD_API InternalError : public Error {
 public:
  using Error::Error;
};

}  // namespace kernfold
