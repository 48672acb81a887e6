"""Without a GPU, NVRTC still compiles the random formulas' kernels, for old and new cards."""

import json
import os
import random
import subprocess
import sys

import pytest
from test_random_formulas import draw_case

NODES = [("sm_35", "11.4"), ("sm_70", "12.0"), ("sm_90", "13.0"), ("sm_120", "13.0")]


def precompile(cache, *words, **variables):
    done = subprocess.run(
        [sys.executable, "-m", "kernfold", "precompile", "--json", *words],
        env=os.environ | {"KERNFOLD_CACHE_DIR": str(cache)} | variables,
        capture_output=True,
        text=True,
        timeout=300,
    )
    if "no NVRTC here" in done.stderr:
        pytest.skip("no NVRTC here serves that GPU")
    assert done.returncode == 0, done.stdout + done.stderr
    report = json.loads(done.stdout)
    assert report["archs"][0]["compiled"] == report["kernels"] > 0


@pytest.mark.parametrize("seed", range(20))
def test_generated_source_compiles(seed, tmp_path):
    case = draw_case(random.Random(seed), seed)
    architecture, driver = NODES[seed % len(NODES)]
    flags = {
        "--arch": architecture,
        "--driver": driver,
        "--reduction": case.reduction,
        "--dtype": str(case.dtype).removeprefix("torch."),
        "--k": case.options.get("opt_arg"),
        "--weight": case.options.get("formula2"),
        "--sum-scheme": case.options.get("sum_scheme"),
    }
    words = [f"{flag}={value}" for flag, value in flags.items() if value is not None]
    precompile(tmp_path, case.formula, *case.aliases, "--no-gradients", *words)


@pytest.mark.parametrize(
    "words",
    [
        "Exp(-SqDist(x,y)/s) x=Vi(2) y=Vj(2) s=Vi(1)",
        "Exp(-SqDist(x,y)/s) x=Vi(2) y=Vj(2) s=Vj(1)",
        "Exp(-SqDist(x,y)-SqDist(x,z))*(b*p) x=Vi(1) y=Vj(128) z=Vj(128) b=Vj(2) p=Pm(1)",
    ],
)
def test_hoisted_and_unhoisted_values_have_what_their_code_needs(words, tmp_path):
    precompile(tmp_path, *words.split(), "--no-gradients", "--arch=sm_90", "--driver=13.0")


@pytest.mark.parametrize(("architecture", "driver"), [*NODES, ("sm_80", "11.4"), ("sm_90", "12.0")])
def test_contractions_compile_for_every_generation(architecture, driver, tmp_path):
    words = "SqDist(x,y)+(x|y) x=Vi(20) y=Vj(20) v=Vj(20) --reduction=SumSoftMaxWeight --weight=v"
    node = [f"--arch={architecture}", f"--driver={driver}"]
    precompile(tmp_path, *words.split(), "--no-gradients", *node)


@pytest.mark.parametrize(("architecture", "driver"), [NODES[0], ("sm_80", "11.4")])
def test_neighbours_compile_for_every_generation(architecture, driver, tmp_path):
    words = "SqDist(x,y) x=Vi(20) y=Vj(20) --reduction=ArgMin --no-gradients"
    precompile(tmp_path, *words.split(), f"--arch={architecture}", f"--driver={driver}")


@pytest.mark.parametrize(
    ("words", "node"),
    [
        ("Exp(-SqDist(x,y)) --no-gradients", NODES[0]),
        ("SqDist(x,y) --reduction=KMin --k=3 --dtype=float64", NODES[2]),
    ],
)
def test_skipping_and_picked_pairs_compile(words, node, tmp_path):
    flags = [f"--arch={node[0]}", f"--driver={node[1]}"]
    formula, *options = words.split()
    precompile(tmp_path, formula, "x=Vi(3)", "y=Vj(3)", *options, *flags, KERNFOLD_SKIP="1")


@pytest.mark.parametrize(
    ("words", "node"),
    [
        ("Rsqrt(SqDist(x,y))*b x=Vi(3) y=Vj(3) b=Vj(1)", NODES[0]),
        ("Exp(-SqDist(x,y))*b x=Vi(1) y=Vj(1) b=Vj(3) --dtype=float64", NODES[2]),
    ],
)
def test_far_fields_compile(words, node, tmp_path):
    flags = [f"--arch={node[0]}", f"--driver={node[1]}", "--tolerance=1e-3", "--no-gradients"]
    precompile(tmp_path, *words.split(), *flags)


def test_a_long_chain_of_shared_values_compiles(tmp_path):
    words = ["Max(x-y)", "x=Vi(64)", "y=Vj(64)", "--no-gradients", "--arch=sm_90", "--driver=13.0"]
    precompile(tmp_path, *words)


def test_a_column_of_indices_and_values_has_the_size_that_the_launch_expects(tmp_path):
    precompile(
        tmp_path, "x+y", "x=Vi(4)", "y=Vj(4)", "--reduction=Min", "--arch=sm_90", "--driver=13.0"
    )


@pytest.mark.parametrize(
    ("node", "words"),
    [
        (0, "(SqDist(x,y)<1)&(RowIndex()<ColumnIndex()) x=Vi(3) y=Vj(3) --reduction=Nonzero"),
        (3, "Equal(a,b) a=Vi(1,int) b=Vj(1,uint) --reduction=Nonzero --dtype=float64"),
        (0, "Bin(x-y,e) x=Vi(1) y=Vj(1) e=Pm(41) --reduction=TotalHistogram --k=40 --weight=x"),
        (2, "Bin(Norm2(x-y),e) x=Vi(3) y=Vj(3) e=Pm(257) --reduction=TotalHistogram --k=256"),
        (1, "Where(m,Take(t,[5,5],a,FloorDivide(a,3)),0) t=Pm(25) a=Vi(1,int) m=Vj(1,bool)"),
    ],
)
def test_tables_bins_and_lists_compile(node, words, tmp_path):
    architecture, driver = NODES[node]
    precompile(tmp_path, *words.split(), f"--arch={architecture}", f"--driver={driver}")
