// Inner contractions of a tile: a sum over the components, for each pair.

constexpr int INNERS_OR_ONE = INNERS > 0 ? INNERS : 1;

struct Products {
  Real of[INNERS_OR_ONE][PAIRS];
  Mask cancelled[INNERS_OR_ONE];
};

// What a thread keeps of its rows from tile to tile, for this contraction and those after it.
template <int NUMBER = 0>
struct InnerRows {
  Multiplier<Inner<NUMBER>> multiplier;
  InnerRows<NUMBER + 1> rest;

  DEVICE void read(const Packed& packed, const int (&rows)[2], Choice choice) {
    multiplier.read(packed, rows, choice);
    rest.read(packed, rows, choice);
  }
  DEVICE void hold(const Launch& launch) const {
    multiplier.hold(launch);
    rest.hold(launch);
  }
  DEVICE void contract(const Tile& tile, Products& products) {
    products.cancelled[NUMBER] = multiplier.contract(tile, products.of[NUMBER]);
    rest.contract(tile, products);
    if constexpr (Inner<NUMBER>::IS_AWAITED_LATER) await_products(products.of[NUMBER]);
  }
};

template <>
struct InnerRows<INNERS> {
  DEVICE void read(const Packed&, const int (&)[2], Choice) {}
  DEVICE void hold(const Launch&) const {}
  DEVICE void contract(const Tile&, Products&) {}
};
