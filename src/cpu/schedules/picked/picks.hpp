// The saved indices of a vector of points, a place at a time.
#pragma once

#include "cpu/launch/worker.hpp"
#include "plan/picking.hpp"

namespace kernfold::cpu {

/// A point for each lane.
using Lanes = std::array<int64_t, most_lanes>;

/// What each picker in the worker's first chunk, or in its tile, has at this place. It is -1 where
/// that is no point of the problem's, or one that the picker has at an earlier place too.
inline void read_picks(const Worker& worker, const plan::Picking& picking, int64_t place,
                       int64_t points, Lanes& picked) {
  const int lanes = worker.layout().lanes;
  const int64_t* const saved = worker.array<int64_t>(picking.input);
  for (int lane = 0; lane < lanes; ++lane) {
    const int64_t point = saved[place * lanes + lane];
    // A streamed chunk may not hold it.
    picked[lane] = static_cast<uint64_t>(point) < static_cast<uint64_t>(points) ? point : -1;
  }
  if (place + 1 < picking.picks) {
    worker.prefetch(picking.rows_pick ? ir::Scope::Column : ir::Scope::Row,
                    {saved + (place + 1) * lanes, static_cast<size_t>(lanes)});
  }
  for (int64_t earlier = 0; picking.may_repeat && earlier < place; ++earlier) {
    for (int lane = 0; lane < lanes; ++lane)
      picked[lane] = saved[earlier * lanes + lane] == picked[lane] ? -1 : picked[lane];
  }
}

/// Point 0 stands for none, so that every lane can be loaded.
inline int64_t readable(int64_t picked) { return std::max<int64_t>(0, picked); }

}  // namespace kernfold::cpu
