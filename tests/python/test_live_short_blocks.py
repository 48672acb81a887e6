"""Short blocks of ranges that lie on the GPU, which each call joins there."""

import pytest
import torch
from support import assert_close, dense, genred, overwrite
from test_short_blocks import COLUMNS, ROWS, arguments, kept_pairs, ranges_keeping

import kernfold

SUM = "Exp(-SqDist(x,y))*b"
SHAPES = [(3, 2), (24, 20)]


def shuffled(half):
    """The same mask, with its blocks in another order."""
    blocks, ends, intervals = map(torch.as_tensor, half)
    order = torch.randperm(len(blocks), generator=torch.Generator().manual_seed(0))
    own = intervals.tensor_split(ends[:-1])
    counts = torch.tensor([len(own[k]) for k in order])
    return blocks[order], counts.cumsum(0), torch.cat([own[k] for k in order])


@pytest.mark.parametrize(("dim", "width"), SHAPES)
@pytest.mark.parametrize("kind", ["causal", "band", "window"])
def test_ranges_on_the_gpu_are_joined_as_those_of_the_host_are(live, kind, dim, width):
    """Blocks that were left apart would be summed in other tiles, and give other bits."""
    kept = kept_pairs(kind)
    aliases, args = arguments(live, dim, width)
    args[0] = torch.stack([args[0], -args[0]])
    args = [arg.requires_grad_() for arg in args]
    routine = genred(SUM, aliases, schedule={"splits": 2})
    of_host = ranges_keeping(kept)
    of_gpu = [array.to(live) for array in (*shuffled(of_host[:3]), *shuffled(of_host[3:]))]
    results = [routine(*args, ranges=ranges) for ranges in (of_gpu, of_host)]
    assert_close(results[0][1], dense(SUM, aliases, [args[0][1], *args[1:]], counts=kept.long()))
    assert torch.equal(*results)
    gradients = [torch.autograd.grad(result.sin().sum(), args) for result in results]
    assert all(map(torch.equal, *gradients))


@pytest.mark.parametrize(("dim", "width"), SHAPES)
@pytest.mark.parametrize("change", ["other columns", "a pair twice", "too many edges", "invalid"])
def test_joined_ranges_on_the_gpu_may_change_unseen(live, change, dim, width):
    rows = torch.arange(ROWS)
    blocks, ends = torch.stack([rows, rows + 1], 1), rows + 1
    intervals = torch.stack([0 * rows, rows // 50 + 100], 1)
    ranges = [array.to(live, copy=True) for array in (blocks, ends, intervals)]
    aliases, args = arguments(live, dim, width)
    routine = genred(SUM, aliases)
    routine(*args, ranges=ranges + [None] * 3)

    if change == "other columns":
        intervals += (rows % 7 + rows // 2)[:, None]
        intervals[:128] = 0
    elif change == "a pair twice":
        ends[199] += 1
    elif change == "too many edges":
        blocks[0, 1], blocks[1:], ends[:] = ROWS, 0, ROWS
        intervals[:] = 0
        intervals[:200] = 2 * torch.arange(200)[:, None] + torch.arange(2)
    else:
        intervals[5, 1] = COLUMNS + 1
    overwrite(ranges, (blocks, ends, intervals))
    result = routine(*args, ranges=ranges + [None] * 3)
    if change == "invalid":
        assert result.isnan().all()
        with pytest.warns(kernfold.KernfoldWarning, match="invalid on the GPU"):
            routine(
                *args,
                ranges=[array.to(live) for array in (blocks, ends, 0 * intervals)] + [None] * 3,
            )
        return
    counts = torch.zeros(ROWS, COLUMNS, dtype=torch.int64)
    for block, own in zip(blocks, intervals.tensor_split(ends[:-1]), strict=True):
        for interval in own:
            counts[slice(*block), slice(*interval)] += 1
    assert_close(result, dense(SUM, aliases, args, counts=counts))
