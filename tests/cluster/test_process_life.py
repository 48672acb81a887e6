"""Starting CUDA, forking, threads and exit."""

from __future__ import annotations

import re

import pytest
from harness import FORMULA, IMAGES, Node, built, kernels, warnings


def test_cpu_work_and_precompiling_never_load_the_driver(node: Node) -> None:
    assert node.client("cpu=0", "auto").stdout.startswith("right\nright\n")
    for driver in ("470", "525", "580"):
        node.kernfold("precompile", *FORMULA, "--no-gradients", "--arch", "8.0", "--driver", driver)
    assert node.driver_calls() == []
    node.client("gpu=0")
    assert node.driver_calls("cuInit") == ["0"]


def test_asking_the_driver_for_its_version_does_not_start_cuda(node: Node) -> None:
    node = node.with_gpus(80, driver=525)
    assert node.json("archs")["driver"] == "12.0"
    assert node.json("precompile", *FORMULA, "--no-gradients", "--arch", "80")["driver"] == "12.0"
    assert node.driver_calls("cuInit") == []


def test_importing_writes_nothing_and_does_not_load_the_driver(node: Node) -> None:
    node.environment()
    before = set(node.home.rglob("*"))
    assert node.python("import kernfold; print(kernfold.Genred.__name__)") == "Genred\n"
    assert set(node.home.rglob("*")) == before


def test_python_finds_the_nvrtc_of_its_own_environment(node: Node) -> None:
    script = """
import numpy, kernfold
x = numpy.ones((9, 1), "float32")
kernfold.Genred("x*y", ["x=Vi(1)", "y=Vj(1)"], axis=1)(x, x, backend="GPU")
"""
    node.with_gpus(37, driver=470).having(VIRTUAL_ENV="", KERNFOLD_REQUIRE_GPU=1).python(script)
    assert node.driver_calls("cuModuleLoadDataEx") == ["0 sm_37 11 on sm_37"] * IMAGES


def test_a_child_forked_before_cuda_started_has_both_back_ends(node: Node) -> None:
    run = node.having(KERNFOLD_NUM_THREADS=4).client("cpu=0", "fork", "cpu=0", "cpu=1", "gpu=0")
    assert run.stdout.startswith("right\nforked\nright\nright\nno result\n")
    assert kernels(run)[-1] == "sm_90 compiled"


@pytest.mark.parametrize("starter", ["gpu=0", "start-cuda"])
def test_a_child_forked_after_cuda_started_uses_the_cpu(node: Node, starter: str) -> None:
    run = node.client(starter, "fork", "auto", "gpu=0", "device=0")
    _, _, automatic, demanded, on_device = run.stdout.splitlines()[:5]
    assert (automatic, demanded) == ("right", "right")
    [warning] = warnings(run)
    for message in (warning, on_device):
        assert "forked after CUDA had started" in message
        assert '"spawn"' in message


def test_forking_while_another_thread_compiles_is_safe(node: Node) -> None:
    assert node.having(KERNFOLD_NUM_THREADS=4).client("busy-fork").stdout.startswith("right\n")


def test_forking_during_another_threads_first_call_is_safe(node: Node) -> None:
    assert node.having(KERNFOLD_NUM_THREADS=4).client("first-fork").stdout == "right\n"


def test_no_static_variable_has_a_guard_that_a_child_could_inherit_taken(node: Node) -> None:
    symbols = node.run("readelf", "--syms", "--wide", "--demangle", built("libkernfold.so")).stdout
    guarded = re.findall(r" OBJECT .* guard variable for (kernfold::.*)", symbols)
    assert guarded
    assert [name for name in guarded if not name.startswith("kernfold::once<")] == []


def test_sixteen_threads_share_both_back_ends(node: Node) -> None:
    run = node.with_gpus(80, 90).having(KERNFOLD_NUM_THREADS=4).client("threads")
    assert run.stdout.startswith("right\n")
    assert run.stderr == ""
    assert sorted(kernel.split()[0] for kernel in kernels(run)) == [*["cpu"] * 6, "sm_80", "sm_90"]
    assert sorted(node.driver_calls("cuDevicePrimaryCtxRetain")) == ["0 0", "0 1"]


def test_the_process_exits_cleanly_after_the_driver_has_gone(node: Node) -> None:
    last = node.client("at-exit", "gpu=0").stdout.splitlines()[-1]
    assert "The driver has shut down" in last


@pytest.mark.parametrize("driver", [470, 525, 580])
def test_the_process_exits_cleanly_while_a_thread_compiles(node: Node, driver: int) -> None:
    node = node.with_gpus(80, driver=driver).having(
        KERNFOLD_REQUIRE_GPU=1, KERNFOLD_CACHE_MAX_SIZE=0
    )
    for milliseconds in (20, 60, 120, 200):
        assert node.client(f"busy-exit={milliseconds}").stdout.startswith("leaving\n")


@pytest.mark.parametrize("no_pools", ["", "1"])
def test_a_call_leaves_no_memory_and_no_context_behind(node: Node, no_pools: str) -> None:
    node.having(FAKE_CUDA_NO_POOLS=no_pools).client("gpu=0", "gpu=0")
    allocate, free = (
        ("cuMemAlloc_v2", "cuMemFree_v2")
        if no_pools
        else ("cuMemAllocFromPoolAsync", "cuMemFreeAsync")
    )
    assert len(node.driver_calls(allocate)) == 2  # one workspace a call
    assert node.driver_calls(free) == node.driver_calls(allocate)
    assert node.driver_calls("cuCtxPopCurrent_v2") == node.driver_calls("cuCtxPushCurrent_v2")
    assert all(call.split()[1] == "0" for call in node.driver_calls())
