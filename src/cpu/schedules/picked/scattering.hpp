// For a kernel whose columns pick its rows. A vector of columns gives a term to each row that it
// picked. Rounds of such terms are listed, and then added to their rows in the order of the list,
// so no sum depends on the threads.
#pragma once

#include "cpu/launch/launcher.hpp"
#include "cpu/launch/packing.hpp"
#include "plan/picking.hpp"

namespace kernfold::cpu {

class Scattering {
 public:
  /// All the program's State arrays are sums in float64.
  Scattering(const plan::Picking& picking, const Executable& kernel, const Launcher& launcher,
             int threads);

  int64_t bytes() const;
  /// The launcher's workers use `workspace`.
  void run(const plan::Bindings& bindings, std::byte* workspace, std::byte* memory) const;

 private:
  /// One State array, with a line for each listed term and a line for each slot.
  struct Sums {
    int array;
    int64_t length;
    int64_t before;  // the lengths of the earlier ones
  };
  struct Memory {
    double* sums;
    double* terms;
    int64_t* rows;  // of the terms, among those of all batch elements; -1 for none
    /// Most long rows are never picked. So a row gets a slot with its first term, and until then
    /// shares the last, which holds zeros. Null if the sums are short, and each row has its own.
    int64_t* slots;
    int64_t* free_slots;  // the next of each adder
  };

  int64_t all_rows() const { return problem_.batches() * problem_.rows; }
  int64_t listed() const { return jobs_of_a_round_ * steps_of_a_job_ * lanes_; }
  int64_t first_row_of(int64_t adder) const { return all_rows() * adder / adders_; }
  double* sums_of(const Sums& sums, const Memory& memory) const {
    return memory.sums + sums.before * (all_rows() + 1);
  }
  double* terms_of(const Sums& sums, const Memory& memory) const {
    return memory.terms + sums.before * listed();
  }
  Packed lanes_of(const Sums& sums, const Worker& worker) const;

  void clear(int64_t adder, const Memory& memory) const;
  /// A step is one place of one vector of columns. The list starts with step `first`.
  void list_terms(Worker& worker, int64_t first, int64_t begin, int64_t end,
                  const Memory& memory) const;
  /// Each adder reads the rows of all `count` terms, and takes those in its own stretch.
  void add_terms(int64_t adder, int64_t count, const Memory& memory) const;
  void write(Worker& worker, const Task& task, const Memory& memory) const;

  plan::Picking picking_;
  const Launcher& launcher_;
  const plan::Problem& problem_;
  std::vector<Sums> sums_;
  int64_t width_ = 0;  // of them all
  int64_t lanes_;
  int64_t steps_;
  int64_t steps_of_a_job_;
  int64_t jobs_of_a_round_;
  int64_t adders_;
};

}  // namespace kernfold::cpu
