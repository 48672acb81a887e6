// Vector formulas to scalar expressions, one component at a time and on demand. A constant index
// unrolls a vector; a counter leaves it a loop. Rearrangements cost nothing but index arithmetic.
#pragma once

#include <map>
#include <vector>

#include "ir/exactness.hpp"
#include "ir/index.hpp"
#include "ir/kernel_spec.hpp"
#include "ir/presumed_masks.hpp"
#include "ir/program_builder.hpp"

namespace kernfold::ir {

class Lowering {
 public:
  struct Function {
    formulas::Fn fn{};
    std::vector<Scalar> operands;
    bool is_negated = false;

    static Function of_call(Scalar call);
  };

  /// The arithmetic is in `real`, or by default in the call's type.
  Lowering(const KernelSpec& spec, ProgramBuilder& builder, std::optional<Type> real = {});

  /// A node of dimension 1 has the same value at every index.
  Scalar component(formulas::NodeId id, const Index& index);
  /// The same, reading the row's long vectors where they are and not from tables.
  Scalar unhoisted_component(formulas::NodeId id, const Index& index);
  /// The value of an Int node that is known to lie from 0 to count - 1.
  Index place(formulas::NodeId id, int64_t count);
  /// Gives a node of dimension 1 a value that is computed elsewhere.
  void replace(formulas::NodeId id, Scalar value) { components_[{id, Index()}] = value; }
  /// From now on the masks by position go through this.
  void presume(PresumedMasks& masks) { masks_ = &masks; }
  Level level(formulas::NodeId id) const { return facts_[id].level; }
  /// Where the spec skips: the function that `x` spells out or approximates, if there is one. Its
  /// bounds are tighter than those of its steps.
  const Function* function_behind(Scalar x) const;
  /// The least and the greatest number in the array that a Code::Element reads, if that is a short
  /// real parameter.
  std::optional<std::pair<Scalar, Scalar>> range_of_table(Scalar element) const;

 private:
  struct Facts {
    Level level = Level::Parameters;
    int evaluations_in_loops = 0;
  };

  void find_levels(const std::vector<formulas::NodeId>& nodes);
  Type type_of(const formulas::Node& node) const;
  bool may_approximate(formulas::NodeId id) const;
  bool needs_table(formulas::NodeId id, const Index& index);

  Scalar compute(formulas::NodeId id, const Index& index);
  Scalar operand(formulas::NodeId user, size_t k, const Index& index);
  Scalar map(formulas::NodeId id, const Index& index);
  Scalar from_table(formulas::NodeId id, const Index& index);
  Scalar window(formulas::NodeId id, const Index& index);
  Scalar permute(formulas::NodeId id, const Index& index);
  Scalar fold(formulas::NodeId id, const Index& index);
  // In lookups.cpp.
  Scalar conversion(formulas::NodeId id, const Index& index);
  Scalar scatter(formulas::NodeId id, const Index& index);
  Scalar search(formulas::NodeId id, const Index& index);
  /// `counter` is that of the table being filled, if the recurrence is a loop.
  Scalar recurrence(formulas::NodeId id, const Index& index, Scalar counter);

  const KernelSpec& spec_;
  const formulas::Graph& graph_;
  ProgramBuilder& builder_;
  ScalarPool& pool_;
  Type real_;
  PresumedMasks* masks_ = nullptr;
  bool is_complex_sum_ = false;
  bool hoists_rows_ = true;
  std::vector<Exactness> exactness_;
  std::vector<Facts> facts_;
  std::map<std::pair<formulas::NodeId, Index>, Scalar> components_;
  std::map<formulas::NodeId, Scalar> tables_;
  std::map<int, Function> functions_;
};

}  // namespace kernfold::ir
