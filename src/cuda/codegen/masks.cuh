// See presumed_masks.hpp. It follows the formula's routines.

// For all the rows of a warp, and the columns in order between two.
template <int COUNT>
DEVICE bool are_masks_as_presumed(const Task& task, const Parameters& parameters,
                                  Row (&rows)[COUNT], const Column (&ends)[2],
                                  const i64 (&positions)[2]) {
  bool fails = false;
#pragma unroll
  for (Row& row : rows) guard_masks(task, parameters, row, ends, positions, fails);
  return !in_any_lane(fails);
}

DEVICE Task presuming_masks(Task task) {
  task.presumes_masks = true;
  return task;
}
