#include "runtime/slabs.hpp"

#include <algorithm>

#include "base/arithmetic.hpp"

namespace kernfold::runtime {

int64_t Slab::offset_in(const Geometry& array, bool has_own_rows) const {
  int64_t offset = has_own_rows ? begin.back() * array.rows.stride : 0;
  for (size_t axis = 0; axis < array.outer.size(); ++axis)
    offset += begin[axis] * array.outer[axis].stride;
  return offset;
}

Geometry Slab::share_of(const Geometry& array) const {
  Shape own = outer();
  for (size_t axis = 0; axis < own.size(); ++axis)
    own[axis] = std::min(own[axis], array.outer[axis].size);
  return Geometry::packed(own, std::min(rows(), array.rows.size), 1);
}

std::vector<Slab> cut_into_slabs(const Shape& outer, int64_t rows, int64_t most_rows,
                                 bool may_cut_rows) {
  Shape all = outer;
  all.push_back(rows);
  // One axis is cut. A slab has all of each later axis, and one place on each earlier one.
  size_t cut = all.size() - 1;
  int64_t inner = 1;
  while (cut > 0 && (inner * all[cut] <= most_rows || (cut == outer.size() && !may_cut_rows)))
    inner *= all[cut--];
  const int64_t longest =
      cut == outer.size() && !may_cut_rows ? rows : std::max<int64_t>(1, most_rows / inner);
  const int64_t length = ceil_div(all[cut], ceil_div(all[cut], longest));

  std::vector<Slab> slabs;
  Slab slab{Shape(all.size()), all};
  std::fill_n(slab.sizes.begin(), cut, 1);
  while (slab.begin[0] < all[0]) {
    slab.sizes[cut] = std::min(length, all[cut] - slab.begin[cut]);
    slabs.push_back(slab);
    slab.begin[cut] += length;
    for (size_t axis = cut; axis > 0 && slab.begin[axis] >= all[axis]; --axis) {
      slab.begin[axis] = 0;
      ++slab.begin[axis - 1];
    }
  }
  return slabs;
}

}  // namespace kernfold::runtime
