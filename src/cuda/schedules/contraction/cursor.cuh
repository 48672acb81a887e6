// The tiles of columns that a task visits. They start at multiples of COLUMNS, so an interval may
// cover only some of its first and last.

struct Cursor {
  i64 interval;
  int column;
  int stop;  // of the interval
  int left;  // in the task

  DEVICE Cursor(const Launch& launch, const RowBlock& block, i64 begin, i64 end)
      : interval(0), column(int(begin)), stop(int(end)), left(int(max(end - begin, i64(0)))) {
    if (launch.blocks == nullptr || is_done()) return;
    interval = interval_at(launch, block, begin);
    enter(launch);
    column += int(begin - launch.intervals[interval].position);
  }

  DEVICE bool is_done() const { return left == 0; }
  DEVICE int tile() const { return unsigned(column) / COLUMNS; }
  DEVICE int count() const {
    return min(min(stop - column, left), COLUMNS - column % unsigned(COLUMNS));
  }

  DEVICE void advance(const Launch& launch) {
    const int taken = count();
    column += taken;
    left -= taken;
    while (column == stop && !is_done()) {
      ++interval;
      enter(launch);
    }
  }

  DEVICE void enter(const Launch& launch) {
    const Interval* const own = launch.intervals + interval;
    column = int(fetch(&own->column));
    stop = column + int(fetch(&own[1].position) - fetch(&own->position));
  }

  // Of this thread's pairs.
  DEVICE Mask covered() const {
    Mask mask = 0;
    const int first = column % unsigned(COLUMNS);
#pragma unroll 4
    for (int own = 0; own < COLUMNS / 4; ++own) {
      const int pair = pair_at(0, own);
      if (unsigned(column_of_pair(pair) - first) < count()) mask |= Mask(5) << pair;
    }
    return mask;
  }

  // Whether all the pairs of the tile count, for every row of the task.
  // The vote tells the assembler that the lanes agree.
  DEVICE bool is_whole(const Launch& launch, int row) const {
    if (count() < COLUMNS) return false;
    return launch.outlines == nullptr ||
           in_any_lane(are_common(launch, row, column, column + COLUMNS - 1));
  }

  // A bit for each of this thread's rows that meets its column number `own`.
  DEVICE unsigned meeting(const Launch& launch, const int (&rows)[2], int own) const {
    const int in_tile = column_of_pair(pair_at(0, own));
    if (unsigned(in_tile - column % unsigned(COLUMNS)) >= count()) return 0;
    if (launch.outlines == nullptr) return 3;
    const unsigned word = rows_meeting(launch, rows[0], tile() * COLUMNS + in_tile);
    return (word >> (rows[0] & 31) & 1) + 2 * (word >> (rows[1] & 31) & 1);
  }

  // Those of `covered` whose row meets their column.
  DEVICE Mask counted(const Launch& launch, const int (&rows)[2]) const {
    if (is_whole(launch, rows[0])) return ~Mask(0);
    if (launch.outlines == nullptr) return covered();
    Mask mask = 0;
#pragma unroll 1
    for (int own = 0; own < COLUMNS / 4; ++own) {
      const unsigned met = meeting(launch, rows, own);
      mask |= Mask(met & 1) << pair_at(0, own) | Mask(met >> 1) << pair_at(1, own);
    }
    __syncwarp();
    return mask;
  }
};
