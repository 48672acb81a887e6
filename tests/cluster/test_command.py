"""kernfold doctor, archs, precompile and explain, and the command line itself."""

from __future__ import annotations

import re

import pytest
from harness import FORMULA, Node, kernels, nvrtc

SUBCOMMANDS = [
    *[f"cache {name}" for name in ("info", "list", "show", "verify", "clean")],
    *["doctor", "archs", "precompile", "explain"],
]


def test_help_and_version(node: Node) -> None:
    assert re.fullmatch(r"kernfold \d+\.\d+\.\d+\n", node.kernfold("--version").stdout)
    assert "Exit status" in node.kernfold("--help").stdout
    for subcommand in SUBCOMMANDS:
        usage = node.kernfold(*subcommand.split(), "-h").stdout
        assert subcommand in usage
        assert "--json" in usage


@pytest.mark.parametrize(
    ("arguments", "phrase"),
    [
        ([], "precompile"),
        (["cache"], "verify"),
        (["cach"], "cach"),
        (["archs", "--driver", "9000"], "nvidia-smi"),
        (["precompile", *FORMULA], "--arch is required"),
        (["precompile", "--arch", "80"], "--from-cache"),
        (["precompile", "--arch", "80", "--from-cache", *FORMULA], "excludes"),
        (["precompile", *FORMULA, "--arch", "ampere"], "sm_80 or 8.0"),
        (["precompile", *FORMULA, "--arch", "80"], "--driver 12.4"),
        (["explain", "Exq(x*y)", *FORMULA[1:]], "Exp"),
        (["explain", *FORMULA, "--dtype", "float8"], "float32"),
        (["explain", *FORMULA, "--grad", "z"], "no argument 'z'"),
        (["explain", *FORMULA, "--i-rows", "0"], "--i-rows"),
    ],
)
def test_a_wrong_command_line_exits_with_2(node: Node, arguments: list[str], phrase: str) -> None:
    run = node.without_driver().kernfold(*arguments, status=2)
    assert phrase in run.stderr
    assert run.stdout == ""


def test_doctor_passes_a_machine_without_a_gpu(node: Node) -> None:
    node = node.without_driver()
    report = node.json("doctor")
    assert report["cpu"]["passed"]
    assert (report["gpus"], report["problems"]) == ([], [])
    assert {each["version"][:2] for each in report["nvrtc"]} >= {"11", "12", "13"}
    assert node.kernfold("doctor").stdout.endswith("No problems found.\n")
    [problem] = node.having(KERNFOLD_REQUIRE_GPU=1).json("doctor", status=1)["problems"]
    assert "no NVIDIA driver" in problem


def test_doctor_tests_each_gpu_and_is_not_fooled_by_the_double(node: Node) -> None:
    report = node.with_gpus(70, 90).with_nvrtc(12, 13).json("doctor", status=1)
    assert report["driver"]["version"] == "13.0"
    assert [(gpu["arch"], gpu["nvrtc"]["path"], gpu["passed"]) for gpu in report["gpus"]] == [
        ("sm_70", str(nvrtc(12)), False),
        ("sm_90", str(nvrtc(13)), False),
    ]
    assert [problem[:28] for problem in report["problems"]] == [
        f"GPU {device}: the test kernel gave " for device in (0, 1)
    ]


def test_doctor_gives_each_problem_once_with_its_remedy(node: Node) -> None:
    node.cache.write_text("a file")
    node = node.with_gpus(70).with_nvrtc(13).having(KERNFOLD_SYNC="maybe")
    setting, cache, compiler = node.json("doctor", status=1)["problems"]
    assert "should be 0 or 1" in setting
    assert "KERNFOLD_CACHE_DIR should name" in cache
    assert "kernfold[cu12]" in compiler
    assert "3 problems:" in node.kernfold("doctor", status=1).stdout


def test_archs_says_which_nvrtc_serves_each(node: Node) -> None:
    def served(driver: str) -> dict[str, str | None]:
        rows = node.json("archs", "--driver", driver)["archs"]
        return {row["arch"]: row["nvrtc"] and row["nvrtc"]["version"][:2] for row in rows}

    assert served("580").items() >= {"sm_37": "11", "sm_70": "12", "sm_120": "13"}.items()
    assert served("11.4").items() >= {"sm_80": "11", "sm_120": None}.items()
    table = node.with_nvrtc(13).kernfold("archs").stdout
    assert re.search(r"sm_70 +7\.0 +Volta +V100.*install kernfold\[cu12\]", table)


def test_precompile_takes_architectures_in_any_spelling(node: Node) -> None:
    common = ["precompile", *FORMULA, "--no-gradients"]
    first = node.json(*common, "--arch", "sm_70", "--arch", "8.0", "--driver", "12.0")
    again = node.json(*common, "--arch", "7.0;8.0+PTX", "--driver", "525.60.13")
    count = first["kernels"]
    assert count > 0
    for report, compiled in [(first, count), (again, 0)]:
        assert report["archs"] == [
            {"arch": arch, "compiled": compiled, "cached": count - compiled, "failed": 0}
            for arch in ("sm_70", "sm_80")
        ]
    assert kernels(node.with_gpus(70, driver=525).client("gpu=0")) == ["sm_70 cached"]


def test_precompile_covers_the_gradients(node: Node) -> None:
    node.kernfold("precompile", *FORMULA, "--arch", "90")
    run = node.with_nvrtc().having(KERNFOLD_REQUIRE_GPU=1).client("gradients")
    assert run.stdout.startswith("done\n")
    assert set(kernels(run)) == {"sm_90 cached"}


def test_precompile_carries_a_cpu_run_over_to_gpus(node: Node) -> None:
    arguments = ["precompile", "--from-cache", "--arch", "8.6", "--driver", "13.0"]
    assert "holds no formula" in node.kernfold(*arguments, status=1).stderr
    node.client("cpu=0")
    node.kernfold(*arguments)
    assert kernels(node.with_gpus(86).with_nvrtc().client("gpu=0")) == ["sm_86 cached"]


RUN_STAGE = """
import sys, torch, kernfold
from kernfold._core import Step
from kernfold._options import Options
from kernfold._torch.launch import launch
from kernfold.distributed._merging import Merger
gradient = kernfold.Genred("Sin(x*y)", ["x=Vi(1)", "y=Vj(1)"]).grad("x", "y")._parsed()
number, shards = map(int, sys.argv[1:])
def run(routine, args):
    return launch(routine, args, Options(), None, torch.device("cpu"))
part = run(gradient.then(Step.CHUNK_STAGE, (number,)), [torch.ones(2, 1)] * 3)
merger = Merger(gradient, number, run)
for _ in range(shards):
    merger.add(part)
if shards:
    merger.finish(torch.float32)
"""


def test_precompile_takes_one_stage_of_a_distributed_call_for_all(node: Node) -> None:
    arguments = ["precompile", "--from-cache", "--arch", "8.6", "--driver", "13.0"]
    node.python(RUN_STAGE, 0, 0)
    assert node.json(*arguments)["archs"][0]["compiled"] > 0
    entries = len(node.entries())
    node.python(RUN_STAGE, 1, 3)
    assert len(node.entries()) > entries + 1
    assert node.json(*arguments)["archs"][0]["compiled"] == 0


def test_precompile_does_what_it_can_and_fails_for_the_rest(node: Node) -> None:
    arguments = ["precompile", *FORMULA, "--no-gradients", "--arch", "7.0;8.0"]
    run = node.with_nvrtc(13).kernfold(*arguments, status=1)
    assert "kernfold[cu12]" in run.stderr
    assert {each["labels"]["arch"] for each in node.entries()} == {"sm_80"}


def test_precompile_fails_if_the_cache_keeps_nothing(node: Node) -> None:
    arguments = ["precompile", *FORMULA, "--no-gradients", "--arch", "80"]
    run = node.having(KERNFOLD_CACHE_MAX_SIZE=0).kernfold(*arguments, status=1)
    assert "did not stay in the cache" in run.stderr


def test_explain_simplifies_and_compiles_nothing(node: Node) -> None:
    arguments = ["explain", "-(x*1+0)*y", "x=Vi(1)", "y=Vj(1)", "--reduction", "LogSumExp"]
    [kernel] = node.json(*arguments)["kernels"]
    assert kernel["reduces"] == "j"
    assert not set("01") & set(kernel["formulas"][0])
    assert kernel["gpu_schedule"] in node.kernfold(*arguments).stdout
    assert node.json(*arguments, "--i-rows", "4")["kernels"][0] != kernel
    assert "__global__" in node.kernfold(*arguments, "--source", "cuda").stdout
    assert "define " in node.json(*arguments, "--source", "llvm")["kernels"][0]["source"]
    assert node.json(*arguments, "--grad", "y")["kernels"][-1]["reduces"] == "i"
    assert not node.cache.exists()
    assert node.driver_calls() == []


def test_large_problems_keep_the_blocks_of_a_sum_short(node: Node) -> None:
    sizes = ["--i-rows", "1000000", "--j-rows", "1000000"]
    [kernel] = node.json("explain", "x*y", "x=Vi(1)", "y=Vj(1)", *sizes)["kernels"]
    assert re.match(r"4 row.* tiles of 256 columns", kernel["gpu_schedule"])
