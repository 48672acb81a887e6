"""The faults that plant_faults.py plants in the skeletons."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class Fault:
    file: str
    name: str
    right: str
    wrong: str
    capability: int
    tests: list[str]


FAULTS: list[Fault] = []


def add(file: str, capability: int, tests: str, *faults: tuple[str, str, str]) -> None:
    paths = [f"tests/python/test_{name}.py" for name in tests.split()]
    FAULTS.extend(Fault(file, *fault, capability, paths) for fault in faults)


TILED, GUARDS = "tile_edges rare_arguments", "rare_arguments"
CONTRACTIONS, CLUSTERED = "tile_edges contractions", "clustered_contractions"

# fmt: off
add("tiled.cuh", 90, TILED,
    ("no barrier before a tile is overwritten",
     "fails = false;\n  __syncthreads();", "fails = false;"),
    ("no barrier after a tile is written",
     "  __syncthreads();\n  return false;", "  return false;"),
    ("the tail skips a column", "for (; k + STEP <= end; k", "for (; k + STEP < end; k"),
    ("a column too many is loaded",
     "k < count; k += blockDim.x) {\n    const i64 column =",
     "k <= count; k += blockDim.x) {\n    const i64 column ="),
    ("a row past the end is read", "32 * r, run_rows - 1)", "32 * r, run_rows)"),
    ("a row past the end is written", "32 * r >= run_rows) break", "32 * r > run_rows) break"),
    ("a failed guard is ignored", "bool fails = guard.has_failed();", "bool fails = false;"),
    ("a retry keeps the first try's sums", "pairs.rows[r] = before[r];", ";"),
    ("only the loading thread knows of a failed guard",
     ") return __syncthreads_or(fails);", ") return __syncthreads(), fails;"))
add("short_blocks.cuh", 90, "live_short_blocks",
    ("no run is ever joined", "  if (*job.fault) return;", "  return;"),
    ("a row may meet a column twice", "!starts || (before & rows) == 0;", "true;"),
    ("edges are written past their room", "if (first + count + 1 > job.room) return {0, -1};", ""),
    ("a block is forgotten in its second run",
     "max(job.blocks[block].begin, run.begin) == row", "job.blocks[block].begin == row"),
    ("any stretch may be the common one", "exists && is_common ?", "exists ?"),
    ("a gap between stretches is closed", " || reached < own.begin);", ");"))
add("contracting.cuh", 90, "live_short_blocks",
    ("the gate is ignored", "  if (is_shut(launch)) return;\n  make_barriers", "  make_barriers"))
add("masks.cuh", 90, "presumed_masks",
    ("one lane answers for all masks",
     "return !in_any_lane(fails);", "return !__shfl_sync(~0u, fails, 0);"))
add("tiled.cuh", 90, "presumed_masks",
    ("a tile's masks are judged without its last column",
     "pairs.tile[count - 1]}", "pairs.tile[max(0, count - 2)]}"),
    ("masks are presumed across intervals",
     "block.first_interval > 1) return", "block.first_interval > 9) return"))
add("two_way.cuh", 90, "presumed_masks",
    ("a tile's masks are judged by its first columns", "word_of(last & ~31, 0)", "word_of(0, 0)"))
add("probe.cuh", 90, "derivative_memory",
    ("each slab has its own votes",
     "batch_group.all_rows);", "launch.rows) + batch_group.rows_before;"))
add("approximations.cuh", 90, GUARDS,
    ("no guard on a denormal root", "root < least_normal - 1 ||", ""),
    ("no guard on a huge divisor", "divisor > largest_divisor - least_normal ||", ""),
    ("no guard on a large angle", "angle > LARGEST_SMALL_ANGLE ||", ""),
    ("the safe square root flushes", "x = sqrt_approx(x);", "x = sqrt_approx_ftz(x);"))
add("merge.cuh", 90, TILED,
    ("the unrolled merge takes a part too many",
     "(MERGE_UNROLL - 1) * step < end", "(MERGE_UNROLL - 2) * step < end"),
    ("a merge pass saves nothing", "      save(task, row, first);\n", ""))
add("addressing.cuh", 90, TILED,
    ("a division never carries", "digit >= base.value;", "digit > base.value;"),
    ("the search misses an interval's first column",
     "position) <= position;", "position) < position;"),
    ("the last split runs past the end", "end = min(end, begin + share);", "end = begin + share;"),
    ("lanes share scratch memory",
     "component * 32 + threadIdx.x % 32]", "component * 32 + threadIdx.x % 16]"))
add("packing.cuh", 90, CONTRACTIONS,
    ("the median takes one lane", "__shfl_sync(~0u, own, lane)", "__shfl_sync(~0u, own, 0)"))
add("multiplier.cuh", 90, CONTRACTIONS,
    ("the last components are not copied", "4 * group < C::LENGTH;", "4 * group + 3 < C::LENGTH;"))
add("point.cuh", 90, CONTRACTIONS,
    ("the padding repeats a component", "component >= C::LENGTH ? 0", "component > C::LENGTH ? 0"))
add("packed.cuh", 90, CONTRACTIONS,
    ("a quad's sum takes the wrong lane",
     "value + __shfl_xor_sync(~0u, value, 2)", "value + __shfl_xor_sync(~0u, value, 4)"))
add("cursor.cuh", 70, CONTRACTIONS,
    ("a partial tile covers a column too many", "- first) < count())", "- first) <= count())"))
add("register_tiles.cuh", 70, CONTRACTIONS,
    ("products go to the wrong lane", "totals[1][k], PARTNER)", "totals[1][k], 2 * PARTNER)"),
    ("the last components are dropped", "add_to<C::LENGTH % 4>", "add_to<0>"))
add("direct_sums.cuh", 70, CONTRACTIONS,
    ("direct sums go to the wrong lane", "is_odd ? even : odd, 1)", "is_odd ? even : odd, 3)"))
add("slices.cuh", 70, CONTRACTIONS,
    ("a component past the end is saved",
     "if (component(k) >= end) continue", "if (component(k) > end) continue"),
    ("saved sums are not rescaled", "fma(before[k], rescaling, total)", "before[k] + total"))
add("pipeline.cuh", 80, CONTRACTIONS,
    ("a copy is not waited for", "cp_async_wait<LOADS_AHEAD - 1>", "cp_async_wait<LOADS_AHEAD>"),
    ("no barrier after a wait for copies",
     "- 1>();\n      __syncthreads();", "- 1>();"),
    ("a copy's tail is too long", "own + done >= BYTES) break", "own + done > BYTES) break"))
add("tensor_cores.cuh", 80, CONTRACTIONS,
    ("ldmatrix reads past an odd group", "(k + 4 < COUNT ? 32 : 16)", "32"))
add("pipeline.cuh", 90, CONTRACTIONS,
    ("a slot is refilled while it is read",
     "await_round(EMPTIED + 8 * turn.slot, turn.parity ^ 1);", ";"),
    ("a bulk copy is not waited for", "await_round(FILLED + 8 * turn.slot, turn.parity);", ""),
    ("a slot is free after one warp", "k < STAGES ? 1 : THREADS", "k < STAGES ? 1 : 32"),
    ("a header is overwritten while it is read", "HAS_WARPGROUPS * SPARE_HEADERS;", "0;"),
    ("no proxy fence", ": THREADS);\n      fence_proxy_async();", ": THREADS);"),
    ("no barrier before the headers start over",
     "if constexpr (HAS_TENSOR_CORES) __syncthreads();", ""))
add("tensor_cores.cuh", 90, CONTRACTIONS,
    ("no fence before wgmma", "    wgmma_fence();\n", ""),
    ("wgmma is not committed", "if constexpr (HAS_WARPGROUPS) wgmma_commit();", ""))
add("floating_limbs.cuh", 90, CONTRACTIONS,
    ("a slot is released before its products end",
     "await_products(sums);\n    pipeline.release();",
     "pipeline.release();\n    await_products(sums);"),
    ("a point that does not fit is multiplied",
     "fits ? float(margin) : NOT_A_NUMBER", "float(margin)"),
    ("cancellation is ignored", "!(value >= margins * LEAST_SHARE_OF_NORMS)", "value != value"))
add("fixed_point_limbs.cuh", 90, CLUSTERED,
    ("the first limb is not in whole units",
     "UNIT * rintf(float(rest[e]) / UNIT)", "float(rest[e])"),
    ("close pairs are kept", "least * sensitivity <= 0.35f", "true"))
add("direct_sums.cuh", 90, CLUSTERED,
    ("a single pair has the wrong weight", "(~0u, weight, giver, 4)", "(~0u, weight, 0, 4)"))
add("local_centres.cuh", 90, CLUSTERED,
    ("columns far from their centres are multiplied", "float SHARE = 3;", "float SHARE = 3e9;"))
add("contracting.cuh", 90, CONTRACTIONS,
    ("sums that are not finite are kept",
     "return !in_any_lane(!are_finite) || !slices[0].is_multiplied();", "return true;"),
    ("a tile keeps a wrong guess", "SPECULATES_TILE && in_any_lane(", "false && in_any_lane("),
    ("columns that do not count are weighed",
     "ONLY_WEIGHS && !is_whole", "false"),
    ("a row that fills up a tile is saved", "row <= last_row}", "row <= last_row + 1}"))
add("sorting.cuh", 90, "skipping",
    ("a thread's share starts among the wrong equal keys",
     "tile.keys[begin + probe] <= tile", "tile.keys[begin + probe] < tile"),
    ("no barrier before a tile is overwritten",
     "Entries<TILE>& tile) {\n  __syncthreads();", "Entries<TILE>& tile) {"))
add("boxes.cuh", 90, "skipping",
    ("a box forgets a NaN",
     " || other_low != other_low) low = other_low;\n"
     "    if (other_high > high || other_high != other_high)",
     ") low = other_low;\n    if (other_high > high)"),
    ("a box leaves out half a leaf",
     "lanes < 32; lanes *= 2)\n      Widen", "lanes < 16; lanes *= 2)\n      Widen"))
add("building.cuh", 90, "skipping",
    ("a box leaves out its last child", "min(count, 4 * node + 4)", "min(count, 4 * node + 3)"))
add("walking.cuh", 90, "skipping",
    ("a child that does not exist is entered", "wanted &= (2 << last) - (1 << first);", ""),
    ("a short leaf is sifted whole", "marked &= ~0u >> (LEAF - count);", ";"),
    ("a leaf is read before it is whole", "[own];\n  __syncwarp();", "[own];"))
add("pieces.cuh", 90, "skipping",
    ("a piece starts one column late", "cuts[middle] <= u64(place)", "cuts[middle] < u64(place)"))
add("counting.cuh", 90, "tallies",
    ("the columns that fill up a group are counted", "k + next < count ?", "true ?"))
add("picked.cuh", 90, "picked skipping",
    ("a column that two components picked counts twice",
     "if (is_new) visit", "if (column >= 0) visit"),
    ("a row that two components picked counts twice", "/ PICKS != column)", "/ PICKS != ~0u)"),
    ("a span starts anywhere", "(k & (span - 1)) == 0 && ", ""),
    ("the levels share their states", "place += count >> span_bits(below);", ";"))
add("far_ends.cuh", 90, "far_field",
    ("an operator's lists outlive its points", "if (differs) far.gates[1] = 1;", ""))
add("far_tree.cuh", 90, "far_field",
    ("a box is as wide as its first child", "children[1].high[axis]);", "children[0].high[axis]);"))
add("far_search.cuh", 90, "far_field",
    ("the open boxes are read before they are written",
     "if (found.open == 0) break;\n    __syncthreads();", "if (found.open == 0) break;"))
add("far_pairs.cuh", 90, "far_field",
    ("a tile's spare places keep their charges", "place < count ? value : 0", "value"))
add("far_grids.cuh", 90, "far_field",
    ("a node forgets its parent's field", "inherited = fields_of(far, parent);", ""))
add("far_check.cuh", 90, "far_field",
    ("a total is judged like its rows", "if (added_over_rows[sum])", "if (false)"),
    ("any attempt is kept", "if (error <= far.tolerance) {", "if (true) {"))
add("tiled.cuh", 90, "invariant_factors",
    ("a tile's factors reach earlier terms", "if (QUICKLY) close_tile(", "if (false) close_tile("),
    ("a retry starts from the tile's first column", "  k = first;", "  k = 0;"),
    ("small sums lose their factors too",
     "sums_are_large = !in_any_lane(fails);", "sums_are_large = true;"))
add("two_way.cuh", 90, "two_way",
    ("sums go round the wrong way", "(lane + 1) % 32)", "(lane + 31) % 32)"),
    ("a spare row adds to the columns", "r < tile.own_rows && number", "number"),
    ("a spare column adds to the rows", " && number < tile.count)", ")"),
    ("no barrier before the warps' sums are added",
     "__syncthreads();\n    add_sums", "add_sums"),
    ("a short group adds to sums that nothing wrote", "is_last ? turns - member : 1;", "1;"),
    ("a turn forgets the rows' earlier sums", "r < own_rows && turn > 0", "false"),
    ("a faint row is flushed", "guard_row(tile.task, tile.parameters, row, fails);", ""),
    ("a faint column is flushed", "operands, fails);", "operands, fails), fails = false;"))
# fmt: on
