"""Ranges, pairs and numbers beside CUDA graphs and other streams."""

import gc
import threading
import weakref

import pytest
import torch
from torch_cases import assert_close, dense, inputs, lazy

import kernfold


@pytest.fixture
def device(cuda):
    return cuda


def band(width, device=None):
    arrays = kernfold.ranges_from_band(5, 4, width, 0)
    return arrays if device is None else [torch.tensor(a, device=device) for a in arrays]


def banded(args, width):
    return dense(*args).tril().triu(-width).sum(1, keepdim=True)


@pytest.mark.parametrize("seen_before", [True, False])
def test_a_replay_reads_ranges_and_pairs_anew(randn, device, seen_before):
    args = inputs(randn)
    ranges, pairs = band(3, device), torch.tensor([[0, 4], [1, 2]], device=device)
    K = lazy(*args)
    K.sum(1, ranges=ranges if seen_before else band(3, device))
    K.pairs(*(pairs if seen_before else pairs.clone()))
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        sums, entries = K.sum(1, ranges=ranges), K.pairs(*pairs)
    graph.replay()
    assert_close(sums, banded(args, 3))

    ranges[2][:, 0], ranges[2][:, 1] = 1, 3
    pairs[0] = 3
    graph.replay()
    assert_close(sums, dense(*args)[:, 1:3].sum(1, keepdim=True))
    assert_close(entries, dense(*args)[3, 1:3])


def test_a_step_with_many_host_ranges_is_captured(randn):
    args, widths = inputs(randn), range(20)

    def repeated(count):
        """The same column, that many times."""
        return [[[0, 5]], [count], [[0, 1]] * count, None, None, None]

    def step():
        return [lazy(*args).sum(1, ranges=band(k) if k < 5 else repeated(k)) for k in widths]

    step()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        results = step()
    for count in range(30, 60):  # these take the memory of any table that has been freed
        lazy(*args).sum(1, ranges=repeated(count))
    graph.replay()
    for width, result in zip(widths, results, strict=True):
        assert_close(result, banded(args, width) if width < 5 else width * dense(*args)[:, :1])


def test_another_thread_uses_new_ranges_during_a_capture(randn):
    args = inputs(randn)
    K, side, results = lazy(*args), torch.cuda.Stream(), []

    def use_new_ranges():
        with torch.cuda.stream(side):
            for count in range(1, 30):
                results.append(K.sum(1, ranges=[[[0, 5]], [count], [[0, 1]] * count] + [None] * 3))

    # Once before, so that PyTorch's allocator need not ask the driver during the capture.
    use_new_ranges()
    K.sum(1)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        results.clear()
        total = K.sum(1)
        thread = threading.Thread(target=use_new_ranges)
        thread.start()
        thread.join()
    graph.replay()
    torch.cuda.synchronize()
    assert_close(total, dense(*args).sum(1, keepdim=True))
    assert_close(results, [count * dense(*args)[:, :1] for count in range(1, 30)])


@pytest.mark.parametrize("on_gpu", [False, True])
def test_new_ranges_wait_for_no_other_stream(randn, device, on_gpu):
    K, busy = lazy(*inputs(randn)), torch.cuda.Stream()
    halves = [[[[0, 5]], [count], [[0, 1]] * count] for count in range(1, 30)]
    if on_gpu:
        halves = [[torch.tensor(array, device=device) for array in half] for half in halves]
    K.sum(1, ranges=halves.pop() + [None] * 3)
    with torch.cuda.stream(busy):
        torch.cuda._sleep(2_000_000_000)
    for half in halves:
        K.sum(1, ranges=half + [None] * 3)
    assert not busy.query()
    torch.cuda.synchronize()


def test_known_ranges_on_the_gpu_do_not_wait_for_their_own_stream(randn, device):
    K, ranges = lazy(*inputs(randn)), band(1, device)
    K.sum(1, ranges=ranges)
    torch.cuda._sleep(1_000_000_000)
    K.sum(1, ranges=ranges)
    assert not torch.cuda.current_stream().query()


def test_a_table_outlives_its_ranges_while_queued_work_reads_it(randn):
    args = inputs(randn)
    K = lazy(*args)
    K.sum(1, ranges=band(0))
    torch.cuda._sleep(500_000_000)
    results = [K.sum(1, ranges=[[[0, 5]], [1], [[0, n % 5]], [[0, n]], [0], []]) for n in range(40)]
    assert_close(results, [dense(*args)[:, : n % 5].sum(1, keepdim=True) for n in range(40)])


def test_streaming_host_arrays_waits_for_no_other_stream(device):
    x, busy = torch.ones(20_000, 1), torch.cuda.Stream()
    routine = kernfold.Genred("x*y", ["x=Vi(1)", "y=Vj(1)"], axis=1)
    kernfold.set_memory_budget(50_000)
    try:
        routine(x, x, backend="GPU")
        with torch.cuda.stream(busy):
            torch.cuda._sleep(4_000_000_000)
        assert (routine(x, x, backend="GPU") == 20_000).all()
        assert not busy.query()
    finally:
        kernfold.set_memory_budget(None)
        torch.cuda.synchronize()


def test_a_graph_that_has_gone_lets_go_of_its_ranges(randn, device):
    K = lazy(*inputs(randn))
    K.sum(1, ranges=band(1, device))
    kept = []
    for _ in range(10):
        ranges, graph = band(1, device), torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            K.sum(1, ranges=ranges)
        kept.append(weakref.ref(ranges[0]))
        del ranges
        assert kept[-1]() is not None
        del graph
        gc.collect()
    assert [reference() for reference in kept[:5]] == [None] * 5


@pytest.mark.parametrize("dtype", [torch.float64, torch.bfloat16], ids=str)
def test_a_graph_keeps_a_long_list_of_numbers(device, dtype):
    x = kernfold.Vi(torch.ones(3, 1, dtype=dtype, device=device))

    def step(start):
        return (x * [start + k for k in range(50)] - start).sum(1)

    step(0.0)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        result = step(1000.0)
    step(7.0)
    graph.replay()
    assert result.tolist() == [list(range(50))] * 3
