// Makes the steps of an Execution.
#pragma once

#include <map>

#include "runtime/execution.hpp"
#include "runtime/slabs.hpp"

namespace kernfold::runtime {

class Planner {
 public:
  Planner(const Call& call, const CallShape& shape, Execution& execution)
      : call_(call),
        computation_(call.computation()),
        pipeline_(computation_.pipeline()),
        shape_(shape),
        execution_(execution),
        route_(execution.route_),
        steps_(execution.steps_),
        places_(pipeline_.slots.size()),
        geometries_(pipeline_.slots.size()) {}

  void plan();

 private:
  using Place = Execution::Place;
  struct Array {
    Place place;
    Geometry geometry;
  };
  using Arrays = std::vector<Array>;
  /// Of an output that is summed in slabs. Both arrays are packed like it.
  struct RunningTotal {
    Place sums;
    Place lost;  // by their rounding
  };

  void place_argument(size_t position);
  Place place_of_output(size_t position);
  bool is_written_directly(size_t output) const;
  /// With no rows, an ordinary sum gives the zeros.
  bool is_totalled(size_t output) const;
  /// A total takes the rows, and the last outer axes that the output lacks.
  Shape outer_of_totals(size_t output) const;
  ir::Type type_of(const formulas::Output& output) const;
  plan::Planning planning() const;
  void place_totals(size_t position);
  void collect(size_t position, const Place& result);
  void apply_mask(size_t stage, plan::Problem& problem);
  /// For every row of every batch element.
  int64_t bytes_of_result(const formulas::Slot& slot, int64_t rows) const;
  int64_t bytes_of_element(formulas::Element element) const;
  Place allocate(int64_t bytes);
  Arrays inputs_of(const Kernel& kernel) const;
  void place_result(int id, int64_t rows);
  bool is_added_over_batch(const Kernel& kernel) const;
  void add_stage(size_t number, std::shared_ptr<plan::Deferral> deferral = nullptr);
  /// Gives the problem its strides, and returns the places of the kernel's inputs.
  static std::vector<Place> bind(const Arrays& inputs, const Shape& outer,
                                 const Geometry& destination, plan::Problem& problem);
  void add_kernel(const Kernel& kernel, const Arrays& inputs, const Shape& outer,
                  plan::Problem problem, const Geometry& destination, std::vector<Place> writes,
                  std::optional<size_t> stage);
  void end_pass(std::vector<Place> reads, std::vector<Place> writes, double work = 0);

  // In planner_two_way.cpp: see plan/two_way.hpp.
  bool goes_two_ways(size_t stage) const;
  void add_two_stages(size_t first);

  // In planner_slabs.cpp: see slabs.hpp.
  bool needs_slabs(size_t output) const;
  /// Whether the slot is a part of an output that does.
  bool is_slabbed(int slot) const;
  bool takes_slabs(size_t stage) const;
  int64_t rows_of_output(size_t output) const;
  void start_running_total(size_t output);
  bool may_cut_rows(size_t stage, const plan::Problem& problem) const;
  /// Gives the positions data, so that a slab's can start anywhere.
  void store_positions();
  void add_slabs(size_t stage, const plan::Problem& problem);
  Arrays inputs_of(const Kernel& kernel, const Slab& slab) const;
  Place place_in_result(int slot, int64_t rows, const Slab& slab) const;
  void add_to_running_total(size_t output, const Place& part, const Slab& slab);
  void write_running_total(size_t output, const Place& result);

  const Call& call_;
  const Computation& computation_;
  const formulas::Pipeline& pipeline_;
  const CallShape& shape_;
  Execution& execution_;
  const Route& route_;
  plan::Steps& steps_;
  std::vector<Place> places_;  // by slot
  std::vector<Geometry> geometries_;
  std::map<size_t, RunningTotal> running_totals_;  // by output
};

}  // namespace kernfold::runtime
