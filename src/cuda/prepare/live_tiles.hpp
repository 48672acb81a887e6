// The steps that check ranges on the GPU, and list their tiles there in each run.
#pragma once

#include "cuda/prepare/prepared.hpp"

namespace kernfold::cuda {

TileList prepare_live_tiles(const plan::Problem& problem, int64_t rows_per_tile,
                            const plan::Planning& planning);

/// Live ranges in runs of rows, and the int that says which list a launch is to take.
struct JoinedTiles {
  enum Way : uint8_t { Joined, Apart };
  TileList tiles;
  Location way;
};
/// The way is Apart where they turn out not to join, and neither where `gate` holds anything but 0.
JoinedTiles prepare_joined_tiles(const plan::Problem& problem, int64_t rows_per_tile,
                                 const Location& gate, const plan::Planning& planning);

}  // namespace kernfold::cuda
